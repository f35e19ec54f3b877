package developer

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// A connectProcess is a running "warren connect".
type connectProcess struct {
	t      *testing.T
	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *bufio.Reader
	stderr strings.Builder
}

func (p *developer) connect(args ...string) *connectProcess {
	t := p.t
	t.Helper()
	c := &connectProcess{t: t, cmd: p.rig.Cmd(t.Context(), p.Command(append([]string{"connect"}, args...)...))}
	in, errIn := c.cmd.StdinPipe()
	out, errOut := c.cmd.StdoutPipe()
	c.in, c.out, c.cmd.Stderr = in, bufio.NewReader(out), &c.stderr
	must.Do(t, errors.Join(errIn, errOut, c.cmd.Start()))
	limit := time.AfterFunc(rig.Timeout, func() { _ = c.cmd.Process.Kill() })
	t.Cleanup(func() {
		limit.Stop()
		_ = c.cmd.Wait() // The test's context has ended it, if the test has not.
	})
	return c
}

func (c *connectProcess) expectEcho() *connectProcess {
	c.t.Helper()
	fmt.Fprintln(c.in, "ping")
	if line, err := c.out.ReadString('\n'); line != "ping\n" {
		c.t.Fatalf("the echo is %q, %v: %v: %s", line, err, c.cmd.Wait(), &c.stderr)
	}
	return c
}

// expectFailure waits for the process to end by itself, with an error that has the words.
func (c *connectProcess) expectFailure(words ...string) {
	c.t.Helper()
	_ = c.cmd.Wait()
	rigtest.Expect(c.t, "the exit status", c.cmd.ProcessState.ExitCode(), 1)
	expectContains(c.t, c.stderr.String(), words...)
}

// checkCount sends to the service count, and expects an answer after a half-close.
func checkCount(addr string) error {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = io.WriteString(conn, "12345")
	err = errors.Join(err, conn.(*net.TCPConn).CloseWrite(), conn.SetDeadline(time.Now().Add(rig.Timeout)))
	if answer, readErr := io.ReadAll(conn); string(answer) != "5" {
		return fmt.Errorf("the count is %q: %w", answer, errors.Join(err, readErr))
	}
	return err
}

// checkConnectionEnds checks that each way of ending a connection comes through as it is.
func checkConnectionEnds(s *installation) {
	t := s.t
	received := make(chan string, 1)
	s.workload("ends", tcp("count", s.serve(count)), tcp("down", s.port()),
		tcp("early", s.serve(func(conn *net.TCPConn) {
			fmt.Fprint(conn, "done")
			_ = conn.CloseWrite()
			text, err := io.ReadAll(conn)
			received <- fmt.Sprint(string(text), " ", err)
		})),
		tcp("reset", s.serve(func(conn *net.TCPConn) {
			_, _ = conn.Read(make([]byte, 1))
			rig.Reset(conn)
		})))
	alice := s.developer("alice")

	upload := alice.Command("connect", "ends/count")
	upload.Stdin = strings.Repeat("x", 5<<20)
	rigtest.Expect(t, "the count after a half-close", s.output(upload), fmt.Sprint(5<<20))

	for last, want := range map[os.Signal]string{nil: "more <nil>", syscall.SIGHUP: "reset by peer", syscall.SIGINT: "reset by peer"} {
		c := alice.connect("ends/early")
		answer, err := io.ReadAll(c.out)
		must.Do(t, err)
		rigtest.Expect(t, "what came before the service's half-close", string(answer), "done")
		fmt.Fprint(c.in, "more")
		if last == nil {
			must.Do(t, errors.Join(c.in.Close(), c.cmd.Wait()))
		} else {
			must.Do(t, c.cmd.Process.Signal(last))
		}
		select {
		case text := <-received:
			expectContains(t, text, want)
		case <-time.After(rig.Timeout):
			t.Fatalf("the service received no end after %v", last)
		}
	}

	c := alice.connect("ends/reset")
	fmt.Fprint(c.in, "x")
	c.expectFailure("cut off")
	alice.connect("ends/down").expectFailure("The service is not running")
	must.Do(t, s.userGateway.WaitMetric(0, "warren_gateway_connections", "protocol=tcp"))
}

// checkRevocation checks that a connection ends when the user's access is revoked.
func checkRevocation(s *installation) {
	port := s.serve(echo)
	agent := s.workload("shared", tcp("echo", port, "bob", "carol"))
	owner, bob, carol := s.developer("alice").connect("shared/echo").expectEcho(), s.developer("bob"), s.developer("carol")
	unshared, revoked := bob.connect("alice.shared/echo").expectEcho(), carol.connect("alice.shared/echo").expectEcho()

	must.Do(s.t, s.admin.Apply(rig.Manifest("shared", "alice", tcp("echo", port, "carol"))))
	unshared.expectFailure("not shared with you")
	revoked.expectEcho()
	s.output(s.admin.Command("token", "revoke", "--user", "carol"))
	revoked.expectFailure("revoked", "warren login")
	s.expectFailure(bob.Command("connect", "--by-id", "user-alice-shared/echo"), "not shared with you")
	s.expectFailure(carol.Command("connect", "--by-id", "user-alice-shared/echo"), "revoked", "warren login")

	owner.expectEcho()
	must.Do(s.t, agent.Stop(syscall.SIGTERM))
	owner.expectFailure("error: The connection cannot be resumed: the agent was stopped")
}

func TestTwoGateways(t *testing.T) {
	t.Parallel()
	r := rigtest.New(t)
	etcd, err := r.StartEtcd(rig.EtcdOptions{})
	must.Do(t, err)
	cluster, err := r.NewCluster(etcd.URL, rig.Options{Flags: private})
	must.Do(t, err)
	controlPlane, err := cluster.AddControlPlane(rig.Options{})
	must.Do(t, err)
	s := &installation{t: t, rig: r, admin: cluster.CLI}
	s.userGateway, err = cluster.AddGateway(rig.Options{Flags: []string{"--drain-delay", "0s", "--drain-timeout", "10m"}})
	must.Do(t, err)
	s.agentGateway, err = cluster.AddGateway(rig.Options{Host: rig.Host{IP: "127.0.0.2"}})
	must.Do(t, err)
	s.server = "https://" + s.userGateway.Addr(s.userGateway.HTTPSPort)
	checkConnectionEnds(s)
	checkRevocation(s)
	checkBuiltInSSH(s)

	alice := s.developer("alice")
	w := alice.workspace("studio", false)
	s.output(alice.Command("config-ssh"))
	alice.awaitKey(w)
	s.workload("echo", tcp("echo", s.serve(echo)))
	alice.connect("echo/echo").expectEcho().in.Close()
	controlPlane.Kill()
	rigtest.Expect(t, "the answer with no control plane", s.output(alice.openssh("ssh", "studio", "echo hello")), "hello\n")

	// A gateway that drains waits for a connection that cannot be resumed, and for nothing else.
	c := alice.connect("--resume-timeout", "0", "--by-id", "user-alice-echo/echo").expectEcho()
	must.Do(t, s.userGateway.Signal(syscall.SIGTERM))
	must.Do(t, s.userGateway.WaitLog("waiting for connections to end"))
	must.Do(t, errors.Join(c.expectEcho().in.Close(), c.cmd.Wait()))
	code, err := s.userGateway.Wait()
	must.Do(t, err)
	rigtest.Expect(t, "the gateway's exit status", code, 0)
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	s := up(t)
	port := s.serve(echo)
	elsewhere := tcp("elsewhere", port)
	elsewhere.AllowFrom = []string{"192.0.2.0/24"}
	s.workload("studio", tcp("echo", port), elsewhere, rig.Service{Name: "web", Port: port, Protocol: "HTTP"})
	alice, bob := s.developer("alice"), s.developer("bob")
	agentToken, err := s.admin.Token("agent", "studio")
	must.Do(t, err)
	adminToken, err := s.admin.Token("user", "root", "--admin")
	must.Do(t, err)

	transport, err := s.userGateway.Transport()
	must.Do(t, err)
	bearer := func(token string) http.Header { return http.Header{"Authorization": {"Bearer " + token}} }
	for name, c := range map[string]struct {
		path   string
		header http.Header
		want   string
	}{
		"owner":         {"user-alice-studio/echo", bearer(alice.token), "101 "},
		"administrator": {"user-alice-studio/echo", bearer(adminToken), "101 "},
		"anonymous":     {"user-alice-studio/echo", http.Header{}, "401 no_token"},
		"cookie":        {"user-alice-studio/echo", http.Header{"Cookie": {"__Host-warren=" + alice.token + "; warren=" + alice.token}}, "401 no_token"},
		"other user":    {"user-alice-studio/echo", bearer(bob.token), "403 not_shared"},
		"agent":         {"user-alice-studio/echo", bearer(agentToken), "401 bad_token"},
		"other network": {"user-alice-studio/elsewhere", bearer(alice.token), "403 address"},
		"HTTP service":  {"user-alice-studio/web", bearer(alice.token), "404 unknown_service"},
		"no service":    {"user-alice-studio", bearer(alice.token), "404 unknown_service"},
		"no workload":   {"user-alice-other/echo", bearer(alice.token), "404 unknown_service"},
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.server+"/connect/"+c.path, nil)
		must.Do(t, err)
		request.Header = c.header
		for key, value := range map[string]string{"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA=="} {
			request.Header.Set(key, value)
		}
		response, err := transport.RoundTrip(request)
		must.Do(t, err)
		response.Body.Close()
		rigtest.Expect(t, "the answer for "+name, fmt.Sprint(response.StatusCode, " ", response.Header.Get("Warren-Error")), c.want)
	}

	s.expectFailure(alice.Command("connect", "studio"), "studio/ssh")
	s.expectFailure(alice.Command("connect", "studio/../ws"), "service")
	s.expectFailure(alice.Command("connect", "nothing/echo"), "no workload named nothing")
	s.expectFailure(alice.Command("ssh", "studio"), "no TCP service named ssh", "echo (TCP)")
	s.expectFailure(alice.Command("ssh", "studio", "ls"), "after --")
	s.expectFailure(bob.Command("connect", "alice.studio/echo"), "no workload named alice.studio")
	open := alice.connect("studio/echo").expectEcho()
	s.output(alice.Command("stop", "studio"))
	open.expectFailure("suspended")
	s.expectFailure(alice.Command("connect", "studio/echo"), "suspended", "warren start")
}

func TestLimitOfOneUser(t *testing.T) {
	t.Parallel()
	s := up(t)
	s.workload("studio", tcp("echo", s.serve(echo), "bob"))
	alice := s.developer("alice")
	addr := alice.forward("studio/echo", "0")
	const limit = 256
	var last net.Conn
	for range limit {
		conn, err := net.Dial("tcp", addr)
		must.Do(t, err)
		defer conn.Close()
		last = conn
		must.Do(t, conn.SetDeadline(time.Now().Add(rig.Timeout)))
		fmt.Fprint(conn, "x")
		_, err = conn.Read(make([]byte, 1))
		must.Do(t, err)
	}
	s.expectFailure(alice.Command("connect", "studio/echo"), "too many connections")
	last.Close()
	must.Do(t, s.userGateway.WaitMetric(limit-1, "warren_gateway_connections", "protocol=tcp"))
	alice.connect("studio/echo").expectEcho()
	s.developer("bob").connect("alice.studio/echo").expectEcho()
}

func TestWaking(t *testing.T) {
	t.Parallel()
	s := up(t)
	relay := s.addLoadBalancer(s.userGateway.Addr(s.userGateway.HTTPSPort))
	alice := s.developer("alice")
	rigtest.Need(t, "sshd")
	sshd, err := s.rig.NewSSHD()
	must.Do(t, err)
	script := filepath.Join(t.TempDir(), "start")
	serve := "exec " + sshd.Server.Program + " " + strings.Join(sshd.Server.Args, " ")
	write(t, script, serve)
	must.Do(t, s.admin.Apply(rig.Manifest("studio", "alice", tcp("ssh", sshd.Port))))
	s.agent(s.admin, "studio", "--", "sh", script)
	s.waitPhase("studio", "Ready")
	alice.putStudioToSleep()

	write(t, script, "exit 3")
	s.expectFailure(alice.Command("connect", "studio/ssh"), "could not be woken", "3")

	// The workload finishes starting only after the load balancer has closed an idle connection
	// that is younger than the waiting one.
	startFile := script + ".gate"
	write(t, script, fmt.Sprintf("until [ -e %s ]; do sleep 0.1; done; %s", startFile, serve))
	relay.Set(rig.Conditions{IdleCut: 8 * time.Second})
	c := alice.connect("studio/ssh")
	must.Do(t, s.userGateway.WaitMetric(1, "warren_gateway_waiting"))
	silent, err := net.Dial("tcp", relay.Addr)
	must.Do(t, err)
	defer silent.Close()
	_, _ = io.ReadAll(silent)
	write(t, startFile, "")
	banner, _ := c.out.ReadString('\n')
	expectContains(t, banner, "SSH-2.0")
}

// forward starts "warren forward", and returns the address that it listens on.
func (p *developer) forward(args ...string) string {
	p.t.Helper()
	process := p.start(p.Command(append([]string{"forward"}, args...)...))
	must.Do(p.t, process.WaitLog("Forwarding "))
	return strings.Fields(process.Lines("Forwarding ")[0])[1]
}

func TestForward(t *testing.T) {
	t.Parallel()
	s := up(t)
	port := s.serve(count)
	s.workload("studio", tcp("count", port), tcp("down", s.port()))
	alice := s.developer("alice")

	// The service has its own port of this machine, so another is chosen.
	addr := alice.forward("studio/count")
	expectContains(t, addr, "127.0.0.1:")
	must.Do(t, errors.Join(checkCount(addr), checkCount(addr), checkCount(alice.forward(fmt.Sprint("studio/", port)))))
	must.Do(t, s.userGateway.WaitMetric(0, "warren_gateway_connections", "protocol=tcp"))

	conn, err := net.Dial("tcp", alice.forward("studio/down", "0"))
	if err == nil {
		defer conn.Close()
		_, err = conn.Read(make([]byte, 1))
	}
	rigtest.Expect(t, "a reset for a service that is down", errors.Is(err, syscall.ECONNRESET), true)

	s.expectFailure(alice.Command("forward", "studio/count", fmt.Sprint(port)), "already in use", "another local port")
	s.expectFailure(alice.Command("forward", "studio/70000"), "1 to 65535")
	s.expectFailure(alice.Command("forward", "studio/nothing"), "no TCP service named nothing")
	s.expectFailure(alice.Command("forward", "studio/9", "0"), "takes ssh")
	s.expectFailure(alice.Command("forward", "studio"), "a service or a port")
}
