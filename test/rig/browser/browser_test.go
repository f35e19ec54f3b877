//go:build e2e

package browser_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/browser"
)

func TestDriver(t *testing.T) {
	pages := http.NewServeMux()
	pages.HandleFunc("/form", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Security-Policy", "script-src 'none'")
		_, _ = io.WriteString(w, `<html><form action="/refused"><input name="q" value="old"><button>Go</button></form><script>1</script>`)
	})
	pages.HandleFunc("/refused", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "not for you", http.StatusForbidden) })
	server := httptest.NewTLSServer(pages)
	defer server.Close()

	b := browser.Start(t, browser.Options{IgnoreCertificateErrors: true})
	defer b.Close()
	b.Open(server.URL + "/refused")
	b.WaitText("not for you")
	origin := strings.Replace(server.URL, "127.0.0.1", "app.warren.test", 1)
	b.Open(origin + "/form")
	b.Type("input", "new")
	b.Press("er")
	b.ClickText("button", "Go")
	b.WaitText("not for you")
	if got, want := b.URL(), origin+"/refused?q=newer"; got != want {
		t.Errorf("the form led to %s, want %s", got, want)
	}
	if status := browser.Eval[int](b, `fetch("/refused").then(r => r.status)`); status != http.StatusForbidden {
		t.Errorf("fetch got %d", status)
	}
	if err := rig.Poll(rig.Timeout, func() error {
		if len(b.Problems()) == 0 {
			return io.EOF
		}
		return nil
	}); err != nil {
		t.Error("the script that the policy forbids is not among the problems")
	}
}
