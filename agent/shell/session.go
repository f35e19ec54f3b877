package shell

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
)

const (
	// maxVariables bounds the variables that a client sends for one session.
	maxVariables = 256
	// statusNotStarted is the exit status of a session that could not start, as for ssh's own errors.
	statusNotStarted = 255
)

// A session is a channel that runs one shell, command or SFTP server.
type session struct {
	*connection
	channel ssh.Channel

	// Requests set these, and only before the session has started.
	started   bool
	variables []string
	authSock  string
	terminal  *terminal // nil unless the client has asked for one
	term      string    // the value of TERM

	// signals has the names of the signals that the client has sent.
	signals chan string
	// outputWanted ends when the client's own output has been closed.
	outputWanted context.Context
	dropOutput   context.CancelFunc
}

// serve answers requests until the channel is closed.
func (s *session) serve(connectionCtx context.Context, requests <-chan *ssh.Request) {
	ctx, cancel := context.WithCancel(connectionCtx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	s.signals = make(chan string, 8)
	s.outputWanted, s.dropOutput = context.WithCancel(ctx)

	for request := range requests {
		var run func(context.Context, Environment) error
		var ok bool
		if run = s.parseStart(request); run != nil {
			ok, s.started = true, true
		} else {
			ok = s.handle(connectionCtx, request)
		}
		_ = request.Reply(ok, nil)
		if run != nil {
			running.Go(func() { s.run(ctx, run) })
		}
	}
	if s.terminal != nil {
		s.terminal.hangUp()
	}
}

// parseStart returns what to run, if request is one that starts the session.
func (s *session) parseStart(request *ssh.Request) func(context.Context, Environment) error {
	var argument struct{ Text string }
	switch {
	case s.started:
	case request.Type == "shell":
		return s.runShell
	case ssh.Unmarshal(request.Payload, &argument) != nil:
	case request.Type == "exec":
		return func(ctx context.Context, env Environment) error { return s.runCommand(ctx, env, argument.Text) }
	case request.Type == "subsystem" && argument.Text == "sftp":
		return s.runSFTP
	}
	return nil
}

// handle carries out any other request, and reports whether it did.
func (s *session) handle(connectionCtx context.Context, request *ssh.Request) bool {
	switch request.Type {
	case "env":
		var v struct{ Name, Value string }
		if s.started || ssh.Unmarshal(request.Payload, &v) != nil || len(s.variables) == maxVariables ||
			v.Name == "" || strings.ContainsAny(v.Name, "=\x00") || strings.Contains(v.Value, "\x00") {
			return false
		}
		s.variables = append(s.variables, v.Name+"="+v.Value)
		return true
	case "pty-req":
		var asked struct {
			Term                         string
			Columns, Rows, Width, Height uint32
			Modes                        string
		}
		if s.started || s.terminal != nil || ssh.Unmarshal(request.Payload, &asked) != nil {
			return false
		}
		var err error
		if s.terminal, err = openTerminal(windowSize{asked.Columns, asked.Rows, asked.Width, asked.Height}, []byte(asked.Modes)); err != nil {
			s.complain(fmt.Errorf("cannot open a terminal: %w", err))
		}
		s.term = asked.Term
		return err == nil
	case "window-change":
		var size windowSize
		return s.terminal != nil && ssh.Unmarshal(request.Payload, &size) == nil && s.terminal.resize(size) == nil
	case "auth-agent-req@openssh.com":
		if s.started {
			return false
		}
		var err error
		if s.authSock, err = s.forwardAgent(connectionCtx); err != nil {
			s.complain(fmt.Errorf("cannot forward your ssh agent: %w", err))
		}
		return err == nil
	case "signal":
		var signal struct{ Name string }
		if !s.started || ssh.Unmarshal(request.Payload, &signal) != nil {
			return false
		}
		select {
		case s.signals <- signal.Name:
			return true
		default:
		}
	case "eow@openssh.com":
		s.dropOutput()
		return true
	}
	return false
}

type windowSize struct{ Columns, Rows, Width, Height uint32 }

// run closes the channel when the session is over.
func (s *session) run(ctx context.Context, run func(context.Context, Environment) error) {
	defer s.channel.Close()
	env, err := s.server.config.Environment(ctx)
	if err == nil {
		err = run(ctx, s.complete(env))
	}
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		s.complain(err)
		s.sendStatus(statusNotStarted)
	}
	_ = s.channel.CloseWrite()
}

func (s *session) complain(err error) {
	_, _ = io.WriteString(s.channel.Stderr(), forTerminal("warren: "+err.Error()))
}

func (s *session) sendStatus(status int) {
	_, _ = s.channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(status)}))
}
