package developer

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/warren-rde/warren/agent/link"
	"github.com/warren-rde/warren/agent/shell"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func builtInSSH(sharedWith ...string) rig.Service {
	return rig.Service{Name: "ssh", Protocol: "SSH", SharedWith: sharedWith}
}

func (s *installation) awaitSSH(name, state string) rig.RDEAgent {
	s.t.Helper()
	return must.Get(s.admin.Wait(name, func(a rig.RDEAgent) bool { return a.Service("ssh").State == state }))(s.t)
}

// holdTerminal returns a client whose session lasts until its terminal is hung up, and the file that then appears.
func (p *developer) holdTerminal(name string) (*rig.Process, string) {
	p.t.Helper()
	mark := filepath.Join(p.t.TempDir(), "hung-up")
	client := p.start(p.Command("ssh", name, "-o", "RequestTTY=force", "--", "trap 'touch "+mark+"; exit' HUP; echo inside; while [ -d ~ ]; do sleep 0.1; done"))
	must.Do(p.t, client.WaitLog("inside"))
	return client, mark
}

// checkBuiltInSSH follows a shell from before its agent has --ssh until people lose their access.
func checkBuiltInSSH(s *installation) {
	t := s.t
	rigtest.Need(t, "ssh")
	alice, bob, dan := s.developer("alice"), s.developer("bob"), s.developer("dan")
	agent := s.workload("box", builtInSSH("bob", "dan"))
	status := s.awaitSSH("box", "NeedsSSHFlag")
	rigtest.Expect(t, "ServicesListening without the flag", status.Condition("ServicesListening").Status, "True")
	rigtest.Expect(t, "the service's port", status.Service("ssh").Port, 0)
	s.expectFailure(alice.Command("connect", "--by-id", "user-alice-box/ssh"), "--ssh")
	rigtest.Expect(t, "the agent's warnings", len(agent.Lines("WARN")), 0)
	agent.Kill()

	// A supervised command makes the agent reap orphans, which must not take a session's exit status.
	token := must.Get(s.admin.Token("agent", "box"))(t)
	must.Get(s.rig.Connect(rig.Agent{
		Server: "ws://" + s.agentGateway.Addr(s.agentGateway.HTTPPort), Flags: []string{"--ssh", "--", "sleep", "600"},
		Env: []string{"WARREN_TOKEN=" + token, "COLOUR=teal", "SHELL=/bin/sh", "TMPDIR=" + s.rig.Dir},
	}))(t)
	s.awaitSSH("box", "Listening")
	result := s.run(alice.Command("ssh", "box", "--", "env; exit 7"))
	rigtest.Expect(t, "the exit status", result.Code, 7)
	rigtest.Expect(t, "the errors", result.Stderr, "")
	expectContains(t, result.Stdout, "COLOUR=teal")
	rigtest.Expect(t, "whether a shell has the token", strings.Contains(result.Stdout, token), false)
	s.expectFailure(s.developer("eve").Command("connect", "--by-id", "user-alice-box/ssh"), "not shared with you")

	unshared, unsharedMark := bob.holdTerminal("alice.box")
	offboarded, offboardedMark := dan.holdTerminal("alice.box")
	expectEnd := func(client *rig.Process, mark string) {
		rigtest.Expect(t, "a cut session's exit status", must.Get(client.Wait())(t), 255)
		rigtest.Eventually(t, func() error { _, err := os.Stat(mark); return err })
	}
	must.Do(t, s.admin.Apply(rig.Manifest("box", "alice", builtInSSH("dan"))))
	expectEnd(unshared, unsharedMark)
	must.Do(t, offboarded.Alive())
	s.output(s.admin.Command("offboard", "dan"))
	expectEnd(offboarded, offboardedMark)
}

func TestBuiltInSSH(t *testing.T) {
	t.Parallel()
	// With this server's defaults, a TCP service of the same name would be public.
	r, audit := rigtest.New(t), filepath.Join(t.TempDir(), "audit")
	in := must.Get(r.Up(rig.Options{Flags: []string{"--audit-log", audit, "--default-tcp-access", "public"}}))(t)
	s := &installation{t: t, rig: r, admin: in.CLI, server: "https://" + in.Addr(in.HTTPSPort), userGateway: in.Gateway, agentGateway: in.Gateway}
	checkBuiltInSSH(s)

	anonymous := rig.Command{Program: rigtest.Need(t, "curl"), Args: []string{
		"-sS", "-m", "20", "-H", "Upgrade: websocket", "-H", "Connection: Upgrade", "-H", "Sec-WebSocket-Version: 13", "-H", "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==",
		"http://" + in.Addr(in.HTTPPort) + "/connect/user-alice-box/ssh",
	}}
	expectContains(t, s.output(anonymous), "This service is private")
	must.Await(t, "bob's line in the audit log", func() bool {
		return strings.Contains(read(t, audit), `"connected","user":"bob","workload":"user-alice-box","service":"ssh","protocol":"ssh"`)
	})
}

// The test takes the place of warren-workspace, so that it can come late and call the server.
func TestSSHThroughTheLink(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("containers run only on Linux")
	}
	rigtest.Need(t, "ssh")
	s := up(t)
	alice, dir := s.developer("alice"), filepath.Join(s.rig.Dir, "share")
	s.output(rig.Command{Program: "warren-agent", Args: []string{"install", dir}})
	for _, program := range []string{"warren-agent", "warren-workspace"} {
		rigtest.Expect(t, "the mode of "+program, must.Get(os.Stat(filepath.Join(dir, program)))(t).Mode(), 0o755)
	}
	must.Do(t, s.admin.Apply(rig.Manifest("box", "alice", builtInSSH())))
	agent := s.agent(s.admin, "box", "--share-dir", dir)
	expectContains(t, s.awaitSSH("box", "NotListening").Condition("ServicesListening").Message, "warren-workspace")
	early := s.start(alice.Command("ssh", "box", "--", "echo $WHERE"))
	must.Do(t, s.userGateway.WaitMetric(1, "warren_gateway_connections", "protocol=ssh"))

	server := shell.New(shell.Config{Environment: func(context.Context) (shell.Environment, error) {
		return shell.Environment{Variables: []string{"WHERE=workspace", "SHELL=/bin/sh", "HOME=" + s.rig.Dir}}, nil
	}})
	client := link.NewClient(link.ClientConfig{Dir: dir, Notify: server.Notify, ServeSSH: func(ctx context.Context, conn net.Conn) { _ = server.Serve(ctx, conn) }})
	var running sync.WaitGroup
	running.Go(func() { client.Run(t.Context()) })
	t.Cleanup(running.Wait)
	must.Do(t, early.WaitLog("workspace"))

	// The agent's token is accepted, and the server has no secrets for a workload that is not a workspace.
	ctx, cancel := context.WithTimeout(t.Context(), rig.Timeout)
	defer cancel()
	rigtest.Expect(t, "the number of secrets", len(must.Get(client.Secrets(ctx))(t)), 0)

	agent.Kill()
	s.agent(s.admin, "box", "--share-dir", dir)
	large := alice.Command("ssh", "box", "--", "cat")
	large.Stdin = strings.Repeat("0123456789abcde\n", 1<<19)
	result := s.run(large)
	rigtest.Expect(t, "the errors", result.Stderr, "")
	rigtest.Expect(t, "whether the data came back through a new agent", result.Stdout == large.Stdin, true)
}
