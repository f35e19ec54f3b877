//go:build linux

package workspace

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/warren-rde/warren/agent/link"
	"github.com/warren-rde/warren/internal/setup"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestMain(m *testing.M) { rigtest.Main(m) }

// A box stands in for a container, with the agent's real end of the link.
type box struct {
	t   *testing.T
	rig *rig.Rig
	// config and env count at the next start.
	config setup.Config
	env    []string

	program, volume, rootFS string
	link                    *link.Server
	sshPort                 string
	process                 *rig.Process
	plans                   chan setup.Plan

	mu      sync.Mutex
	secrets map[string]string
}

func newBox(t *testing.T) *box {
	t.Helper()
	rigtest.Need(t, "ssh")
	b := &box{t: t, rig: rigtest.New(t), plans: make(chan setup.Plan, 8), secrets: map[string]string{}}
	b.volume = b.dir("volume")
	b.config = setup.Config{Directory: b.volume, Home: filepath.Join(b.volume, ".home"), ID: "id", Rebuild: "0"}
	b.newContainer()

	share := b.dir("share")
	b.program = filepath.Join(share, "warren-workspace")
	if built := filepath.Join(b.rig.Bin, "warren-workspace"); os.Link(built, b.program) != nil {
		must.Get(b.rig.Output(rig.Command{Program: "cp", Args: []string{built, b.program}}))(t)
	}
	b.link = must.Get(link.Listen(link.ServerConfig{Dir: share, Call: b.answer, Logger: slog.New(slog.DiscardHandler)}))(t)
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))(t)
	_, b.sshPort, _ = net.SplitHostPort(listener.Addr().String())
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { b.link.Run(ctx) })
	running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			running.Go(func() { b.relay(ctx, conn) })
		}
	})
	t.Cleanup(func() {
		b.stop()
		cancel()
		listener.Close()
		running.Wait()
	})
	return b
}

// onBothCloners runs a test with the machine's Git on the box's PATH, and without.
func onBothCloners(t *testing.T, test func(*testing.T, *box)) {
	t.Parallel()
	for _, cloner := range []string{"git", "go-git"} {
		t.Run(cloner, func(t *testing.T) {
			t.Parallel()
			b := newBox(t)
			if cloner == "go-git" {
				b.env = []string{"PATH=" + b.dir("empty")}
			}
			test(t, b)
		})
	}
}

func (b *box) dir(name string) string { return must.Get(os.MkdirTemp(b.rig.Dir, name))(b.t) }

// newContainer forgets all that is not on the volume.
func (b *box) newContainer() { b.rootFS = b.dir("root") }

func (b *box) relay(ctx context.Context, client net.Conn) {
	defer client.Close()
	server, err := b.link.DialSSH(ctx)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		server.Close()
	}()
	_, _ = io.Copy(client, server)
}

func (b *box) answer(_ context.Context, _, path string, body []byte) (int, []byte, error) {
	if path == setup.PlanPath {
		var plan setup.Plan
		err := json.Unmarshal(body, &plan)
		b.plans <- plan
		return http.StatusOK, nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return http.StatusOK, must.Value(json.Marshal(b.secrets)), nil
}

func (b *box) setSecret(name, value string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, has := b.secrets[name]; !has {
		b.config.Secrets = append(b.config.Secrets, name)
	}
	b.secrets[name] = value
}

func (b *box) command(args ...string) rig.Command {
	return rig.Command{Program: b.program, Args: args, Dir: "/", Env: append([]string{
		setup.ConfigVariable + "=" + string(must.Value(json.Marshal(b.config))),
		"TMPDIR=" + b.rootFS, "HOME=" + b.rootFS, "SHELL=/bin/sh", "SSH_AUTH_SOCK=", "XDG_CONFIG_HOME=", "GIT_CONFIG_NOSYSTEM=1",
		"GH_TOKEN=", "GITHUB_TOKEN=", "GITLAB_TOKEN=",
	}, b.env...)}
}

// start starts the box, or starts it again, and returns its first status that is not Running.
func (b *box) start() setup.Status {
	b.t.Helper()
	b.launch()
	return b.settled()
}

func (b *box) launch() {
	b.t.Helper()
	b.stop()
	b.process = must.Get(b.rig.Start(b.command()))(b.t)
}

func (b *box) stop() {
	b.t.Helper()
	if b.process != nil {
		must.Do(b.t, b.process.Stop(syscall.SIGTERM))
		must.Await(b.t, "the link to go down", func() bool { return !b.state().Up })
		b.process = nil
	}
}

func (b *box) state() link.State {
	state, _ := b.link.State()
	return state
}

func (b *box) awaitStatus(ok func(setup.Status) bool) (status setup.Status) {
	b.t.Helper()
	rigtest.Eventually(b.t, func() error {
		if s := b.state().Setup; s != nil {
			if status = *s; ok(status) {
				return nil
			}
		}
		return fmt.Errorf("the status is %+v", status)
	})
	rigtest.Expect(b.t, "the status's Rebuild", status.Rebuild, b.config.Rebuild)
	return status
}

func (b *box) settled() setup.Status {
	b.t.Helper()
	return b.awaitStatus(func(s setup.Status) bool { return s.State != setup.Running })
}

func (b *box) awaitDone() {
	b.t.Helper()
	b.awaitStatus(func(s setup.Status) bool { return s.State == setup.Done })
}

func (b *box) expect(status setup.Status, state setup.State, message string) {
	b.t.Helper()
	if status.State != state || !strings.Contains(status.Message, message) {
		b.t.Fatalf("the status is %+v, want %s with %q", status, state, message)
	}
}

func (b *box) ssh(args ...string) rig.Command {
	return rig.Command{Program: "ssh", Args: append([]string{
		"-F", os.DevNull, "-p", b.sshPort, "-o", "BatchMode=yes", "-o", "StrictHostKeyChecking=no",
		"-o", "UserKnownHostsFile=" + os.DevNull, "-o", "LogLevel=ERROR", "127.0.0.1",
	}, args...)}
}

// sh runs a command in an SSH session.
func (b *box) sh(script string) string {
	b.t.Helper()
	return strings.TrimSpace(must.Get(b.rig.Output(b.ssh(script)))(b.t))
}

// terminal returns what a terminal shows that is opened and closed.
func (b *box) terminal() string {
	b.t.Helper()
	command := b.ssh("-tt")
	command.Stdin = "exit 0\n"
	return must.Get(b.rig.Output(command))(b.t)
}

func (b *box) path(name string) string { return filepath.Join(b.volume, name) }

// read returns a file on the volume, with its lines joined by spaces, or "missing".
func (b *box) read(name string) string {
	data, err := os.ReadFile(b.path(name))
	if err != nil {
		return "missing"
	}
	return strings.Join(strings.Fields(string(data)), " ")
}

func (b *box) awaitFile(name, want string) {
	b.t.Helper()
	rigtest.Eventually(b.t, func() error {
		if got := b.read(name); got != want {
			return fmt.Errorf("%s has %q, want %q", name, got, want)
		}
		return nil
	})
}

func (b *box) list(dir string) string {
	var names []string
	for _, entry := range must.Get(os.ReadDir(b.path(dir)))(b.t) {
		names = append(names, entry.Name())
	}
	return strings.Join(names, " ")
}

func writeFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		must.Do(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must.Do(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
}

func contains(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%s", what, part, text)
		}
	}
}
