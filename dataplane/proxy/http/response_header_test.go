package httpproxy

import (
	"fmt"
	"net/http"
	"testing"
)

func TestMakePrivate(t *testing.T) {
	for want, header := range map[string]http.Header{
		`private`:                           {"Cdn-Cache-Control": {"max-age=9"}, "Surrogate-Control": {"max-age=9"}, "X-Accel-Expires": {"9"}},
		`private, max-age=3600, immutable`:  {"Cache-Control": {"Public, max-age=3600", "s-maxage=9,immutable"}},
		`private, no-store`:                 {"Cache-Control": {`private="a, b", no-store`}},
		`private, no-cache="public, other"`: {"Cache-Control": {`no-cache="public, other",,`}},
	} {
		makePrivate(header)
		if fmt.Sprint(header) != fmt.Sprint(http.Header{"Cache-Control": {want}}) {
			t.Errorf("got %v, want %s", header, want)
		}
	}
}

func TestSecureCookies(t *testing.T) {
	for cookie, want := range map[string]string{
		"a=1":                  "a=1; Secure",
		"a=1; Path=/secure;":   "a=1; Path=/secure; Secure",
		"Secure":               "Secure; Secure",
		"a=1;secure ; Max-Age": "a=1;secure ; Max-Age",
	} {
		header := http.Header{"Set-Cookie": {cookie}}
		secureCookies(header)
		if header.Get("Set-Cookie") != want {
			t.Errorf("%q became %q, want %q", cookie, header.Get("Set-Cookie"), want)
		}
	}
}
