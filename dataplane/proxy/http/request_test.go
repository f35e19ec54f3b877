package httpproxy

import (
	"bufio"
	"net/http"
	"strings"
	"testing"
)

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
		if got := verbatimURL(r).RequestURI(); got != r.RequestURI {
			t.Errorf("%q became %q", r.RequestURI, got)
		}
	})
}

func FuzzCookies(f *testing.F) {
	f.Add(`a=1; warren_session=x;b="q;z"; __Host-warren_id=y`)
	f.Add(`my_warren_cookie=1;  odd`)
	f.Fuzz(func(t *testing.T, line string) {
		got, hadWarrens := strings.Join(withoutWarrenCookies([]string{line}), ""), false
		for cookie := range strings.SplitSeq(line, ";") {
			if isWarrenCookie(cookie) {
				hadWarrens = true
			} else if !strings.Contains(got, strings.TrimSpace(cookie)) {
				t.Errorf("%q lost %q", line, cookie)
			}
		}
		for cookie := range strings.SplitSeq(got, ";") {
			if isWarrenCookie(cookie) {
				t.Errorf("%q kept %q", line, cookie)
			}
		}
		if !hadWarrens && strings.TrimSpace(got) != strings.TrimSpace(line) {
			t.Errorf("%q became %q", line, got)
		}
	})
}
