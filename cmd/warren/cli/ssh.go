package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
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

	"github.com/warren-rde/warren/cmd/warren/sshconfig"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/clientconfig"
)

const (
	sshService = "ssh"
	// keyPatience is how long a new key gets to reach a running workload.
	keyPatience = 30 * time.Second
	// keyPause is the longest between two tries of it. sshd shuts out an address that
	// keeps failing more often.
	keyPause = 5 * time.Second
)

func (o *options) reachCommands() []*cobra.Command {
	return []*cobra.Command{o.sshCommand(), o.configSSHCommand(), o.connectCommand(), o.forwardCommand(), o.openCommand(), o.doctorCommand()}
}

func (o *options) sshCommand() *cobra.Command {
	var config string
	var tty bool
	var extra []string
	cmd := &cobra.Command{
		Use:   "ssh NAME[/SERVICE] [-- COMMAND...]",
		Short: "Open a shell in a workload, or run a command there",
		Long: `Run OpenSSH's ssh on a workload's service, by default the one named ssh, waking the workload if need be.
The first use makes a key and gives it to your workloads. Someone else's workload is OWNER.NAME.`,
		Example: "  warren ssh studio\n  warren ssh studio -- make test",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || cmd.ArgsLenAtDash() != 1 && len(args) > 1 {
				return usageError(cmd, errors.New("give the workload's name, and any command after --"))
			}
			return nil
		},
		ValidArgsFunction: o.completeDestinations(""),
		RunE: func(cmd *cobra.Command, args []string) error {
			to, err := parseDestination(args[0])
			if err != nil {
				return err
			}
			client, err := o.connect()
			if err != nil {
				return err
			}
			defer client.Close()
			w, err := o.findWorkload(cmd.Context(), client, to.name)
			if err != nil {
				return err
			}
			ssh, err := o.prepareSSH(cmd, client, w, cmp.Or(to.service, sshService), config, extra)
			if err != nil {
				return err
			}
			var flags []string
			if tty {
				flags = []string{"-t"}
			}
			return become(ssh.command(cmd.Context(), flags, args[1:]...))
		},
	}
	sshConfigFlag(cmd, &config)
	cmd.Flags().BoolVarP(&tty, "tty", "t", false, "give the command a terminal")
	cmd.Flags().StringArrayVarP(&extra, "option", "o", nil, "an `option` for ssh, such as ForwardAgent=yes; may be repeated")
	return cmd
}

func sshConfigFlag(cmd *cobra.Command, config *string) {
	cmd.Flags().StringVar(config, "ssh-config", "", "ssh's configuration `file` (default ~/.ssh/config)")
}

// sshFiles keeps Warren's files beside the client configuration.
func (o *options) sshFiles(sshConfig string) (files sshconfig.Files, err error) {
	if files.Home, err = os.UserHomeDir(); err != nil {
		return files, fmt.Errorf("finding ssh's files: %w", err)
	}
	dir := o.configPath()
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		dir = filepath.Dir(dir)
	}
	if files.Dir, err = filepath.Abs(filepath.Join(dir, "ssh")); err == nil {
		files.Config, err = filepath.Abs(cmp.Or(sshConfig, filepath.Join(files.Home, ".ssh", "config")))
	}
	return files, err
}

// sshHost describes a workload to ssh. warren is the start of a command line.
func sshHost(w api.Workload, service string, files sshconfig.Files, warren []string) (sshconfig.Host, error) {
	host := sshconfig.Host{
		Names: []string{fullName(w) + sshconfig.Suffix}, User: w.SSHUser, Identities: files.Identities(), Foreign: !w.Mine,
		Proxy: slices.Concat(warren, []string{"connect", "--by-id", w.ID + "/" + service}),
	}
	_, err := host.Options()
	if err = cmp.Or(checkName("identity", w.ID), err); err != nil {
		return host, fmt.Errorf("%s: %w", fullName(w), err)
	}
	return host, nil
}

// ownPath prefers the link on PATH, which outlasts an upgrade.
func ownPath() (string, error) {
	self, err := os.Executable()
	if link, lookErr := exec.LookPath("warren"); err == nil && lookErr == nil && filepath.IsAbs(link) {
		a, _ := os.Stat(self)
		if b, _ := os.Stat(link); os.SameFile(a, b) {
			return link, nil
		}
	}
	return self, err
}

// An sshCall is how to run ssh on one workload.
type sshCall struct {
	host      string
	args, env []string
}

// newSSHCall passes this command's choices to the one that ssh runs, in the environment:
// other users could read a token on a command line.
func (o *options) newSSHCall(client *api.Client, w api.Workload, service, config string, extra []string) (sshCall, error) {
	if _, err := findService(w, service, crds.ProtocolTCP); err != nil {
		return sshCall{}, err
	}
	if _, err := exec.LookPath("ssh"); err != nil {
		return sshCall{}, fmt.Errorf("%w; install OpenSSH's client", err)
	}
	files, err := o.sshFiles(config)
	self, selfErr := ownPath()
	host, hostErr := sshHost(w, service, files, []string{self})
	if err = cmp.Or(err, selfErr, hostErr); err != nil {
		return sshCall{}, err
	}
	call := sshCall{host: host.Names[0]}
	if config != "" {
		call.args = []string{"-F", config}
	}
	options, _ := host.Options() // sshHost has tried it.
	for _, option := range slices.Concat(extra, options) {
		call.args = append(call.args, "-o", option)
	}

	var token, caFile string
	stored, _ := clientconfig.Load(o.configPath()) // connect has tried it.
	if o.tokenSource != o.configName() {
		token = o.token
	}
	if o.replaces("ca-file", o.caFile, stored.CA) {
		caFile = o.caFile
	}
	call.env = []string{"WARREN_CONFIG=" + o.config, "WARREN_SERVER=" + client.Server().String(), "WARREN_TOKEN=" + token, "WARREN_CA_FILE=" + caFile}
	return call, nil
}

// prepareSSH is newSSHCall, and sees to it that the user's key is there.
func (o *options) prepareSSH(cmd *cobra.Command, client *api.Client, w api.Workload, service, config string, extra []string) (sshCall, error) {
	call, err := o.newSSHCall(client, w, service, config, extra)
	if err != nil {
		return call, err
	}
	added, err := o.registerKey(cmd, client)
	if added && w.Mine {
		call.awaitKey(cmd.Context(), time.Now().Add(keyPatience), cmd.ErrOrStderr())
	}
	return call, err
}

// registerKey only warns if the server refuses, as the user's own keys may do.
func (o *options) registerKey(cmd *cobra.Command, client *api.Client) (added bool, _ error) {
	files, err := o.sshFiles("")
	if err != nil {
		return false, err
	}
	key, err := files.PublicKey()
	if err != nil {
		return false, err
	}
	machine, _ := os.Hostname() // It is only a comment.
	if _, added, err = client.AddSSHKey(cmd.Context(), key+" warren@"+machine); err != nil {
		say(cmd.ErrOrStderr(), "warning: the key in %s may not reach your workloads: %v", files.Dir, err)
	}
	return added, nil
}

func (c sshCall) command(ctx context.Context, flags []string, remote ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "ssh", slices.Concat(flags, c.args, []string{"--", c.host}, remote)...)
	cmd.Env = append(os.Environ(), c.env...)
	return cmd
}

// awaitKey returns when the workload no longer refuses the login, or at the deadline.
func (c sshCall) awaitKey(ctx context.Context, deadline time.Time, stderr io.Writer) {
	for pause := time.Second; c.isRefused(ctx, stderr); pause = min(pause*5/2, keyPause) {
		if time.Now().After(deadline) {
			say(stderr, "warning: %s does not take your new key; outside a pod, its agent needs --authorized-keys", c.host)
			return
		}
		if pause == time.Second {
			say(stderr, "%sWaiting for your new key to reach %s", progressPrefix, c.host)
		}
		time.Sleep(pause)
	}
}

func (c sshCall) isRefused(ctx context.Context, stderr io.Writer) (refused bool) {
	cmd := c.command(ctx, []string{"-T", "-oBatchMode=yes", "-oControlPath=none", "-oClearAllForwardings=yes", "-oRemoteCommand=none"}, "exit")
	output, err := cmd.StderrPipe()
	if err != nil || cmd.Start() != nil {
		return false // The next ssh shows what is wrong, here and below.
	}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), progressPrefix) {
			say(stderr, "%s", lines.Text())
		}
		refused = refused || strings.Contains(lines.Text(), "Permission denied (")
	}
	return cmd.Wait() != nil && refused
}

// become runs cmd in place of this program, so that the terminal, signals and the exit
// status are its own. It returns only if that cannot be started.
func become(cmd *exec.Cmd) error {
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
