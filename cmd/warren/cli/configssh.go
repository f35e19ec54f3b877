package cli

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/cmd/warren/sshconfig"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
)

func (o *options) configSSHCommand() *cobra.Command {
	var config string
	var remove, hostsOnly bool
	cmd := &cobra.Command{
		Use:   "config-ssh",
		Short: "Make your workloads hosts for ssh, scp, rsync and editors",
		Long: `Add a marked block to ssh's configuration, and leave the rest of the file as it is. It is safe to repeat.
Each workload with a TCP service named ssh is then a host: NAME.warren, also if it is created later, and
NAME unless you have a host of that name. Someone else's is OWNER.NAME.warren.`,
		Example: "  warren config-ssh\n  rsync -a src/ studio:src/",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			files, err := o.sshFiles(config)
			switch {
			case err != nil:
				return err
			case !remove:
				return o.configureSSH(cmd, files, config, hostsOnly)
			}
			found, err := files.Remove()
			if err == nil && found {
				say(cmd.OutOrStdout(), "Removed Warren's block from %s", files.Config)
			} else if err == nil {
				say(cmd.OutOrStdout(), "%s has no block of Warren's", files.Config)
			}
			return err
		},
	}
	sshConfigFlag(cmd, &config)
	cmd.Flags().BoolVar(&remove, "remove", false, "take the block out again")
	cmd.Flags().BoolVar(&hostsOnly, "hosts-only", false, "only bring the list of hosts up to date, as ssh does for a name that ends in .warren")
	cmd.MarkFlagsMutuallyExclusive("remove", "hosts-only")
	return cmd
}

func (o *options) configureSSH(cmd *cobra.Command, files sshconfig.Files, config string, hostsOnly bool) error {
	client, err := o.connect()
	if err != nil {
		return err
	}
	defer client.Close()
	warren, err := o.lastingCommand()
	if err != nil {
		return err
	}
	workloads, err := client.Workloads(cmd.Context())
	if err != nil {
		return fmt.Errorf("ssh's list of workloads stays as it is: %w", err)
	}
	workloads = slices.DeleteFunc(workloads, func(w api.Workload) bool {
		_, err := findService(w, sshService, crds.ProtocolTCP)
		return err != nil
	})
	hosts, err := sshHosts(workloads, files, warren)
	if err == nil {
		err = files.SetHosts(hosts)
	}
	if err != nil || hostsOnly {
		return err
	}

	added, err := o.registerKey(cmd, client)
	if err != nil {
		return err
	}
	refreshes, err := files.Install(slices.Concat(warren, []string{"config-ssh", "--hosts-only", "--ssh-config", files.Config}))
	if err != nil {
		return err
	}
	// One that is asleep gets the key when it starts.
	deadline := time.Now().Add(keyPatience)
	for _, w := range workloads {
		if added && w.Mine && w.Phase == crds.PhaseReady {
			if call, err := o.newSSHCall(client, w, sshService, config, nil); err == nil {
				call.awaitKey(cmd.Context(), deadline, cmd.ErrOrStderr())
			}
		}
	}
	reportHosts(cmd.OutOrStdout(), files, workloads, hosts, refreshes)
	return nil
}

// lastingCommand is the start of a command line that finds this server and token from
// any directory and environment, such as an editor's.
func (o *options) lastingCommand() ([]string, error) {
	if o.tokenSource != o.configName() {
		return nil, fmt.Errorf("ssh will not have the token from %s; store one with \"warren login\"", o.tokenSource)
	}
	self, err := ownPath()
	config, configErr := filepath.Abs(o.configPath())
	words := []string{self, "--config", config}
	if o.caFile != "" && err == nil {
		var caFile string
		caFile, err = filepath.Abs(o.caFile)
		words = append(words, "--ca-file", caFile)
	}
	return words, cmp.Or(err, configErr)
}

// sshHosts gives a name without the suffix only to the user's own workloads: the owner
// "github" must not get the host github.com by sharing a workload named com.
func sshHosts(workloads []api.Workload, files sshconfig.Files, warren []string) (hosts []sshconfig.Host, _ error) {
	taken := files.Taken()
	for _, w := range workloads {
		host, err := sshHost(w, sshService, files, warren)
		if err != nil {
			return nil, err
		}
		if w.Mine {
			host.Names = slices.Insert(host.Names, 0, w.Name+sshconfig.Suffix)
			if w.Name != "localhost" && !taken(w.Name) {
				host.Names = slices.Insert(host.Names, 0, w.Name)
			}
		}
		hosts = append(hosts, host)
	}
	return hosts, nil
}

func reportHosts(out io.Writer, files sshconfig.Files, workloads []api.Workload, hosts []sshconfig.Host, refreshes bool) {
	say(out, "%s is set up.", files.Config)
	for i, w := range workloads {
		if name := hosts[i].Names[0]; w.Mine && name != w.Name {
			say(out, "  ssh %s   (you have another host named %s)", name, w.Name)
		} else {
			say(out, "  ssh %s", name)
		}
	}
	if len(hosts) == 0 {
		say(out, "You have no workload with a TCP service named ssh yet.")
	}
	if refreshes {
		say(out, "One that is created later is NAME%s at once.", sshconfig.Suffix)
	} else {
		say(out, "Run this again when you have created another.")
	}
}
