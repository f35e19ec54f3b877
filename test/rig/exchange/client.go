package exchange

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/warren-rde/warren/test/rig"
)

// A Stream is a TCP exchange that has begun.
type Stream struct {
	Order
	Conn   Conn
	reader *bufio.Reader
}

// A Conn can be half-closed. Unless it is TCP's own, closing it early must abort it.
type Conn interface {
	net.Conn
	CloseWrite() error
}

// Abort ends the stream so that the backend sees an error.
func (s *Stream) Abort() {
	if tcp, ok := s.Conn.(*net.TCPConn); ok {
		rig.Reset(tcp)
	} else {
		s.Conn.Close()
	}
}

// Begin returns once the right backend has answered on conn, which must be a Conn.
func Begin(conn net.Conn, o Order) (*Stream, error) {
	s := &Stream{o, conn.(Conn), bufio.NewReader(conn)}
	_, err := fmt.Fprintln(conn, o)
	if err == nil {
		err = verifySignature(s.reader, o.Service, o.ID)
	}
	if err != nil {
		s.Abort()
		return nil, err
	}
	return s, nil
}

// Finish sends the upload and half-closes, while it checks the echo of that and
// the download that follows.
func (s *Stream) Finish() error {
	sent := make(chan error, 1)
	go func() {
		err := send(s.Conn, s.upload(), s.Pause)
		if err == nil {
			err = s.Conn.CloseWrite()
		} else if errors.Is(err, errCut) {
			s.Abort()
		}
		sent <- err
	}()
	err := verify(s.limitAnswer(s.reader), io.MultiReader(content(s.ID, "up", s.Up), content(s.ID, "down", s.Down)))
	if err != nil {
		s.Abort()
	}
	s.Conn.Close()
	// The kernel reports a reset once. If the writer got it, the reader gets an end.
	if sendErr := <-sent; errors.Is(err, ErrTruncated) && errors.Is(sendErr, syscall.ECONNRESET) {
		return sendErr
	}
	return err
}

// Request makes a POST if the order has an upload, and otherwise a GET.
func Request(ctx context.Context, via http.RoundTripper, url string, o Order) (http.Header, error) {
	var attempts atomic.Int32
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { attempts.Add(1) }})
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Order", o.String())
	req.Header.Set("X-Forwarded-For", "203.0.113.1") // Nobody should believe it.
	if o.Up > 0 {
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(o.upload()), nil }
		req.Method = http.MethodPost
		req.Body, _ = req.GetBody()
	}
	resp, err := via.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if err := verifyResponse(resp, o); err != nil {
		return nil, err
	}
	// HTTP/2 tries again only where the server has said that it took nothing, which
	// is how it hands over. In HTTP/1.1 a second try hides a broken connection.
	if attempts.Load() > 1 && resp.ProtoMajor == 1 {
		return nil, errors.New("it took a second connection")
	}
	return resp.Header, nil
}

func verifyResponse(resp *http.Response, o Order) error {
	body := bufio.NewReader(resp.Body)
	if resp.StatusCode != http.StatusOK {
		text, _ := body.ReadString('\n')
		err := fmt.Errorf("%s: %s", resp.Status, strings.TrimSpace(text))
		switch resp.StatusCode {
		case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound:
			return fmt.Errorf("%w: %w", ErrRejected, err)
		}
		return err
	}
	if err := verifySignature(body, o.Service, o.ID); err != nil {
		return err
	}
	return verify(o.limitAnswer(body), content(o.ID, "down", o.Down))
}
