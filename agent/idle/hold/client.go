package hold

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/warren-rde/warren/internal/backoff"
)

// The statuses for a command that did not run are those of env and nohup.
const (
	// StatusFailed means that the hold could not be acquired.
	StatusFailed    = 125
	statusCannotRun = 126
	statusNotFound  = 127
)

// Run runs argv under a hold, and returns the status to exit with. An error
// means that argv did not run.
//
// On Unix the command replaces this process. Run first starts this program again
// with the same arguments, which must lead to Run again.
func Run(argv []string) (status int, err error) {
	if len(argv) == 0 {
		return StatusFailed, errors.New("the command after -- is missing")
	}
	name := printable(filepath.Base(argv[0]), maxName)
	if isKeeper, err := runKeeper(name); err != nil {
		return StatusFailed, err
	} else if isKeeper {
		return 0, nil
	}

	program, err := exec.LookPath(argv[0])
	if err != nil {
		status = statusCannotRun
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, os.ErrNotExist) {
			status = statusNotFound
		}
		return status, fmt.Errorf("cannot run %q: %w", argv[0], errors.Unwrap(err))
	}
	c := client{name: name}
	c.socket, err = findSocket()
	if err == nil {
		err = c.acquire()
	}
	if err != nil {
		return StatusFailed, fmt.Errorf("%s was not run: %w", name, err)
	}
	defer c.conn.Close()
	return runHeld(c, program, argv)
}

// A client has one hold, for the program called name.
type client struct {
	socket, name string
	conn         net.Conn
}

func (c *client) acquire() error {
	conn, err := net.DialTimeout("unix", c.socket, handshakeTimeout)
	if err != nil {
		return fmt.Errorf("cannot reach the agent: %w", err)
	}
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
	fmt.Fprintln(conn, "hold", c.name) // If this fails, the answer may say why.
	answer, err := readLine(conn)
	if err != nil {
		conn.Close()
		return fmt.Errorf("the agent at %s does not answer: %w", c.socket, err)
	}
	if answer != "ok" {
		conn.Close()
		return errors.New("the agent refuses: " + printable(strings.TrimPrefix(answer, "no "), maxLine))
	}
	_ = conn.SetDeadline(time.Time{})
	c.conn = conn
	return nil
}

// maintain acquires the hold again whenever it is lost, until ctx ends.
func (c client) maintain(ctx context.Context, warnings io.Writer) {
	for {
		conn := c.conn
		stop := context.AfterFunc(ctx, func() { conn.Close() })
		awaitClose(conn)
		stop()
		conn.Close()

		retry := backoff.Backoff{Min: 50 * time.Millisecond, Max: time.Second}
		if !retry.Wait(ctx) {
			return
		}
		if c.acquire() == nil {
			continue
		}
		fmt.Fprintf(warnings, "warren-agent: lost the agent; %s goes on, but keeps nothing awake until it is back\n", c.name)
		for c.acquire() != nil {
			if !retry.Wait(ctx) {
				return
			}
		}
		fmt.Fprintf(warnings, "warren-agent: %s keeps the workload awake again\n", c.name)
	}
}
