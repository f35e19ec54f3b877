package tunnel

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/gobwas/ws"

	"github.com/warren-rde/warren/internal/socket"
)

const (
	// ErrorHeader is set on each refusal that a gateway makes itself, and gives the reason for programs.
	ErrorHeader = "Warren-Error"
	// ResumeHeader makes a user's connection resumable, or resumes it.
	ResumeHeader   = "Warren-Resume"
	workloadHeader = "Warren-Workload"
	lastUIDHeader  = "Warren-Last-Uid"
)

// ErrNotHTTP means that the server answered in another protocol, as it does to plain text on a TLS port.
var ErrNotHTTP = errors.New("the server did not answer in HTTP/1.1")

// DialWebSocket opens an agent's tunnel on conn, which leads to server, a ws or
// wss URL. It closes conn if it fails.
func DialWebSocket(ctx context.Context, conn net.Conn, server *url.URL, config *tls.Config, creds Credentials) (*Session, error) {
	header := http.Header{"Authorization": {"Bearer " + creds.Token}}
	if creds.Workload != "" {
		header.Set(workloadHeader, creds.Workload)
	}
	if creds.LastUID != "" {
		header.Set(lastUIDHeader, creds.LastUID)
	}
	top, err := secure(ctx, conn, server, config)
	if err != nil {
		return nil, err
	}
	return upgrade(ctx, WebSocket, top, server, header)
}

// secure returns what to speak HTTP on, once any TLS handshake is done. It closes conn if it fails.
func secure(ctx context.Context, conn net.Conn, server *url.URL, config *tls.Config) (net.Conn, error) {
	if server.Scheme != "wss" {
		return socket.Wrap(conn), nil
	}
	top := tls.Client(socket.Wrap(conn), config)
	if err := top.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	return top, nil
}

// upgrade starts a session on the result of secure, which it closes if it fails.
func upgrade(ctx context.Context, kind string, top net.Conn, server *url.URL, header http.Header) (*Session, error) {
	conn := socket.Unwrap(top)
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	var refusal *Refusal
	dialer := ws.Dialer{
		Header: ws.HandshakeHeaderHTTP(header),
		OnStatusError: func(status int, _ []byte, response io.Reader) {
			refusal = readRefusal(status, response)
		},
	}
	reader, _, err := dialer.Upgrade(top, server)
	switch {
	case !stop():
		err = ctx.Err()
	case refusal != nil:
		err = refusal
	case errors.Is(err, ws.ErrHandshakeBadProtocol) || errors.Is(err, ws.ErrMalformedResponse):
		err = ErrNotHTTP
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return overWebSocket(kind, top, buffered(reader), ws.StateClientSide), nil
}

func readRefusal(status int, response io.Reader) *Refusal {
	refusal := &Refusal{Status: status}
	resp, err := http.ReadResponse(bufio.NewReader(io.LimitReader(response, 16<<10)), nil)
	if err != nil {
		return refusal
	}
	defer resp.Body.Close()
	refusal.Reason = resp.Header.Get(ErrorHeader)
	// The first line of a load balancer's HTML page would explain nothing.
	if kind := resp.Header.Get("Content-Type"); kind == "" || strings.HasPrefix(kind, "text/plain") {
		refusal.Message, _ = bufio.NewReader(resp.Body).ReadString('\n')
	}
	return refusal
}

func buffered(r *bufio.Reader) []byte {
	if r == nil {
		return nil
	}
	early, _ := r.Peek(r.Buffered())
	return early
}

// RequestCredentials returns what the agent or user that sent r presents, or false if r
// does not ask for a WebSocket.
func RequestCredentials(r *http.Request) (Credentials, bool) {
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		return Credentials{}, false
	}
	creds := Credentials{Workload: r.Header.Get(workloadHeader), LastUID: r.Header.Get(lastUIDHeader)}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		creds.Token = strings.TrimSpace(token)
	}
	return creds, true
}

// AcceptWebSocket takes over an admitted agent's connection. If it fails, the
// request has been answered.
func AcceptWebSocket(w http.ResponseWriter, r *http.Request) (*Session, error) {
	return acceptWebSocket(WebSocket, w, r)
}

func acceptWebSocket(kind string, w http.ResponseWriter, r *http.Request) (*Session, error) {
	conn, rw, _, err := ws.HTTPUpgrader{Timeout: HandshakeTimeout}.Upgrade(r, w)
	if err == nil {
		err = conn.SetDeadline(time.Time{})
	}
	if err != nil {
		if conn != nil {
			conn.Close()
		}
		return nil, err
	}
	return overWebSocket(kind, conn, buffered(rw.Reader), ws.StateServerSide), nil
}
