package dataplane

import (
	"bufio"
	"net/http"
	"net/netip"
	"strings"
	"testing"
)

func TestOrigin(t *testing.T) {
	g := &Gateway{config: Config{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}}}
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
		if got := g.originOf(r, netip.MustParseAddr(c.peer), false); got.client.String() != c.client || got.scheme != c.scheme {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func FuzzTargetIsPassedVerbatim(f *testing.F) {
	for _, target := range []string{"/a%2Fb//c/../d?x=%20;y", "//a/%7e", "/a|b{c}?", "/é?%zz", "/"} {
		f.Add(target)
	}
	f.Fuzz(func(t *testing.T, target string) {
		r, err := http.ReadRequest(bufio.NewReader(strings.NewReader("GET " + target + " HTTP/1.1\r\nHost: h\r\n\r\n")))
		if err != nil || !strings.HasPrefix(r.RequestURI, "/") {
			return
		}
		if path, _, _ := strings.Cut(r.RequestURI, "?"); strings.HasPrefix(path, "//") && r.URL.EscapedPath() != path {
			return // The one documented exception.
		}
		if got := verbatim(r).RequestURI(); got != r.RequestURI {
			t.Errorf("%q became %q", r.RequestURI, got)
		}
	})
}

func FuzzCookies(f *testing.F) {
	f.Add(`a=1; warren_session=x;b="q;z"; __Host-warren_id=y`)
	f.Add(`my_warren_cookie=1;  odd`)
	f.Fuzz(func(t *testing.T, line string) {
		got, hadOurs := strings.Join(withoutOurCookies([]string{line}), ""), false
		for cookie := range strings.SplitSeq(line, ";") {
			if isOurCookie(cookie) {
				hadOurs = true
			} else if !strings.Contains(got, strings.TrimSpace(cookie)) {
				t.Errorf("%q lost %q", line, cookie)
			}
		}
		for cookie := range strings.SplitSeq(got, ";") {
			if isOurCookie(cookie) {
				t.Errorf("%q kept %q", line, cookie)
			}
		}
		if !hadOurs && strings.TrimSpace(got) != strings.TrimSpace(line) {
			t.Errorf("%q became %q", line, got)
		}
	})
}

func FuzzHop(f *testing.F) {
	f.Add("user-alice-studio 1234 ssh 2001:db8::1 from-a-later-version")
	f.Add("a b c -")
	f.Fuzz(func(t *testing.T, line string) {
		h, err := parseHop(line)
		if err != nil {
			return
		}
		if again, err := parseHop(h.String()); err != nil || again != h {
			t.Errorf("%q: %+v became %+v, %v", line, h, again, err)
		}
	})
}
