package dataplane

import (
	"context"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/warren-rde/warren/internal/socket"
)

// A carrier takes an exchange's request, once rewritten, to a server. It passes
// informational responses to the exchange, and returns the final one.
type carrier interface {
	carry(x *exchange, r *http.Request) (*http.Response, error)
}

// forward sends the request on, and its response back. It returns an error if
// there is no response, and somebody is left to tell.
//
// This is httputil.ReverseProxy's job, but that copies each request deeply, loses
// bytes that came with an upgrade, and ends an upgraded connection cleanly after
// an abort.
func (x *exchange) forward(ctx context.Context, to carrier, service *service) error {
	in := x.request
	out := in.WithContext(ctx) // It shares the header, which nothing needs afterwards.
	rewriteRequest(out, x.origin, service)
	if out.Body = nil; in.ContentLength != 0 {
		x.body = &requestBody{source: in.Body, http1: x.http1}
		defer x.body.Close()
		out.Body = x.body
		// An app may answer while it is still reading.
		_ = http.NewResponseController(x.writer).EnableFullDuplex() // Both versions support it.
	}

	resp, err := to.carry(x, out)
	if err == nil {
		defer resp.Body.Close()
		rewriteResponse(resp, in.Host, x.origin, service)
		if x.byCookie {
			varyBySite(resp.Header, in)
		}
		if resp.StatusCode == http.StatusSwitchingProtocols {
			err = x.switchProtocols(out, resp)
		} else {
			x.relay(resp)
		}
	}
	if err != nil {
		if in.Context().Err() != nil {
			panic(http.ErrAbortHandler)
		}
		x.gateway.log.Debug("a request failed", "host", in.Host, "reason", err)
	}
	return err
}

// inform passes on a response that comes before the final one.
func (x *exchange) inform(status int, from http.Header) {
	header := x.Header()
	maps.Copy(header, from)
	dropHopByHop(header)
	dropOurs(header)
	if x.origin.scheme == "https" {
		secureCookies(header)
	}
	x.writer.WriteHeader(status)
	clear(header)
}

// relay passes a response on as it comes. If it breaks off, so does the client's.
func (x *exchange) relay(resp *http.Response) {
	// In HTTP/1.0 a close can pass for the end of the response.
	old := !x.request.ProtoAtLeast(1, 1)
	if old {
		x.conn.ResetOnClose(true)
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
		if _, err := socket.Copy(&x.response, resp.Body); err != nil {
			panic(http.ErrAbortHandler)
		}
	}
	if len(resp.Trailer) > 0 {
		x.flush() // Or net/http might give a short body a length, and drop these.
		for name, values := range resp.Trailer {
			delete(header, name)
			header[http.TrailerPrefix+name] = values
		}
	}
	if old {
		x.conn.ResetOnClose(false)
	}
}

// requestBody notes how reading a body has ended, and keeps a carrier
// from reading it once the exchange is over.
type requestBody struct {
	source               io.ReadCloser
	http1                bool
	done, broken, closed atomic.Bool
}

func (b *requestBody) Read(p []byte) (int, error) {
	if b.closed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := b.source.Read(p)
	if err == io.EOF {
		b.done.Store(true)
	} else if err != nil {
		b.broken.Store(true)
	}
	return n, err
}

// Close ends a Read that is waiting for an HTTP/2 client. In HTTP/1 it would
// itself wait for the rest, so there the source is left to net/http.
func (b *requestBody) Close() error {
	if b.closed.Store(true); b.http1 {
		return nil
	}
	return b.source.Close()
}
