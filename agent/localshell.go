package agent

import (
	"context"
	"log/slog"
	"net"

	"github.com/warren-rde/warren/agent/link"
	"github.com/warren-rde/warren/agent/shell"
	"github.com/warren-rde/warren/agent/supervise"
	"github.com/warren-rde/warren/internal/notify"
)

// A localShell serves SSH in the agent's own process. Until enable is called, it is down.
type localShell struct {
	server *shell.Server
	log    *slog.Logger

	mu    notify.Mutex
	state link.State
}

func (l *localShell) enable(config Config, log *slog.Logger) {
	creds, _ := config.credentials() // newDialer has checked them.
	shellConfig := shell.Config{
		Environment: func(context.Context) (shell.Environment, error) {
			return shell.Environment{Variables: supervise.Environ()}, nil
		},
		OnTerminals: func(open int) { l.update(func() { l.state.Terminals = open }) },
		OnInput:     func() { l.update(func() { l.state.Inputs++ }) },
		HostKeySeed: creds.Token,
		Logger:      log,
	}
	if len(config.Command) > 0 {
		shellConfig.Start, shellConfig.Wait = supervise.StartOther, supervise.WaitOther
	}
	l.server, l.log, l.state.Up = shell.New(shellConfig), log, true
}

func (l *localShell) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	l.mu.Broadcast()
}

// serve needs no context, because a stream ends with its tunnel.
func (l *localShell) serve(conn net.Conn) {
	if err := l.server.Serve(context.Background(), conn); err != nil {
		l.log.Debug("an SSH connection failed", "reason", err)
	}
}

func (*localShell) Run(context.Context) {}

func (l *localShell) State() (link.State, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state, l.mu.Changed()
}

func (l *localShell) Notify(text string) {
	if l.server != nil {
		l.server.Notify(text)
	}
}
