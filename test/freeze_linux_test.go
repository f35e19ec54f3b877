package test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

const stopWarning = "will be stopped in"

func TestFreeze(t *testing.T) {
	t.Parallel()
	t.Run("NewLeader", func(t *testing.T) {
		t.Parallel()
		freezeOutlastsTheServer(t, up(t))
	})
	t.Run("BuiltInSSH", func(t *testing.T) {
		t.Parallel()
		builtInSSHThroughAStop(t, up(t))
	})
	// In a cluster, the user and the agent are on different gateways.
	shared := cluster(t)
	shared.run("OpenTerminal", terminalThroughAFreeze)
	shared.run("AttachedTmux", tmuxThroughAFreeze)
	shared.run("StopAfter", stopAfterAFreeze)
	shared.run("AgentEnds", agentEndsInAFreeze)
	shared.run("WarningOfAStop", warningOfAStop)
	shared.run("HalfClose", halfCloseInAFreeze)
	shared.run("NoCommand", freezeWithoutACommand)
}

// A shellUser has a terminal on a supervised sshd, and has left tmux running there.
type shellUser struct {
	*sleeper
	terminal *rig.Terminal
	tmux     int
	socket   string
}

// newShellUser's ssh hangs up if its keepalives go unanswered for three seconds.
func newShellUser(in *install, spec rig.Spec) *shellUser {
	t := in.t
	t.Helper()
	rigtest.Need(t, "tmux")
	server := prepareSSHD(in)
	spec.QuietBelow, spec.Services = "1Mi", []rig.Service{tcpService("ssh", server.Port)}
	s := &sleeper{workload: &workload{install: in}, argv: append([]string{server.Server.Program}, server.Server.Args...), spec: spec}
	s.spec.TTL = "1h" // A warning must not get lost among the answers below.
	ssh := server.Client("ssh", s.launch().addr("ssh"), "-tt", "-o", "ServerAliveInterval=1", "-o", "ServerAliveCountMax=2",
		"workload", "exec env TERM=dumb HISTFILE=/dev/null PS1='ready> ' bash --norc")
	u := &shellUser{sleeper: s, terminal: must.Get(in.rig.Terminal(ssh))(t), socket: filepath.Join(filepath.Dir(server.Key), "tmux")}
	u.types("", "ready> ")
	u.types(fmt.Sprintf("tmux -f /dev/null -S %s new -d -P -F 'pid=#{pid}.' 'exec sleep 600'\n", u.socket), "sleep 600'")
	u.types("", "pid=")
	u.tmux = must.Get(strconv.Atoi(u.types("", ".")))(t)
	process := must.Get(os.FindProcess(u.tmux))(t)
	t.Cleanup(func() {
		_ = process.Kill() // It may have ended.
		_ = process.Release()
	})
	u.types("", "ready> ")
	s.spec.TTL = spec.TTL
	s.applySpec()
	return u
}

func (u *shellUser) types(keys, want string) string {
	u.t.Helper()
	return must.Get(u.terminal.Type(keys, want))(u.t)
}

// waitTmux waits until tmux is in a state: T for paused, or S.
func (u *shellUser) waitTmux(state string) {
	u.t.Helper()
	rigtest.Eventually(u.t, func() error {
		return equal("the state of tmux", must.Get(must.Get(procfs.NewProc(u.tmux))(u.t).Stat())(u.t).State, state)
	})
}

func (u *shellUser) waitFrozen() {
	u.t.Helper()
	u.waitReady("Frozen")
	u.waitTmux("T")
}

// waitReady waits until the Ready condition has a reason, and a message with a text.
func (s *sleeper) waitReady(reason string, text ...string) {
	s.t.Helper()
	s.wait(func(a rig.RDEAgent) bool {
		return a.Condition("Ready").Reason == reason && strings.Contains(a.Condition("Ready").Message, strings.Join(text, ""))
	})
}

func (s *sleeper) freezes() int { return len(s.agent.Lines("freezing the command")) }

func terminalThroughAFreeze(t *testing.T, in *install) {
	u := newShellUser(in, rig.Spec{TTL: shortTTL, SleepMode: "freeze"})
	u.types("sleep 600 & sleep 601 & kill -STOP $!; echo $((6*7)); cat\n", "42")
	u.types("begin\n", "begin\r\nbegin\r\n")
	u.waitFrozen()
	mentions(t, in.warren("get", "rdeagents", u.name), "Frozen")
	mentions(t, in.warren("describe", u.name), "is frozen", "is stopped at")

	freezes := u.freezes()
	time.Sleep(4 * time.Second) // Now ssh would have hung up.
	u.waitFrozen()
	rigtest.Expect(t, "the number of freezes after keepalives", u.freezes(), freezes)

	// No program reads this key until the line is complete.
	u.types("x", "x")
	rigtest.Eventually(t, func() error { return equal("the number of freezes", u.freezes(), freezes+1) })
	// cat still has the terminal, and gets every byte.
	line := strings.Repeat("0123456789", 100)
	u.types(line+"\n", line+"\r\nx"+line+"\r\n")
	u.types("\x04", "ready> ")
	jobs := strings.Join(strings.Fields(u.types("jobs; echo $((6*7))\n", "42")), " ")
	mentions(t, jobs, "Running sleep 600", "Stopped sleep 601")
	u.types("kill -KILL %1 %2; echo $((6*7))\n", "42")
	rigtest.Expect(t, "the number of starts", u.starts(), 1)

	u.waitFrozen()
	in.warren("stop", u.name)
	u.waitStops(1)
	must.Do(t, u.agent.WaitLog("Received signal 15")) // sshd was thawed first.
	u.waitTmux("S")
}

func tmuxThroughAFreeze(t *testing.T, in *install) {
	u := newShellUser(in, rig.Spec{TTL: shortTTL, SleepMode: "freeze"})
	u.types(fmt.Sprintf("TERM=xterm tmux -S %s new 'echo $((6*7))=; exec cat'\n", u.socket), "42=")
	u.waitFrozen()
	freezes := u.freezes()
	time.Sleep(2 * time.Second) // tmux is thawed for each keepalive, and may redraw.
	rigtest.Expect(t, "the number of freezes after keepalives", u.freezes(), freezes)
	u.types("%", "%")
	rigtest.Eventually(t, func() error { return equal("the number of freezes", u.freezes(), freezes+1) })
	u.types("\x02d", "[detached")
}

func stopAfterAFreeze(t *testing.T, in *install) {
	u := newShellUser(in, rig.Spec{TTL: shortTTL, SleepMode: "freeze", StopAfter: "2s"})
	u.types("", stopWarning)
	u.waitReady("Sleeping", "tmux: server")
	mentions(t, in.warren("describe", u.name), "stopAfter", "still run")
	u.waitTmux("S")
	rigtest.Expect(t, "the number of stops", u.stops(), 1)
}

func agentEndsInAFreeze(t *testing.T, in *install) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		u := newShellUser(in, rig.Spec{TTL: shortTTL, SleepMode: "freeze"})
		u.waitFrozen()
		must.Do(t, u.agent.Signal(signal))
		must.Get(u.agent.Wait())(t)
		u.waitTmux("S")
	}
}

func warningOfAStop(t *testing.T, in *install) {
	u := newShellUser(in, rig.Spec{TTL: "5s"})
	u.types("", stopWarning)
	u.types(" ", stopWarning) // It was called off, and comes again.
	rigtest.Expect(t, "the number of stops", u.stops(), 0)

	u.waitAsleep().waitReady("Sleeping", "tmux: server")
	u.types("exit\n", "closed")
	must.Do(t, syscall.Kill(u.tmux, syscall.SIGTERM))
	u.wait(func(a rig.RDEAgent) bool { return !strings.Contains(a.Condition("Ready").Message, "still run") })
}

func builtInSSHThroughAStop(t *testing.T, in *install) {
	rigtest.Need(t, "ssh")
	s := &sleeper{workload: &workload{install: in}, argv: []string{"sleep", "600"}, flags: []string{"--ssh"}}
	s.spec = rig.Spec{QuietBelow: "1Mi", Services: []rig.Service{{Name: "ssh", Protocol: "SSH"}}}
	s.launch().waitListening("ssh")
	control := filepath.Join(in.rig.Dir, "control")
	ssh := func(args ...string) rig.Command {
		// The timeout ends a ProxyCommand that outlives its ssh and the server.
		common := []string{"ssh", "alice." + s.name, "--ssh-config", control + ".config", "--resume-timeout", "90s", "-o", "ControlPath=" + control}
		return in.cli.Command(append(common, args...)...)
	}
	must.Do(t, os.WriteFile(control+".config", nil, 0o600))
	must.Get(in.rig.Start(ssh("-o", "ControlMaster=yes", "-o", "SessionType=none")))(t)
	rigtest.Eventually(t, func() error { _, err := os.Stat(control); return err })
	head := ssh("-o", "RequestTTY=force", "--", "echo ready; exec head -n 1")
	u := &shellUser{sleeper: s, terminal: must.Get(in.rig.Terminal(head))(t)}
	u.types("", "ready")

	s.spec.TTL = shortTTL
	s.applySpec()
	u.waitReady("Sleeping", "still run: head")
	rigtest.Expect(t, "the number of warnings", strings.Count(u.types("end\n", "end"), stopWarning), 1)
	u.wait(func(a rig.RDEAgent) bool { return !strings.Contains(a.Condition("Ready").Message, "still run") })
	must.Get(in.rig.Terminal(head))(t)
	u.waitReady("Sleeping", "still run: head")
}

// The app answers an unfinished line only at the end of its input.
func halfCloseInAFreeze(t *testing.T, in *install) {
	s := in.app(rig.Spec{TTL: shortTTL, SleepMode: "freeze", QuietBelow: "1Mi"}).launch()
	s.waitListening("echo")
	conn := must.Get(net.Dial("tcp", s.addr("echo")))(t).(*net.TCPConn)
	defer conn.Close()
	must.Do(t, conn.SetDeadline(time.Now().Add(rig.Timeout)))
	must.Get(io.WriteString(conn, "first\nlast"))(t)
	answers := bufio.NewReader(conn)
	must.Get(answers.ReadString('\n'))(t)
	s.waitReady("Frozen")
	pid := must.Get(strconv.Atoi(regexp.MustCompile(`started the command.* pid=(\d+)`).FindStringSubmatch(s.agent.Log())[1]))(t)
	rigtest.Eventually(t, func() error {
		return equal("the state of the app", must.Get(must.Get(procfs.NewProc(pid))(t).Stat())(t).State, "T")
	})
	must.Do(t, conn.CloseWrite())
	rigtest.Expect(t, "the answer", must.Get(answers.ReadString('\n'))(t), "last\n")
}

func freezeWithoutACommand(t *testing.T, in *install) {
	s := in.app(rig.Spec{SleepMode: "freeze"})
	s.launch().agent.Kill()
	s.connect(s.direct())
	blocked := s.waitCondition("SleepBlocked", "True")
	mentions(t, blocked.Reason+blocked.Message, "CannotFreeze", "no command")
}

func freezeOutlastsTheServer(t *testing.T, in *install) {
	s := in.app(rig.Spec{SleepMode: "freeze"}).launch()
	s.waitListening("echo")
	in.warren("sleep", s.name)
	must.Do(t, s.postLine("web", nonce()))
	in.warren("sleep", s.name)
	rigtest.Eventually(t, func() error { return equal("the number of freezes", s.freezes(), 2) })
	rigtest.Expect(t, "the number of starts", s.starts(), 1)

	s.waitReady("Frozen", "is stopped at")
	must.Do(t, in.entry.Stop(syscall.SIGTERM))
	must.Do(t, in.entry.Start())
	s.waitReady("Frozen")
	s.spec.StopAfter = "1s"
	s.applySpec()
	s.waitReady("Sleeping", "stopAfter")
	rigtest.Expect(t, "the number of starts", s.starts(), 1)
	must.Do(t, s.postLine("web", nonce()))
	rigtest.Expect(t, "the number of starts", s.starts(), 2)
}
