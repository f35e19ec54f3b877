package tunnel

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/test/must"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// testTimeout bounds waits for what should happen at once.
const testTimeout = time.Minute

// A pair is both ends of a tunnel.
type pair struct{ gateway, agent *Session }

// onEveryTransport runs a test of the behaviour that all transports share. The
// transports run at once, as many tests mostly wait and t.Parallel admits only one a core.
func onEveryTransport(t *testing.T, test func(*testing.T, pair)) {
	var running sync.WaitGroup
	defer running.Wait()
	for name, connect := range map[string]func(*testing.T) pair{
		"ws":   func(t *testing.T) pair { return webSocketPair(t, false) },
		"wss":  func(t *testing.T) pair { return webSocketPair(t, true) },
		"quic": quicPair,
		"mesh": meshPair,
	} {
		running.Go(func() {
			t.Run(name, func(t *testing.T) {
				p := connect(t)
				defer p.gateway.Close()
				defer p.agent.Close()
				test(t, p)
			})
		})
	}
}

// certificates borrows httptest's.
func certificates() (server, client *tls.Config) {
	s := httptest.NewTLSServer(nil)
	defer s.Close()
	roots := x509.NewCertPool()
	roots.AddCert(s.Certificate())
	return &tls.Config{Certificates: s.TLS.Certificates, MinVersion: tls.VersionTLS13},
		&tls.Config{RootCAs: roots, ServerName: "127.0.0.1", MinVersion: tls.VersionTLS13}
}

// wrappingListener does what a gateway's ports do.
type wrappingListener struct{ net.Listener }

func (l wrappingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return socket.Wrap(conn), nil
}

func webSocketPair(t *testing.T, secure bool) pair {
	accepted := make(chan *Session, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		accepted <- must.Value(AcceptWebSocket(w, r))
	}))
	server.Listener = wrappingListener{server.Listener}
	defer server.Close()
	target := &url.URL{Scheme: "ws", Host: server.Listener.Addr().String(), Path: "/ws"}
	if secure {
		target.Scheme = "wss"
		server.StartTLS()
	} else {
		server.Start()
	}
	_, client := certificates()
	agent := must.Value(DialWebSocket(t.Context(), must.Value(net.Dial("tcp", target.Host)), target, client, Credentials{Token: "t"}))
	return pair{<-accepted, agent}
}

func listenQUIC(t *testing.T) (*QUICListener, string, *tls.Config) {
	server, client := certificates()
	udp := must.Value(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	l := must.Value(ListenQUIC(udp, server, [32]byte{1}))
	t.Cleanup(l.Close)
	return l, udp.LocalAddr().String(), client
}

func quicPair(t *testing.T) pair {
	l, addr, client := listenQUIC(t)
	accepted := make(chan *Session, 1)
	go func() {
		pending := must.Value(l.Accept())
		must.Value(pending.Credentials())
		accepted <- pending.Admit()
	}()
	agent := must.Value(DialQUIC(t.Context(), addr, client, Credentials{Token: "t"}, 0))
	return pair{<-accepted, agent}
}

func meshPair(*testing.T) pair {
	server, client := certificates()
	a, b := tcpPair()
	return pair{NewMeshSession(tls.Client(socket.Wrap(a), client), Opener), NewMeshSession(tls.Server(socket.Wrap(b), server), Acceptor)}
}

func tcpPair() (a, b *net.TCPConn) {
	l := must.Value(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	a = must.Value(net.Dial("tcp", l.Addr().String())).(*net.TCPConn)
	return a, must.Value(l.Accept()).(*net.TCPConn)
}

// stream opens one and returns both its ends.
func (p pair) stream() (opened, accepted *Stream) {
	opened = must.Value(p.gateway.Open(context.Background(), "service"))
	accepted = must.Value(p.agent.Accept())
	if name := must.Value(accepted.ReadName()); name != "service" {
		panic("the stream is called " + name)
	}
	return opened, accepted
}

// spliced returns a client's and a service's socket, joined through the tunnel.
func (p pair) spliced(t *testing.T) (client, service *net.TCPConn) {
	opened, accepted := p.stream()
	client, front := tcpPair()
	back, service := tcpPair()
	done := make(chan struct{}, 2)
	for stream, conn := range map[*Stream]net.Conn{opened: front, accepted: back} {
		go func() {
			_, _, _ = stream.Splice(socket.Wrap(conn))
			done <- struct{}{}
		}()
	}
	t.Cleanup(func() {
		client.Close()
		service.Close()
		<-done
		<-done
	})
	_ = client.SetDeadline(time.Now().Add(testTimeout))
	_ = service.SetDeadline(time.Now().Add(testTimeout))
	return client, service
}

// awaitDrained waits until neither end remembers any stream or counts any byte.
func (p pair) awaitDrained(t *testing.T) {
	t.Helper()
	for _, s := range []*Session{p.gateway, p.agent} {
		must.Await(t, "all streams forgotten", func() bool {
			s.mu.Lock()
			clean := len(s.streams) == 0 && s.opened == 0 && s.accepted == 0 && s.in == budget{} && s.out == budget{} && len(s.groups) == 0
			s.mu.Unlock()
			mux, ok := s.transport.(*yamuxTransport)
			return clean && (!ok || mux.mux.NumStreams()+len(mux.opening) == 0)
		})
		if err := s.Err(); err != nil {
			t.Fatal("the session ended:", err)
		}
	}
}
