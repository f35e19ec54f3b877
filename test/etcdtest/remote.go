package etcdtest

import (
	"context"
	"net"
	"net/url"
	"sync"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"
)

// Listen starts an empty etcd on a loopback port, which stops when the test
// ends, and returns its address.
func Listen(t testing.TB) string {
	t.Helper()
	return start(t, url.URL{Scheme: "http", Host: "127.0.0.1:0"}).Clients[0].Addr().String()
}

// A Server is an etcd that serves gRPC on a network in memory.
type Server struct{ listener *bufconn.Listener }

// Serve starts an empty Server, which stops when the test ends.
func Serve(t testing.TB) *Server {
	t.Helper()
	s := &Server{listener: bufconn.Listen(64 << 10)}
	server := v3rpc.Server(start(t).Server, nil, nil, grpc.WaitForHandlers(true))
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(s.listener) }) // Only Stop ends it.
	t.Cleanup(func() {
		server.Stop()
		serving.Wait()
	})
	return s
}

// Dial returns a client of s, closed when the test ends.
func (s *Server) Dial(t testing.TB) *Remote {
	t.Helper()
	return newRemote(t, "memory", s.listener.DialContext)
}

// A Remote is a client whose network can fail.
type Remote struct {
	*clientv3.Client

	mu sync.Mutex
	// healed is open only while the network is cut.
	healed chan struct{}
}

// Dial returns a client of the etcd at address, closed when the test ends.
func Dial(t testing.TB, address string) *Remote {
	t.Helper()
	return newRemote(t, address, func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	})
}

func newRemote(t testing.TB, address string, connect func(context.Context) (net.Conn, error)) *Remote {
	t.Helper()
	r := &Remote{healed: make(chan struct{})}
	close(r.healed)
	dial := func(ctx context.Context, _ string) (net.Conn, error) {
		conn, err := connect(ctx)
		if err != nil {
			return nil, err
		}
		open, end := context.WithCancel(context.Background())
		return &stallingConn{Conn: conn, remote: r, closed: open.Done(), end: end}, nil
	}
	var err error
	r.Client, err = clientv3.New(clientv3.Config{
		Endpoints: []string{address}, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{grpc.WithContextDialer(dial)},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.Close() })
	return r
}

// Cut silently holds up all traffic, as a partition does, until heal is called.
func (r *Remote) Cut() (heal func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	healed := make(chan struct{})
	r.healed = healed
	return sync.OnceFunc(func() { close(healed) })
}

type stallingConn struct {
	net.Conn
	remote *Remote
	closed <-chan struct{}
	end    func()
}

func (c *stallingConn) wait() error {
	c.remote.mu.Lock()
	healed := c.remote.healed
	c.remote.mu.Unlock()
	select {
	case <-healed:
		return nil
	case <-c.closed:
		return net.ErrClosed
	}
}

func (c *stallingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err := c.wait(); err != nil {
		return 0, err
	}
	return n, err
}

func (c *stallingConn) Write(p []byte) (int, error) {
	if err := c.wait(); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

func (c *stallingConn) Close() error {
	c.end()
	return c.Conn.Close()
}
