package dataplane

import (
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// This file has all that the gateway changes in a request or a response. The
// service is nil for the API.

// rewriteRequest turns a copy of the client's request into the one for the server.
func rewriteRequest(out *http.Request, from origin, service *service) {
	host, upgrade := out.Host, isUpgrade(out)
	out.URL, out.RequestURI, out.Close, out.Trailer = verbatim(out), "", false, nil

	protocol, trailers := out.Header["Upgrade"], httpguts.HeaderValuesContainsToken(out.Header["Te"], "trailers")
	dropHopByHop(out.Header)
	if upgrade {
		out.Header["Connection"], out.Header["Upgrade"] = []string{"Upgrade"}, protocol[:1]
	}
	if trailers {
		out.Header["Te"] = []string{"trailers"}
	}
	for name := range out.Header {
		if isOurs(name) {
			delete(out.Header, name)
		}
	}
	if cookies := out.Header["Cookie"]; cookies != nil && service != nil {
		if out.Header["Cookie"] = withoutOurCookies(cookies); len(out.Header["Cookie"]) == 0 {
			delete(out.Header, "Cookie")
		}
	}

	port := (&url.URL{Host: host}).Port()
	if port == "" {
		if port = "80"; from.scheme == "https" {
			port = "443"
		}
	}
	values := [...]string{from.client.String(), host, port, from.scheme, ""}
	for i, name := range [...]string{"X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Port", "X-Forwarded-Proto"} {
		out.Header[name] = values[i : i+1 : i+1]
	}
	if out.Header["User-Agent"] == nil {
		out.Header["User-Agent"] = values[4:] // Or net/http would name itself.
	}

	if service != nil && service.GetRewriteHost() {
		out.Host = net.JoinHostPort("localhost", strconv.Itoa(int(service.GetPort())))
		// Only the page's own origin is translated, so the app's check still
		// refuses other sites.
		if strings.EqualFold(out.Header.Get("Origin"), from.scheme+"://"+host) {
			out.Header.Set("Origin", "http://"+out.Host)
		}
	}
}

// verbatim returns a URL that is sent with the request's path and query just as
// they came. Its host only names the pool.
func verbatim(in *http.Request) *url.URL {
	u := &url.URL{Scheme: "http", Host: "service", RawQuery: in.URL.RawQuery, ForceQuery: in.URL.ForceQuery}
	path, _, _ := strings.Cut(in.RequestURI, "?")
	if strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "//") {
		u.Opaque = path
	} else {
		// Opaque would be read as a host here. These fields give the same bytes
		// unless the path has characters that need escaping.
		u.Path, u.RawPath = in.URL.Path, in.URL.RawPath
	}
	return u
}

// isUpgrade reports whether a request asks for an upgrade that is passed on.
// After one to h2c, the client could send the app any headers that it likes.
func isUpgrade(r *http.Request) bool {
	upgrade := r.Header.Get("Upgrade")
	return upgrade != "" && !strings.Contains(strings.ToLower(upgrade), "h2c") &&
		httpguts.HeaderValuesContainsToken(r.Header["Connection"], "Upgrade")
}

// dropHopByHop removes the headers that concern one connection only.
func dropHopByHop(header http.Header) {
	for _, name := range listValues(header["Connection"]) {
		header.Del(name)
	}
	for name := range header {
		switch name {
		case "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection",
			"Te", "Trailer", "Transfer-Encoding", "Upgrade":
			delete(header, name)
		}
	}
}

// isOurs reports whether only the gateway may set a header. Some servers read an
// underscore as a hyphen.
func isOurs(header string) bool {
	if first := header[0] | 0x20; first != 'w' && first != 'x' {
		return header == "Forwarded"
	}
	header = strings.ToLower(strings.ReplaceAll(header, "_", "-"))
	return strings.HasPrefix(header, "x-forwarded-") || header == "x-real-ip" || strings.HasPrefix(header, "warren-")
}

// isOurCookie takes a cookie, or a Set-Cookie line.
func isOurCookie(cookie string) bool {
	return strings.HasPrefix(strings.TrimPrefix(strings.TrimSpace(cookie), "__Host-"), "warren_")
}

// withoutOurCookies leaves the app's cookies byte for byte as they are.
func withoutOurCookies(lines []string) []string {
	for i, line := range lines {
		if strings.Contains(line, "warren_") {
			lines[i] = strings.TrimSpace(strings.Join(slices.DeleteFunc(strings.Split(line, ";"), isOurCookie), ";"))
		}
	}
	return slices.DeleteFunc(lines, func(line string) bool { return line == "" })
}

// dropOurs keeps an app from speaking for Warren in a response.
func dropOurs(header http.Header) {
	for name, values := range header {
		if name == "Set-Cookie" {
			header[name] = slices.DeleteFunc(values, isOurCookie)
		} else if strings.HasPrefix(name, "Warren-") {
			delete(header, name)
		}
	}
}

func rewriteResponse(resp *http.Response, host string, from origin, service *service) {
	if resp.StatusCode != http.StatusSwitchingProtocols {
		dropHopByHop(resp.Header)
	}
	if service == nil {
		return
	}
	dropOurs(resp.Header)
	if from.scheme == "https" {
		secureCookies(resp.Header)
	}
	if !service.isPublic() && resp.StatusCode != http.StatusSwitchingProtocols {
		makePrivate(resp.Header)
	}
	// An app that believes it is localhost redirects there.
	if location := resp.Header.Get("Location"); location != "" && service.GetRewriteHost() {
		for _, scheme := range []string{"http://", "https://"} {
			rest, ok := strings.CutPrefix(location, scheme+resp.Request.Host)
			if ok && (rest == "" || strings.ContainsAny(rest[:1], "/?#")) {
				resp.Header.Set("Location", from.scheme+"://"+host+rest)
			}
		}
	}
}
