package developer

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// An unsteadyNetwork leads from users to their gateway.
type unsteadyNetwork struct {
	relay             *rig.Relay
	gateway, deadPort string
}

func (s *installation) addUnsteadyNetwork() unsteadyNetwork {
	gateway := s.userGateway.Addr(s.userGateway.HTTPSPort)
	return unsteadyNetwork{s.addLoadBalancer(gateway), gateway, rig.Loopback(s.port())}
}

func (n unsteadyNetwork) goDown() {
	n.relay.Retarget(n.deadPort)
	n.relay.Cut()
}

func (n unsteadyNetwork) comeBack() { n.relay.Retarget(n.gateway) }

// watchedEcho runs an echo service. expectCut waits for the service to lose a connection, which must not look clean.
func (s *installation) watchedEcho() (port int, expectCut func()) {
	ends := make(chan error, 16)
	port = s.serve(func(conn *net.TCPConn) {
		// The agent's probes send nothing.
		if n, err := io.Copy(struct{ io.Writer }{conn}, conn); n > 0 {
			ends <- err
		}
	})
	return port, func() {
		s.t.Helper()
		select {
		case err := <-ends:
			rigtest.Expect(s.t, fmt.Sprintf("whether the service's error %v is a reset", err), errors.Is(err, syscall.ECONNRESET), true)
		case <-time.After(rig.Timeout):
			s.t.Fatal("the service still has the connection")
		}
	}
}

func TestLostAccessEndsDetachedConnections(t *testing.T) {
	t.Parallel()
	s := up(t)
	network := s.addUnsteadyNetwork()
	port, expectCut := s.watchedEcho()
	agent := s.workload("shared", tcp("echo", port, "bob", "carol"))
	s.workload("other", tcp("echo", port))
	alice := s.developer("alice")
	stopped, kept := alice.connect("shared/echo").expectEcho(), alice.connect("other/echo").expectEcho()
	unshared, revoked := s.developer("bob").connect("alice.shared/echo").expectEcho(), s.developer("carol").connect("alice.shared/echo").expectEcho()

	// After a restart, only the agent knows of the connections.
	network.goDown()
	s.userGateway.Kill()
	must.Do(t, s.userGateway.Start())
	for i, step := range []func(){
		func() { must.Do(t, s.admin.Apply(rig.Manifest("shared", "alice", tcp("echo", port, "carol")))) },
		func() { s.output(s.admin.Command("token", "revoke", "--user", "carol")) },
		func() { s.output(s.admin.Command("stop", "shared")) },
	} {
		step()
		expectCut()
		must.Do(t, agent.WaitLog("ended a detached connection", "access was withdrawn", "user="+[]string{"bob", "carol", "alice"}[i]))
		rigtest.Expect(t, "the number of ended connections", len(agent.Lines("ended a detached connection")), i+1)
	}
	rigtest.Expect(t, "whether the agent's log has a token", strings.Contains(agent.Log(), alice.token), false)

	network.comeBack()
	unshared.expectFailure("not shared with you")
	revoked.expectFailure("revoked")
	stopped.expectFailure("suspended")
	kept.expectEcho()
}

func TestConnectionThatCannotBeResumedSaysWhy(t *testing.T) {
	t.Parallel()
	s := up(t, "--resume-timeout", "3s")
	network := s.addUnsteadyNetwork()
	port, expectCut := s.watchedEcho()
	agent := s.workload("studio", tcp("echo", port))
	alice := s.developer("alice")
	s.expectFailure(alice.Command("connect", "studio/echo", "--resume-timeout=-1s"), "cannot be negative")

	short, lowered := alice.connect("studio/echo", "--resume-timeout", "1s").expectEcho(), alice.connect("studio/echo").expectEcho()
	asleep := alice.connect("studio/echo", "--resume-timeout", "2s").expectEcho()
	must.Do(t, asleep.cmd.Process.Signal(syscall.SIGSTOP))
	network.goDown()
	short.expectFailure("interrupted for longer than its resume timeout of 1s")
	lowered.expectFailure("resume timeout of 3s")
	for range 3 {
		expectCut()
	}
	must.Do(t, agent.WaitLog("ended a detached connection", "resume timeout"))
	network.comeBack()
	must.Do(t, asleep.cmd.Process.Signal(syscall.SIGCONT))
	asleep.expectFailure("interrupted for longer than its resume timeout")
}

func TestRestarts(t *testing.T) {
	t.Parallel()
	s := up(t, "--drain-timeout", "10m")
	port, expectCut := s.watchedEcho()
	agent := s.workload("studio", tcp("echo", port))
	alice := s.developer("alice")
	c := alice.connect("studio/echo").expectEcho()
	forwarded := must.Get(net.Dial("tcp", alice.forward("studio/echo", "0")))(t).(*net.TCPConn)
	must.Do(t, forwarded.SetDeadline(time.Now().Add(rig.Timeout)))
	answers := bufio.NewReader(forwarded)
	expectAnswer := func() {
		fmt.Fprintln(forwarded, "ping")
		rigtest.Expect(t, "the forwarded echo", must.Get(answers.ReadString('\n'))(t), "ping\n")
	}
	expectAnswer()

	// The server does not wait for these connections.
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		must.Do(t, s.userGateway.Stop(signal))
		must.Do(t, s.userGateway.Start())
		c.expectEcho()
		expectAnswer()
	}

	// A client's abort during an outage reaches the service afterwards.
	s.userGateway.Kill()
	rig.Reset(forwarded)
	must.Do(t, s.userGateway.Start())
	expectCut()

	agent.Kill()
	s.agent(s.admin, "studio")
	c.expectFailure("cannot be resumed: the agent has restarted")
	rigtest.Expect(t, "whether a pipe was told of reconnecting", strings.Contains(c.stderr.String(), "Reconnecting"), false)
}

func TestClosedOutputEndsTheConnection(t *testing.T) {
	t.Parallel()
	s := up(t)
	port, expectCut := s.watchedEcho()
	s.workload("studio", tcp("echo", port))
	connect := s.developer("alice").Command("connect", "studio/echo")
	connect.Program, connect.Args = "sh", []string{"-c", `yes | "$0" connect studio/echo | head -n 1`, s.rig.Cmd(t.Context(), connect).Path}
	result := s.run(connect)
	rigtest.Expect(t, "the output", result.Stdout+result.Stderr, "y\n")
	expectCut()
}

// A terminalProcess is a "warren connect" to an echo service, on a terminal.
type terminalProcess struct {
	t        *testing.T
	terminal *os.File
	shown    string
}

func (p *developer) connectOnTerminal(destination string) *terminalProcess {
	t := p.t
	cmd := p.rig.Cmd(t.Context(), p.Command("connect", destination))
	c := &terminalProcess{t: t, terminal: must.Get(pty.Start(cmd))(t)}
	limit := time.AfterFunc(rig.Timeout, func() { _ = cmd.Process.Kill() })
	t.Cleanup(func() {
		limit.Stop()
		_ = cmd.Wait() // The test's context has ended it.
		c.terminal.Close()
	})
	fmt.Fprintln(c.terminal, "hello")
	c.await("hello", 2) // The terminal echoes each line too.
	return c
}

func (c *terminalProcess) await(text string, times int) {
	c.t.Helper()
	for buf := make([]byte, 1024); strings.Count(c.shown, text) < times; {
		n, err := c.terminal.Read(buf)
		if c.shown += string(buf[:n]); err != nil {
			c.t.Fatalf("the terminal shows %q, and not %q: %v", c.shown, text, err)
		}
	}
}

func TestTerminalIsToldOnce(t *testing.T) {
	t.Parallel()
	s := up(t)
	network := s.addUnsteadyNetwork()
	s.workload("studio", tcp("echo", s.serve(echo)))
	c := s.developer("alice").connectOnTerminal("studio/echo")
	network.goDown()
	fmt.Fprintln(c.terminal, "during")
	c.await("Reconnecting", 1)
	time.Sleep(1500 * time.Millisecond) // It tries several times more.
	network.comeBack()
	c.await("during", 2)
	rigtest.Expect(t, "the number of notices", strings.Count(c.shown, "Reconnecting"), 1)
}

func TestNewLoginSavesAConnection(t *testing.T) {
	t.Parallel()
	s := up(t)
	network := s.addUnsteadyNetwork()
	s.workload("studio", tcp("echo", s.serve(echo)))
	alice := s.developer("alice")
	person, script := alice.connectOnTerminal("studio/echo"), alice.connect("studio/echo").expectEcho()

	config := filepath.Join(alice.home, ".warren", "config")
	valid := read(t, config)
	write(t, config, strings.Replace(valid, alice.token, must.Get(s.admin.Token("user", "alice", "--expires", "1s"))(t), 1))
	rigtest.Eventually(t, func() error {
		if result := s.run(alice.Command("get")); !strings.Contains(result.Stderr, "expired") {
			return errors.New("the token has not expired")
		}
		return nil
	})
	network.relay.Cut()
	script.expectFailure("expired", "warren login")
	person.await("in another terminal", 1)
	write(t, config, valid)
	fmt.Fprintln(person.terminal, "saved")
	person.await("saved", 2)
}

func TestDetachedConnectionIsNoUse(t *testing.T) {
	t.Parallel()
	s := up(t)
	network := s.addUnsteadyNetwork()
	spec := rig.Spec{Owner: "alice", TTL: "1s", SleepMode: "freeze", Services: []rig.Service{tcp("echo", s.serve(echo))}}
	must.Do(t, s.admin.Apply(fmt.Sprintf("{apiVersion: frp.byai.io/v1beta1, kind: RDEAgent, metadata: {name: studio}, spec: %s}", must.Get(json.Marshal(spec))(t))))
	agent := s.agent(s.admin, "studio", "--", "sleep", "600")
	c := s.developer("alice").connect("studio/echo").expectEcho()
	awaitFrozen := func(want bool) {
		must.Get(s.admin.Wait("studio", func(a rig.RDEAgent) bool { return (a.Condition("Ready").Reason == "Frozen") == want }))(t)
	}
	awaitFrozen(false)

	network.goDown()
	awaitFrozen(true)
	network.comeBack()
	awaitFrozen(false)
	c.expectEcho()
	rigtest.Expect(t, "the command's starts", len(agent.Lines("started the command")), 1)
}
