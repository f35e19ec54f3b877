package httpproxy

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/warren-rde/warren/internal/socket"
)

// relayInformational passes on a response that comes before the final one.
func (x *exchange) relayInformational(status int, from http.Header) {
	header := x.Header()
	maps.Copy(header, from)
	dropHopByHop(header)
	x.sanitizeAppHeader(header)
	x.writer.WriteHeader(status)
	clear(header)
}

// relay passes a response on as it comes. If it breaks off, so does the client's.
func (x *exchange) relay(resp *http.Response) {
	// In HTTP/1.0 a close can pass for the end of the response.
	http10 := !x.request.ProtoAtLeast(1, 1)
	if http10 {
		x.from.Conn.ResetOnClose(true)
	}
	header := x.Header()
	maps.Copy(header, resp.Header)
	if len(resp.Trailer) > 0 {
		header["Trailer"] = []string{strings.Join(slices.Sorted(maps.Keys(resp.Trailer)), ", ")}
	}
	x.length = resp.ContentLength
	x.WriteHeader(resp.StatusCode)
	if resp.Body != http.NoBody {
		if x.length < 0 {
			x.flush() // The first piece of a stream may be long in coming.
		}
		if _, err := socket.Copy(x, resp.Body); err != nil {
			panic(http.ErrAbortHandler)
		}
	}
	if len(resp.Trailer) > 0 {
		x.flush() // Otherwise net/http might give a short body a length, and drop the trailers.
		for name, values := range resp.Trailer {
			delete(header, name)
			header[http.TrailerPrefix+name] = values
		}
	}
	if http10 {
		x.from.Conn.ResetOnClose(false)
	}
}

func (x *exchange) Header() http.Header { return x.writer.Header() }

func (x *exchange) WriteHeader(status int) {
	header := x.Header()
	if _, ok := header["Content-Type"]; !ok {
		header["Content-Type"] = nil // This keeps net/http from guessing one.
	}
	if x.hsts && header["Strict-Transport-Security"] == nil {
		header.Set("Strict-Transport-Security", hstsValue)
	}
	// In full duplex, net/http cannot safely find the next request behind a body that was left unread.
	bodyUnread := x.http1 && x.body != nil && !x.body.done.Load()
	if bodyUnread || x.proxy.Draining.Load() {
		header.Set("Connection", "close")
	}
	x.setStatus(status)
	x.writer.WriteHeader(status)
}

func (x *exchange) setStatus(status int) {
	x.status = status
	x.proxy.Metrics.Responded(status, time.Since(x.Began))
}

// Write flushes each piece of a body, except the last piece of one whose length is known.
// That piece leaves with the end of the response.
func (x *exchange) Write(p []byte) (int, error) {
	n, err := x.writer.Write(p)
	x.written += int64(n)
	if err == nil && (x.length < 0 || x.written < x.length) {
		x.flush()
	}
	return n, err
}

func (x *exchange) flush() {
	_ = http.NewResponseController(x.writer).Flush() // After a failure, the next Write fails too.
}

// abort cuts the response off, even if the client is not reading.
func (x *exchange) abort() {
	if conn := x.backend.Load(); conn != nil && x.hijacked.Load() {
		conn.abort() // The app would take a close for a clean end.
	}
	if x.http1 {
		x.from.Conn.Abort()
	} else {
		_ = http.NewResponseController(x.writer).SetWriteDeadline(time.Unix(1, 0)) // HTTP/2 supports it.
	}
}
