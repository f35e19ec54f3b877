package dataplane

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/tunnel"
)

// A response is a ResponseWriter that passes things on as they come, and notes
// what it did.
type response struct {
	writer  http.ResponseWriter
	gateway *Gateway
	conn    *socket.Conn
	http1   bool
	// hsts says that the response is to have Strict-Transport-Security.
	hsts    bool
	started time.Time
	body    *requestBody // of a request that has one
	length  int64        // of the response's body, or -1

	// stream is the one that the request was last sent on.
	stream   atomic.Pointer[tunnel.Stream]
	hijacked atomic.Bool

	status  int
	written int64
}

func (r *response) Header() http.Header { return r.writer.Header() }

func (r *response) WriteHeader(status int) {
	header := r.Header()
	if _, ok := header["Content-Type"]; !ok {
		header["Content-Type"] = nil // Or net/http would guess one.
	}
	if r.hsts && header["Strict-Transport-Security"] == nil {
		header.Set("Strict-Transport-Security", strictTransport)
	}
	// In full duplex, net/http cannot safely find the next request behind a
	// body that was left unread.
	if r.gateway.draining.Load() || r.http1 && r.body != nil && !r.body.done.Load() {
		header.Set("Connection", "close")
	}
	r.setStatus(status)
	r.writer.WriteHeader(status)
}

func (r *response) setStatus(status int) {
	r.status = status
	r.gateway.metrics.observeResponse(status, time.Since(r.started))
}

// Write flushes all but the last piece of a body of known length, which leaves
// with the end of the response.
func (r *response) Write(p []byte) (int, error) {
	n, err := r.writer.Write(p)
	if r.written += int64(n); err == nil && (r.length < 0 || r.written < r.length) {
		r.flush()
	}
	return n, err
}

func (r *response) flush() {
	_ = http.NewResponseController(r.writer).Flush() // The next Write fails too.
}

// abort cuts the response off, even if the client is not reading.
func (r *response) abort() {
	if stream := r.stream.Load(); stream != nil && r.hijacked.Load() {
		stream.Abort(tunnel.Aborted) // Closing it would end it cleanly.
	}
	if r.http1 {
		r.conn.Abort()
	} else {
		_ = http.NewResponseController(r.writer).SetWriteDeadline(time.Unix(1, 0)) // HTTP/2 supports it.
	}
}
