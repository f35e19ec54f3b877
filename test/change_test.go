package test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestChanges(t *testing.T) {
	onPaths(t, func(_ *testing.T, in *install) {
		in.run("DisturbNoOtherService", changesDisturbNothing)
		in.run("DeletedService", deletedService)
		in.run("DeletedRDEAgent", deletedRDEAgent)
		in.run("RevokedAgentToken", revokedAgentToken)
		in.run("RevokedUserToken", revokedUserToken)
		in.run("FailedService", failedService)
	}, paths...)
}

// checkContinuously repeats a check until stop is called, which fails the test if any
// run failed.
func checkContinuously(t *testing.T, check func() error) (stop func()) {
	done, result := make(chan struct{}), make(chan error, 1)
	go func() {
		for last := false; ; {
			if err := check(); err != nil || last {
				result <- err
				return
			}
			select {
			case <-done:
				last = true
			case <-time.After(20 * time.Millisecond):
			}
		}
	}()
	finish := sync.OnceValue(func() error {
		close(done)
		return <-result
	})
	t.Cleanup(func() { _ = finish() }) // Only a test that has failed already gets here first.
	return func() {
		t.Helper()
		must.Do(t, finish())
	}
}

// serving returns a check of a workload's "echo" and "web" on new connections.
func (w *workload) serving() func() error {
	addr, url := w.addr("echo"), w.url("web")
	client := w.client()
	transportOf(client).DisableKeepAlives = true
	return func() error {
		return errors.Join(echoOnce("", addr, rig.Timeout), fetch(w.t.Context(), client, url).hasStatus(http.StatusOK))
	}
}

func changesDisturbNothing(t *testing.T, in *install) {
	tcp, web := echoService(t), publicHTTP("web", serveHTTP(t, mirror))
	w := in.expose(tcp, web)
	addr, conn, socket := w.addr("echo"), dialEcho(t, w.addr("echo")), in.webSocket(w.httpsURL("web"))
	stop := checkContinuously(t, w.serving())

	// The agent follows each change without a restart.
	for i := range 2 {
		body := fmt.Sprint("version ", i)
		w.apply(tcpService("added", serveTCP(t, echoBack)), publicHTTP("moved", serveText(t, body)), web, tcp)
		rigtest.Eventually(t, echoes(w.addr("added")))
		rigtest.Eventually(t, func() error { return in.get(w.url("moved")).hasBody(body) })
	}
	removed := w.url("moved")
	w.apply(tcp, web)
	other := in.expose(tcp, web)
	in.token("agent", w.name)
	in.warren("delete", other.name)
	for _, url := range []string{removed, other.url("web")} {
		rigtest.Eventually(t, func() error { return in.get(url).hasStatus(http.StatusNotFound) })
	}

	stop()
	must.Do(t, errors.Join(echo(conn), echo(socket)))
	rigtest.Expect(t, "the address", w.addr("echo"), addr)
	rigtest.Expect(t, "the number of tunnels", w.connections(), 1)
}

func deletedService(t *testing.T, in *install) {
	p, kept := newPairServer(t), echoService(t)
	w := in.expose(p.Service, kept, publicHTTP("web", serveHTTP(t, mirror)), publicHTTP("events", serveHTTP(t, serveEndlessResponse)))
	addr, url := w.addr("pair"), w.url("web")
	client, server := p.pair(addr)
	socket, events, conn := in.webSocket(url), stream(t, in.client(), w.url("events")), dialEcho(t, w.addr("echo"))

	w.apply(kept)
	must.Do(t, errors.Join(checkAborted("the client's end", client), checkAborted("the service's end", server),
		checkAborted("the WebSocket", socket), checkAborted("the response", events)))
	must.Do(t, echo(conn))
	rigtest.Eventually(t, func() error { return in.get(url).hasStatus(http.StatusNotFound) })
}

func deletedRDEAgent(t *testing.T, in *install) {
	tcp := echoService(t)
	w := in.expose(tcp)
	conn := dialEcho(t, w.addr("echo"))
	in.warren("delete", w.name)
	must.Do(t, checkAborted("the connection", conn))

	// The old token does not fit a new RDEAgent of the same name.
	w.apply(tcp)
	refused(t, in.rig, w.direct().Command(), "token")
	must.Do(t, checkRejected("", w.addr("echo")))
	rigtest.Expect(t, "the old agent's tunnels", w.connections(), 1)
}

func revokedAgentToken(t *testing.T, in *install) {
	w, other := in.expose(echoService(t)), in.expose(echoService(t))
	conn, otherConn := dialEcho(t, w.addr("echo")), dialEcho(t, other.addr("echo"))
	spare := in.token("agent", w.name)

	in.token("revoke", w.agentToken)
	must.Do(t, checkAborted("the connection", conn))
	w.waitPhase("Offline")
	must.Do(t, w.agent.WaitLog("cannot connect", "token"))
	must.Do(t, echo(otherConn))

	w.agentToken = spare
	w.connect(w.direct())
	conn = dialEcho(t, w.addr("echo"))
	in.token("revoke", "--agent", w.name)
	must.Do(t, checkAborted("the connection after revoking all tokens", conn))
}

func revokedUserToken(t *testing.T, in *install) {
	web, events := privateHTTP("web", serveHTTP(t, mirror)), privateHTTP("events", serveHTTP(t, serveEndlessResponse))
	web.SharedWith = []string{"bob", "carol"}
	w := in.expose(web, events)
	leaked, kept, bob := in.token("user", "alice"), in.token("user", "alice"), in.token("user", "bob")
	open := func(token string) net.Conn { return in.webSocket(w.url("web"), "Warren-Token", token) }
	leakedSocket, keptSocket, bobs, carols := open(leaked), open(kept), open(bob), open(in.token("user", "carol"))
	body := stream(t, in.http2Client(), w.httpsURL("events"), "Warren-Token", leaked)

	in.token("revoke", leaked)
	must.Do(t, errors.Join(checkAborted("the WebSocket", leakedSocket), checkAborted("the response", body), echo(bobs)))
	must.Do(t, in.get(w.url("web"), "Warren-Token", leaked).hasStatus(http.StatusUnauthorized))

	in.token("revoke", "--user", "bob")
	must.Do(t, errors.Join(checkAborted("bob's WebSocket", bobs), echo(carols)))
	must.Do(t, in.get(w.url("web"), "Warren-Token", bob).hasStatus(http.StatusUnauthorized))
	open(in.token("user", "bob"))

	web.SharedWith = nil
	w.apply(web, events)
	must.Do(t, errors.Join(checkAborted("the WebSocket of a former guest", carols), echo(keptSocket)))
}

func failedService(t *testing.T, in *install) {
	port := in.ports(1)
	w := in.expose(echoService(t), publicHTTP("web", port), tcpService("raw", port))
	conn := dialEcho(t, w.addr("echo"))
	for range 2 {
		must.Do(t, in.get(w.url("web")).hasStatus(http.StatusBadGateway))
		must.Do(t, checkRejected("", w.addr("raw")))
		mentions(t, w.waitCondition("ServicesListening", "False").Message, fmt.Sprint(port))
		must.Do(t, echo(conn))

		l, _ := listen(t, rig.Loopback(port))
		stop := serveHTTPOn(t, l, text("back"))
		must.Do(t, in.get(w.url("web")).hasBody("back"))
		w.waitCondition("ServicesListening", "True")
		stop()
	}
	rigtest.Expect(t, "the number of tunnels", w.connections(), 1)
}
