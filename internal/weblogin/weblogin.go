// Package weblogin has what the control plane and the gateways agree on about a
// browser's login. docs/reference/security.md describes the exchange.
package weblogin

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"
)

const (
	// ServicePath is on the public URL, and gives a signed-in browser a token for one workload.
	// It takes the parameters workload, return and bindings.
	ServicePath = "/auth/service"
	// CallbackPath is on a private service, and takes that token and the path to go on to.
	CallbackPath = "/.warren/callback"
	// MaxBindings bounds the hosts that one such token can serve.
	MaxBindings = 9
)

// IsSecureOrigin reports whether a browser keeps __Host- cookies for an origin.
func IsSecureOrigin(scheme, host string) bool {
	name := strings.ToLower(strings.TrimSuffix((&url.URL{Host: host}).Hostname(), "."))
	addr, _ := netip.ParseAddr(name) // A host name gives the zero address, which is not loopback.
	return scheme == "https" || addr.IsLoopback() || name == "localhost" || strings.HasSuffix(name, ".localhost")
}

// A Cookie names a cookie that only its own host can set, and that no script can read.
type Cookie string

func (c Cookie) name() string { return "__Host-warren_" + string(c) }

// Get returns "" unless the request has the cookie exactly once, because a second must be forged.
func (c Cookie) Get(r *http.Request) string {
	if all := r.CookiesNamed(c.name()); len(all) == 1 {
		return all[0].Value
	}
	return ""
}

// Set has the browser keep a value until a time. A time in the past deletes the cookie.
func (c Cookie) Set(w http.ResponseWriter, value string, until time.Time) {
	seconds := int(time.Until(until) / time.Second)
	if seconds < 1 {
		seconds = -1
	}
	http.SetCookie(w, &http.Cookie{
		Name: c.name(), Value: value, Path: "/", MaxAge: seconds, Secure: true, HttpOnly: true, SameSite: http.SameSiteLaxMode,
	})
}

// Redirect is http.Redirect for a URL that may hold a secret, and must stay as it is.
func Redirect(w http.ResponseWriter, to string) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.Header().Set("Location", to)
	w.WriteHeader(http.StatusSeeOther)
}
