package dataplane

import (
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/warren-rde/warren/internal/proxyconfig"
)

// This file keeps one workload's pages from using a browser's login to another. All are
// on one site, so a cookie's SameSite does not: the browser has to say who is asking.

var errCrossSite = &problem{http.StatusForbidden, "cross_site", "A page of another site sent this request",
	"Only the workload's own pages can use your login to it. Open its address directly."}

func (x *exchange) ownOrigin() string {
	return x.origin.scheme + "://" + strings.ToLower(x.request.Host)
}

// originAt returns the request's origin with another host name.
func (x *exchange) originAt(name string) string {
	return x.origin.scheme + "://" + strings.TrimSuffix(net.JoinHostPort(name, (&url.URL{Host: x.request.Host}).Port()), ":")
}

// isOwnOrigin reports whether a URL is one of the workload's services'. On another
// port, the same host name leads to anyone's TCP service.
func (w *workload) isOwnOrigin(x *exchange, address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Host != "" && u.Scheme+"://"+u.Host == x.originAt(u.Hostname()) &&
		w.gateway.table.route(proxyconfig.WarrenRoutes, u.Host, "/").Cluster == w.id
}

func isTopLevel(r *http.Request) bool {
	destination := r.Header.Get("Sec-Fetch-Dest")
	return destination == "" || destination == "document"
}

// isOwnRequest reports whether the user or one of the workload's pages made a request,
// or it only follows a link.
func (w *workload) isOwnRequest(x *exchange) bool {
	r := x.request
	site, origin := r.Header.Get("Sec-Fetch-Site"), r.Header.Get("Origin")
	reads := (r.Method == http.MethodGet || r.Method == http.MethodHead) && !isUpgrade(r)
	switch {
	case site == "same-origin", site == "none":
		return true
	case origin != "":
		return w.isOwnOrigin(x, origin)
	case !reads:
		return false
	case site == "": // An old browser, or none.
		return r.Referer() == "" || mannerOf(r) == pageLoad || w.isOwnOrigin(x, r.Referer())
	}
	return r.Header.Get("Sec-Fetch-Mode") == "navigate" && isTopLevel(r) || w.isOwnOrigin(x, r.Referer())
}

// answerPreflight lets the workload's own pages send what they like. A preflight has no
// cookie, so it cannot go to the app, whose headers still decide who may read the response.
func (w *workload) answerPreflight(x *exchange) bool {
	r := x.request
	if r.Method != http.MethodOptions || r.Header["Access-Control-Request-Method"] == nil || !w.isOwnOrigin(x, r.Header.Get("Origin")) {
		return false
	}
	allowOrigin(x)
	x.Header()["Access-Control-Allow-Methods"] = r.Header["Access-Control-Request-Method"]
	x.Header()["Access-Control-Allow-Headers"] = r.Header["Access-Control-Request-Headers"]
	x.WriteHeader(http.StatusNoContent)
	return true
}

func allowOrigin(x *exchange) {
	x.Header().Set("Access-Control-Allow-Origin", x.request.Header.Get("Origin"))
	x.Header().Set("Access-Control-Allow-Credentials", "true")
}

// varyBySite keeps a browser from giving another workload's page a response from its
// cache, which they share.
func varyBySite(header http.Header, r *http.Request) {
	if r.Header.Get("Sec-Fetch-Site") == "same-origin" {
		header.Add("Vary", "Sec-Fetch-Site")
	} else {
		header.Add("Vary", "Sec-Fetch-Site, Sec-Fetch-Dest, Origin, Referer")
	}
}
