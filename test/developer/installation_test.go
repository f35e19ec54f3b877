package developer

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warren-rde/warren/internal/clientconfig"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestMain(m *testing.M) { rigtest.Main(m) }

func expectContains(t *testing.T, message string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(message, word) {
			t.Errorf("%q is missing from: %s", word, message)
		}
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must.Do(t, err)
	return string(data)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must.Do(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must.Do(t, os.WriteFile(path, []byte(text), 0o600))
}

// An installation is a running Warren whose TCP services are private.
type installation struct {
	t     *testing.T
	rig   *rig.Rig
	admin rig.CLI
	// Users come in at server, which leads to userGateway. Agents connect to agentGateway.
	server                    string
	userGateway, agentGateway *rig.Gateway
}

var private = []string{"--default-tcp-access", "owner"}

func up(t *testing.T, flags ...string) *installation {
	t.Helper()
	r := rigtest.New(t)
	in, err := r.Up(rig.Options{Flags: append(flags, private...)})
	must.Do(t, err)
	return &installation{t: t, rig: r, admin: in.CLI, server: "https://" + in.Addr(in.HTTPSPort), userGateway: in.Gateway, agentGateway: in.Gateway}
}

// addLoadBalancer puts a load balancer between users and an HTTPS port.
func (s *installation) addLoadBalancer(addr string) *rig.Relay {
	s.t.Helper()
	relay, err := s.rig.Relay(addr)
	must.Do(s.t, err)
	s.server = "https://" + relay.Addr
	return relay
}

func (s *installation) output(c rig.Command) string {
	s.t.Helper()
	out, err := s.rig.Output(c)
	must.Do(s.t, err)
	return out
}

func (s *installation) run(c rig.Command) rig.Result {
	s.t.Helper()
	result, err := s.rig.Run(c)
	must.Do(s.t, err)
	return result
}

func (s *installation) start(c rig.Command) *rig.Process {
	s.t.Helper()
	p, err := s.rig.Start(c)
	must.Do(s.t, err)
	return p
}

// expectFailure runs a command that must fail and print the words.
func (s *installation) expectFailure(c rig.Command, words ...string) {
	s.t.Helper()
	result := s.run(c)
	if result.Code == 0 {
		s.t.Errorf("%s %q succeeded", c.Program, c.Args)
	}
	expectContains(s.t, result.Stdout+result.Stderr, words...)
}

func (s *installation) port() int {
	s.t.Helper()
	port, err := s.rig.Ports(1)
	must.Do(s.t, err)
	return port
}

// serve runs a TCP service in the test, and returns its port.
func (s *installation) serve(handle func(*net.TCPConn)) int {
	s.t.Helper()
	port := s.port()
	l, err := net.Listen("tcp", rig.Loopback(port))
	must.Do(s.t, err)
	s.t.Cleanup(func() { l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				defer conn.Close()
				handle(conn.(*net.TCPConn))
			}()
		}
	}()
	return port
}

func echo(conn *net.TCPConn) { _, _ = io.Copy(conn, conn) }

// count answers only after the end of its input.
func count(conn *net.TCPConn) {
	if n, err := io.Copy(io.Discard, conn); err == nil {
		fmt.Fprint(conn, n)
	}
}

func tcp(name string, port int, sharedWith ...string) rig.Service {
	return rig.Service{Name: name, Port: port, Protocol: "TCP", SharedWith: sharedWith}
}

// agent starts the agent of an RDEAgent or workspace, with a token from cli.
func (s *installation) agent(cli rig.CLI, name string, flags ...string) *rig.Process {
	s.t.Helper()
	token, err := cli.Token("agent", name)
	must.Do(s.t, err)
	p, err := s.rig.Connect(rig.Agent{Server: "ws://" + s.agentGateway.Addr(s.agentGateway.HTTPPort), Token: token, Flags: flags, Env: []string{"TMPDIR=" + s.rig.Dir}})
	must.Do(s.t, err)
	return p
}

func (s *installation) waitPhase(name, phase string) {
	s.t.Helper()
	_, err := s.admin.WaitPhase(name, phase)
	must.Do(s.t, err)
}

// workload gives alice an RDEAgent, and returns its agent.
func (s *installation) workload(name string, services ...rig.Service) *rig.Process {
	s.t.Helper()
	must.Do(s.t, s.admin.Apply(rig.Manifest(name, "alice", services...)))
	agent := s.agent(s.admin, name)
	s.waitPhase(name, "Ready")
	return agent
}

// A developer has a login and a home directory, whose name needs quoting.
type developer struct {
	*installation
	rig.CLI
	token, home, sshConfig string
}

func (s *installation) developer(name string) *developer {
	s.t.Helper()
	token, err := s.admin.Token("user", name)
	must.Do(s.t, err)
	home := filepath.Join(s.rig.Dir, name+" at 100%h")
	config := filepath.Join(home, ".warren", "config")
	write(s.t, config, string(clientconfig.Config{Server: s.server, Token: token, CA: read(s.t, s.userGateway.CAFile)}.Marshal()))
	p := &developer{installation: s, CLI: s.rig.CLI(rig.Host{}, config), token: token, home: home, sshConfig: filepath.Join(home, ".ssh", "config")}
	// ssh does not go by HOME, and would read the real user's file.
	p.Env = append(p.Env, "HOME="+home, "WARREN_SSH_CONFIG="+p.sshConfig, "DISPLAY=", "WAYLAND_DISPLAY=", "WSL_DISTRO_NAME=", "BROWSER=", shortResume)
	write(s.t, p.sshConfig, "")
	return p
}

// shortResume ends a ProxyCommand that outlives its ssh and the test's server.
const shortResume = "WARREN_RESUME_TIMEOUT=90s"

// openssh returns a command of ssh or scp, with none of the variables that lead Warren to its server.
func (p *developer) openssh(program string, args ...string) rig.Command {
	return rig.Command{Program: program, Args: append([]string{"-F", p.sshConfig}, args...), Env: []string{shortResume}}
}

const template = `
apiVersion: frp.byai.io/v1beta1
kind: WorkspaceTemplate
metadata: {name: shell}
spec:
  parameters:
    - {name: port, type: integer, minimum: 1, maximum: 65535}
  workload:
    sshUser: %s
    services:
      - {name: ssh, port: "${{ port }}", protocol: TCP}
`

func loginName(t *testing.T) string {
	t.Helper()
	me, err := user.Current()
	must.Do(t, err)
	return me.Username
}

// A workspace is represented by the sshd that its agent runs.
type workspace = *rig.SSHD

// workspace creates a workspace. Its agent writes the owner's keys for sshd unless withoutKeys is set.
func (p *developer) workspace(name string, withoutKeys bool) workspace {
	t := p.t
	t.Helper()
	rigtest.Need(t, "sshd")
	sshd, err := p.rig.NewSSHD()
	must.Do(t, err)
	must.Do(t, p.admin.Apply(fmt.Sprintf(template, loginName(t))))
	p.output(p.Command("create", name, "--template", "shell", "--set", fmt.Sprint("port=", sshd.Port)))
	flags := append([]string{"--", sshd.Server.Program}, sshd.Server.Args...)
	if !withoutKeys {
		flags = append([]string{"--authorized-keys", sshd.AuthorizedKeys}, flags...)
	}
	p.agent(p.CLI, name, flags...)
	_, err = p.Wait(name, func(a rig.RDEAgent) bool { return a.Service("ssh").State == "Listening" })
	must.Do(t, err)
	return sshd
}

// putStudioToSleep asks again while the last connection still counts as use.
func (p *developer) putStudioToSleep() {
	p.t.Helper()
	must.Do(p.t, rig.Poll(rig.Timeout, func() error {
		_, err := p.Output("sleep", "studio")
		return err
	}))
	_, err := p.WaitPhase("studio", "Sleeping")
	must.Do(p.t, err)
}

// awaitKey returns when the developer's key has reached a workspace.
func (p *developer) awaitKey(w workspace) {
	p.t.Helper()
	must.Do(p.t, rig.Poll(rig.Timeout, func() error {
		keys, err := os.ReadFile(w.AuthorizedKeys)
		if err == nil && !strings.Contains(string(keys), "ssh-ed25519") {
			err = fmt.Errorf("the keys are still %q", keys)
		}
		return err
	}))
}
