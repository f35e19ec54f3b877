package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"

	"golang.org/x/crypto/ssh"
)

func (s *session) runShell(ctx context.Context, env Environment) error {
	cmd, err := loginShell(env, s.terminal != nil)
	if err != nil {
		return err
	}
	if s.terminal != nil && env.Greeting != "" {
		_, _ = io.WriteString(s.channel, forTerminal(env.Greeting))
	}
	return s.runProcess(ctx, cmd)
}

func (s *session) runCommand(ctx context.Context, env Environment, command string) error {
	if isTransfer(command) {
		env.Dir = env.transferDir()
	}
	return s.runProcess(ctx, shellCommand(env, command))
}

func (s *session) runProcess(ctx context.Context, cmd *exec.Cmd) error {
	defer closeAll(cmd.ExtraFiles...)
	if cmd.Path == "" {
		return errors.New("there is no shell here: the image needs /bin/sh")
	}
	// A shell then shows the directory as it was named, and not with its symbolic links resolved.
	cmd.Env = append(cmd.Env, "PWD="+cmd.Dir)
	if s.terminal != nil {
		return s.runOnTerminal(ctx, cmd)
	}
	return s.runOnPipes(ctx, cmd)
}

// runOnPipes returns when the process has ended and its output is closed. As with OpenSSH, a
// background job that has inherited the output keeps the session open, so that none is lost.
func (s *session) runOnPipes(ctx context.Context, cmd *exec.Cmd) error {
	childIn, stdin, errIn := os.Pipe()
	stdout, childOut, errOut := os.Pipe()
	stderr, childErr, errErr := os.Pipe()
	err := errors.Join(errIn, errOut, errErr)
	if err == nil {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = childIn, childOut, childErr
		err = s.start(cmd)
	}
	closeAll(childIn, childOut, childErr)
	if err != nil {
		closeAll(stdin, stdout, stderr)
		return err
	}

	// Input that arrived before the client left is still delivered, so this may outlast the session.
	go func() {
		copyStream(stdin, s.channel)
		stdin.Close()
		_, _ = io.Copy(io.Discard, s.channel) // A client may not read until it has written everything.
	}()
	var output sync.WaitGroup
	defer output.Wait()
	output.Go(func() { copyOutput(s.outputWanted, s.channel, stdout) })
	output.Go(func() { copyOutput(ctx, s.channel.Stderr(), stderr) })
	if s.await(ctx, cmd) {
		s.sendExit(cmd.ProcessState)
		output.Wait()
		stdin.Close()
	}
	return nil
}

// copyOutput closes from when ctx ends, so that the process learns that nobody reads.
func copyOutput(ctx context.Context, to io.Writer, from *os.File) {
	defer from.Close()
	defer context.AfterFunc(ctx, func() { from.Close() })()
	copyStream(to, from)
}

// runOnTerminal returns when the process has ended and what it wrote has been sent.
func (s *session) runOnTerminal(ctx context.Context, cmd *exec.Cmd) error {
	notices, unsubscribe := s.server.subscribe()
	screen := &lockedWriter{to: s.channel}
	var output sync.WaitGroup
	output.Go(func() {
		for notice := range notices {
			_, _ = io.WriteString(screen, notice)
		}
	})
	if err := s.terminal.start(cmd, s.start); err != nil {
		unsubscribe()
		output.Wait()
		return err
	}
	defer context.AfterFunc(s.outputWanted, s.terminal.hangUp)()
	s.workers.Go(s.copyInput)
	output.Go(func() { s.terminal.copyOutput(screen) })

	ended := s.await(ctx, cmd)
	s.terminal.finishOutput()
	unsubscribe()
	output.Wait()
	s.terminal.hangUp()
	if ended {
		s.sendExit(cmd.ProcessState)
	}
	return nil
}

func (s *session) copyInput() {
	buffer := make([]byte, 4096)
	for {
		n, err := s.channel.Read(buffer)
		if err != nil {
			return
		}
		s.server.inputs.Do(s.server.config.OnInput)
		_, _ = s.terminal.Write(buffer[:n]) // Once the terminal is closed, input is dropped.
	}
}

func (s *session) start(cmd *exec.Cmd) error {
	if err := s.server.config.Start(cmd); err != nil {
		return fmt.Errorf("cannot start the shell: %w", err)
	}
	return nil
}

// await passes the client's signals on. It reports whether the process ended before the client left.
func (s *session) await(ctx context.Context, cmd *exec.Cmd) bool {
	ended := make(chan struct{})
	go func() { // This reaps the process even if it outlasts the connection.
		defer close(ended)
		s.server.config.Wait(cmd)
	}()
	for {
		select {
		case name := <-s.signals:
			sendSignal(cmd.Process, name)
		case <-ended:
			return true
		case <-ctx.Done():
			return false
		}
	}
}

func (s *session) sendExit(state *os.ProcessState) {
	if state == nil {
		s.sendStatus(statusNotStarted) // Its status was lost, which must not look like success.
		return
	}
	status, signal, dumped := exitOf(state)
	if signal == "" {
		s.sendStatus(status)
		return
	}
	_, _ = s.channel.SendRequest("exit-signal", false, ssh.Marshal(struct {
		Signal            string
		CoreDumped        bool
		Message, Language string
	}{Signal: signal, CoreDumped: dumped}))
}

// copyStream copies until either end fails. Hiding a file's own methods makes io.CopyBuffer use the buffer.
func copyStream(to io.Writer, from io.Reader) {
	_, _ = io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, bufferSize))
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		file.Close()
	}
}

// A lockedWriter lets several goroutines write to a channel.
type lockedWriter struct {
	mu sync.Mutex
	to io.Writer
}

func (w *lockedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(p)
}
