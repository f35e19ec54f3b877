package exchange

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/coder/websocket"
)

// WebSocket is a Stream's exchange in messages. There is no half-close, so the
// backend counts the upload's bytes.
func WebSocket(ctx context.Context, via http.RoundTripper, url string, o Order) error {
	options := &websocket.DialOptions{HTTPClient: &http.Client{Transport: via}, HTTPHeader: http.Header{"Order": {o.String()}}}
	ws, resp, err := websocket.Dial(ctx, url, options) //nolint:bodyclose // The library owns it.
	if err != nil && resp != nil && resp.StatusCode >= http.StatusBadRequest {
		return verifyResponse(resp, o)
	} else if err != nil {
		return err
	}
	conn := websocket.NetConn(ctx, ws, websocket.MessageBinary)
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if errors.Is(send(conn, o.upload(), o.Pause), errCut) { // The reader learns of other errors.
			_ = ws.CloseNow()
		}
	}()
	answer := bufio.NewReader(messages{conn})
	err = verifySignature(answer, o.Service, o.ID)
	if err == nil {
		err = verify(o.limitAnswer(answer), io.MultiReader(content(o.ID, "up", o.Up), content(o.ID, "down", o.Down)))
	}
	_ = ws.CloseNow()
	<-sent
	return err
}

func (b Backend) serveWebSocket(w http.ResponseWriter, r *http.Request, o Order) {
	ws, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	conn := websocket.NetConn(r.Context(), ws, websocket.MessageBinary)
	if b.answer(conn, io.LimitReader(messages{conn}, int64(o.Up)), o) == nil {
		conn.Close()
	} else {
		_ = ws.CloseNow()
	}
}

// messages ends cleanly only at a close frame. The library's error for a connection
// that ends without one wraps io.EOF.
type messages struct{ io.Reader }

func (m messages) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	if err != io.EOF && errors.Is(err, io.EOF) { //nolint:errorlint // The wrapping is the difference.
		err = fmt.Errorf("no close frame: %w", io.ErrUnexpectedEOF)
	}
	return n, err
}
