package listen

import (
	"net/http"
	"net/netip"
	"testing"
)

func TestForwardedHeadersAreBelievedOnlyFromTrustedProxies(t *testing.T) {
	s := New(Config{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}})
	for _, c := range []struct{ peer, forwardedFor, proto, client, scheme string }{
		{"192.0.2.1", "198.51.100.1", "https", "192.0.2.1", "http"},
		{"10.0.0.1", "198.51.100.1", "HTTPS", "198.51.100.1", "https"},
		{"10.0.0.1", "203.0.113.9, 198.51.100.1, 10.0.0.2", "https, http", "198.51.100.1", "http"},
		{"10.0.0.1", "198.51.100.1:4711", "", "198.51.100.1", "http"},
		{"10.0.0.1", "[2001:db8::1]:4711", "", "2001:db8::1", "http"},
		{"10.0.0.1", "::ffff:198.51.100.1", "", "198.51.100.1", "http"},
		{"10.0.0.1", "198.51.100.1, unknown", "javascript", "10.0.0.1", "http"},
	} {
		r := &http.Request{Header: http.Header{"X-Forwarded-For": {c.forwardedFor}, "X-Forwarded-Proto": {c.proto}}}
		if got := s.downstreamOf(r, netip.MustParseAddr(c.peer), false); got.Client.String() != c.client || got.Scheme != c.scheme {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}
