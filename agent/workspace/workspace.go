//go:build linux

// Package workspace is what happens inside a workload's container: it serves SSH over the link to the
// agent, and carries out the workload's setup. docs/internals/workspaces.md describes the steps.
package workspace

import (
	"context"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/agent/idle/cpu"
	"github.com/warren-rde/warren/agent/link"
	"github.com/warren-rde/warren/agent/shell"
	"github.com/warren-rde/warren/agent/workspace/account"
	"github.com/warren-rde/warren/agent/workspace/devcontainer"
	"github.com/warren-rde/warren/agent/workspace/output"
	"github.com/warren-rde/warren/internal/notify"
	"github.com/warren-rde/warren/internal/setup"
)

// Config describes the container.
type Config struct {
	// Setup is nil for a workload that only has an SSH service.
	Setup *setup.Config
	// Program is the path of warren-workspace, in the share directory.
	Program string
	// Environ is the container's environment.
	Environ []string
	// Beside says that the image's own entry point runs too.
	Beside bool
	// Scratch is a file that lasts until the container stops.
	Scratch *os.File
	Log     io.Writer
}

type workspace struct {
	config Config
	spec   setup.Config
	log    *output.Log
	link   *link.Client
	shell  *shell.Server
	tasks  sync.WaitGroup
	stop   context.CancelFunc
	began  time.Time

	// prepare sets these, and then closes prepared.
	prepared      chan struct{}
	privileged    bool // whether this process could become any user when it started
	metadata      string
	user          account.User
	home          string
	baseEnv       map[string]string // the container's environment, for that user
	imageDir      string            // the container's working directory
	thisStart     *journal
	thisContainer *journal
	state         state

	container    atomic.Pointer[devcontainer.Container]
	secrets      atomic.Pointer[map[string]string]
	secretsKnown chan struct{} // closed once fetching them has ended
	allSecrets   []string      // every value that a secret has had; guarded by cloning once secretsKnown is closed
	cloneSocket  string

	cloning    sync.Mutex // held for the length of a clone; guards cloneTried, and state after prepare
	cloneTried bool
	changed    chan struct{} // asks the setup to go on
	retry      atomic.Bool   // says that it may repeat a command that has failed
	attach     chan struct{} // says that a client has attached

	mu          notify.Mutex
	status      setup.Status
	problems    map[step]error
	warnings    []string
	connections int
}

// Run serves until ctx ends. It returns sooner, with no error, if it needs to be run again in a
// new process. It may change the user of this process.
func Run(ctx context.Context, config Config) error {
	w := &workspace{
		config: config, log: output.New(config.Log), began: time.Now(), problems: map[step]error{},
		prepared: make(chan struct{}), secretsKnown: make(chan struct{}), changed: make(chan struct{}, 1), attach: make(chan struct{}, 1),
	}
	if config.Setup != nil {
		w.spec = *config.Setup
	}
	logger := slog.New(slog.NewTextHandler(w.log.Writer("", nil), &slog.HandlerOptions{Level: slog.LevelWarn}))
	w.link = link.NewClient(link.ClientConfig{
		Dir: filepath.Dir(config.Program), ServeSSH: w.serveSSH, Notify: func(text string) { w.shell.Notify(text) }, Logger: logger,
		CPU: cpu.Cgroup(os.DirFS("/")),
	})
	w.shell = shell.New(shell.Config{
		Environment: w.sessionEnvironment, OnTerminals: w.link.SetTerminals, OnInput: w.link.NoteInput, HostKeySeed: w.spec.ID, Logger: logger,
	})

	ctx, w.stop = context.WithCancel(ctx)
	defer w.tasks.Wait()
	defer w.stop()
	w.report(setup.Running, "starting")
	w.tasks.Go(func() { w.link.Run(ctx) })
	if err := w.prepare(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	if config.Setup == nil {
		close(w.secretsKnown)
		close(w.prepared)
		<-ctx.Done()
		return nil
	}
	w.listenForClones(ctx)
	close(w.prepared)
	if ctx.Err() == nil {
		w.setUp(ctx)
	}
	return nil
}

// contained reports whether this is a workload's container, in which Warren may change the system's
// own files. It is not if someone has run the program from anywhere else.
func (w *workspace) contained() bool { return w.config.Program == setup.Program }

func (w *workspace) serveSSH(ctx context.Context, conn net.Conn) {
	// Until then this process may be root, and the server acts as the process's user.
	select {
	case <-w.prepared:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		conn.Close()
		return
	}
	if w.countConnection(+1) == 1 {
		signal(w.attach)
	}
	defer w.countConnection(-1)
	_ = w.shell.Serve(ctx, conn) // It fails only for a client that has left, or does not speak SSH.
}

func (w *workspace) countConnection(change int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.connections += change
	w.mu.Broadcast()
	return w.connections
}

// awaitClients gives a session that has lent its ssh agent a moment to get its exit status, before
// something ends this process.
func (w *workspace) awaitClients(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	_ = w.mu.Await(ctx, func() bool { return w.connections == 0 })
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
