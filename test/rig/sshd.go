package rig

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
)

// An SSHD is OpenSSH's server on loopback, for the current user and one new key.
// Its clients accept only its own host key, so they notice a wrong route.
type SSHD struct {
	Port int
	// Key is that private key's file. It also takes the keys in the file AuthorizedKeys,
	// which does not exist at first.
	Key, AuthorizedKeys string
	// Server runs it.
	Server       Command
	clientConfig string
}

const sshClientConfig = `
BatchMode yes
IdentitiesOnly yes
IdentityFile %[1]s/user
HostKeyAlias workload
UserKnownHostsFile %[1]s/known_hosts
StrictHostKeyChecking yes
UpdateHostKeys no
`

const sshServerConfig = `
ListenAddress 127.0.0.1:%d
HostKey %[2]s/host
AuthorizedKeysFile %[2]s/user.pub %[2]s/authorized_keys
AuthenticationMethods publickey
StrictModes no
PidFile none
PermitUserRC no
SetEnv HOME=%[2]s
Subsystem sftp internal-sftp
`

// NewSSHD writes the keys and settings of an SSHD, and does not start it.
func (r *Rig) NewSSHD() (*SSHD, error) {
	program, err := exec.LookPath("sshd")
	if err != nil {
		program = "/usr/sbin/sshd" // It must be run by its full path.
	}
	if os.Geteuid() == 0 {
		// For root, sshd insists on the directory that its service makes at boot.
		if err := os.MkdirAll("/run/sshd", 0o755); err != nil { //nolint:gosec // The usual mode.
			return nil, err
		}
	}
	port, errPort := r.Ports(1)
	dir, errDir := os.MkdirTemp(r.Dir, "ssh-")
	if err := errors.Join(errPort, errDir); err != nil {
		return nil, err
	}
	for _, key := range []string{"host", "user"} {
		if _, err := r.Output(Command{Program: "ssh-keygen", Args: []string{"-q", "-t", "ed25519", "-N", "", "-f", key}, Dir: dir}); err != nil {
			return nil, err
		}
	}
	hostKey, err := os.ReadFile(filepath.Join(dir, "host.pub"))
	for name, text := range map[string]string{
		"known_hosts": "workload " + string(hostKey),
		"ssh_config":  fmt.Sprintf(sshClientConfig, dir),
		"sshd_config": fmt.Sprintf(sshServerConfig, port, dir),
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return &SSHD{
		Port:           port,
		Key:            filepath.Join(dir, "user"),
		AuthorizedKeys: filepath.Join(dir, "authorized_keys"),
		Server:         Command{Program: program, Args: []string{"-D", "-e", "-f", filepath.Join(dir, "sshd_config")}},
		clientConfig:   filepath.Join(dir, "ssh_config"),
	}, err
}

// Client returns a command line of ssh or scp that goes through addr. Name the
// remote machine "workload".
func (s *SSHD) Client(program, addr string, args ...string) Command {
	host, port, _ := net.SplitHostPort(addr)
	return Command{Program: program, Args: append([]string{"-F", s.clientConfig, "-o", "HostName=" + host, "-o", "Port=" + port}, args...)}
}
