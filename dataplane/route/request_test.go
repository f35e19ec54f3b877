package route

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestKindOf(t *testing.T) {
	for _, c := range []struct {
		method, headers string
		want            RequestKind
	}{
		{http.MethodGet, "Accept=*/*", Plain},
		{http.MethodGet, "Accept=text/html,*/* Upgrade-Insecure-Requests=1", PageLoad},
		{http.MethodGet, "Accept=text/html,*/*", Plain},
		{http.MethodGet, "Sec-Fetch-Mode=navigate Referer=http://a", PageLoad},
		{http.MethodPost, "Sec-Fetch-Mode=navigate Origin=http://a", Plain},
		{http.MethodGet, "Sec-Fetch-Mode=cors", Plain},
		{http.MethodGet, "Sec-Fetch-Mode=cors Sec-Fetch-Site=same-origin Accept=text/html", Background},
		{http.MethodGet, "Referer=http://a", Background},
		{http.MethodGet, "Origin=http://a Connection=Upgrade Upgrade=websocket", Background},
	} {
		r := httptest.NewRequest(c.method, "/", nil)
		for header := range strings.FieldsSeq(c.headers) {
			name, value, _ := strings.Cut(header, "=")
			r.Header.Set(name, value)
		}
		if got := KindOf(r); got != c.want {
			t.Errorf("%s with %s is of kind %d, want %d", c.method, c.headers, got, c.want)
		}
	}
}
