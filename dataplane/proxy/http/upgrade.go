package httpproxy

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/tunnel"
)

type halfCloser interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// switchProtocols joins the client to the app after a WebSocket's or another
// upgrade, until both are done. It fails only before it has answered.
func (x *exchange) switchProtocols(r *http.Request, resp *http.Response) error {
	requested, given := r.Header.Get("Upgrade"), resp.Header.Get("Upgrade")
	app, ok := resp.Body.(halfCloser)
	if !ok || requested == "" || !strings.EqualFold(requested, given) {
		return fmt.Errorf("the server switched to the protocol %q when asked for %q", given, requested)
	}
	if x.body != nil && !x.body.done.Load() {
		// The goroutine that sends the body would go on reading the hijacked connection.
		return errors.New("the server switched protocols before the request's body had ended")
	}
	conn, rw, err := http.NewResponseController(x.writer).Hijack()
	if err != nil {
		return err
	}
	client := conn.(halfCloser) // It is a tls.Conn or a socket.Conn.
	defer client.Close()
	x.setStatus(http.StatusSwitchingProtocols)
	x.hijacked.Store(true)
	x.from.Conn.ResetOnClose(true)

	fmt.Fprint(rw, "HTTP/1.1 101 Switching Protocols\r\n")
	_ = resp.Header.Write(rw) // Flush reports any error.
	fmt.Fprint(rw, "\r\n")
	if rw.Flush() != nil {
		x.abort()
		return nil
	}

	delivered := make(chan struct{})
	go func() {
		defer close(delivered)
		if _, err := socket.Copy(client, app); err != nil {
			x.abort()
			return
		}
		x.from.Conn.ResetOnClose(false)
		_ = client.CloseWrite() // If the client is gone, reading from it fails too.
	}()
	early := io.LimitReader(rw.Reader, int64(rw.Reader.Buffered()))
	_, err = socket.Copy(app, io.MultiReader(early, client))
	if err == nil {
		err = app.CloseWrite()
	}
	// If the app has closed, what it sent before that is still delivered.
	_, appClosed := errors.AsType[tunnel.Code](err)
	if err != nil && !appClosed {
		x.abort()
		app.Close()
	}
	<-delivered
	return nil
}
