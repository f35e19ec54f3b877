package hold

import (
	"context"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/warren-rde/warren/internal/backoff"
)

// A Server grants holds on the agent's socket.
type Server struct {
	listener net.Listener
}

// Listen opens a socket that only this user can reach. Given a shareDir, it
// instead opens one there that anybody can, beside a copy of this program.
func Listen(shareDir string) (*Server, error) {
	if shareDir != "" {
		listener, err := listenShared(shareDir)
		if err != nil {
			return nil, fmt.Errorf("cannot use --share-dir %s: %w", shareDir, err)
		}
		return &Server{listener}, nil
	}
	listener, err := listenPrivate()
	if err != nil {
		return nil, fmt.Errorf("cannot open the socket for \"warren-agent hold\": %w", err)
	}
	return &Server{listener}, nil
}

// Env returns the variables that lead a client to this server.
func (s *Server) Env() []string {
	return []string{socketVariable + "=" + s.listener.Addr().String()}
}

// Serve calls acquire for each hold, and release when that ends; calls may be
// concurrent. An error from acquire is shown to the user. When ctx ends, Serve
// releases every hold, removes the socket and returns.
func (s *Server) Serve(ctx context.Context, acquire func(name string) (release func(), err error)) {
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() {
		<-ctx.Done()
		s.listener.Close()
	})

	slots := make(chan struct{}, maxHolds)
	retry := backoff.Backoff{Min: 10 * time.Millisecond, Max: time.Second}
	for {
		conn, err := s.listener.Accept()
		if err != nil { // Either ctx has ended, or descriptors have run out.
			if !retry.Wait(ctx) {
				return
			}
			continue
		}
		retry.Reset()
		_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
		select {
		case slots <- struct{}{}:
			workers.Go(func() {
				defer func() { <-slots }()
				serve(ctx, conn, acquire)
			})
		default:
			fmt.Fprintf(conn, "no it has %d holds already, which is the limit\n", maxHolds)
			conn.Close()
		}
	}
}

func serve(ctx context.Context, conn net.Conn, acquire func(string) (func(), error)) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	line, err := readLine(conn)
	name, ok := strings.CutPrefix(line, "hold ")
	if err != nil || !ok {
		fmt.Fprintln(conn, "no it did not understand the request")
		return
	}
	release, err := acquire(printable(filepath.Base(name), maxName))
	if err != nil {
		fmt.Fprintln(conn, "no", printable(err.Error(), maxLine/2))
		return
	}
	defer release()
	fmt.Fprintln(conn, "ok")
	_ = conn.SetDeadline(time.Time{})
	awaitClose(conn)
}

// awaitClose returns when the peer closes the connection. Any further data also ends the hold.
func awaitClose(conn io.Reader) { _, _ = conn.Read(make([]byte, 1)) }
