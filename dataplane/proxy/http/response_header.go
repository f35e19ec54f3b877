package httpproxy

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/internal/pki"
)

// This file has the changes that the gateway makes to a response's header. Most of them keep
// an app's responses and cookies from reaching others by way of a browser or a cache.

// hstsValue leaves subdomains out, because a wildcard certificate does not cover the dotted host names.
const hstsValue = "max-age=31536000"

// rewriteResponse changes the header of a final response. service may be nil.
func (x *exchange) rewriteResponse(resp *http.Response, service *route.Service) {
	upgrade := resp.StatusCode == http.StatusSwitchingProtocols
	if !upgrade {
		dropHopByHop(resp.Header)
	}
	if service == nil {
		return
	}
	x.sanitizeAppHeader(resp.Header)
	if !service.IsPublic() && !upgrade {
		makePrivate(resp.Header)
	}
	if x.ByCookie {
		varyBySite(resp.Header, x.request)
	}
	// An app that believes that it is localhost redirects there.
	if location := resp.Header.Get("Location"); location != "" && service.GetRewriteHost() {
		for _, scheme := range []string{"http://", "https://"} {
			path, ok := strings.CutPrefix(location, scheme+resp.Request.Host)
			if ok && (path == "" || strings.ContainsAny(path[:1], "/?#")) {
				resp.Header.Set("Location", x.from.Scheme+"://"+x.request.Host+path)
			}
		}
	}
}

// sanitizeAppHeader keeps an app from setting Warren's headers and cookies, and secures its own cookies.
func (x *exchange) sanitizeAppHeader(header http.Header) {
	for name, values := range header {
		if name == "Set-Cookie" {
			header[name] = slices.DeleteFunc(values, isWarrenCookie)
		} else if strings.HasPrefix(name, "Warren-") {
			delete(header, name)
		}
	}
	if x.from.Scheme == "https" {
		secureCookies(header)
	}
}

// secureCookies keeps a browser from sending an app's cookies over plain HTTP. Cookies
// ignore ports, and another port of the same host leads to anyone's TCP service.
func secureCookies(header http.Header) {
	isSecure := func(attribute string) bool { return strings.EqualFold(strings.TrimSpace(attribute), "Secure") }
	for i, cookie := range header["Set-Cookie"] {
		if !slices.ContainsFunc(strings.Split(cookie, ";")[1:], isSecure) {
			header["Set-Cookie"][i] = strings.TrimRight(cookie, "; ") + "; Secure"
		}
	}
}

// cacheDirective matches one directive in a list, where a quoted value may hold commas.
var cacheDirective = regexp.MustCompile(`(?:[^,"]|"[^"]*")+`)

// makePrivate forbids shared caches to store a response, and leaves the browser's own as the app set it.
func makePrivate(header http.Header) {
	value := "private"
	for _, line := range header["Cache-Control"] {
		for _, directive := range cacheDirective.FindAllString(line, -1) {
			directive = strings.TrimSpace(directive)
			name, _, _ := strings.Cut(directive, "=")
			switch strings.ToLower(strings.TrimSpace(name)) {
			case "", "public", "private", "s-maxage":
			default:
				value += ", " + directive
			}
		}
	}
	header["Cache-Control"] = []string{value}
	// CDNs and nginx prefer these headers to Cache-Control.
	for name := range header {
		if strings.HasSuffix(name, "-Cache-Control") || name == "Surrogate-Control" || name == "Edge-Control" || name == "X-Accel-Expires" {
			delete(header, name)
		}
	}
}

// varyBySite keeps a browser from giving a cached response to another workload's page.
// All workloads are on one site, and so share the browser's cache.
func varyBySite(header http.Header, r *http.Request) {
	if r.Header.Get("Sec-Fetch-Site") == "same-origin" {
		header.Add("Vary", "Sec-Fetch-Site")
	} else {
		header.Add("Vary", "Sec-Fetch-Site, Sec-Fetch-Dest, Origin, Referer")
	}
}

// wantsHSTS reports whether a browser is to use only HTTPS for the request's host from now on.
// With Warren's own CA that could shut the browser out, and on localhost it would break other programs.
func (x *exchange) wantsHSTS() bool {
	if x.from.Scheme != "https" {
		return false
	}
	host := route.CanonicalHost(x.request.Host)
	if host == "localhost" {
		return false
	}
	if x.from.ProxyEndedTLS {
		return true
	}
	certificate := x.proxy.Listeners.Secrets.HTTPSCertificate(host)
	return certificate != nil && !strings.HasPrefix(certificate.Leaf.Issuer.CommonName, pki.CAName+" ")
}
