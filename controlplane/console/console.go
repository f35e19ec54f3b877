// Package console serves the console: static pages that are a client of the API.
package console

import "net/http"

// Before serves the console, and passes every other request to next.
func Before(next http.Handler) http.Handler { return next }
