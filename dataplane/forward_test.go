package dataplane

import (
	"bufio"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warren-rde/warren/dataplane/internal/uplink"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/tunnel"
	"github.com/warren-rde/warren/test/must"
)

// A stage is a gateway's HTTP path, on which a test plays both client and app byte for byte.
type stage struct {
	t      *testing.T
	web    *webServer
	work   *workload
	agent  *tunnel.Session
	client actor
}

type actor struct {
	t *testing.T
	net.Conn
	*bufio.Reader
}

func newActor(t *testing.T, conn net.Conn) actor {
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return actor{t, conn, bufio.NewReader(conn)}
}

func tcpPair() (a, b net.Conn) {
	l := must.Value(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	return must.Value(net.Dial("tcp", l.Addr().String())), must.Value(l.Accept())
}

func newStage(t *testing.T) *stage {
	link := must.Value(uplink.New(uplink.Config{ControlPlanes: []string{"127.0.0.1:1"}, JoinToken: strings.Repeat("t", 40)}))
	g := &Gateway{
		config: Config{MaxConnections: 10, MaxClientConnections: 10, Audit: slog.New(slog.DiscardHandler)}, ctx: t.Context(), log: slog.New(slog.DiscardHandler),
		sockets: newSocketTable(100), uplink: link, metrics: newMetrics(prometheus.NewRegistry(), link.Connected),
	}
	g.table, g.mesh, g.backend = newTable(g), newMesh(g), workloads{gateway: g}
	g.table.setWorkload("work", &gatewaypb.Workload{Services: []*gatewaypb.Service{
		{Name: "web", Protocol: gatewaypb.Protocol_PROTOCOL_HTTP, Access: gatewaypb.Access_ACCESS_PUBLIC},
	}}, false)
	g.table.index(&proxyconfig.VirtualHost{Domains: []string{"app"}, Paths: []proxyconfig.Path{
		{Match: "/", Prefix: true, Target: proxyconfig.Target{Cluster: "work", Service: "web"}},
	}})

	near, far := tcpPair()
	s := &stage{t: t, work: g.table.workload("work"), agent: tunnel.OverTLS(far, tunnel.Acceptor)}
	s.work.ways = []way{{session: &session{workload: s.work, tunnel: tunnel.OverTLS(near, tunnel.Opener)}}}
	s.work.pool(poolKey{service: "web"}).sweeper = time.NewTimer(time.Hour) // So lines stay, however slow the test.
	s.web = g.newWebServer(&proxyconfig.Listener{}, near.LocalAddr(), false)
	t.Cleanup(func() { s.web.server.Close(); s.agent.Close() })
	client, front := tcpPair()
	s.client = newActor(t, client)
	s.web.serve(socket.Wrap(front))
	return s
}

// nextLine waits for the gateway to open another connection to the app.
func (s *stage) nextLine() actor {
	defer time.AfterFunc(time.Minute, s.agent.Close).Stop()
	stream := must.Value(s.agent.Accept())
	must.Value(stream.ReadName())
	return newActor(s.t, stream)
}

// awaitIdle returns the line that the gateway has put back in its pool.
func (s *stage) awaitIdle() (l *line) {
	pool := s.work.pool(poolKey{service: "web"})
	for deadline := time.Now().Add(time.Minute); l == nil; time.Sleep(time.Millisecond) {
		pool.mu.Lock()
		if len(pool.idle) > 0 {
			l = pool.idle[0]
		}
		pool.mu.Unlock()
		if time.Now().After(deadline) {
			s.t.Fatal("no line became idle")
		}
	}
	return l
}

func (a actor) say(text string) {
	must.Value(io.WriteString(a.Conn, strings.ReplaceAll(text, "\n", "\r\n")))
}

// hear reads up to an empty line, and wants all of the texts in that but none that start with "!".
func (a actor) hear(texts ...string) {
	a.t.Helper()
	var got string
	for !strings.HasSuffix(got, "\n\n") {
		line, err := a.ReadString('\n')
		if got += strings.ReplaceAll(line, "\r", ""); err != nil {
			a.t.Fatalf("%v after %q, want %q", err, got, texts)
		}
	}
	for _, text := range texts {
		if text, absent := strings.CutPrefix(text, "!"); strings.Contains(got, text) == absent {
			a.t.Errorf("%q in %q: want %v", text, got, !absent)
		}
	}
}

const (
	get       = "GET / HTTP/1.1\nHost: app\n\n"
	noContent = "HTTP/1.1 204 No Content\n\n"
)

// warm returns an app's connection that has served a request and is idle.
func (s *stage) warm() actor {
	s.client.say(get)
	app := s.nextLine()
	app.hear("GET /")
	app.say(noContent)
	s.client.hear("204")
	s.awaitIdle()
	return app
}

func TestHopByHopHeadersStayOnTheirHop(t *testing.T) {
	s := newStage(t)
	s.client.say("GET / HTTP/1.1\nHost: app\nConnection: secret, x-forwarded-for\nSecret: 1\nTE: gzip, trailers\n" +
		"Upgrade: websocket\nForwarded: for=x\nProxy-Authorization: x\nKept: 1\n\n")
	app := s.nextLine()
	app.hear("Kept: 1", "Te: trailers\n", "X-Forwarded-For: 127.0.0.1", "X-Forwarded-Port: 80",
		"!Secret", "!Upgrade", "!Forwarded:", "!Proxy-", "!Connection", "!User-Agent")
	app.say("HTTP/1.1 204 No Content\nConnection: private\nPrivate: 1\nKeep-Alive: timeout=5\nKept: 2\n\n")
	s.client.hear("Kept: 2", "!Private", "!Keep-Alive", "!Content-Type")
}

func TestEarlyHintsAndTrailersPass(t *testing.T) {
	s := newStage(t)
	s.client.say(get)
	app := s.nextLine()
	app.hear()
	app.say("HTTP/1.1 103 Early Hints\nLink: </a>\nWarren-Error: x\n\n")
	s.client.hear("103", "Link: </a>", "!Warren")
	app.say("HTTP/1.1 200 OK\nTransfer-Encoding: chunked\nTrailer: Sum\n\n")
	s.client.hear("200", "Trailer: Sum", "!Link")
	app.say("1\nx\n0\nSum: 1\nSurprise: 2\n\n")
	s.client.hear("1\nx\n0\nSum: 1\nSurprise: 2\n\n")
}

func TestBodyIsAskedForOnlyIfTheAppAsks(t *testing.T) {
	const put = "PUT / HTTP/1.1\nHost: app\nExpect: 100-continue\nContent-Length: 5\n\n"
	s := newStage(t)
	s.client.say(put)
	app := s.nextLine()
	app.hear("Expect: 100-continue")
	app.say("HTTP/1.1 100 Continue\n\n")
	s.client.hear("100 Continue")
	s.client.say("a\n\n")
	app.hear("a")
	app.say(noContent)
	s.client.hear("204")

	s = newStage(t)
	s.client.say(put)
	app = s.nextLine()
	app.hear("Expect")
	app.say("HTTP/1.1 413 Too Large\nConnection: close\nContent-Length: 0\n\n")
	for status := http.StatusContinue; status != http.StatusRequestEntityTooLarge; {
		// A 100 is no mistake on a machine so slow that continueTimeout has passed.
		if status = must.Value(http.ReadResponse(s.client.Reader, nil)).StatusCode; status != 100 && status != 413 { //nolint:bodyclose // It has none.
			t.Fatal("the status is", status)
		}
	}
	if rest, err := io.ReadAll(app.Reader); len(rest) > 0 {
		t.Errorf("the app got %q, %v", rest, err)
	}
}

func TestWhatAnAppSaysUnaskedAnswersNoRequest(t *testing.T) {
	s := newStage(t)
	app := s.warm()
	idle := s.awaitIdle()
	app.say("HTTP/1.1 200 OK\nContent-Length: 0\nStray: 1\n\n")
	for !idle.stirred() {
		time.Sleep(time.Millisecond)
	}
	s.client.say(get)
	fresh := s.nextLine()
	fresh.hear("GET /")
	fresh.say(noContent)
	s.client.hear("204", "!Stray")
}

func TestOnlyAnIdempotentRequestThatMetACleanCloseIsRepeated(t *testing.T) {
	for name, c := range map[string]struct {
		request  string
		end      func(actor)
		repeated bool
	}{
		"GET":         {get, func(a actor) { a.Close() }, true},
		"POST":        {"POST / HTTP/1.1\nHost: app\n\n", func(a actor) { a.Close() }, false},
		"reset":       {get, func(a actor) { a.Conn.(*tunnel.Stream).Abort(tunnel.Aborted) }, false},
		"half answer": {get, func(a actor) { a.say("HTTP/1.1 2"); a.Close() }, false},
		"long header": {get, func(a actor) {
			a.say("HTTP/1.1 200 OK\nLong: " + strings.Repeat("x", maxResponseHeader-len("HTTP/1.1 200 OK\r\nLong: ")))
		}, false},
		"upgrade": {get, func(a actor) { a.say("HTTP/1.1 101 Switching\nConnection: Upgrade\nUpgrade: x\n\n") }, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			app := s.warm()
			s.client.say(c.request)
			app.hear()
			if c.end(app); !c.repeated {
				s.client.hear("502")
				return
			}
			app = s.nextLine()
			app.hear("GET /")
			app.say(noContent)
			s.client.hear("204")
		})
	}
}

func TestCutResponseNeverLooksWhole(t *testing.T) {
	for _, cut := range []string{"Content-Length: 9\n\nhalf", "Transfer-Encoding: chunked\n\n4\nhalf\n"} {
		s := newStage(t)
		s.client.say(get)
		app := s.nextLine()
		app.hear()
		app.say("HTTP/1.1 200 OK\n" + cut)
		resp, err := http.ReadResponse(s.client.Reader, nil)
		if err != nil {
			t.Fatal(err)
		}
		app.Close()
		if body, err := io.ReadAll(resp.Body); string(body) != "half" || err == nil {
			t.Errorf("%q arrived as %q, %v", cut, body, err)
		}
		resp.Body.Close()
	}
}

func TestUpgradeInTheMiddleOfABodyIsRefused(t *testing.T) {
	s := newStage(t)
	s.client.say("GET / HTTP/1.1\nHost: app\nConnection: Upgrade\nUpgrade: x\nContent-Length: 9\n\nhalf")
	app := s.nextLine()
	app.hear("Upgrade: x")
	app.say("HTTP/1.1 101 Switching\nConnection: Upgrade\nUpgrade: x\n\n")
	s.client.hear("502")
}

func TestMethodWithSpacesReachesNoApp(t *testing.T) {
	s, answer := newStage(t), httptest.NewRecorder()
	r := httptest.NewRequestWithContext(context.WithValue(t.Context(), socketKey{}, socket.Wrap(s.client.Conn)), http.MethodGet, "http://app/", nil)
	r.Method = "GET /admin HTTP/1.1"
	if s.web.server.Handler.ServeHTTP(answer, r); answer.Code != http.StatusBadRequest {
		t.Errorf("got %d: %s", answer.Code, answer.Body)
	}
}
