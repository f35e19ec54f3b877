//go:build e2e && linux

package outage

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/coder/websocket"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
)

// sender joins a writer and its half-close.
type sender struct {
	io.Writer
	closeWrite func() error
}

func (s sender) CloseWrite() error { return s.closeWrite() }

// openPlain returns an echo by TCP, by HTTP and by WebSocket, from clients that know nothing of Warren.
func openPlain(t *testing.T, from *netlab.Host, n *Node, w *Workload) []*Flow {
	name := func(protocol string) string { return fmt.Sprintf("plain %s to %s by %s", protocol, w.Name, n.IP) }
	client, service := w.Dial(from, w.PublicAddr(n))
	go Echo(service)

	url := fmt.Sprintf("http://web--user-%s-%s.localhost:%d", owner, w.Name, httpPort)
	web := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return from.DialContext(ctx, network, net.JoinHostPort(n.IP, fmt.Sprint(httpPort)))
	}}}
	body, upload := io.Pipe()
	t.Cleanup(func() { upload.Close() })
	request := must.Get(http.NewRequestWithContext(t.Context(), http.MethodPost, url, body))(t)
	response := must.Get(web.Do(request))(t) //nolint:bodyclose // The flow reads it to its end.
	if response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s", name("HTTP"), response.Status)
	}

	ws, _, err := websocket.Dial(t.Context(), url, &websocket.DialOptions{HTTPClient: web}) //nolint:bodyclose // The library owns it.
	must.Do(t, err)
	messages := websocket.NetConn(t.Context(), ws, websocket.MessageBinary)
	end := func() error { return ws.Write(t.Context(), websocket.MessageText, nil) }

	return []*Flow{
		StartFlow(name("TCP"), client, client, interval),
		StartFlow(name("HTTP"), sender{upload, upload.Close}, response.Body, interval),
		StartFlow(name("WebSocket"), sender{messages, end}, messages, interval),
	}
}
