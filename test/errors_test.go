package test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestErrorPages(t *testing.T) {
	t.Parallel()
	const markup = `<script>alert("x")</script>`
	in := up(t)
	must.Do(t, in.cli.Apply(rig.Manifest("studio", markup, publicHTTP("down", in.ports(1)), privateHTTP("private", serveText(t, "in")))))
	w := &workload{install: in, name: "studio", agentToken: in.token("agent", "studio")}
	w.connect(w.direct())
	absent := in.declare(publicHTTP("web", serveText(t, "in")), echoService(t))
	rigtest.Eventually(t, func() error { return in.get(absent.url("web")).hasStatus(http.StatusServiceUnavailable) })

	for _, c := range []struct {
		status     int
		url, token string
		says       string
	}{
		{404, fmt.Sprint("http://no.such-host.localhost:", in.entry.HTTPPort), "", "warren get"},
		{401, w.url("private"), "", "Warren-Token"},
		{403, w.url("private"), in.token("user", markup+"2"), "sharedWith"},
		{503, absent.url("web"), "", "agent"},
		{502, w.url("down"), "", "nothing listens"},
	} {
		t.Run(fmt.Sprint(c.status), func(t *testing.T) {
			url := c.url + "/%3Cscript%3E%0A?q=<script>"
			page := in.get(url, "Warren-Token", c.token, "Accept", "text/html,application/xhtml+xml,*/*;q=0.8")
			must.Do(t, page.hasStatus(c.status))
			mentions(t, page.Header.Get("Content-Type"), "text/html")
			mentions(t, page.body, "<html", c.says)
			if strings.Contains(page.body, "<script") {
				t.Errorf("a user's text became markup: %s", page.body)
			}

			line := in.get(url, "Warren-Token", c.token, "Accept", "*/*")
			must.Do(t, line.hasStatus(c.status))
			mentions(t, line.Header.Get("Content-Type"), "text/plain")
			rigtest.Expect(t, "X-Content-Type-Options", line.Header.Get("X-Content-Type-Options"), "nosniff")
			mentions(t, line.body, c.says)
			rigtest.Expect(t, "the number of lines in "+line.body, strings.Count(line.body, "\n"), 1)
		})
	}

	// HTTP/2 lets more characters into a host name than HTTP/1.1 does.
	page := fetch(t.Context(), in.http2Client(), w.httpsURL("down"), "Host", "a'&amp;b.localhost", "Accept", "text/html")
	must.Do(t, page.hasStatus(http.StatusNotFound))
	if strings.Contains(page.body, "a'&amp;b") {
		t.Errorf("the host name is not escaped: %s", page.body)
	}
	// There is no agent to wait for.
	must.Do(t, checkRejected("", absent.addr("echo")))
}

// The app is not to blame, also where another gateway held the tunnel.
func TestLostTunnelIsNamed(t *testing.T) {
	onPaths(t, func(t *testing.T, in *install) {
		arrived, replies := make(chan struct{}), make(chan reply, 1)
		in.holdBriefly()
		w := in.expose(publicHTTP("web", serveHTTP(t, func(_ http.ResponseWriter, r *http.Request) {
			close(arrived)
			<-r.Context().Done()
		})))
		go func() { replies <- in.get(w.url("web")) }()
		select {
		case <-arrived:
		case r := <-replies:
			t.Fatalf("the request did not reach the app: %v", r.hasStatus(http.StatusOK))
		}
		w.agent.Kill()
		r := <-replies
		must.Do(t, r.hasStatus(http.StatusBadGateway))
		rigtest.Expect(t, "the reason", r.Header.Get("Warren-Error"), "tunnel_lost")
	}, websocketPath, meshPath)
}

func TestHeaderLimits(t *testing.T) {
	t.Parallel()
	in := up(t)
	w := in.expose(publicHTTP("web", serveHTTP(t, mirror)))

	big := strings.Repeat("x", 60<<10)
	rigtest.Expect(t, "the size of a header under the limit", len(in.get(w.url("web"), "Cookie", big).mirroredRequest(t).Header.Get("Cookie")), len(big))
	must.Do(t, in.raw("GET / HTTP/1.1\r\nHost: "+w.host("web")+"\r\nCookie: "+big+big[:12<<10]+"\r\n\r\n").hasStatus(http.StatusRequestHeaderFieldsTooLarge))
	must.Do(t, in.raw("not HTTP\r\n\r\n").hasStatus(http.StatusBadRequest))

	start := time.Now()
	unfinished, silent, silentTLS := dial(t, in.entry.Addr(in.entry.HTTPPort)), dial(t, in.entry.Addr(in.entry.HTTPPort)), dial(t, in.entry.Addr(in.entry.HTTPSPort))
	fmt.Fprintf(unfinished, "GET / HTTP/1.1\r\nHost: %s\r\n", w.host("web"))
	must.Do(t, in.get(w.url("web")).hasStatus(http.StatusOK))
	for what, conn := range map[string]*net.TCPConn{"half a request": unfinished, "no request": silent, "no TLS handshake": silentTLS} {
		must.Do(t, conn.SetDeadline(start.Add(30*time.Second)))
		if _, err := io.ReadAll(conn); timedOut(err) || time.Since(start) < 9*time.Second {
			t.Errorf("a connection with %s lasted %v (%v), want 10s", what, time.Since(start), err)
		}
	}
}
