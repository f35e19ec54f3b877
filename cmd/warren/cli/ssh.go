package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/cmd/warren/resource"
	"github.com/warren-rde/warren/cmd/warren/sshconfig"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/clientconfig"
	"github.com/warren-rde/warren/internal/restapi"
)

func (a *app) sshCommand() *cobra.Command {
	var config string
	var tty bool
	var options []string
	cmd := &cobra.Command{
		Use:   "ssh NAME[/SERVICE] [-- COMMAND...]",
		Short: "Open a shell in a workload, or run a command there",
		Long: `Run OpenSSH's ssh on a workload's service, and wake the workload if it is asleep. The default service is ssh.
Built-in SSH needs no key. For a workload with its own sshd, the first use makes a key and gives it to your workloads.
Name someone else's workload as OWNER.NAME.`,
		Example: "  warren ssh studio\n  warren ssh studio -- make test",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || cmd.ArgsLenAtDash() != 1 && len(args) > 1 {
				return usageError(cmd, errors.New("give the workload's name, and any command after --"))
			}
			return nil
		},
		ValidArgsFunction: a.completeDestinations(""),
		RunE: func(_ *cobra.Command, args []string) error {
			w, service, err := a.lookUpDestination(args[0])
			if err != nil {
				return err
			}
			ssh, err := a.prepareSSH(w, cmp.Or(service, defaultSSHService(w)), config, options)
			if err != nil {
				return err
			}
			var flags []string
			if tty {
				flags = []string{"-t"}
			}
			return replaceProcess(ssh.command(a.ctx, flags, args[1:]...))
		},
	}
	addSSHConfigFlag(cmd, &config)
	a.addResumeFlag(cmd)
	cmd.Flags().BoolVarP(&tty, "tty", "t", false, "give the command a terminal")
	cmd.Flags().StringArrayVarP(&options, "option", "o", nil, "pass this `option` to ssh, such as ForwardAgent=yes; may be repeated")
	return cmd
}

const (
	sshService = "ssh"
	// keyDeliveryTimeout is how long a new key may take to reach a running workload.
	keyDeliveryTimeout = 30 * time.Second
	// maxKeyRetryDelay is this long because sshd blocks an address that fails more often.
	maxKeyRetryDelay = 5 * time.Second
)

// defaultSSHService returns the service named ssh, or else one that is built in.
func defaultSSHService(w restapi.Workload) string {
	if _, err := findService(w, sshService, crds.ProtocolTCP); err == nil {
		return sshService
	}
	return cmp.Or(find(w.Services, func(s restapi.WorkloadService) bool { return s.Protocol == crds.ProtocolSSH }).Name, sshService)
}

// isBuiltIn reports whether Warren itself serves a service, so that it takes no key.
func isBuiltIn(w restapi.Workload, service string) bool {
	_, err := findService(w, service, crds.ProtocolSSH)
	return err == nil
}

func addSSHConfigFlag(cmd *cobra.Command, config *string) {
	cmd.Flags().StringVar(config, "ssh-config", "", "use this `file` as ssh's configuration (default ~/.ssh/config)")
}

// sshFiles locates ssh's configuration, and Warren's own files beside the client configuration.
func (a *app) sshFiles(sshConfig string) (sshconfig.Files, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return sshconfig.Files{}, fmt.Errorf("finding ssh's files: %w", err)
	}
	dir, dirErr := filepath.Abs(filepath.Join(filepath.Dir(clientconfig.Resolve(a.ConfigPath())), "ssh"))
	config, configErr := filepath.Abs(cmp.Or(sshConfig, filepath.Join(home, ".ssh", "config")))
	return sshconfig.Files{Config: config, Home: home, Dir: dir}, cmp.Or(dirErr, configErr)
}

// sshHost describes a workload to ssh. warren is the start of the command line of its proxy.
func sshHost(w restapi.Workload, service string, files sshconfig.Files, warren []string) (sshconfig.Host, error) {
	host := sshconfig.Host{
		Names: []string{fullName(w) + sshconfig.Suffix}, User: w.SSHUser, Identities: files.Identities(), Untrusted: !w.Mine, BuiltIn: isBuiltIn(w, service),
		Proxy: slices.Concat(warren, []string{"connect", "--by-id", w.ID + "/" + service}),
	}
	_, err := host.Options()
	if err := cmp.Or(resource.CheckName("identity", w.ID), err); err != nil {
		return host, fmt.Errorf("%s: %w", fullName(w), err)
	}
	return host, nil
}

// executablePath returns this program's path. It prefers the link on PATH, which survives an upgrade.
func executablePath() (string, error) {
	self, err := os.Executable()
	if link, lookErr := exec.LookPath("warren"); err == nil && lookErr == nil && filepath.IsAbs(link) {
		selfInfo, _ := os.Stat(self)
		linkInfo, _ := os.Stat(link)
		if os.SameFile(selfInfo, linkInfo) {
			return link, nil
		}
	}
	return self, err
}

// An sshClient runs ssh on one workload.
type sshClient struct {
	host      string
	args, env []string
}

func (a *app) newSSHClient(w restapi.Workload, service, config string, extraOptions []string) (sshClient, error) {
	if _, err := findService(w, service, crds.ProtocolTCP); err != nil {
		return sshClient{}, err
	}
	if _, err := exec.LookPath("ssh"); err != nil {
		return sshClient{}, fmt.Errorf("%w; install OpenSSH's client", err)
	}
	files, filesErr := a.sshFiles(config)
	self, selfErr := executablePath()
	host, hostErr := sshHost(w, service, files, []string{self})
	if err := cmp.Or(filesErr, selfErr, hostErr); err != nil {
		return sshClient{}, err
	}
	ssh := sshClient{host: host.Names[0], env: a.Environ(a.client)}
	ssh.env = append(ssh.env, "WARREN_RESUME_TIMEOUT="+a.resumeTimeout.String())
	if config != "" {
		ssh.args = []string{"-F", config}
	}
	options, _ := host.Options() // sshHost has reported any error.
	for _, option := range slices.Concat(extraOptions, options) {
		ssh.args = append(ssh.args, "-o", option)
	}
	return ssh, nil
}

// prepareSSH returns an sshClient, and makes sure that the workload has the user's key.
func (a *app) prepareSSH(w restapi.Workload, service, config string, extraOptions []string) (sshClient, error) {
	ssh, err := a.newSSHClient(w, service, config, extraOptions)
	if err != nil || isBuiltIn(w, service) {
		return ssh, err
	}
	added, err := a.registerKey()
	if added && w.Mine {
		a.waitForKey(ssh, time.Now().Add(keyDeliveryTimeout))
	}
	return ssh, err
}

// registerKey only warns if the server refuses the key, because the user's own keys may work.
func (a *app) registerKey() (added bool, _ error) {
	files, err := a.sshFiles("")
	if err != nil {
		return false, err
	}
	key, err := files.PublicKey()
	if err != nil {
		return false, err
	}
	machine, _ := os.Hostname() // The name is only the key's comment.
	_, added, err = a.client.AddSSHKey(a.ctx, key+" warren@"+machine)
	if err != nil {
		a.stderr.Linef("warning: the key in %s may not reach your workloads: %v", files.Dir, err)
	}
	return added, nil
}

func (c sshClient) command(ctx context.Context, flags []string, remote ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "ssh", slices.Concat(flags, c.args, []string{"--", c.host}, remote)...)
	cmd.Env = append(os.Environ(), c.env...)
	return cmd
}

// waitForKey returns when the workload no longer denies the login, or at the deadline.
func (a *app) waitForKey(ssh sshClient, deadline time.Time) {
	for delay := time.Second; a.loginIsDenied(ssh); delay = min(delay*5/2, maxKeyRetryDelay) {
		if time.Now().After(deadline) {
			a.stderr.Linef("warning: %s does not take your new key; outside a pod, its agent needs --authorized-keys", ssh.host)
			return
		}
		if delay == time.Second {
			a.stderr.Linef("%sWaiting for your new key to reach %s", progressPrefix, ssh.host)
		}
		time.Sleep(delay)
	}
}

// loginIsDenied tries a login. It ignores other failures, because the next run of ssh shows them to the user.
func (a *app) loginIsDenied(ssh sshClient) (denied bool) {
	cmd := ssh.command(a.ctx, []string{"-T", "-oBatchMode=yes", "-oControlPath=none", "-oClearAllForwardings=yes", "-oRemoteCommand=none"}, "exit")
	messages, err := cmd.StderrPipe()
	if err != nil || cmd.Start() != nil {
		return false
	}
	for lines := bufio.NewScanner(messages); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), progressPrefix) {
			a.stderr.Linef("%s", lines.Text())
		}
		denied = denied || strings.Contains(lines.Text(), "Permission denied (")
	}
	return cmd.Wait() != nil && denied
}

// replaceProcess runs cmd in place of this program, so that cmd gets the terminal and the
// signals, and sets the exit status. It returns only if cmd cannot be started.
func replaceProcess(cmd *exec.Cmd) error {
	if runtime.GOOS != "windows" {
		return syscall.Exec(cmd.Path, cmd.Args, cmd.Environ())
	}
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	err := cmd.Run()
	if cmd.ProcessState != nil {
		os.Exit(cmd.ProcessState.ExitCode())
	}
	return err
}
