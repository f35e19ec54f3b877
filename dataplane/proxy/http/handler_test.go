package httpproxy

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/warren-rde/warren/dataplane/listen"
	"github.com/warren-rde/warren/dataplane/proxy"
	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/dataplane/sessions/mesh"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/routing"
	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/tunnel"
	"github.com/warren-rde/warren/test/must"
)

func TestHopByHopHeadersStayOnTheirHop(t *testing.T) {
	h := newHarness(t)
	h.client.send("GET / HTTP/1.1\nHost: app\nConnection: secret, x-forwarded-for\nSecret: 1\nTE: gzip, trailers\n" +
		"Upgrade: websocket\nForwarded: for=x\nProxy-Authorization: x\nKept: 1\n\n")
	app := h.acceptAppConn()
	app.expect("Kept: 1", "Te: trailers\n", "X-Forwarded-For: 127.0.0.1", "X-Forwarded-Port: 80",
		"!Secret", "!Upgrade", "!Forwarded:", "!Proxy-", "!Connection", "!User-Agent")
	app.send("HTTP/1.1 204 No Content\nConnection: private\nPrivate: 1\nKeep-Alive: timeout=5\nKept: 2\n\n")
	h.client.expect("Kept: 2", "!Private", "!Keep-Alive", "!Content-Type")
}

func TestEarlyHintsAndTrailersPass(t *testing.T) {
	h := newHarness(t)
	h.client.send(get)
	app := h.acceptAppConn()
	app.expect()
	app.send("HTTP/1.1 103 Early Hints\nLink: </a>\nWarren-Error: x\n\n")
	h.client.expect("103", "Link: </a>", "!Warren")
	app.send("HTTP/1.1 200 OK\nTransfer-Encoding: chunked\nTrailer: Sum\n\n")
	h.client.expect("200", "Trailer: Sum", "!Link")
	app.send("1\nx\n0\nSum: 1\nSurprise: 2\n\n")
	h.client.expect("1\nx\n0\nSum: 1\nSurprise: 2\n\n")
}

func TestBodyIsAskedForOnlyIfTheAppAsks(t *testing.T) {
	const put = "PUT / HTTP/1.1\nHost: app\nExpect: 100-continue\nContent-Length: 5\n\n"
	h := newHarness(t)
	h.client.send(put)
	app := h.acceptAppConn()
	app.expect("Expect: 100-continue")
	app.send("HTTP/1.1 100 Continue\n\n")
	h.client.expect("100 Continue")
	h.client.send("a\n\n")
	app.expect("a")
	app.send(noContent)
	h.client.expect("204")

	h = newHarness(t)
	h.client.send(put)
	app = h.acceptAppConn()
	app.expect("Expect")
	app.send("HTTP/1.1 413 Too Large\nConnection: close\nContent-Length: 0\n\n")
	for status := http.StatusContinue; status != http.StatusRequestEntityTooLarge; {
		// A 100 is no mistake on a machine so slow that continueTimeout has passed.
		status = must.Value(http.ReadResponse(h.client.Reader, nil)).StatusCode //nolint:bodyclose // It has none.
		if status != 100 && status != 413 {
			t.Fatal("the status is", status)
		}
	}
	if rest, err := io.ReadAll(app.Reader); len(rest) > 0 {
		t.Errorf("the app got %q, %v", rest, err)
	}
}

func TestUnsolicitedResponseAnswersNoRequest(t *testing.T) {
	h := newHarness(t)
	app := h.idleAppConn()
	idle := h.awaitIdle()
	app.send("HTTP/1.1 200 OK\nContent-Length: 0\nStray: 1\n\n")
	for !idle.readable() {
		time.Sleep(time.Millisecond)
	}
	h.client.send(get)
	fresh := h.acceptAppConn()
	fresh.expect("GET /")
	fresh.send(noContent)
	h.client.expect("204", "!Stray")
}

func TestOnlyAnIdempotentRequestThatMetACleanCloseIsRepeated(t *testing.T) {
	for name, c := range map[string]struct {
		request  string
		end      func(peer)
		repeated bool
	}{
		"GET":         {get, func(p peer) { p.Close() }, true},
		"POST":        {"POST / HTTP/1.1\nHost: app\n\n", func(p peer) { p.Close() }, false},
		"reset":       {get, func(p peer) { p.Conn.(*tunnel.Stream).Abort(tunnel.Aborted) }, false},
		"half answer": {get, func(p peer) { p.send("HTTP/1.1 2"); p.Close() }, false},
		"long header": {get, func(p peer) {
			p.send("HTTP/1.1 200 OK\nLong: " + strings.Repeat("x", maxResponseHeader-len("HTTP/1.1 200 OK\r\nLong: ")))
		}, false},
		"upgrade": {get, func(p peer) { p.send("HTTP/1.1 101 Switching\nConnection: Upgrade\nUpgrade: x\n\n") }, false},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			app := h.idleAppConn()
			h.client.send(c.request)
			app.expect()
			c.end(app)
			if !c.repeated {
				h.client.expect("502")
				return
			}
			app = h.acceptAppConn()
			app.expect("GET /")
			app.send(noContent)
			h.client.expect("204")
		})
	}
}

func TestCutResponseNeverLooksWhole(t *testing.T) {
	for _, cut := range []string{"Content-Length: 9\n\nhalf", "Transfer-Encoding: chunked\n\n4\nhalf\n"} {
		h := newHarness(t)
		h.client.send(get)
		app := h.acceptAppConn()
		app.expect()
		app.send("HTTP/1.1 200 OK\n" + cut)
		resp, err := http.ReadResponse(h.client.Reader, nil)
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
	h := newHarness(t)
	h.client.send("GET / HTTP/1.1\nHost: app\nConnection: Upgrade\nUpgrade: x\nContent-Length: 9\n\nhalf")
	app := h.acceptAppConn()
	app.expect("Upgrade: x")
	app.send("HTTP/1.1 101 Switching\nConnection: Upgrade\nUpgrade: x\n\n")
	h.client.expect("502")
}

func TestMethodWithSpacesReachesNoApp(t *testing.T) {
	h, answer := newHarness(t), httptest.NewRecorder()
	r := httptest.NewRequest(http.MethodGet, "http://app/", nil)
	r.Method = "GET /admin HTTP/1.1"
	h.proxy.Serve(answer, r, listen.Downstream{Conn: socket.Wrap(h.client.Conn), Routes: proxyconfig.WarrenRoutes})
	if answer.Code != http.StatusBadRequest {
		t.Errorf("got %d: %s", answer.Code, answer.Body)
	}
}

func TestOnlyAChangedPortRetiresAPool(t *testing.T) {
	h := newHarness(t)
	app := h.idleAppConn()
	h.setPolicy(policyWithPort(1))
	h.client.send(get)
	app.expect("GET /")
	app.send(noContent)
	h.client.expect("204")

	h.setPolicy(policyWithPort(2))
	if rest, err := io.ReadAll(app.Reader); len(rest) > 0 || err != nil {
		t.Errorf("the idle connection ended with %q, %v", rest, err)
	}
}

// slowPools runs a function in the middle of a change of policy.
type slowPools struct {
	proxy.Pools
	before func()
}

func (p slowPools) RetireChanged(old, next *route.Policy) {
	p.before()
	p.Pools.RetireChanged(old, next)
}

// One change can make a service public and move it off a port that must stay private.
func TestNewRulesAdmitNobodyToTheOldPort(t *testing.T) {
	h := newHarness(t)
	oldPort := h.idleAppConn()
	private := policyWithPort(1)
	private.Service("web").Access = gatewaypb.Access_ACCESS_OWNER
	h.setPolicy(private)

	slow := *h.workload
	slow.Pools = slowPools{slow.Pools, func() {
		h.client.send(get)
		time.Sleep(100 * time.Millisecond)
	}}
	slow.SetPolicy(policyWithPort(2))
	if line, err := oldPort.ReadString('\n'); line != "" {
		t.Fatalf("the old port got %q, %v", line, err)
	}
	newPort := h.acceptAppConn()
	newPort.expect("GET /")
	newPort.send(noContent)
	h.client.expect("204")
}

func TestStreamNamesItsPortIfTheAgentUnderstands(t *testing.T) {
	for want, features := range map[string][]string{"web": nil, "web:1": {tunnel.FeatureStreamPorts}} {
		h := newHarness(t, features...)
		h.client.send(get)
		if name := must.Value(must.Value(h.agent.Accept()).ReadName()); name != want {
			t.Errorf("with the features %q, the stream is named %q, want %q", features, name, want)
		}
	}
}

func TestForwardedStreamNeedsTheSamePort(t *testing.T) {
	h := newHarness(t)
	for port, want := range map[uint32]error{0: nil, 1: nil, 2: tunnel.NoSession} {
		if _, err := h.workload.Sessions.OpenLocal(t.Context(), mesh.Header{Service: "web", Port: port}); !errors.Is(err, want) {
			t.Errorf("a stream for port %d got %v, want %v", port, err, want)
		}
	}
}

func TestLaterWorkloadOfTheSameNameInheritsOnlyTheEndpoints(t *testing.T) {
	h := newHarness(t)
	h.client.send(get)
	h.acceptAppConn().expect("GET /")
	h.workload.Sessions.SetEndpoints([]routing.Endpoint{{GatewayID: "other"}})

	later := policyWithPort(1)
	later.Uid = "later"
	h.setPolicy(later)
	if line, err := h.client.ReadString('\n'); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the running request ended with %q, %v", line, err)
	}
	select {
	case <-h.agent.Done():
	case <-time.After(time.Minute):
		t.Error("the earlier agent is still connected")
	}
	if w := h.proxy.Workload("work"); w == h.workload || len(w.Sessions.Endpoints()) != 1 {
		t.Errorf("the workload is new: %v, with endpoints %v", w != h.workload, w.Sessions.Endpoints())
	}
}
