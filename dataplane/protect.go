package dataplane

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/pki"
	"github.com/warren-rde/warren/internal/proxyconfig"
)

// This file keeps an app's responses and cookies from reaching others by way of a
// browser or a cache.

// strictTransport leaves subdomains out: a wildcard certificate does not cover the dotted host names.
const strictTransport = "max-age=31536000"

// wantsStrictTransport reports whether a browser is to use only HTTPS for the request's host from
// now on. With Warren's own CA that could shut it out, and on localhost it would break other programs.
func (g *Gateway) wantsStrictTransport(x *exchange) bool {
	if x.origin.scheme != "https" {
		return false
	}
	host := canonicalHost(x.request.Host)
	if host == "localhost" {
		return false
	} else if x.origin.terminated {
		return true
	}
	certificate := g.table.secret(proxyconfig.HostSecrets + host).Certificate
	if certificate == nil {
		certificate = g.table.secret(proxyconfig.HTTPSSecret).Certificate
	}
	return certificate != nil && !strings.HasPrefix(certificate.Leaf.Issuer.CommonName, pki.CAName+" ")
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

// isPublic reports whether anyone at all may have the service's responses.
func (s *service) isPublic() bool {
	return s.GetAccess() == gatewaypb.Access_ACCESS_PUBLIC && len(s.allowFrom) == 0
}

// cacheDirective matches one in a list, where a quoted value may hold commas.
var cacheDirective = regexp.MustCompile(`(?:[^,"]|"[^"]*")+`)

// makePrivate forbids shared caches to store a response, and leaves the browser's own as the app set it.
func makePrivate(header http.Header) {
	value := "private"
	for _, line := range header["Cache-Control"] {
		for _, directive := range cacheDirective.FindAllString(line, -1) {
			directive = strings.TrimSpace(directive)
			switch name, _, _ := strings.Cut(directive, "="); strings.ToLower(strings.TrimSpace(name)) {
			case "", "public", "private", "s-maxage":
			default:
				value += ", " + directive
			}
		}
	}
	header["Cache-Control"] = []string{value}
	// CDNs and nginx put these before Cache-Control.
	for name := range header {
		if strings.HasSuffix(name, "-Cache-Control") || name == "Surrogate-Control" || name == "Edge-Control" || name == "X-Accel-Expires" {
			delete(header, name)
		}
	}
}
