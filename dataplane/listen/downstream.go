package listen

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

// Downstream is the client's side of an HTTP request.
type Downstream struct {
	Conn *socket.Conn
	// Routes names the route configuration of the port.
	Routes string
	// Client and Scheme are as they were in front of any trusted proxy.
	Client netip.Addr
	Scheme string
	// Forwarded says that the X-Forwarded headers were believed.
	Forwarded bool
	// ProxyEndedTLS says that a proxy which is not one of Warren's Envoys has ended TLS.
	ProxyEndedTLS bool
}

// downstreamOf believes X-Forwarded headers as far as trusted proxies or an Envoy wrote
// them. The client is the last address that is not a trusted proxy's.
func (s *Server) downstreamOf(r *http.Request, peer netip.Addr, fromEnvoy bool) Downstream {
	from := Downstream{Client: peer, Scheme: "http", Forwarded: fromEnvoy || s.trusts(peer)}
	if r.TLS != nil {
		from.Scheme = "https"
	}
	if !from.Forwarded {
		return from
	}
	if schemes := SplitList(r.Header["X-Forwarded-Proto"]); len(schemes) > 0 {
		if scheme := strings.ToLower(schemes[len(schemes)-1]); scheme == "http" || scheme == "https" {
			from.Scheme, from.ProxyEndedTLS = scheme, scheme == "https" && !fromEnvoy
		}
	}
	for _, entry := range slices.Backward(SplitList(r.Header["X-Forwarded-For"])) {
		addr, err := netip.ParseAddr(entry)
		if withPort, portErr := netip.ParseAddrPort(entry); portErr == nil {
			addr, err = withPort.Addr(), nil
		}
		if err != nil {
			break
		}
		from.Client = addr.Unmap().WithZone("")
		if !s.trusts(from.Client) {
			break
		}
	}
	return from
}

func (s *Server) trusts(addr netip.Addr) bool { return Contains(s.TrustedProxies, addr) }

// applyProxyHeader takes a PROXY header, of version 1 or 2, off a connection, and makes
// the client in there its remote address. It reports whether there was a header.
func (s *Server) applyProxyHeader(conn *socket.Conn) bool {
	ctx, cancel := context.WithTimeout(s.Context, HeaderTimeout)
	defer cancel()
	header, err := readProxyHeader(ctx, conn)
	if err != nil {
		// This is no warning, because a health check that only connects comes here too.
		s.Log.Debug("no PROXY header from a trusted proxy", "address", conn.RemoteAddr(), "reason", err)
		s.Metrics.Refused("no_proxy_header")
		return false
	}
	if source, _, ok := header.TCPAddrs(); ok && header.Command.IsProxy() {
		conn.SetRemoteAddr(source)
	}
	return true
}

func readProxyHeader(ctx context.Context, conn *socket.Conn) (*proxyproto.Header, error) {
	defer context.AfterFunc(ctx, conn.Abort)()
	reader := bufio.NewReaderSize(conn, 512)
	header, err := proxyproto.Read(reader)
	early, _ := reader.Peek(reader.Buffered())
	conn.Unread(early)
	return header, err
}

// AddrOf returns the IP address of a TCP or UDP address, in the form in which it is compared.
func AddrOf(addr net.Addr) netip.Addr {
	if ip, ok := addr.(interface{ AddrPort() netip.AddrPort }); ok {
		return ip.AddrPort().Addr().Unmap().WithZone("")
	}
	return netip.Addr{}
}

// ClientNetwork returns what counts as one client: an IPv4 address, or an IPv6 /64.
func ClientNetwork(addr netip.Addr) netip.Prefix {
	network, _ := addr.Prefix(min(addr.BitLen(), 64))
	return network
}

// Contains reports whether an address is in any of the networks.
func Contains(networks []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(networks, func(network netip.Prefix) bool { return network.Contains(addr) })
}

// SplitList returns the values in the lines of a comma-separated header.
func SplitList(lines []string) (values []string) {
	for _, line := range lines {
		for value := range strings.SplitSeq(line, ",") {
			values = append(values, strings.TrimSpace(value))
		}
	}
	return values
}
