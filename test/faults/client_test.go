package faults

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

	"github.com/warren-rde/warren/internal/rig"
)

// A stream is a TCP exchange that has begun.
type stream struct {
	order
	conn   *net.TCPConn
	reader *bufio.Reader
}

// beginStream returns once the right backend has answered on conn.
func beginStream(conn net.Conn, o order) (*stream, error) {
	s := &stream{o, conn.(*net.TCPConn), bufio.NewReader(conn)}
	_, err := fmt.Fprintln(conn, o)
	if err == nil {
		err = verifySignature(s.reader, o.service, o.id)
	}
	if err != nil {
		rig.Reset(s.conn)
		return nil, err
	}
	return s, nil
}

// finish sends the upload and half-closes, while it checks the echo of that and
// the download that follows.
func (s *stream) finish() error {
	sent := make(chan error, 1)
	go func() {
		err := send(s.conn, content(s.id, "up", s.up), s.pause)
		if err == nil {
			err = s.conn.CloseWrite()
		}
		sent <- err
	}()
	err := verify(s.reader, io.MultiReader(content(s.id, "up", s.up), content(s.id, "down", s.down)))
	if err != nil {
		rig.Reset(s.conn)
	}
	s.conn.Close()
	// The kernel reports a reset once. If the writer got it, the reader gets an end.
	if sendErr := <-sent; errors.Is(err, errTruncated) && errors.Is(sendErr, syscall.ECONNRESET) {
		return sendErr
	}
	return err
}

// request makes a POST if the order has an upload, and otherwise a GET.
func request(ctx context.Context, via *http.Transport, url string, o order) (http.Header, error) {
	var attempts atomic.Int32
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { attempts.Add(1) }})
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Order", o.String())
	req.Header.Set("X-Forwarded-For", "203.0.113.1") // Nobody should believe it.
	if o.up > 0 {
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(content(o.id, "up", o.up)), nil }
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

func verifyResponse(resp *http.Response, o order) error {
	body := bufio.NewReader(resp.Body)
	if resp.StatusCode != http.StatusOK {
		text, _ := body.ReadString('\n')
		err := fmt.Errorf("%s: %s", resp.Status, strings.TrimSpace(text))
		switch resp.StatusCode {
		case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound:
			return fmt.Errorf("%w: %w", errDisowned, err)
		}
		return err
	}
	if err := verifySignature(body, o.service, o.id); err != nil {
		return err
	}
	return verify(body, content(o.id, "down", o.down))
}

// judge adds the backend's side to what a client made of an exchange. A GET may
// arrive twice, since HTTP lets a proxy repeat it.
func (l *ledger) judge(o order, err error) error {
	r := l.receipt(o.id)
	if r.arrivals > 1 && o.up > 0 || r.arrivals == 0 && err == nil {
		err = errors.Join(err, fmt.Errorf("%w: it arrived %d times", errNotOnce, r.arrivals))
	}
	return errors.Join(err, r.harm)
}
