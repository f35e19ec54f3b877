package test

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"

	"github.com/coder/websocket"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// listen returns a listener, and its port, that lasts until the test ends.
func listen(t *testing.T, addr string) (net.Listener, int) {
	t.Helper()
	l, err := rig.Listen(addr)
	must.Do(t, err)
	t.Cleanup(func() { l.Close() })
	return l, l.Addr().(*net.TCPAddr).Port
}

const anyPort = "127.0.0.1:0"

// serveTCP runs a TCP service and returns its port. The handler also sees the
// empty connections with which an agent checks that the service is there.
func serveTCP(t *testing.T, handle func(*net.TCPConn)) int {
	t.Helper()
	l, port := listen(t, anyPort)
	go accept(l, handle)
	return port
}

func accept(l net.Listener, handle func(*net.TCPConn)) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			handle(conn.(*net.TCPConn))
		}()
	}
}

// echoBack avoids io.Copy, which would take a pipe for each connection.
func echoBack(conn *net.TCPConn) {
	buf := make([]byte, 512)
	for {
		n, err := conn.Read(buf)
		if _, writeErr := conn.Write(buf[:n]); err != nil || writeErr != nil {
			return
		}
	}
}

func echoService(t *testing.T) rig.Service {
	t.Helper()
	return tcpService("echo", serveTCP(t, echoBack))
}

// A pairServer is a TCP service that hands its end of each connection to the test.
type pairServer struct {
	rig.Service
	t       *testing.T
	waiting sync.Map // by a client's first line, where its other end goes
}

func newPairServer(t *testing.T) *pairServer {
	t.Helper()
	p := &pairServer{t: t}
	p.Service = tcpService("pair", serveTCP(t, func(conn *net.TCPConn) {
		key := make([]byte, len(nonce()))
		if _, err := io.ReadFull(conn, key); err != nil {
			return
		}
		if found, ok := p.waiting.Load(string(key)); ok {
			found.(chan *net.TCPConn) <- conn
			<-t.Context().Done()
		}
	}))
	return p
}

// serveHTTP runs an HTTP/1.1 service and returns its port.
func serveHTTP(t *testing.T, handler http.HandlerFunc) int {
	t.Helper()
	l, port := listen(t, anyPort)
	serveHTTPOn(t, l, handler)
	return port
}

func serveHTTPOn(t *testing.T, l net.Listener, handler http.HandlerFunc) (stop func()) {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: rig.Timeout}
	go server.Serve(l) //nolint:errcheck // It ends when it is closed.
	stop = func() { server.Close() }
	t.Cleanup(stop)
	return stop
}

func text(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
}

func serveText(t *testing.T, body string) int {
	t.Helper()
	return serveHTTP(t, text(body))
}

// A mirroredRequest is a request as the app received it.
type mirroredRequest struct {
	Host, Target string
	Header       http.Header
}

// mirror echoes on a WebSocket from its own origin, and answers any other request with a
// mirroredRequest.
func mirror(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") == "" {
		_ = json.NewEncoder(w).Encode(mirroredRequest{r.Host, r.RequestURI, r.Header})
		return
	}
	ws, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	conn := websocket.NetConn(r.Context(), ws, websocket.MessageBinary)
	defer conn.Close()
	_, _ = io.Copy(conn, conn)
}
