package dataplane

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/tunnel"
)

// A response is a ResponseWriter that passes things on as they come, and notes
// what it did.
type response struct {
	http.ResponseWriter
	gateway *Gateway
	conn    *socket.Conn
	http1   bool
	started time.Time
	body    *requestBody // of an HTTP/1 request that has one
	length  int64        // of the response's body, or -1

	// stream is the one that the request was last sent on.
	stream   atomic.Pointer[tunnel.Stream]
	hijacked atomic.Bool

	status  int
	written int64
}

func (r *response) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func (r *response) WriteHeader(status int) {
	if status < http.StatusOK {
		dropOurs(r.Header()) // These come straight from the app.
	} else {
		header := r.Header()
		if _, ok := header["Content-Type"]; !ok {
			header["Content-Type"] = nil // Or net/http would guess one.
		}
		// In full duplex, net/http cannot safely find the next request behind a
		// body that was left unread.
		if r.gateway.draining.Load() || r.body != nil && !r.body.done.Load() {
			header.Set("Connection", "close")
		}
		r.setStatus(status)
	}
	r.ResponseWriter.WriteHeader(status)
}

func (r *response) setStatus(status int) {
	r.status = status
	r.gateway.metrics.observeResponse(status, time.Since(r.started))
}

// Write flushes all but the last piece of a body of known length, which leaves
// with the end of the response. ReverseProxy flushes the other kind itself.
func (r *response) Write(p []byte) (int, error) {
	n, err := r.ResponseWriter.Write(p)
	if r.written += int64(n); err == nil && r.written < r.length {
		err = http.NewResponseController(r.ResponseWriter).Flush()
	}
	return n, err
}

// abort cuts the response off, even if the client is not reading.
func (r *response) abort() {
	if stream := r.stream.Load(); stream != nil && r.hijacked.Load() {
		stream.Abort(tunnel.Aborted) // ReverseProxy would end it cleanly.
	}
	if r.http1 {
		r.conn.Abort()
	} else {
		_ = http.NewResponseController(r.ResponseWriter).SetWriteDeadline(time.Unix(1, 0)) // HTTP/2 supports it.
	}
}

// Hijack hands the connection over after a WebSocket's or another upgrade.
func (r *response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, rw, err := http.NewResponseController(r.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	r.setStatus(http.StatusSwitchingProtocols)
	r.hijacked.Store(true)
	r.conn.ResetOnClose(true)
	early := io.LimitReader(rw.Reader, int64(rw.Reader.Buffered()))
	return &upgraded{Conn: conn, response: r, delivered: make(chan struct{}), source: io.MultiReader(early, conn)}, rw, nil
}

// upgraded takes over ReverseProxy's copying, which would lose bytes that came
// with the request, hold two large buffers, and end cleanly after an abort.
type upgraded struct {
	net.Conn
	response  *response
	source    io.Reader
	delivered chan struct{}
}

func (u *upgraded) WriteTo(service io.Writer) (int64, error) {
	n, err := socket.Copy(service, u.source)
	if _, gone := errors.AsType[tunnel.Code](err); gone {
		<-u.delivered // What the service said before it closed.
	} else if err != nil {
		u.response.abort()
	}
	return n, err
}

func (u *upgraded) ReadFrom(service io.Reader) (int64, error) {
	defer close(u.delivered)
	n, err := socket.Copy(u.Conn, service)
	if err != nil {
		u.response.abort()
	} else {
		u.response.conn.ResetOnClose(false)
	}
	return n, err
}

func (u *upgraded) CloseWrite() error {
	return u.Conn.(interface{ CloseWrite() error }).CloseWrite()
}
