package test

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

func nonce() string { return rand.Text() + "\n" }

// dialFrom connects from a loopback address, or from any if that is empty.
// Nothing on the connection can block for ever.
func dialFrom(ip, addr string) (*net.TCPConn, error) {
	dialer := net.Dialer{Timeout: rig.Timeout}
	if ip != "" {
		dialer.LocalAddr = &net.TCPAddr{IP: net.ParseIP(ip)}
	}
	conn, err := dialer.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	return conn.(*net.TCPConn), conn.SetDeadline(time.Now().Add(rig.Timeout))
}

func dial(t *testing.T, addr string) *net.TCPConn {
	t.Helper()
	conn, err := dialFrom("", addr)
	must.Do(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// pair connects to the pairServer at addr, and returns both ends.
func (p *pairServer) pair(addr string) (client, server *net.TCPConn) {
	p.t.Helper()
	key, found := nonce(), make(chan *net.TCPConn, 1)
	p.waiting.Store(key, found)
	client = dial(p.t, addr)
	_, err := io.WriteString(client, key)
	must.Do(p.t, err)
	select {
	case server = <-found:
	case <-time.After(rig.Timeout):
		p.t.Fatal("the connection never reached the service")
	}
	must.Do(p.t, server.SetDeadline(time.Now().Add(rig.Timeout)))
	return client, server
}

// checkDelivery writes a new line to one end and expects it at the other.
func checkDelivery(from io.Writer, to io.Reader) error {
	sent := nonce()
	if _, err := io.WriteString(from, sent); err != nil {
		return err
	}
	got := make([]byte, len(sent))
	if _, err := io.ReadFull(to, got); err != nil {
		return err
	}
	return equal("what arrived", string(got), sent)
}

// echo resets the connection's deadline first, because a test may have kept the connection open
// past it.
func echo(conn io.ReadWriter) error {
	if c, ok := conn.(net.Conn); ok {
		if err := c.SetDeadline(time.Now().Add(rig.Timeout)); err != nil {
			return err
		}
	}
	return checkDelivery(conn, conn)
}

// dialEcho returns a connection that has reached an echo service.
func dialEcho(t *testing.T, addr string) *net.TCPConn {
	t.Helper()
	conn := dial(t, addr)
	must.Do(t, echo(conn))
	return conn
}

// echoOnce tries an echo on a new connection, for at most so long.
func echoOnce(from, addr string, timeout time.Duration) error {
	conn, err := dialFrom(from, addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	return errors.Join(conn.SetDeadline(time.Now().Add(timeout)), checkDelivery(conn, conn))
}

func echoes(addr string) func() error {
	return func() error { return echoOnce("", addr, 2*time.Second) }
}

func timedOut(err error) bool {
	return errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded)
}

// checkRejected expects a new connection to an echo service to be ended promptly.
func checkRejected(from, addr string) error {
	if err := echoOnce(from, addr, shortTimeout); err == nil || timedOut(err) {
		return fmt.Errorf("a connection to %s was not turned away: the echo gave %v", addr, err) //nolint:errorlint // It may be nil.
	}
	return nil
}

// checkAborted expects the rest of a stream to end with an error.
func checkAborted(what string, r io.Reader) error {
	switch _, err := io.Copy(io.Discard, r); {
	case err == nil:
		return fmt.Errorf("%s ended cleanly, want an error", what)
	case timedOut(err):
		return fmt.Errorf("%s was left hanging: %w", what, err)
	}
	return nil
}

// client returns an HTTP/1.1 client of the entry gateway. It follows no redirect.
func (in *install) client() *http.Client {
	in.t.Helper()
	transport, err := in.entry.Transport()
	must.Do(in.t, err)
	in.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{
		Transport: transport, Timeout: rig.Timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func transportOf(c *http.Client) *http.Transport { return c.Transport.(*http.Transport) }

func (in *install) http2Client() *http.Client {
	in.t.Helper()
	client := in.client()
	transportOf(client).ForceAttemptHTTP2 = true
	return client
}

// clientFrom returns a client whose connections come from a loopback address.
func (in *install) clientFrom(ip string) *http.Client {
	in.t.Helper()
	needAddress(in.t, ip)
	client := in.client()
	transportOf(client).DialContext = func(_ context.Context, _, addr string) (net.Conn, error) {
		_, port, _ := net.SplitHostPort(addr)
		return dialFrom(ip, net.JoinHostPort(in.entry.IP, port))
	}
	return client
}

// A reply is a whole response, or the error that came instead.
type reply struct {
	*http.Response
	body string
	err  error
}

// begin sends a GET with headers given as name, value, name, value.
func begin(ctx context.Context, c *http.Client, url string, headers ...string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	req.Header = header(headers...)
	req.Host = req.Header.Get("Host")
	return c.Do(req)
}

func header(pairs ...string) http.Header {
	h := http.Header{}
	for i := 0; i+1 < len(pairs); i += 2 {
		h.Add(pairs[i], pairs[i+1])
	}
	return h
}

func fetch(ctx context.Context, c *http.Client, url string, headers ...string) reply {
	return read(begin(ctx, c, url, headers...))
}

func read(resp *http.Response, err error) reply {
	if err != nil {
		return reply{err: err}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return reply{resp, string(body), err}
}

// get fetches a URL on a new connection.
func (in *install) get(url string, headers ...string) reply {
	in.t.Helper()
	client := in.client()
	defer client.CloseIdleConnections()
	return fetch(in.t.Context(), client, url, headers...)
}

// stream returns the body of a 200 that is still being written.
func stream(t *testing.T, c *http.Client, url string, headers ...string) io.Reader {
	t.Helper()
	resp, err := begin(t.Context(), c, url, headers...)
	must.Do(t, err)
	t.Cleanup(func() { resp.Body.Close() })
	must.Do(t, equal("the status", resp.StatusCode, http.StatusOK))
	return resp.Body
}

// raw writes a request to the HTTP port exactly as given.
func (in *install) raw(request string) reply {
	in.t.Helper()
	conn := dial(in.t, in.entry.Addr(in.entry.HTTPPort))
	defer conn.Close()
	// A refusal may come before the request is out, and reading shows it.
	_, _ = io.WriteString(conn, request)
	return read(http.ReadResponse(bufio.NewReader(conn), nil))
}

func (r reply) hasStatus(status int) error {
	if r.err == nil && r.StatusCode != status {
		return fmt.Errorf("got %s, want %d: %.300s", r.Status, status, r.body)
	}
	return r.err
}

// hasBody expects a 200 with the given body.
func (r reply) hasBody(body string) error {
	if err := r.hasStatus(http.StatusOK); err != nil {
		return err
	}
	return equal("the body", r.body, body)
}

// mirroredRequest decodes mirror's answer.
func (r reply) mirroredRequest(t *testing.T) (s mirroredRequest) {
	t.Helper()
	must.Do(t, r.hasStatus(http.StatusOK))
	must.Do(t, json.Unmarshal([]byte(r.body), &s))
	return s
}

// webSocket opens a WebSocket to mirror, as a page served from url would.
func (in *install) webSocket(url string, headers ...string) net.Conn {
	in.t.Helper()
	return must.Get(in.tryWebSocket(url, headers...))(in.t)
}

func (in *install) tryWebSocket(url string, headers ...string) (net.Conn, error) {
	options := &websocket.DialOptions{HTTPClient: in.client(), HTTPHeader: header(append(headers, "Origin", url)...)}
	ws, _, err := websocket.Dial(in.t.Context(), url, options) //nolint:bodyclose // The library owns it.
	if err != nil {
		return nil, err
	}
	in.t.Cleanup(func() { _ = ws.CloseNow() })
	conn := websocket.NetConn(in.t.Context(), ws, websocket.MessageBinary)
	return conn, errors.Join(conn.SetDeadline(time.Now().Add(rig.Timeout)), echo(conn))
}
