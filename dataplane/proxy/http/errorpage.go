package httpproxy

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"net/http"
	"strings"

	"github.com/warren-rde/warren/dataplane/access"
	"github.com/warren-rde/warren/dataplane/internal/problem"
	"github.com/warren-rde/warren/internal/tunnel"
)

//go:embed errorpage.html
var errorPageSource string

var errorPage = template.Must(template.New("error").Parse(errorPageSource))

// reloadScript reloads the progress page. A Refresh header would not do, since some browsers
// ignore it on an address that has a fragment.
const reloadScript = "setTimeout(() => location.reload(), 500)"

var reloadScriptHash = "'sha256-" + base64.StdEncoding.EncodeToString(new(sha256.Sum256([]byte(reloadScript)))[:]) + "'"

// writeProblem answers a browser with a page, and any other client with a line of text.
func (x *exchange) writeProblem(p *problem.Problem) {
	header := x.Header()
	clear(header)
	header.Set(tunnel.ErrorHeader, p.Reason)
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	if p.Status == http.StatusUnauthorized {
		header.Set("WWW-Authenticate", access.TokenHeader)
	}
	if !strings.Contains(x.request.Header.Get("Accept"), "text/html") {
		header.Set("Content-Type", "text/plain; charset=utf-8")
		x.WriteHeader(p.Status)
		fmt.Fprintln(x, p.Message())
		return
	}

	type span struct {
		Text string
		Code bool
	}
	var remedy []span
	for i, text := range strings.Split(p.Remedy, "`") {
		remedy = append(remedy, span{text, i%2 == 1})
	}
	content := map[string]any{"Status": p.Status, "Summary": p.Summary, "Remedy": remedy, "Host": x.request.Host}
	allowed := "default-src 'none'; style-src 'unsafe-inline'"
	if p.Reason == problem.Waking.Reason {
		content["Reload"] = template.JS(reloadScript) //nolint:gosec // The script is a constant.
		allowed += "; script-src " + reloadScriptHash
		header.Set("Retry-After", "1")
	}
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", allowed)
	x.WriteHeader(p.Status)
	_ = errorPage.Execute(x, content) // It fails only if the client has gone.
}
