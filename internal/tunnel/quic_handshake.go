package tunnel

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/quic-go/quic-go"
)

// alpn names the protocol in QUIC's TLS handshake.
const alpn = "warren/1"

func quicConfig(role Role) *quic.Config {
	// QUIC's own windows must never be the limit. The connection's window holds all that credit
	// allows, plus the quarter that quic-go lets pass before it renews a window.
	const connectionWindow = (MaxStreams*minWindow + poolSize) * 4 / 3
	return &quic.Config{
		HandshakeIdleTimeout:             HandshakeTimeout / 2,
		MaxIdleTimeout:                   deadTimeout,
		InitialStreamReceiveWindow:       2 * maxBorrowed,
		MaxStreamReceiveWindow:           2 * maxBorrowed,
		InitialConnectionReceiveWindow:   connectionWindow,
		MaxConnectionReceiveWindow:       connectionWindow,
		MaxIncomingStreams:               int64(role.maxIncoming()) + 1,
		MaxIncomingUniStreams:            -1,
		EnableStreamResetPartialDelivery: true,
		EnableDatagrams:                  true,
	}
}

// ErrLowRTT is the error of DialQUIC for a gateway that is nearer than was asked for.
var ErrLowRTT = errors.New("the gateway is near")

// DialQUIC opens an agent's tunnel to address, an IP address and a port. If the handshake
// measures a round trip below minRTT, DialQUIC presents no credentials and fails with ErrLowRTT.
func DialQUIC(ctx context.Context, address string, config *tls.Config, creds Credentials, minRTT time.Duration) (_ *Session, err error) {
	addr, err := net.ResolveUDPAddr("udp", address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, HandshakeTimeout)
	defer cancel()
	// A socket that is bound to no particular address survives a change of network. With a local
	// server, the socket need not be reachable from any network.
	local := &net.UDPAddr{}
	if addr.IP.IsLoopback() {
		local.IP = addr.IP
	}
	udp, err := net.ListenUDP("udp", local)
	if err != nil {
		return nil, err
	}
	endpoint := &quic.Transport{Conn: newPacketConn(udp)}
	release := func() {
		endpoint.Close()
		udp.Close()
	}
	defer func() {
		if err != nil {
			release()
		}
	}()

	config = config.Clone()
	config.NextProtos = []string{alpn}
	conn, err := endpoint.Dial(ctx, addr, config, quicConfig(Acceptor))
	if err != nil {
		return nil, err
	}
	hangUp := func() { _ = conn.CloseWithError(0, "") }
	defer context.AfterFunc(ctx, hangUp)()
	if conn.ConnectionStats().MinRTT < minRTT {
		hangUp()
		return nil, ErrLowRTT
	}
	signals, reader, err := sendCredentials(ctx, conn, creds)
	if err != nil {
		hangUp()
		if refused, ok := errors.AsType[*quic.ApplicationError](err); ok && refused.Remote && refused.ErrorCode != 0 {
			return nil, &Refusal{Status: int(refused.ErrorCode), Message: refused.ErrorMessage}
		}
		return nil, err
	}
	return newQUIC(conn, Acceptor, signals, reader, release), nil
}

// admission is a gateway's answer to credentials that it accepts. To refuse them, the gateway
// closes the connection with a Refusal's status and message.
type admission struct {
	Status int `json:"status"`
}

func sendCredentials(ctx context.Context, conn *quic.Conn, creds Credentials) (*quic.Stream, *bufio.Reader, error) {
	signals, err := conn.OpenStreamSync(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := writeMessage(signals, creds); err != nil {
		return nil, nil, err
	}
	reader := bufio.NewReaderSize(signals, 512)
	return signals, reader, readMessage(reader, new(admission))
}

// A QUICListener accepts agents' connections.
type QUICListener struct {
	udp      *net.UDPConn
	endpoint *quic.Transport
	listener *quic.Listener
}

// ListenQUIC takes over udp. All gateways of an installation share resetKey,
// so that any of them can tell an agent that its connection is gone.
func ListenQUIC(udp *net.UDPConn, config *tls.Config, resetKey [32]byte) (*QUICListener, error) {
	config = config.Clone()
	config.NextProtos = []string{alpn}
	endpoint := &quic.Transport{Conn: newPacketConn(udp), StatelessResetKey: (*quic.StatelessResetKey)(&resetKey)}
	listener, err := endpoint.Listen(config, quicConfig(Opener))
	if err != nil {
		udp.Close()
		return nil, err
	}
	return &QUICListener{udp, endpoint, listener}, nil
}

// Accept waits for an agent. It fails once the listener is closed.
func (l *QUICListener) Accept() (*PendingConn, error) {
	conn, err := l.listener.Accept(context.Background())
	if err != nil {
		return nil, err
	}
	return &PendingConn{conn: conn}, nil
}

// StopAccepting refuses new connections and leaves the others running.
func (l *QUICListener) StopAccepting() { l.listener.Close() }

// Close ends all connections.
func (l *QUICListener) Close() {
	l.endpoint.Close()
	l.udp.Close()
}

// A PendingConn is a QUIC connection that has yet to be admitted or refused.
type PendingConn struct {
	conn    *quic.Conn
	signals *quic.Stream
	reader  *bufio.Reader
}

// Credentials waits for what the agent presents.
func (c *PendingConn) Credentials() (creds Credentials, err error) {
	ctx, cancel := context.WithTimeout(c.conn.Context(), HandshakeTimeout)
	defer cancel()
	go c.enforceLimits(ctx)
	if c.signals, err = c.conn.AcceptStream(context.Background()); err != nil {
		return creds, err
	}
	c.reader = bufio.NewReaderSize(c.signals, 512)
	err = readMessage(c.reader, &creds)
	return creds, err
}

// enforceLimits refuses a peer that takes too long, or that uses the windows meant for admitted
// agents to have data buffered.
func (c *PendingConn) enforceLimits(ctx context.Context) {
	for tick := time.Tick(50 * time.Millisecond); c.conn.ConnectionStats().BytesReceived < 2*maxMessage; {
		select {
		case <-tick:
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				c.Refuse(&Refusal{Status: http.StatusRequestTimeout})
			}
			return
		}
	}
	if ctx.Err() == nil {
		c.Refuse(&Refusal{Status: http.StatusRequestEntityTooLarge})
	}
}

// Refuse tells the agent why it is not admitted, and closes the connection.
func (c *PendingConn) Refuse(r *Refusal) {
	_ = c.conn.CloseWithError(quic.ApplicationErrorCode(r.Status), r.Message)
}

// Admit starts the session.
func (c *PendingConn) Admit() *Session {
	// If this fails, so does the session.
	_ = writeMessage(c.signals, admission{Status: http.StatusOK})
	return newQUIC(c.conn, Opener, c.signals, c.reader, func() {})
}
