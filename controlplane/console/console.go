// Package console serves the console: static pages that are a client of the API.
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"
)

const prefix = "/console/"

//go:embed assets
var assets embed.FS

// policy is the Content-Security-Policy. A page may load only the console's files, and may not
// parse a string as HTML.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Wrap serves the console, and passes every other request to next.
func Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		isRead := r.Method == http.MethodGet || r.Method == http.MethodHead
		switch name, isAsset := strings.CutPrefix(r.URL.Path, prefix); {
		case isRead && r.URL.Path == "/" && strings.Contains(r.Header.Get("Accept"), "text/html"):
			w.Header().Set("Vary", "Accept")
			serve(w, r, "index.html")
		case isRead && isAsset:
			serve(w, r, name)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func serve(w http.ResponseWriter, r *http.Request, name string) {
	header := w.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
	content, err := assets.ReadFile("assets/" + name)
	if err != nil {
		http.Error(w, "The console has no such file. It is at /.", http.StatusNotFound)
		return
	}
	// The system's MIME table may be wrong, and browsers refuse a module that has the wrong type.
	if path.Ext(name) == ".js" {
		header.Set("Content-Type", "text/javascript; charset=utf-8")
	}
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
