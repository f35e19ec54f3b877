//go:build linux

package workspace

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warren-rde/warren/internal/backoff"
)

// cloneSocketVariable tells "warren-workspace clone" where the serving process is. The socket is an
// abstract one, because an image need not have a directory that can be written.
const cloneSocketVariable = "WARREN_CLONE_SOCKET"

// cloneClientTimeout bounds each read and write, so that a stopped client cannot hold up a clone.
const cloneClientTimeout = 5 * time.Second

type cloneRequest struct {
	AuthSock string
	// Retry asks for the commands that have failed, and not for a clone.
	Retry bool
}

// A cloneReply has a line of output, or else says that the clone is over.
type cloneReply struct {
	Line  string
	Over  bool
	Error string
}

// Clone asks the serving process to make the clones that it has failed to make, and lends it this
// session's ssh agent until they are over.
func Clone(output io.Writer) error {
	return ask(cloneRequest{AuthSock: os.Getenv("SSH_AUTH_SOCK")}, output)
}

// Retry asks the serving process to run the create command or the dotfiles' script that has failed, and to go on from there.
func Retry(output io.Writer) error { return ask(cloneRequest{Retry: true}, output) }

func ask(request cloneRequest, output io.Writer) error {
	address := os.Getenv(cloneSocketVariable)
	if address == "" {
		return errors.New("this works only in an SSH session of a workspace that has a setup")
	}
	conn, err := net.Dial("unix", address) //nolint:gosec // A local socket that the session was given.
	if err != nil {
		return fmt.Errorf("the process that began this session has ended, so connect again: %w", err)
	}
	defer conn.Close()
	if err := json.NewEncoder(conn).Encode(request); err != nil {
		return err
	}
	for replies := json.NewDecoder(conn); ; {
		var reply cloneReply
		switch err := replies.Decode(&reply); {
		case err != nil:
			return fmt.Errorf(`the outcome is unknown, and "warren logs" may say more: %w`, err)
		case reply.Error != "":
			return errors.New(reply.Error)
		case reply.Over:
			return nil
		}
		fmt.Fprintln(output, reply.Line)
	}
}

// A cloneSession is a call of Clone.
type cloneSession struct {
	conn     net.Conn
	authSock string
}

func (s *cloneSession) show(line string) { s.send(cloneReply{Line: line}) }

func (s *cloneSession) send(reply cloneReply) {
	_ = s.conn.SetWriteDeadline(time.Now().Add(cloneClientTimeout))
	if json.NewEncoder(s.conn).Encode(reply) != nil {
		s.conn.Close() // The clone goes on, as far as it can without the agent.
	}
}

// listenForClones serves calls of Clone and Retry, one at a time.
func (w *workspace) listenForClones(ctx context.Context) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: "@warren-clone-" + rand.Text()})
	if err != nil {
		w.warn("a clone cannot be retried: %v", err)
		return
	}
	w.cloneSocket = listener.Addr().String()
	context.AfterFunc(ctx, func() { listener.Close() })
	w.tasks.Go(func() {
		select {
		case <-w.secretsKnown:
		case <-ctx.Done():
		}
		for ctx.Err() == nil {
			if conn, err := listener.AcceptUnix(); err == nil {
				w.serveClone(ctx, conn)
			} else {
				backoff.Sleep(ctx, 100*time.Millisecond)
			}
		}
	})
}

func (w *workspace) serveClone(ctx context.Context, conn *net.UnixConn) {
	defer conn.Close()
	var request cloneRequest
	_ = conn.SetReadDeadline(time.Now().Add(cloneClientTimeout))
	if !isOwnUser(conn) || json.NewDecoder(io.LimitReader(conn, 4096)).Decode(&request) != nil {
		return
	}
	session, reply := &cloneSession{conn, request.AuthSock}, cloneReply{Over: true}
	switch {
	case !request.Retry:
		if err := w.cloneAll(ctx, session); err != nil {
			reply.Error = w.log.Clean(err.Error())
		}
	case w.problem(stepCreate) == nil && w.problem(stepDotfilesInstall) == nil:
		reply.Error = "neither a create command nor the dotfiles' script has failed"
	default:
		w.retry.Store(true)
		signal(w.changed)
		session.show(`The setup goes on in the background, and "warren logs" has its output.`)
	}
	session.send(reply)
}

// isOwnUser keeps out the other users of the containers that share this one's network.
func isOwnUser(conn *net.UnixConn) (is bool) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
			is = err == nil && int(peer.Uid) == os.Getuid()
		})
	}
	return is
}
