// Package dial connects the agent and the CLI to a Warren server, through the
// proxy that the environment names if there is one.
package dial

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"
)

var defaultPorts = map[string]string{"http": "80", "ws": "80", "https": "443", "wss": "443"}

// Address returns the host and port of an http, https, ws or wss URL.
func Address(u *url.URL) string {
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPorts[u.Scheme]))
}

// IsLoopback reports whether a URL's host is this machine's loopback, without asking DNS.
func IsLoopback(u *url.URL) bool {
	host, _, _ := net.SplitHostPort(Resolvable(Address(u)))
	ip, _ := netip.ParseAddr(host)
	return host == "localhost" || ip.IsLoopback()
}

// Proxy returns the proxy for a server at addr, or nil for none. It follows
// HTTPS_PROXY if secure and HTTP_PROXY if not, and NO_PROXY.
func Proxy(addr string, secure bool) (*url.URL, error) {
	target := &url.URL{Scheme: "http", Host: addr}
	if secure {
		target.Scheme = "https"
	}
	return httpproxy.FromEnvironment().ProxyFunc()(target)
}

// TCP connects to addr. An HTTP proxy is always asked to CONNECT, because most
// proxies drop a WebSocket upgrade that is sent to them as a plain request.
func TCP(ctx context.Context, addr string, secure bool) (net.Conn, error) {
	via, err := Proxy(addr, secure)
	if err != nil {
		return nil, err
	}
	if via == nil {
		return dialDirect(ctx, addr)
	}
	conn, err := dialProxy(ctx, via, addr)
	if err != nil {
		return nil, fmt.Errorf("proxy %s: %w", via.Host, err)
	}
	return conn, nil
}

// Resolvable returns addr in a form that every resolver knows. Names under
// .localhost mean loopback (RFC 6761), but many systems would ask DNS for them.
func Resolvable(addr string) string {
	host, port, err := net.SplitHostPort(addr)
	if err == nil && strings.HasSuffix(strings.ToLower(strings.TrimSuffix(host, ".")), ".localhost") {
		return net.JoinHostPort("localhost", port)
	}
	return addr
}

func dialDirect(ctx context.Context, addr string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", Rotate(ctx, Resolvable(addr)))
}

func dialProxy(ctx context.Context, via *url.URL, addr string) (net.Conn, error) {
	if via.Scheme != "http" && via.Scheme != "https" {
		socks, err := proxy.FromURL(via, proxy.Direct)
		if err != nil {
			return nil, err
		}
		return socks.(proxy.ContextDialer).DialContext(ctx, "tcp", addr)
	}

	conn, err := dialDirect(ctx, Address(via))
	if err != nil {
		return nil, err
	}
	if via.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: via.Hostname()})
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	err = sendConnect(conn, via.User, addr)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func sendConnect(conn net.Conn, user *url.Userinfo, addr string) error {
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: addr}, Host: addr, Header: http.Header{}}
	if user != nil {
		password, _ := user.Password()
		req.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := req.Write(conn); err != nil {
		return err
	}
	// The reader can be dropped: a Warren server never speaks first.
	resp, err := http.ReadResponse(bufio.NewReader(conn), req) //nolint:bodyclose // The body is the tunnel.
	switch {
	case err != nil:
		return err
	case resp.StatusCode == http.StatusProxyAuthRequired:
		return fmt.Errorf("%s: check the user name and password in the proxy variable", resp.Status)
	case resp.StatusCode/100 != 2:
		return fmt.Errorf("CONNECT %s: %s", addr, resp.Status)
	}
	return nil
}
