package cli

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/cmd/warren/sshconfig"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

func (a *app) configSSHCommand() *cobra.Command {
	var config string
	var remove, hostsOnly bool
	cmd := &cobra.Command{
		Use:   "config-ssh",
		Short: "Make your workloads hosts for ssh, scp, rsync and editors",
		Long: `Add a marked block to ssh's configuration, and leave the rest of the file as it is. You can safely repeat this.

Each of your workloads with built-in SSH, or with a TCP service named ssh, then becomes the host NAME.warren, even if you create it later.
It also becomes the host NAME, unless you already have a host of that name. Someone else's workload is OWNER.NAME.warren.`,
		Example: "  warren config-ssh\n  rsync -a src/ studio:src/",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			files, err := a.sshFiles(config)
			switch {
			case err != nil:
				return err
			case !remove:
				return a.configureSSH(files, config, hostsOnly)
			}
			found, err := files.Remove()
			if err == nil && found {
				a.stdout.Linef("Removed Warren's block from %s", files.Config)
			} else if err == nil {
				a.stdout.Linef("%s has no block of Warren's", files.Config)
			}
			return err
		},
	}
	addSSHConfigFlag(cmd, &config)
	cmd.Flags().BoolVar(&remove, "remove", false, "remove the block from ssh's configuration")
	cmd.Flags().BoolVar(&hostsOnly, "hosts-only", false, "update only the list of hosts; ssh runs this for a name that ends in .warren")
	cmd.MarkFlagsMutuallyExclusive("remove", "hosts-only")
	return cmd
}

func (a *app) configureSSH(files sshconfig.Files, config string, hostsOnly bool) error {
	if err := a.connect(); err != nil {
		return err
	}
	warren, err := a.standaloneCommand()
	if err != nil {
		return err
	}
	workloads, err := a.client.Workloads(a.ctx)
	if err != nil {
		return fmt.Errorf("ssh's list of workloads stays as it is: %w", err)
	}
	workloads = slices.DeleteFunc(workloads, func(w restapi.Workload) bool {
		_, err := findService(w, defaultSSHService(w), crds.ProtocolTCP)
		return err != nil
	})
	hosts, err := sshHosts(workloads, files, warren)
	if err == nil {
		err = files.SetHosts(hosts)
	}
	if err != nil || hostsOnly {
		return err
	}

	added, err := a.registerKey()
	if err != nil {
		return err
	}
	refreshes, err := files.Install(slices.Concat(warren, []string{"config-ssh", "--hosts-only", "--ssh-config", files.Config}))
	if err != nil {
		return err
	}
	// A sleeping workload gets the key when it starts.
	deadline := time.Now().Add(keyDeliveryTimeout)
	for _, w := range workloads {
		if added && w.Mine && w.Phase == crds.PhaseReady && !isBuiltIn(w, defaultSSHService(w)) {
			if ssh, err := a.newSSHClient(w, sshService, config, nil); err == nil {
				a.waitForKey(ssh, deadline)
			}
		}
	}
	a.printHosts(files, workloads, hosts, refreshes)
	return nil
}

// standaloneCommand returns the start of a command line that finds this server and token from
// any directory and environment, such as an editor's.
func (a *app) standaloneCommand() ([]string, error) {
	if !a.TokenIsStored() {
		return nil, fmt.Errorf("ssh will not have the token from %s; store one with \"warren login\"", a.TokenSource)
	}
	self, err := executablePath()
	config, configErr := filepath.Abs(a.ConfigPath())
	words := []string{self, "--config", config}
	if a.CAFile != "" && err == nil {
		var caFile string
		caFile, err = filepath.Abs(a.CAFile)
		words = append(words, "--ca-file", caFile)
	}
	return words, cmp.Or(err, configErr)
}

// sshHosts gives a name without the suffix only to the user's own workloads. Otherwise the
// owner "github" could take over the host github.com by sharing a workload named com.
func sshHosts(workloads []restapi.Workload, files sshconfig.Files, warren []string) (hosts []sshconfig.Host, _ error) {
	inUse := files.HostsInUse()
	for _, w := range workloads {
		host, err := sshHost(w, defaultSSHService(w), files, warren)
		if err != nil {
			return nil, err
		}
		if w.Mine {
			host.Names = slices.Insert(host.Names, 0, w.Name+sshconfig.Suffix)
			if w.Name != "localhost" && !inUse(w.Name) {
				host.Names = slices.Insert(host.Names, 0, w.Name)
			}
		}
		hosts = append(hosts, host)
	}
	return hosts, nil
}

func (a *app) printHosts(files sshconfig.Files, workloads []restapi.Workload, hosts []sshconfig.Host, refreshes bool) {
	a.stdout.Linef("%s is set up.", files.Config)
	for i, w := range workloads {
		if name := hosts[i].Names[0]; w.Mine && name != w.Name {
			a.stdout.Linef("  ssh %s   (you have another host named %s)", name, w.Name)
		} else {
			a.stdout.Linef("  ssh %s", name)
		}
	}
	if len(hosts) == 0 {
		a.stdout.Linef("You have no workload with SSH yet.")
	}
	if refreshes {
		a.stdout.Linef("You can reach a workspace that you create later as NAME%s, without running this again.", sshconfig.Suffix)
	} else {
		a.stdout.Linef("Run this again when you have created another.")
	}
	a.stdout.Linef(`VS Code and Cursor give up sooner than a stopped workspace may wake. Set "remote.SSH.connectTimeout" there to %d.`, sshconfig.ConnectTimeout)
}
