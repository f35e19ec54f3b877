package link

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warren-rde/warren/internal/setup"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

var quiet = slog.New(slog.DiscardHandler)

type callFunc = func(ctx context.Context, method, path string, body []byte) (int, []byte, error)

// run returns a function that stops what it runs, as the test's end does.
func run(t *testing.T, f func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var done sync.WaitGroup
	done.Go(func() { f(ctx) })
	stop = func() { cancel(); done.Wait() }
	t.Cleanup(stop)
	return stop
}

func startServer(t *testing.T, dir string, call callFunc) (_ *Server, stop func()) {
	s := must.Get(Listen(ServerConfig{Dir: dir, Call: call, Logger: quiet}))(t)
	return s, run(t, s.Run)
}

// newClient returns a client whose SSH server echoes.
func newClient(dir string, notices chan<- string) *Client {
	return NewClient(ClientConfig{Dir: dir, Logger: quiet, Notify: func(text string) { notices <- text }, ServeSSH: func(_ context.Context, conn net.Conn) {
		defer conn.Close()
		_, _ = io.Copy(conn, conn)
	}})
}

func awaitState(t *testing.T, s *Server, holds func(State) bool) State {
	t.Helper()
	for timeout := time.After(time.Minute); ; {
		state, changed := s.State()
		if holds(state) {
			return state
		}
		select {
		case <-changed:
		case <-timeout:
			t.Fatalf("the state is still %+v", state)
		}
	}
}

func isUp(s State) bool { return s.Up }

func expectEcho(t *testing.T, s *Server, text string) {
	conn, err := s.DialSSH(t.Context())
	if err != nil {
		t.Error(err)
		return
	}
	defer conn.Close()
	fmt.Fprintln(conn, text)
	line, _ := bufio.NewReader(conn).ReadString('\n')
	rigtest.Expect(t, "the echo", line, text+"\n")
}

func TestEitherEndRestarts(t *testing.T) {
	t.Parallel()
	dir, notices := t.TempDir(), make(chan string, 1)
	c := newClient(dir, notices)
	c.SetStatus(setup.Status{State: setup.Done, Rebuild: "r1"})
	c.SetPorts([]setup.PortAttribute{{From: 80, To: 80, Ignore: true}})
	stopClient := run(t, c.Run)

	s, stop := startServer(t, dir, nil)
	var echoes sync.WaitGroup
	for i := range 50 {
		echoes.Go(func() { expectEcho(t, s, fmt.Sprint(i)) })
	}
	echoes.Wait()
	s.Notify("soon")
	rigtest.Expect(t, "the notice", <-notices, "soon")
	c.SetTerminals(2)
	c.NoteInput()
	awaitState(t, s, func(s State) bool { return s.Terminals == 2 && s.Inputs == 1 })

	stop()
	s, _ = startServer(t, dir, nil)
	state := awaitState(t, s, isUp)
	rigtest.Expect(t, "the status for a new agent", *state.Setup, setup.Status{State: setup.Done, Rebuild: "r1"})
	rigtest.Expect(t, "the inputs that a new agent counts", state.Inputs, 0)

	stopClient()
	state = awaitState(t, s, func(s State) bool { return !s.Up })
	rigtest.Expect(t, "the status without a workspace", state.Setup, nil)
	rigtest.Expect(t, "the ports without a workspace", len(state.Ports), 1)
	run(t, newClient(dir, nil).Run)
	expectEcho(t, s, "again")
}

func TestCalls(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var attempts atomic.Int32
	startServer(t, dir, func(_ context.Context, method, path string, body []byte) (int, []byte, error) {
		if method == http.MethodPut && path == setup.PlanPath {
			return http.StatusBadRequest, fmt.Appendf(nil, `{"error":{"message":%q}}`, "refused "+string(body)), nil
		}
		switch attempts.Add(1) {
		case 1:
			return 0, nil, errors.New("no route")
		case 2:
			return http.StatusUnauthorized, nil, nil
		case 3:
			return http.StatusServiceUnavailable, nil, nil
		}
		return http.StatusOK, []byte(`{"KEY":"` + strings.Repeat("v", 1<<20) + `"}`), nil
	})
	c := newClient(dir, nil)
	run(t, c.Run)
	rigtest.Expect(t, "the secret's length", len(must.Get(c.Secrets(t.Context()))(t)["KEY"]), 1<<20)
	rigtest.Expect(t, "the error", fmt.Sprint(c.PutPlan(t.Context(), setup.Plan{Image: "go"})), `sending the plan: refused {"image":"go"}`)
	_, err := c.call(t.Context(), call{Path: "/subscriptions"})
	rigtest.Expect(t, "the error for another path", fmt.Sprint(err), "the agent does not make this call")
}

func dialRaw(t *testing.T, dir string) net.Conn {
	conn := must.Get(net.Dial("unix", filepath.Join(dir, socketName)))(t)
	t.Cleanup(func() { conn.Close() })
	must.Do(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return conn
}

func TestBadWorkspace(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, _ := startServer(t, dir, nil)
	conn := dialRaw(t, dir)
	r := report{Setup: &setup.Status{State: "Odd", Message: "\x1b" + strings.Repeat("m", 5000)}, Terminals: -1}
	for range 1000 {
		r.Ports = append(r.Ports, setup.PortAttribute{From: 1, To: 2, Label: "a\x07\nb"})
	}
	must.Get(conn.Write(encode(toAgent{Report: &r})))(t)
	state := awaitState(t, s, isUp)
	rigtest.Expect(t, "the status", *state.Setup, setup.Status{State: setup.Running, Message: strings.Repeat("m", maxStatus-1)})
	rigtest.Expect(t, "the number of ports", len(state.Ports), maxPorts)
	rigtest.Expect(t, "a label", state.Ports[0].Label, "a")
	rigtest.Expect(t, "the terminals", state.Terminals, 0)

	rigtest.Expect(t, "what a second process gets", string(must.Get(io.ReadAll(dialRaw(t, dir)))(t)), `{"refused":"another process holds the link"}`+"\n")

	// The workspace reads nothing, as if it were frozen.
	for range 10000 {
		s.Notify(strings.Repeat("n", maxNotice))
	}
	state, _ = s.State()
	rigtest.Expect(t, "whether the link is up", state.Up, true)

	_, _ = conn.Write(make([]byte, 2*maxToAgent))
	awaitState(t, s, func(s State) bool { return !s.Up })
}

func TestPin(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for i, step := range []struct {
		uid     int
		allowed bool
	}{{1000, true}, {1001, false}, {1000, true}, {0, true}, {1000, false}} {
		rigtest.Expect(t, fmt.Sprint("whether step ", i, " is allowed"), pin(dir, step.uid) == nil, step.allowed)
	}
	must.Do(t, Unpin(dir))
	must.Do(t, pin(dir, os.Getuid()+1))
}
