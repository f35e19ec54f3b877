//go:build unix

package hold

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/warren-rde/warren/agent/internal/sharedir"
	"github.com/warren-rde/warren/test/must"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "hold" {
		status, err := Run(os.Args[2:])
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
		os.Exit(status)
	}
	m.Run()
}

// isolate hides the user's real agents. It returns a directory whose path is
// short enough for sockets.
func isolate(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("/tmp", "hold")
	must.Do(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	t.Setenv("TMPDIR", dir)
	t.Setenv(socketVariable, "")
	return dir
}

// An agent is a Server that reports holds as "+NAME" and "-NAME".
type agent struct {
	*Server
	events chan string
	stop   func()
}

func startAgent(t *testing.T, shareDir string) agent {
	t.Helper()
	s, err := Listen(shareDir)
	must.Do(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	a := agent{s, make(chan string, 4*maxHolds), func() { cancel(); serving.Wait() }}
	serving.Go(func() {
		s.Serve(ctx, func(name string) (func(), error) {
			if name == "echo" {
				return nil, errors.New("the workload is going to sleep")
			}
			a.events <- "+" + name
			return func() { a.events <- "-" + name }, nil
		})
	})
	t.Cleanup(a.stop)
	return a
}

func (a agent) expect(t *testing.T, events ...string) {
	t.Helper()
	for _, want := range events {
		select {
		case got := <-a.events:
			if got != want {
				t.Fatalf("got %q, want %q", got, want)
			}
		case <-time.After(time.Minute):
			t.Fatal("gave up waiting for", want)
		}
	}
}

func holdCommand(argv ...string) *exec.Cmd {
	return exec.Command(os.Args[0], append([]string{"hold"}, argv...)...)
}

func wantRun(t *testing.T, cmd *exec.Cmd, status int, output string) {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status || !strings.Contains(string(out), output) {
		t.Errorf("%v: got %v and %q, want status %d and %q", cmd.Args[2:], err, out, status, output)
	}
}

// startScript starts a script under a hold, and returns once that prints a line.
func startScript(t *testing.T, script string) (*exec.Cmd, io.Writer, *bufio.Reader) {
	t.Helper()
	cmd := holdCommand("sh", "-c", script)
	in, err := cmd.StdinPipe()
	must.Do(t, err)
	pipe, err := cmd.StdoutPipe()
	must.Do(t, err)
	cmd.Stderr = cmd.Stdout
	must.Do(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	out := bufio.NewReader(pipe)
	wantLine(t, out, "ready")
	return cmd, in, out
}

func wantLine(t *testing.T, out *bufio.Reader, want string) {
	t.Helper()
	if line, err := out.ReadString('\n'); !strings.Contains(line, want) {
		t.Fatalf("got %q, %v, want %q", line, err, want)
	}
}

func TestStreamsAndStatus(t *testing.T) {
	isolate(t)
	a := startAgent(t, "")
	cmd := holdCommand("/bin/sh", "-c", `cat; echo "$1$`+keeperVariable+`." >&2; exit 42`, "sh", "a  b")
	cmd.Stdin = strings.NewReader("in ")
	wantRun(t, cmd, 42, "in a  b.\n")
	a.expect(t, "+sh", "-sh")
}

func TestSignals(t *testing.T) {
	// A shell's background jobs ignore SIGINT, and a script that inherits that cannot
	// trap it. A signal that this process handles is back to its default in a child.
	if signal.Ignored(syscall.SIGINT) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGINT)
		defer signal.Ignore(syscall.SIGINT)
	}
	isolate(t)
	a := startAgent(t, "")
	cmd, _, out := startScript(t, `trap 'echo caught' INT; echo ready; while :; do sleep 0.05; done`)
	a.expect(t, "+sh")
	must.Do(t, cmd.Process.Signal(syscall.SIGINT))
	wantLine(t, out, "caught")
	if len(a.events) > 0 {
		t.Fatal("the hold ended before the command")
	}
	must.Do(t, cmd.Process.Kill())
	a.expect(t, "-sh")
	if err := cmd.Wait(); fmt.Sprint(err) != "signal: killed" {
		t.Errorf("got %v", err)
	}
}

func TestDaemonDoesNotInheritTheHold(t *testing.T) {
	isolate(t)
	a := startAgent(t, "")
	startScript(t, `exec 9<&0; cat <&9 & echo ready`) // cat lasts as long as the test.
	a.expect(t, "+sh", "-sh")
}

func TestAgentRestarts(t *testing.T) {
	isolate(t)
	a := startAgent(t, "")
	_, in, out := startScript(t, `echo ready; read -r _`)
	a.stop()
	a.expect(t, "+sh", "-sh")
	wantLine(t, out, "lost the agent")
	a = startAgent(t, "")
	wantLine(t, out, "awake again")
	fmt.Fprintln(in)
	a.expect(t, "+sh", "-sh")
}

func TestCommandDoesNotRunUnheld(t *testing.T) {
	dir := isolate(t)
	marker := filepath.Join(dir, "ran")
	wantRun(t, holdCommand("touch", marker), 125, "touch was not run: found no running agent")

	a := startAgent(t, "")
	wantRun(t, holdCommand("echo"), 125, "echo was not run: the agent refuses: the workload is going to sleep")
	wantRun(t, holdCommand("no-such-program"), 127, "not found")
	wantRun(t, holdCommand(dir), 126, "is a directory")

	b := startAgent(t, "")
	wantRun(t, holdCommand("touch", marker), 125, "found 2 running agents")
	t.Setenv(socketVariable, strings.TrimPrefix(b.Env()[0], socketVariable+"="))
	wantRun(t, holdCommand("true"), 0, "")
	b.expect(t, "+true", "-true")
	b.stop()
	wantRun(t, holdCommand("touch", marker), 125, "cannot reach the agent")

	if _, err := os.Stat(marker); err == nil || len(a.events) > 0 {
		t.Errorf("the command ran (%v), or held the wrong agent (%d)", err == nil, len(a.events))
	}
}

func TestShareDir(t *testing.T) {
	dir := isolate(t)
	socket, link := filepath.Join(dir, sharedSocket), filepath.Join(dir, "bin", "link")
	must.Do(t, os.WriteFile(socket, nil, 0o600)) // As if a killed agent had left it.
	a := startAgent(t, dir)
	if _, err := Listen(dir); !errors.Is(err, sharedir.ErrInUse) {
		t.Errorf("a second agent got %v", err)
	}
	for path, want := range map[string]os.FileMode{socket: 0o666, filepath.Join(dir, "warren-agent"): 0o755} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: got %v, %v, want mode %v", path, info, err, want)
		}
	}

	must.Do(t, os.Mkdir(filepath.Dir(link), 0o700))
	must.Do(t, os.Symlink("../warren-agent", link))
	cmd := exec.Command(link, "hold", "/bin/cat")
	cmd.Env = []string{"TMPDIR=" + dir}
	in, err := cmd.StdinPipe()
	must.Do(t, err)
	out, err := cmd.StdoutPipe()
	must.Do(t, err)
	must.Do(t, cmd.Start())
	fmt.Fprintln(in, "ready")
	wantLine(t, bufio.NewReader(out), "ready")
	a.stop()
	a.expect(t, "+cat", "-cat")
	if _, err := os.Stat(socket); err == nil {
		t.Error("the socket is left")
	}

	a = startAgent(t, dir) // It replaces the copy that is running.
	a.expect(t, "+cat")
	in.Close()
	must.Do(t, cmd.Wait())
	a.expect(t, "-cat")
}

func TestUnusableDirectories(t *testing.T) {
	dir := isolate(t)
	must.Do(t, os.Symlink(dir, privateDir()))
	for shareDir, want := range map[string]string{
		"":                             "only this user",
		dir + "/missing":               "no such file",
		dir + strings.Repeat("/a", 60): "longer than",
	} {
		if _, err := Listen(shareDir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", shareDir, err, want)
		}
	}
}

func TestLimits(t *testing.T) {
	isolate(t)
	a := startAgent(t, "")
	c := client{socket: a.listener.Addr().String(), name: "/bin/\x1b[2J\xff" + strings.Repeat("é", 40)}
	for range maxHolds {
		must.Do(t, c.acquire())
		defer c.conn.Close()
		a.expect(t, "+?[2J?"+strings.Repeat("é", 29))
	}
	wantRun(t, holdCommand("true"), 125, "128 holds already")
}
