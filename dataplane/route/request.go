package route

import (
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A RequestKind says what made a request. That decides whether the request starts a
// sign-in, and how it waits for a workload that is asleep.
type RequestKind int

const (
	// Plain is a program's request, a submitted form or a TCP connection. It wakes the
	// workload and waits.
	Plain RequestKind = iota
	// PageLoad is a browser's navigation. It wakes the workload, and soon gets a page
	// that shows the progress.
	PageLoad
	// Background is a request by a page that is open already. If the workload has
	// quietBelow, it does not wake that.
	Background
)

// KindOf recognises browsers by the headers that they add. They send Sec-Fetch-Mode only
// to HTTPS and localhost.
func KindOf(r *http.Request) RequestKind {
	mode := r.Header.Get("Sec-Fetch-Mode")
	navigates := mode == "navigate" || mode == "" && r.Header.Get("Upgrade-Insecure-Requests") != ""
	switch {
	case navigates && r.Method == http.MethodGet && !IsUpgrade(r):
		return PageLoad
	case navigates:
		return Plain // Reloading a progress page would send a form twice.
	// Node's fetch sends a mode too, but no site.
	case r.Header.Get("Sec-Fetch-Site") != "", r.Header.Get("Origin") != "", r.Referer() != "":
		return Background
	}
	return Plain
}

// IsUpgrade reports whether a request asks for an upgrade that the gateway passes on. One
// to h2c is not, because the client could then send the app any headers that it likes.
func IsUpgrade(r *http.Request) bool {
	upgrade := r.Header.Get("Upgrade")
	return upgrade != "" && !strings.Contains(strings.ToLower(upgrade), "h2c") &&
		httpguts.HeaderValuesContainsToken(r.Header["Connection"], "Upgrade")
}
