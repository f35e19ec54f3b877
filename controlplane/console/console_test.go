package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func fetch(method, path string, header http.Header) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
	r.Header = header
	Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })).ServeHTTP(w, r)
	return w
}

func TestRoutes(t *testing.T) {
	const browser = "text/html,*/*;q=0.8"
	for _, c := range []struct {
		method, path, accept string
		status               int
		kind                 string
	}{
		{"GET", "/", browser, 200, "text/html"},
		{"HEAD", "/", browser, 200, "text/html"},
		{"GET", "/console/main.js", "*/*", 200, "text/javascript"},
		{"GET", "/console/console.css", "*/*", 200, "text/css"},
		{"GET", "/console/logo.svg", "*/*", 200, "image/svg+xml"},
		{"GET", "/console/", browser, 404, "text/plain"},
		{"GET", "/console/../console.go", browser, 404, "text/plain"},
		{"GET", "/console/tsconfig.json", browser, 404, "text/plain"},
		{"GET", "/", "*/*", http.StatusTeapot, ""},
		{"POST", "/", browser, http.StatusTeapot, ""},
		{"GET", "/subscriptions", browser, http.StatusTeapot, ""},
	} {
		w := fetch(c.method, c.path, http.Header{"Accept": {c.accept}})
		if kind := w.Header().Get("Content-Type"); w.Code != c.status || !strings.HasPrefix(kind, c.kind) {
			t.Errorf("%s %s for %s: %d %s, want %d %s", c.method, c.path, c.accept, w.Code, kind, c.status, c.kind)
		}
		guarded := strings.Contains(w.Header().Get("Content-Security-Policy"), "frame-ancestors 'none'") &&
			w.Header().Get("Cross-Origin-Opener-Policy") == "same-origin" && w.Header().Get("Cross-Origin-Resource-Policy") == "same-origin"
		if guarded != (c.status != http.StatusTeapot) {
			t.Errorf("%s %s has the headers %v", c.method, c.path, w.Header())
		}
	}
}

func TestOnlyAnUnchangedFileIsCached(t *testing.T) {
	cached := http.Header{"If-None-Match": {fetch("GET", "/console/main.js", nil).Header().Get("ETag")}}
	for path, want := range map[string]int{"/console/main.js": http.StatusNotModified, "/console/api.js": http.StatusOK} {
		if got := fetch("GET", path, cached).Code; got != want {
			t.Errorf("%s: %d, want %d", path, got, want)
		}
	}
}
