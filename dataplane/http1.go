package dataplane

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

// This file is the HTTP/1.1 client for services. net/http reads and writes the
// messages, but on the request's own goroutine: http.Transport passes each through
// two more, and repeats a request on every pooled connection that fails.

const (
	// continueTimeout is for apps that ignore "Expect: 100-continue".
	continueTimeout = time.Second
	// An app can have answered in full before the writer of the body has noticed its end.
	bodyEndPatience = 50 * time.Millisecond
)

var (
	errHeaderTooLong = errors.New("the response's header is too long")
	errBodyUnwanted  = errors.New("the service answered without asking for the body")
)

// A line is a stream that carries one request at a time.
type line struct {
	stream *tunnel.Stream
	reader *bufio.Reader
	writer *bufio.Writer
	// quota is what may still be read of a header.
	quota int64

	// Set for as long as the line is idle.
	idleSince time.Time
	stirred   func() bool
}

const noQuota = 1 << 62

func newLine(stream *tunnel.Stream) *line {
	l := &line{stream: stream}
	l.reader, l.writer = bufio.NewReader(l), bufio.NewWriter(l)
	return l
}

func (l *line) Read(p []byte) (int, error) {
	if l.quota <= 0 {
		return 0, errHeaderTooLong
	}
	n, err := l.stream.Read(p[:min(int64(len(p)), l.quota)])
	l.quota -= int64(n)
	return n, err
}

func (l *line) Write(p []byte) (int, error) { return l.stream.Write(p) }

// ReadFrom keeps the writer from holding back the pieces of a body.
func (l *line) ReadFrom(body io.Reader) (int64, error) { return socket.Copy(l.stream, body) }

func (l *line) close() { l.stream.Close() }

func (l *line) abort() { l.stream.Abort(tunnel.Aborted) }

// A trip is one request's use of a line. It is also the body of the response.
type trip struct {
	pool     *pool
	exchange *exchange

	line *line
	// unwatch stops the request's end from closing the line.
	unwatch func() bool
	// sent gets the outcome of writing a request that has a body, and proceed whether
	// to send one that the app was to ask for.
	sent     chan error
	proceed  chan bool
	answered bool // the app has sent a byte

	body     io.Reader
	reusable bool
}

// run repeats a request only if it is idempotent and the app closed an idle
// line just as it set out, and then only once.
func (t *trip) run(r *http.Request) (*http.Response, error) {
	if l := t.pool.takeIdle(); l != nil {
		resp, err := t.try(l, r)
		if err == nil || t.answered || !l.stream.EndedCleanly() || !idempotent(r) || r.Context().Err() != nil {
			return resp, err
		}
	}
	stream, err := t.pool.open(r.Context())
	if err != nil {
		return nil, err
	}
	return t.try(newLine(stream), r)
}

func idempotent(r *http.Request) bool {
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return r.Body == nil
	}
	return r.Body == nil && (r.Header["Idempotency-Key"] != nil || r.Header["X-Idempotency-Key"] != nil)
}

func (t *trip) try(l *line, r *http.Request) (*http.Response, error) {
	end := l.close
	if r.Body != nil {
		end = l.abort // After a clean end, the agent would wait for an app that does not read to take the body.
	}
	t.line, t.unwatch = l, context.AfterFunc(r.Context(), end)
	t.exchange.stream.Store(l.stream)
	if r.Body == nil {
		_ = l.send(r, nil) // Receiving fails too.
	} else {
		t.sendAside(r)
	}
	resp, err := t.receive(r)
	t.decide(err == nil && !resp.Close)
	if err != nil {
		err = cmp.Or(l.stream.Lost(), err) // net/http does not wrap all errors.
		t.Close()
		return nil, err
	}
	l.quota = noQuota
	if resp.StatusCode == http.StatusSwitchingProtocols {
		resp.Body = switched{l.reader, l.stream}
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

// send writes a request. If the app has stopped reading, its answer may still come.
// If the client's body broke off, none is wanted.
func (l *line) send(r *http.Request, body *requestBody) error {
	err := r.Write(l.writer)
	if err == nil {
		err = l.writer.Flush()
	}
	if err != nil && (body == nil && l.stream.Lost() == nil || body != nil && body.broken.Load()) {
		l.close()
	}
	return err
}

// sendAside is send on another goroutine, as an app may answer while it reads.
func (t *trip) sendAside(r *http.Request) {
	if strings.EqualFold(r.Header.Get("Expect"), "100-continue") {
		t.proceed = make(chan bool, 1)
		r = r.WithContext(r.Context())
		r.Body = &gatedBody{ReadCloser: r.Body, proceed: t.proceed}
	}
	l, body, sent := t.line, t.exchange.body, make(chan error, 1)
	t.sent = sent
	go func() { sent <- l.send(r, body) }()
}

func (t *trip) decide(sendBody bool) {
	select {
	case t.proceed <- sendBody:
	default:
	}
}

// receive returns the final response, and passes on those before it.
func (t *trip) receive(r *http.Request) (*http.Response, error) {
	for l := t.line; ; {
		l.quota = maxResponseHeader
		if _, err := l.reader.Peek(1); err != nil {
			return nil, err
		}
		t.answered = true
		resp, err := http.ReadResponse(l.reader, r)
		if err != nil || resp.StatusCode >= http.StatusOK || resp.StatusCode == http.StatusSwitchingProtocols {
			return resp, err
		}
		if resp.StatusCode < http.StatusContinue {
			return nil, errors.New("the response's status is below 100")
		}
		if t.exchange.inform(resp.StatusCode, resp.Header); resp.StatusCode == http.StatusContinue {
			t.decide(true)
		}
	}
}

func (t *trip) Read(p []byte) (int, error) {
	n, err := t.body.Read(p)
	if err != nil {
		t.finish(err == io.EOF) // A wrapped one is no clean end.
	}
	return n, err
}

func (t *trip) Close() error {
	t.finish(false)
	return nil
}

// finish gives the line back if both messages are whole and nothing follows them.
func (t *trip) finish(whole bool) {
	l := t.line
	if l == nil {
		return
	}
	t.line = nil
	if whole && t.reusable && l.reader.Buffered() == 0 && t.sentAll() && t.unwatch() {
		t.pool.putIdle(l)
		return
	}
	t.unwatch()
	l.close()
}

func (t *trip) sentAll() bool {
	if t.sent == nil {
		return true
	}
	select {
	case err := <-t.sent:
		return err == nil
	case <-time.After(bodyEndPatience):
		return false
	}
}

// A gatedBody is not read, and so the client is not asked for it, until the app asks.
type gatedBody struct {
	io.ReadCloser
	proceed <-chan bool
	refused bool
}

func (b *gatedBody) Read(p []byte) (int, error) {
	if b.proceed != nil {
		select {
		case wanted := <-b.proceed:
			b.refused = !wanted
		case <-time.After(continueTimeout):
		}
		b.proceed = nil
	}
	if b.refused {
		return 0, errBodyUnwanted
	}
	return b.ReadCloser.Read(p)
}

// switched is a line after an upgrade.
type switched struct {
	buffered *bufio.Reader
	*tunnel.Stream
}

func (s switched) Read(p []byte) (int, error) { return s.buffered.Read(p) }
