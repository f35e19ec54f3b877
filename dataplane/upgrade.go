package dataplane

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
	asked, given := r.Header.Get("Upgrade"), resp.Header.Get("Upgrade")
	app, ok := resp.Body.(halfCloser)
	if !ok || asked == "" || !strings.EqualFold(asked, given) {
		return fmt.Errorf("the server switched to the protocol %q when asked for %q", given, asked)
	}
	if x.body != nil && !x.body.done.Load() {
		// The body's sender would go on reading the connection beside us.
		return errors.New("the server switched protocols before the request's body had ended")
	}
	conn, rw, err := http.NewResponseController(x.writer).Hijack()
	if err != nil {
		return err
	}
	client := conn.(halfCloser) // Both TLS and a socket.Conn are.
	defer client.Close()
	x.setStatus(http.StatusSwitchingProtocols)
	x.hijacked.Store(true)
	x.conn.ResetOnClose(true)

	fmt.Fprint(rw, "HTTP/1.1 101 Switching Protocols\r\n")
	_ = resp.Header.Write(rw) // Flush reports it.
	if fmt.Fprint(rw, "\r\n"); rw.Flush() != nil {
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
		x.conn.ResetOnClose(false)
		_ = client.CloseWrite() // If the client is gone, reading from it fails too.
	}()
	early := io.LimitReader(rw.Reader, int64(rw.Reader.Buffered()))
	if _, err = socket.Copy(app, io.MultiReader(early, client)); err == nil {
		err = app.CloseWrite()
	}
	// What an app said before it closed is still delivered.
	if _, closed := errors.AsType[tunnel.Code](err); err != nil && !closed {
		x.abort()
		app.Close()
	}
	<-delivered
	return nil
}
