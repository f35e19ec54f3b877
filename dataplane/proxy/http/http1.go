package httpproxy

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/tunnel"
)

// This file is the HTTP/1.1 client for services. net/http reads and writes the messages, but
// on the request's own goroutine. http.Transport would pass each through two more goroutines,
// and would repeat a request on every pooled connection that fails.

const (
	// continueTimeout is for apps that ignore "Expect: 100-continue".
	continueTimeout = time.Second
	// bodyEndTimeout is the wait for the goroutine that sends a body. An app can have answered
	// in full before that has noticed the body's end.
	bodyEndTimeout = 50 * time.Millisecond
	noReadLimit    = 1 << 62
)

var (
	errHeaderTooLong = errors.New("the response's header is too long")
	errBodyUnwanted  = errors.New("the service answered without asking for the body")
)

// A backendConn is a stream to a service that carries one request at a time.
type backendConn struct {
	stream tunnel.Conn
	reader *bufio.Reader
	writer *bufio.Writer
	// readLimit is how much more of a header may be read.
	readLimit int64

	// These are set while the connection is idle. readable reports whether data or the end has come.
	idleSince time.Time
	readable  func() bool
}

func newBackendConn(stream tunnel.Conn) *backendConn {
	c := &backendConn{stream: stream}
	c.reader, c.writer = bufio.NewReader(c), bufio.NewWriter(c)
	return c
}

func (c *backendConn) Read(p []byte) (int, error) {
	if c.readLimit <= 0 {
		return 0, errHeaderTooLong
	}
	n, err := c.stream.Read(p[:min(int64(len(p)), c.readLimit)])
	c.readLimit -= int64(n)
	return n, err
}

func (c *backendConn) Write(p []byte) (int, error) { return c.stream.Write(p) }

// ReadFrom keeps the buffered writer from holding back the pieces of a body.
func (c *backendConn) ReadFrom(body io.Reader) (int64, error) { return socket.Copy(c.stream, body) }

func (c *backendConn) close() { c.stream.Close() }

func (c *backendConn) abort() { c.stream.Abort(tunnel.Aborted) }

// send writes a request. If the app has stopped reading, the connection stays open, since
// the app's answer may still come. If the client's body broke off, no answer is wanted.
func (c *backendConn) send(r *http.Request, body *requestBody) error {
	err := r.Write(c.writer)
	if err == nil {
		err = c.writer.Flush()
	}
	if err != nil && (body == nil && c.stream.PeerErr() == nil || body != nil && body.broken.Load()) {
		c.close()
	}
	return err
}

// An http1RoundTrip is one request's use of a backendConn. It is also the body of the response.
type http1RoundTrip struct {
	pool     *pool
	exchange *exchange

	conn *backendConn
	// stopWatching keeps the end of the request's context from closing conn.
	stopWatching func() bool
	// sent gets the result of writing a request that has a body.
	sent chan error
	// bodyWanted gets whether to send a body that waits for "100 Continue".
	bodyWanted chan bool
	answered   bool // the app has sent a byte

	body     io.Reader
	reusable bool
}

// run sends a request on conn, and returns the final response.
func (t *http1RoundTrip) run(conn *backendConn, r *http.Request) (*http.Response, error) {
	end := conn.close
	if r.Body != nil {
		end = conn.abort // After a clean end, the agent would wait for ever for an app that does not read the body.
	}
	t.conn, t.stopWatching = conn, context.AfterFunc(r.Context(), end)
	t.exchange.backend.Store(conn)
	if r.Body == nil {
		_ = conn.send(r, nil) // After a failure, receiving fails too.
	} else {
		t.sendInBackground(r)
	}
	resp, err := t.receive(r)
	t.setBodyWanted(err == nil && !resp.Close)
	if err != nil {
		err = cmp.Or(conn.stream.PeerErr(), err) // net/http does not wrap all errors.
		t.Close()
		return nil, err
	}
	conn.readLimit = noReadLimit
	if resp.StatusCode == http.StatusSwitchingProtocols {
		resp.Body = upgradedConn{conn.reader, conn.stream}
		return resp, nil
	}
	t.body, t.reusable = resp.Body, !resp.Close && !r.Close
	if resp.Body == http.NoBody {
		t.finish(true)
	} else {
		resp.Body = t
	}
	return resp, nil
}

// sendInBackground writes a request on another goroutine, as an app may answer while it reads the body.
func (t *http1RoundTrip) sendInBackground(r *http.Request) {
	if strings.EqualFold(r.Header.Get("Expect"), "100-continue") {
		t.bodyWanted = make(chan bool, 1)
		r = r.WithContext(r.Context())
		r.Body = &expectContinueBody{ReadCloser: r.Body, wanted: t.bodyWanted}
	}
	conn, body, sent := t.conn, t.exchange.body, make(chan error, 1)
	t.sent = sent
	go func() { sent <- conn.send(r, body) }()
}

func (t *http1RoundTrip) setBodyWanted(wanted bool) {
	select {
	case t.bodyWanted <- wanted:
	default:
	}
}

// receive returns the final response, and passes on those before it.
func (t *http1RoundTrip) receive(r *http.Request) (*http.Response, error) {
	for {
		t.conn.readLimit = maxResponseHeader
		if _, err := t.conn.reader.Peek(1); err != nil {
			return nil, err
		}
		t.answered = true
		resp, err := http.ReadResponse(t.conn.reader, r)
		if err != nil || resp.StatusCode >= http.StatusOK || resp.StatusCode == http.StatusSwitchingProtocols {
			return resp, err
		}
		if resp.StatusCode < http.StatusContinue {
			return nil, errors.New("the response's status is below 100")
		}
		t.exchange.relayInformational(resp.StatusCode, resp.Header)
		if resp.StatusCode == http.StatusContinue {
			t.setBodyWanted(true)
		}
	}
}

func (t *http1RoundTrip) Read(p []byte) (int, error) {
	n, err := t.body.Read(p)
	if err != nil {
		t.finish(err == io.EOF) // A wrapped EOF is not a clean end.
	}
	return n, err
}

func (t *http1RoundTrip) Close() error {
	t.finish(false)
	return nil
}

// finish returns the connection to the pool if both messages are complete and nothing
// follows them. Otherwise it closes the connection.
func (t *http1RoundTrip) finish(complete bool) {
	conn := t.conn
	if conn == nil {
		return
	}
	t.conn = nil
	if complete && t.reusable && conn.reader.Buffered() == 0 && t.sentAll() && t.stopWatching() {
		t.pool.putIdle(conn)
		return
	}
	t.stopWatching()
	conn.close()
}

func (t *http1RoundTrip) sentAll() bool {
	if t.sent == nil {
		return true
	}
	select {
	case err := <-t.sent:
		return err == nil
	case <-time.After(bodyEndTimeout):
		return false
	}
}

// An expectContinueBody is not read, and so the client is not asked for it, until the app asks.
type expectContinueBody struct {
	io.ReadCloser
	wanted  <-chan bool
	refused bool
}

func (b *expectContinueBody) Read(p []byte) (int, error) {
	if b.wanted != nil {
		select {
		case wanted := <-b.wanted:
			b.refused = !wanted
		case <-time.After(continueTimeout):
		}
		b.wanted = nil
	}
	if b.refused {
		return 0, errBodyUnwanted
	}
	return b.ReadCloser.Read(p)
}

// An upgradedConn is a backendConn after a switch of protocols.
type upgradedConn struct {
	buffered *bufio.Reader
	tunnel.Conn
}

func (c upgradedConn) Read(p []byte) (int, error) { return c.buffered.Read(p) }
