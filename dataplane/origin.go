package dataplane

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/pires/go-proxyproto"

	"github.com/warren-rde/warren/internal/socket"
)

// This file finds out who the client is when a load balancer stands between.

func addrOf(addr net.Addr) netip.Addr {
	if ip, ok := addr.(interface{ AddrPort() netip.AddrPort }); ok {
		return ip.AddrPort().Addr().Unmap().WithZone("")
	}
	return netip.Addr{}
}

func (g *Gateway) trusts(addr netip.Addr) bool { return contains(g.config.TrustedProxies, addr) }

// readProxyHeader takes a PROXY header, of version 1 or 2, off a connection and
// gives it the address in there. It reports whether there was one.
func (g *Gateway) readProxyHeader(conn *socket.Conn) bool {
	ctx, cancel := context.WithTimeout(g.ctx, headerTimeout)
	defer cancel()
	header, err := takeProxyHeader(ctx, conn)
	if err != nil {
		// A health check that only connects comes here too.
		g.log.Debug("no PROXY header from a trusted proxy", "address", conn.RemoteAddr(), "reason", err)
		g.metrics.refusals.WithLabelValues("no_proxy_header").Inc()
		return false
	}
	if source, _, ok := header.TCPAddrs(); ok && header.Command.IsProxy() {
		conn.SetRemoteAddr(source)
	}
	return true
}

func takeProxyHeader(ctx context.Context, conn *socket.Conn) (*proxyproto.Header, error) {
	defer context.AfterFunc(ctx, conn.Abort)()
	reader := bufio.NewReaderSize(conn, 512)
	header, err := proxyproto.Read(reader)
	early, _ := reader.Peek(reader.Buffered())
	conn.Unread(early)
	return header, err
}

// An origin is how a request began at the client.
type origin struct {
	client netip.Addr
	scheme string
	// terminated says that a proxy which is not one of Warren's Envoys has ended TLS.
	terminated bool
	// forwarded says that the X-Forwarded headers were believed.
	forwarded bool
}

// originOf believes X-Forwarded headers as far as trusted proxies or an Envoy wrote them:
// the client is the last address that is not one of theirs.
func (g *Gateway) originOf(r *http.Request, peer netip.Addr, fromEnvoy bool) origin {
	o := origin{client: peer, scheme: "http"}
	if r.TLS != nil {
		o.scheme = "https"
	}
	if !fromEnvoy && !g.trusts(peer) {
		return o
	}
	o.forwarded = true
	if schemes := listValues(r.Header["X-Forwarded-Proto"]); len(schemes) > 0 {
		if scheme := strings.ToLower(schemes[len(schemes)-1]); scheme == "http" || scheme == "https" {
			o.scheme, o.terminated = scheme, scheme == "https" && !fromEnvoy
		}
	}
	for _, entry := range slices.Backward(listValues(r.Header["X-Forwarded-For"])) {
		addr, err := netip.ParseAddr(entry)
		if withPort, portErr := netip.ParseAddrPort(entry); portErr == nil {
			addr, err = withPort.Addr(), nil
		}
		if err != nil {
			break
		}
		if o.client = addr.Unmap().WithZone(""); !g.trusts(o.client) {
			break
		}
	}
	return o
}

func listValues(lines []string) (values []string) {
	for _, line := range lines {
		for value := range strings.SplitSeq(line, ",") {
			values = append(values, strings.TrimSpace(value))
		}
	}
	return values
}
