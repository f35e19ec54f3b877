package httpproxy

import (
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"

	"github.com/warren-rde/warren/dataplane/listen"
	"github.com/warren-rde/warren/dataplane/route"
)

// rewriteRequest turns a copy of the client's request into the one for the server. It makes
// all the changes that the gateway makes to a request. service may be nil.
func (x *exchange) rewriteRequest(out *http.Request, service *route.Service) {
	host, upgrade := out.Host, route.IsUpgrade(out)
	out.URL, out.RequestURI, out.Close, out.Trailer, out.Body = verbatimURL(out), "", false, nil, nil
	if out.ContentLength != 0 {
		x.body = &requestBody{source: x.request.Body, http1: x.http1}
		out.Body = x.body
		// An app may answer while it is still reading.
		_ = http.NewResponseController(x.writer).EnableFullDuplex() // Both versions of HTTP support it.
	}

	protocol, trailers := out.Header["Upgrade"], httpguts.HeaderValuesContainsToken(out.Header["Te"], "trailers")
	dropHopByHop(out.Header)
	if upgrade {
		out.Header["Connection"], out.Header["Upgrade"] = []string{"Upgrade"}, protocol[:1]
	}
	if trailers {
		out.Header["Te"] = []string{"trailers"}
	}
	for name := range out.Header {
		if isReservedHeader(name) {
			delete(out.Header, name)
		}
	}
	if cookies := out.Header["Cookie"]; cookies != nil && service != nil {
		out.Header["Cookie"] = withoutWarrenCookies(cookies)
		if len(out.Header["Cookie"]) == 0 {
			delete(out.Header, "Cookie")
		}
	}

	// One array holds all the added values, so that they take one allocation.
	values := [...]string{x.from.Client.String(), host, portOf(host, x.from.Scheme), x.from.Scheme, ""}
	for i, name := range [...]string{"X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Port", "X-Forwarded-Proto"} {
		out.Header[name] = values[i : i+1 : i+1]
	}
	if out.Header["User-Agent"] == nil {
		out.Header["User-Agent"] = values[4:] // An empty value keeps net/http from naming itself.
	}

	if service != nil && service.GetRewriteHost() {
		out.Host = net.JoinHostPort("localhost", strconv.Itoa(int(service.GetPort())))
		// Only the page's own origin is translated, so the app's check still refuses other sites.
		if strings.EqualFold(out.Header.Get("Origin"), x.from.Scheme+"://"+host) {
			out.Header.Set("Origin", "http://"+out.Host)
		}
	}
}

func portOf(host, scheme string) string {
	if port := (&url.URL{Host: host}).Port(); port != "" {
		return port
	}
	if scheme == "https" {
		return "443"
	}
	return "80"
}

// verbatimURL returns a URL that is sent with the request's path and query just as they
// came. Its host is a placeholder.
func verbatimURL(in *http.Request) *url.URL {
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

// dropHopByHop removes the headers that concern one connection only.
func dropHopByHop(header http.Header) {
	for _, name := range listen.SplitList(header["Connection"]) {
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

// isReservedHeader reports whether only the gateway may set a request's header. It reads an
// underscore as a hyphen, as some servers do.
func isReservedHeader(name string) bool {
	if first := name[0] | 0x20; first != 'w' && first != 'x' {
		return name == "Forwarded"
	}
	name = strings.ToLower(strings.ReplaceAll(name, "_", "-"))
	return strings.HasPrefix(name, "x-forwarded-") || name == "x-real-ip" || strings.HasPrefix(name, "warren-")
}

// isWarrenCookie takes a cookie, or a Set-Cookie line.
func isWarrenCookie(cookie string) bool {
	return strings.HasPrefix(strings.TrimPrefix(strings.TrimSpace(cookie), "__Host-"), "warren_")
}

// withoutWarrenCookies leaves the app's cookies byte for byte as they are.
func withoutWarrenCookies(lines []string) []string {
	for i, line := range lines {
		if strings.Contains(line, "warren_") {
			lines[i] = strings.TrimSpace(strings.Join(slices.DeleteFunc(strings.Split(line, ";"), isWarrenCookie), ";"))
		}
	}
	return slices.DeleteFunc(lines, func(line string) bool { return line == "" })
}

// A requestBody notes how reading a body has ended, and keeps a backend from reading it
// once the exchange is over.
type requestBody struct {
	source               io.ReadCloser
	http1                bool
	done, broken, closed atomic.Bool
}

func (b *requestBody) Read(p []byte) (int, error) {
	if b.closed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := b.source.Read(p)
	if err == io.EOF {
		b.done.Store(true)
	} else if err != nil {
		b.broken.Store(true)
	}
	return n, err
}

// Close ends a Read that is waiting for an HTTP/2 client. In HTTP/1, closing the source
// would wait for the rest of the body, so that is left to net/http.
func (b *requestBody) Close() error {
	b.closed.Store(true)
	if b.http1 {
		return nil
	}
	return b.source.Close()
}
