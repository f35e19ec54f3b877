package tunnel

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/quic-go/quic-go"
)

// alpn names the protocol in QUIC's TLS handshake.
const alpn = "warren/1"

func quicConfig(role Role) *quic.Config {
	// QUIC's windows stay out of the way. The connection's holds all that credit
	// allows, and the quarter more that quic-go lets pass before it renews one.
	const connectionWindow = (MaxStreams*floor + poolSize) * 4 / 3
	return &quic.Config{
		HandshakeIdleTimeout:             HandshakeTimeout / 2,
		MaxIdleTimeout:                   deadAfter,
		InitialStreamReceiveWindow:       2 * maxLoan,
		MaxStreamReceiveWindow:           2 * maxLoan,
		InitialConnectionReceiveWindow:   connectionWindow,
		MaxConnectionReceiveWindow:       connectionWindow,
		MaxIncomingStreams:               int64(role.maxIncoming()) + 1,
		MaxIncomingUniStreams:            -1,
		EnableStreamResetPartialDelivery: true,
	}
}

// DialQUIC opens an agent's tunnel to addr. If suits is not nil, it is given
// the measured round trip before the agent applies, and may call that off.
func DialQUIC(ctx context.Context, addr *net.UDPAddr, config *tls.Config, creds Credentials, suits func(time.Duration) error) (_ *Session, err error) {
	ctx, cancel := context.WithTimeout(ctx, HandshakeTimeout)
	defer cancel()
	// A socket that is bound to no one address outlives a change of network. For
	// a local server there is no need to be reachable from any.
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
	if suits != nil {
		if err := suits(conn.ConnectionStats().MinRTT); err != nil {
			hangUp()
			return nil, err
		}
	}
	signals, reader, err := present(ctx, conn, creds)
	if err != nil {
		hangUp()
		if refused, ok := errors.AsType[*quic.ApplicationError](err); ok && refused.Remote && refused.ErrorCode != 0 {
			return nil, &Refusal{Status: int(refused.ErrorCode), Message: refused.ErrorMessage}
		}
		return nil, err
	}
	return newQUIC(conn, Acceptor, signals, reader, release), nil
}

// admission is a gateway's answer to credentials that it accepts. It refuses by
// closing the connection, with a Refusal's status and message.
type admission struct {
	Status int `json:"status"`
}

func present(ctx context.Context, conn *quic.Conn, creds Credentials) (*quic.Stream, *bufio.Reader, error) {
	signals, err := conn.OpenStreamSync(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := json.NewEncoder(signals).Encode(creds); err != nil {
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
func (l *QUICListener) Accept() (*Applicant, error) {
	conn, err := l.listener.Accept(context.Background())
	if err != nil {
		return nil, err
	}
	return &Applicant{conn: conn}, nil
}

// StopAccepting refuses new connections and leaves the others running.
func (l *QUICListener) StopAccepting() { l.listener.Close() }

// Close ends all connections.
func (l *QUICListener) Close() {
	l.endpoint.Close()
	l.udp.Close()
}

// An Applicant is a QUIC connection that is yet to be admitted or refused.
type Applicant struct {
	conn    *quic.Conn
	signals *quic.Stream
	reader  *bufio.Reader
}

// Credentials waits for what the agent presents.
func (a *Applicant) Credentials() (creds Credentials, err error) {
	ctx, cancel := context.WithTimeout(a.conn.Context(), HandshakeTimeout)
	defer cancel()
	go a.guard(ctx)
	if a.signals, err = a.conn.AcceptStream(context.Background()); err != nil {
		return creds, err
	}
	a.reader = bufio.NewReaderSize(a.signals, 512)
	err = readMessage(a.reader, &creds)
	return creds, err
}

// guard refuses an applicant that takes too long, or that uses the windows meant
// for admitted agents to have data buffered.
func (a *Applicant) guard(ctx context.Context) {
	for tick := time.Tick(50 * time.Millisecond); a.conn.ConnectionStats().BytesReceived < 2*maxMessage; {
		select {
		case <-tick:
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				a.Refuse(&Refusal{Status: http.StatusRequestTimeout})
			}
			return
		}
	}
	if ctx.Err() == nil {
		a.Refuse(&Refusal{Status: http.StatusRequestEntityTooLarge})
	}
}

// Refuse tells the agent why it is not admitted, and closes the connection.
func (a *Applicant) Refuse(r *Refusal) {
	_ = a.conn.CloseWithError(quic.ApplicationErrorCode(r.Status), r.Message)
}

// Admit starts the session.
func (a *Applicant) Admit() *Session {
	// If this fails, so does the session.
	_ = json.NewEncoder(a.signals).Encode(admission{Status: http.StatusOK})
	return newQUIC(a.conn, Opener, a.signals, a.reader, func() {})
}
