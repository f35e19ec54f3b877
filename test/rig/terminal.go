package rig

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"time"
)

// A Terminal is a program, such as "ssh -tt", that a test types to and reads from.
type Terminal struct {
	input  io.Writer
	output *os.File
	unread []byte
}

// Terminal starts a program, which runs until the rig is closed.
func (r *Rig) Terminal(c Command) (*Terminal, error) {
	output, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	ctx, kill := context.WithCancel(context.Background())
	cmd := r.Cmd(ctx, c)
	cmd.Stdout, cmd.Stderr = theirs, theirs
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	r.Cleanup(func() {
		kill()
		_ = cmd.Wait() // It has been killed.
		output.Close()
	})
	return &Terminal{input: input, output: output}, err
}

// Type sends keys, and returns the output up to the next appearance of want, which may be empty.
func (t *Terminal) Type(keys, want string) (string, error) {
	if _, err := io.WriteString(t.input, keys); err != nil {
		return "", fmt.Errorf("typing %q: %w", keys, err)
	}
	err := t.output.SetReadDeadline(time.Now().Add(Timeout))
	for buf := make([]byte, 4096); err == nil; {
		if before, after, found := bytes.Cut(t.unread, []byte(want)); found {
			t.unread = after
			return string(before), nil
		}
		var n int
		n, err = t.output.Read(buf)
		t.unread = append(t.unread, buf[:n]...)
	}
	return "", fmt.Errorf("waiting for %q after %q: %w; the terminal shows %q", want, keys, err, t.unread)
}
