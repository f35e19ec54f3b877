package test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/warren-rde/warren/internal/rig"
	"github.com/warren-rde/warren/internal/rig/rigtest"
)

// An sshd is OpenSSH's server on loopback, for the current user and one new
// key. Its clients accept only its own host key, so they notice a wrong route.
type sshd struct {
	*install
	port         int
	clientConfig string
	argv         []string
}

func startSSHD(in *install) *sshd {
	in.t.Helper()
	s := prepareSSHD(in)
	must(in.t, in.start(rig.Command{Program: s.argv[0], Args: s.argv[1:]}).WaitLog("Server listening"))
	return s
}

func prepareSSHD(in *install) *sshd {
	t := in.t
	t.Helper()
	program, keygen := rigtest.Need(t, "sshd"), rigtest.Need(t, "ssh-keygen")
	rigtest.Need(t, "ssh")
	if os.Geteuid() == 0 {
		// For root, sshd insists on the directory that its service makes at boot.
		must(t, os.MkdirAll("/run/sshd", 0o755)) //nolint:gosec // The usual mode.
	}
	dir, err := os.MkdirTemp(in.rig.Dir, "ssh-")
	must(t, err)
	for _, key := range []string{"host", "user"} {
		_, err := in.rig.Output(rig.Command{Program: keygen, Args: []string{"-q", "-t", "ed25519", "-N", "", "-f", key}, Dir: dir})
		must(t, err)
	}
	hostKey, err := os.ReadFile(filepath.Join(dir, "host.pub"))
	must(t, err)

	s := &sshd{install: in, port: in.ports(1)}
	s.clientConfig = writeFile(t, in.rig, "ssh_config", fmt.Sprintf(`
BatchMode yes
IdentitiesOnly yes
IdentityFile %s/user
HostKeyAlias workload
UserKnownHostsFile %s
StrictHostKeyChecking yes
UpdateHostKeys no
`, dir, writeFile(t, in.rig, "known_hosts", "workload "+string(hostKey))))
	serverConfig := writeFile(t, in.rig, "sshd_config", fmt.Sprintf(`
ListenAddress 127.0.0.1:%d
HostKey %[2]s/host
AuthorizedKeysFile %[2]s/user.pub
AuthenticationMethods publickey
StrictModes no
PidFile none
PermitUserRC no
SetEnv HOME=%[2]s
Subsystem sftp internal-sftp
`, s.port, dir))
	s.argv = []string{program, "-D", "-e", "-f", serverConfig}
	return s
}

// command returns a command line of ssh or scp that goes through addr. Name
// the remote machine "workload".
func (s *sshd) command(program, addr string, args ...string) rig.Command {
	host, port, _ := net.SplitHostPort(addr)
	return rig.Command{Program: program, Args: append([]string{"-F", s.clientConfig, "-o", "HostName=" + host, "-o", "Port=" + port}, args...)}
}

// A session is an ssh that runs cat.
type session struct{ stdin, stdout *os.File }

func (s *sshd) session(addr string) session {
	t := s.t
	t.Helper()
	theirIn, stdin, err := os.Pipe()
	must(t, err)
	defer theirIn.Close()
	stdout, theirOut, err := os.Pipe()
	must(t, err)
	defer theirOut.Close()
	cmd := s.rig.Cmd(t.Context(), s.command("ssh", addr, "workload", "cat"))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirIn, theirOut, t.Output()
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // The end of the test has killed it.
		stdin.Close()
		stdout.Close()
	})
	shell := session{stdin, stdout}
	must(t, shell.echo(rig.Patience))
	return shell
}

func (s session) echo(timeout time.Duration) error {
	if err := s.stdout.SetReadDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	if err := pass(s.stdin, s.stdout); err != nil {
		return fmt.Errorf("in the ssh session: %w", err)
	}
	return nil
}
