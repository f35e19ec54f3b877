package access

import (
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/internal/proxyconfig"
)

// This file keeps one workload's pages from using a browser's login to another. A cookie's
// SameSite cannot do that, because all workloads are on one site. So the gateway reads the
// headers in which a browser says which page is asking.

// origin returns the origin to which the request was sent.
func (b *browserRequest) origin() string { return b.scheme + "://" + strings.ToLower(b.Host) }

// originAt returns that origin with another host name.
func (b *browserRequest) originAt(name string) string {
	return b.scheme + "://" + strings.TrimSuffix(net.JoinHostPort(name, (&url.URL{Host: b.Host}).Port()), ":")
}

// isOwnOrigin reports whether a URL belongs to one of the workload's services. The port
// must match too, since on another port the same host name leads to anyone's TCP service.
func (b *browserRequest) isOwnOrigin(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Host != "" && u.Scheme+"://"+u.Host == b.originAt(u.Hostname()) &&
		b.authorizer.Routes.Match(proxyconfig.WarrenRoutes, u.Host, "/").Cluster == b.conn.Cluster
}

func (b *browserRequest) isTopLevel() bool {
	destination := b.Header.Get("Sec-Fetch-Dest")
	return destination == "" || destination == "document"
}

// isOwnRequest reports whether the user or one of the workload's pages made the request,
// or it only follows a link.
func (b *browserRequest) isOwnRequest() bool {
	site, origin := b.Header.Get("Sec-Fetch-Site"), b.Header.Get("Origin")
	onlyReads := (b.Method == http.MethodGet || b.Method == http.MethodHead) && !route.IsUpgrade(b.Request)
	switch {
	case site == "same-origin", site == "none":
		return true
	case origin != "":
		return b.isOwnOrigin(origin)
	case !onlyReads:
		return false
	case site == "": // The client is an old browser, or no browser.
		return b.Referer() == "" || route.KindOf(b.Request) == route.PageLoad || b.isOwnOrigin(b.Referer())
	}
	return b.Header.Get("Sec-Fetch-Mode") == "navigate" && b.isTopLevel() || b.isOwnOrigin(b.Referer())
}

func (b *browserRequest) isOwnPreflight() bool {
	return b.Method == http.MethodOptions && b.Header["Access-Control-Request-Method"] != nil && b.isOwnOrigin(b.Header.Get("Origin"))
}

// answerPreflight lets the workload's own pages send what they like. A preflight has no
// cookie, so it cannot go to the app. The app's headers still decide who may read the response.
func (b *browserRequest) answerPreflight() {
	b.allowOrigin()
	b.writer.Header()["Access-Control-Allow-Methods"] = b.Header["Access-Control-Request-Method"]
	b.writer.Header()["Access-Control-Allow-Headers"] = b.Header["Access-Control-Request-Headers"]
	b.writer.WriteHeader(http.StatusNoContent)
}

func (b *browserRequest) allowOrigin() {
	b.writer.Header().Set("Access-Control-Allow-Origin", b.Header.Get("Origin"))
	b.writer.Header().Set("Access-Control-Allow-Credentials", "true")
}
