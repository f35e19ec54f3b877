package dataplane

import (
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"sync"
)

// A transport is a carrier made of one of net/http's.
type transport struct{ *http.Transport }

func (t transport) carry(x *exchange, r *http.Request) (*http.Response, error) {
	// The Transport informs from a goroutine of its own, which can outlive RoundTrip.
	var mu sync.Mutex
	var over bool
	defer func() {
		mu.Lock()
		defer mu.Unlock()
		over = true
	}()
	return t.RoundTrip(r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
		Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
			mu.Lock()
			defer mu.Unlock()
			if !over {
				x.inform(status, http.Header(header))
			}
			return nil
		},
	})))
}
