package agent

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/internal/descriptors"
	"github.com/warren-rde/warren/internal/dial"
	"github.com/warren-rde/warren/internal/tunnel"
)

// autoTransport is the value of --transport that lets the agent choose.
const autoTransport = "auto"

// quicMinRTT is the round-trip time from which autoTransport prefers QUIC. Below it the processor
// is the limit, and TCP uses much less of that. Above it, what matters is that one lost packet
// does not hold up every stream, and that a connection survives a change of address.
const quicMinRTT = 5 * time.Millisecond

// quicHedgeDelay is short because a gateway that has died refuses no QUIC handshake, and noticing
// its death has taken most of the two seconds in which connections should flow again.
const quicHedgeDelay = 100 * time.Millisecond

// A dialer opens tunnels. One goroutine uses it.
type dialer struct {
	config    Config
	server    *url.URL
	tls       *tls.Config
	transport string
	// urgent reports whether connections are waiting for the next tunnel.
	urgent func() bool
	// canQUIC is false without TLS, and behind a proxy, which carries no UDP.
	canQUIC bool
	// handshakeTime is how long the last WebSocket took to open. That is at least two round
	// trips, so a short time shows that there is no need to measure with QUIC.
	handshakeTime atomic.Int64
	// token was presented last, and workloadUID is that of the RDEAgent that was served last.
	token, workloadUID string
}

func (d *dialer) credentials() (tunnel.Credentials, error) {
	creds, err := d.config.credentials()
	d.token, creds.LastUID = creds.Token, d.workloadUID
	return creds, err
}

func newDialer(config Config) (*dialer, error) {
	server, err := parseServer(config.Server)
	if err != nil {
		return nil, err
	}
	if _, err := config.credentials(); err != nil {
		return nil, err
	}
	d := &dialer{config: config, server: server, transport: cmp.Or(config.Transport, autoTransport)}
	if d.tls, err = config.tlsConfig(server); err != nil {
		return nil, err
	}
	secure := server.Scheme == "wss"
	proxy, err := dial.Proxy(dial.Address(server), secure)
	if err != nil {
		return nil, err
	}
	d.canQUIC = secure && proxy == nil && config.ServerSocket == ""

	switch {
	case !slices.Contains([]string{autoTransport, tunnel.WebSocket, tunnel.QUIC}, d.transport):
		return nil, fmt.Errorf("--transport %q: use auto, websocket or quic", d.transport)
	case d.transport == tunnel.QUIC && config.ServerSocket != "":
		return nil, errors.New("--transport quic cannot use --server-socket")
	case d.transport == tunnel.QUIC && !secure:
		return nil, errors.New("--transport quic needs a wss:// or https:// server URL: QUIC runs on the HTTPS port")
	}
	return d, nil
}

// unencrypted reports whether the tunnel crosses a network without TLS.
func (d *dialer) unencrypted() bool {
	return d.server.Scheme == "ws" && !dial.IsLoopback(d.server)
}

func (d *dialer) prefersQUIC() bool {
	return d.transport == autoTransport && d.canQUIC && time.Duration(d.handshakeTime.Load()) >= 2*quicMinRTT
}

// connect opens a connection to the server, without TLS. Any goroutine may call it.
func (d *dialer) connect(ctx context.Context) (net.Conn, error) {
	if d.config.ServerSocket != "" {
		return new(net.Dialer).DialContext(ctx, "unix", d.config.ServerSocket)
	}
	return dial.TCP(ctx, dial.Address(d.server), d.server.Scheme == "wss")
}

// dial opens the first tunnel. With autoTransport that is a WebSocket, which works
// nearly everywhere, so that blocked UDP never causes a wait.
func (d *dialer) dial(ctx context.Context) (*tunnel.Session, error) {
	creds, err := d.credentials()
	if err != nil {
		return nil, err
	}
	attempt := func(ctx context.Context) (*tunnel.Session, error) {
		if d.transport == tunnel.QUIC {
			return d.dialQUIC(ctx, creds, 0)
		}
		return d.dialWebSocket(ctx, creds)
	}
	switch {
	case !d.urgent():
		return attempt(ctx)
	case d.transport == tunnel.QUIC:
		return dial.HedgeAfter(ctx, quicHedgeDelay, attempt, (*tunnel.Session).Close)
	}
	return dial.Hedge(ctx, attempt, (*tunnel.Session).Close)
}

func (d *dialer) dialWebSocket(ctx context.Context, creds tunnel.Credentials) (*tunnel.Session, error) {
	ctx, cancel := context.WithTimeout(ctx, tunnel.HandshakeTimeout)
	defer cancel()
	conn, err := d.connect(ctx)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	session, err := tunnel.DialWebSocket(ctx, conn, d.server, d.tls, creds)
	if err == nil {
		d.handshakeTime.Store(int64(time.Since(began)))
	}
	return session, err
}

// upgrade opens a QUIC tunnel, or fails with tunnel.ErrLowRTT if the gateway is too near for that to help.
func (d *dialer) upgrade(ctx context.Context) (*tunnel.Session, error) {
	creds, err := d.credentials()
	if err != nil {
		return nil, err
	}
	return d.dialQUIC(ctx, creds, quicMinRTT)
}

// dialQUIC tries the server's addresses in turn.
func (d *dialer) dialQUIC(ctx context.Context, creds tunnel.Credentials, minRTT time.Duration) (*tunnel.Session, error) {
	host, port, _ := net.SplitHostPort(dial.Rotate(ctx, dial.Resolvable(dial.Address(d.server))))
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	// IPv4 goes first, because it answers more often and an address that does not answer costs a
	// time-out.
	for i := range ips {
		ips[i] = ips[i].Unmap()
	}
	slices.SortStableFunc(ips, func(a, b netip.Addr) int { return a.BitLen() - b.BitLen() })
	for _, ip := range ips {
		var session *tunnel.Session
		session, err = tunnel.DialQUIC(ctx, net.JoinHostPort(ip.String(), port), d.tls, creds, minRTT)
		if _, refused := errors.AsType[*tunnel.Refusal](err); err == nil || refused || errors.Is(err, tunnel.ErrLowRTT) {
			return session, err
		}
	}
	return nil, fmt.Errorf("QUIC (UDP port %s): %w", port, err)
}

// describeError says in one line what went wrong and, where it can, what to do.
func describeError(err error) string {
	var (
		authority x509.UnknownAuthorityError
		hostname  x509.HostnameError
		record    tls.RecordHeaderError
		refusal   *tunnel.Refusal
		op        *net.OpError
	)
	switch {
	case descriptors.Exhausted(err):
		return "the agent has run out of file descriptors; " + descriptors.Advice
	case errors.As(err, &authority):
		return "the server's certificate is not trusted; pass its CA with --ca-file (warrend up writes ca.pem to its data directory)"
	case errors.As(err, &hostname):
		return tunnel.Printable(hostname.Error(), 300) + "; use one of those names in --server"
	case errors.As(err, &record):
		return "the server does not speak TLS on this port; use its HTTPS port, or a ws:// URL"
	case errors.Is(err, tunnel.ErrNotHTTP):
		return err.Error() + "; if this is its HTTPS port, use a wss:// or https:// URL"
	case errors.As(err, &refusal) && refusal.Status == http.StatusNotFound:
		return refusal.Error() + "; check the host and path in --server"
	case errors.Is(err, context.DeadlineExceeded):
		return "the server did not answer in time"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "the server closed the connection"
	case errors.As(err, &op) && op.Source != nil:
		// The local port would make each attempt look like a new reason.
		return op.Err.Error()
	}
	return tunnel.Printable(err.Error(), 500)
}
