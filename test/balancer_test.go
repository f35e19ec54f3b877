package test

import (
	"context"
	"net"
	"net/http"
	"testing"

	"github.com/pires/go-proxyproto"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// The addresses of these tests. The documentation ones appear only in headers.
const (
	balancer, stranger = "127.0.0.9", "127.0.0.17"
	office, elsewhere  = "192.0.2.7", "198.51.100.7"
)

// exposeToOffice exposes an echo and a mirror that only the office may reach.
func exposeToOffice(t *testing.T, in *install) *workload {
	needAddress(t, balancer)
	tcp, web := echoService(t), publicHTTP("web", serveHTTP(t, mirror))
	tcp.AllowFrom, web.AllowFrom = []string{office}, []string{office}
	return in.expose(tcp, web)
}

func TestPROXYProtocol(t *testing.T) {
	t.Parallel()
	flags := []string{"--proxy-protocol", "--trusted-proxies", balancer + "/32"}
	t.Run("direct", func(t *testing.T) {
		t.Parallel()
		proxyProtocol(t, up(t, flags...))
	})
	t.Run("mesh", func(t *testing.T) {
		t.Parallel()
		in := cluster(t)
		in.entry = in.addGateway("127.0.0.3", flags...)
		proxyProtocol(t, in)
	})
}

func proxyProtocol(t *testing.T, in *install) {
	w := exposeToOffice(t, in)
	for _, version := range []byte{1, 2} {
		// try connects from one address, and says that it speaks for another.
		try := func(from, client, url string) (reply, error) {
			dial := func(_ context.Context, _, addr string) (net.Conn, error) {
				_, port, _ := net.SplitHostPort(addr)
				conn, err := dialFrom(from, net.JoinHostPort(in.entry.IP, port))
				if err == nil {
					source := &net.TCPAddr{IP: net.ParseIP(client), Port: 40000}
					_, err = proxyproto.HeaderProxyFromAddrs(version, source, conn.RemoteAddr()).WriteTo(conn)
				}
				return conn, err
			}
			c := in.client()
			transportOf(c).DialContext = dial
			conn, err := dial(t.Context(), "tcp", w.addr("echo"))
			if err == nil {
				defer conn.Close()
				err = echo(conn)
			}
			return fetch(t.Context(), c, url), err
		}

		for _, url := range []string{w.url("web"), w.httpsURL("web")} {
			got, err := try(balancer, office, url)
			must.Do(t, err)
			rigtest.Expect(t, "X-Forwarded-For", got.mirroredRequest(t).Header.Get("X-Forwarded-For"), office)
		}
		got, err := try(balancer, elsewhere, w.url("web"))
		must.Do(t, got.hasStatus(http.StatusForbidden))
		if err == nil {
			t.Error("a client from elsewhere reached the TCP service")
		}
		if got, err := try(stranger, office, w.url("web")); err == nil || got.hasStatus(http.StatusOK) == nil {
			t.Errorf("a stranger's version %d header was believed", version)
		}
	}
}

func TestTrustedProxies(t *testing.T) {
	t.Parallel()
	in := up(t, "--trusted-proxies", balancer+"/32")
	w := exposeToOffice(t, in)
	from := func(ip, forwardedFor string) reply {
		return fetch(t.Context(), in.clientFrom(ip), w.url("web"), "X-Forwarded-For", forwardedFor, "X-Forwarded-Proto", "https")
	}

	got := from(balancer, office).mirroredRequest(t).Header
	mentions(t, got.Get("X-Forwarded-For"), office)
	rigtest.Expect(t, "X-Forwarded-Proto", got.Get("X-Forwarded-Proto"), "https")
	must.Do(t, from(stranger, office).hasStatus(http.StatusForbidden))
	// A balancer appends its client to whatever that client claimed.
	must.Do(t, from(balancer, office+", "+elsewhere).hasStatus(http.StatusForbidden))
	must.Do(t, from(balancer, elsewhere+", "+office).hasStatus(http.StatusOK))
}

func TestConnectionLimits(t *testing.T) {
	t.Parallel()
	const greedy, second, third = "127.0.0.11", "127.0.0.12", "127.0.0.13"
	needAddress(t, greedy)
	in := up(t, "--max-connections", "5", "--max-client-connections", "3")
	w, other := in.expose(echoService(t), publicHTTP("web", serveText(t, "web"))), in.expose(echoService(t))
	var held []*net.TCPConn
	hold := func(from string, n int) {
		for range n {
			conn, err := dialFrom(from, w.addr("echo"))
			must.Do(t, err)
			t.Cleanup(func() { conn.Close() })
			must.Do(t, echo(conn))
			held = append(held, conn)
		}
	}
	limited := func(from string) {
		t.Helper()
		must.Do(t, checkRejected(from, w.addr("echo")))
		got := fetch(t.Context(), in.clientFrom(from), w.url("web"))
		if got.hasStatus(http.StatusTooManyRequests) != nil {
			must.Do(t, got.hasStatus(http.StatusServiceUnavailable))
		}
		mentions(t, got.body, "connections")
		must.Do(t, echoOnce(from, other.addr("echo"), rig.Timeout))
	}

	hold(greedy, 3)
	limited(greedy)
	hold(second, 2)
	limited(third)

	for _, conn := range held {
		must.Do(t, echo(conn))
	}
	held[0].Close()
	rigtest.Eventually(t, func() error { return echoOnce(greedy, w.addr("echo"), rig.Timeout) })
}
