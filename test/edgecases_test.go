package test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestFailingRequestIsNotRepeatedOnEveryPooledStream(t *testing.T) {
	onPaths(t, func(t *testing.T, in *install) {
		const pooled = 10
		var together sync.WaitGroup
		var crashes atomic.Int32
		together.Add(pooled)
		w := in.expose(publicHTTP("web", serveHTTP(t, func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/crash" {
				crashes.Add(1)
				panic(http.ErrAbortHandler)
			}
			together.Done()
			together.Wait()
		})))
		var warming sync.WaitGroup
		for range pooled {
			warming.Go(func() { rigtest.Expect(t, "a request", in.get(w.url("web")).hasStatus(http.StatusOK), nil) })
		}
		warming.Wait()
		must.Do(t, in.get(w.url("web")+"/crash").hasStatus(http.StatusBadGateway))
		if n := crashes.Load(); n > 2 {
			t.Errorf("the app got the request %d times", n)
		}
	}, paths...)
}

// upgrade returns both ends of a connection that has left HTTP behind.
func upgrade(t *testing.T, in *install) (client, app *net.TCPConn) {
	t.Helper()
	hijacked := make(chan *net.TCPConn, 1)
	w := in.expose(publicHTTP("web", serveHTTP(t, func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: raw\r\n\r\n")
			hijacked <- conn.(*net.TCPConn)
		}
	})))
	client = dial(t, in.entry.Addr(in.entry.HTTPPort))
	_, err := fmt.Fprintf(client, "GET / HTTP/1.1\r\nHost: %s\r\nConnection: Upgrade\r\nUpgrade: raw\r\n\r\n", w.host("web"))
	must.Do(t, err)
	must.Do(t, read(http.ReadResponse(bufio.NewReader(client), nil)).hasStatus(http.StatusSwitchingProtocols))
	app = <-hijacked
	t.Cleanup(func() { app.Close() })
	must.Do(t, app.SetDeadline(time.Now().Add(rig.Timeout)))
	must.Do(t, checkDelivery(client, app))
	return client, app
}

func TestUpgradedConnectionsEndAsTheyWereEnded(t *testing.T) {
	onPaths(t, func(t *testing.T, in *install) {
		client, app := upgrade(t, in)
		must.Do(t, client.CloseWrite())
		must.Do(t, checkDelivery(app, client))
		must.Do(t, app.CloseWrite())
		for _, end := range []io.Reader{client, app} {
			_, err := io.ReadAll(end)
			must.Do(t, err)
		}

		client, app = upgrade(t, in)
		rig.Reset(client)
		must.Do(t, checkAborted("the app's end", app))

		client, app = upgrade(t, in)
		rig.Reset(app)
		must.Do(t, checkAborted("the client's end", client))

		client, _ = upgrade(t, in)
		in.entry.Kill()
		must.Do(t, checkAborted("the client's end", client))
	}, paths...)
}

type infiniteReader struct{ sent *atomic.Int64 }

func (e infiniteReader) Read(p []byte) (int, error) {
	e.sent.Add(int64(len(p)))
	return len(p), nil
}

// Browsers share one connection between workloads.
func TestStalledUploadsBlockNoOtherOnTheirHTTP2Connection(t *testing.T) {
	t.Parallel()
	in := up(t)
	w := in.expose(
		publicHTTP("deaf", serveHTTP(t, func(http.ResponseWriter, *http.Request) { <-t.Context().Done() })),
		publicHTTP("sink", serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
			n, _ := io.Copy(io.Discard, r.Body)
			fmt.Fprint(w, n)
		})))
	client := in.http2Client()
	post := func(ctx context.Context, service string, body io.Reader) reply {
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.httpsURL("sink"), body)
		if err != nil {
			return reply{err: err}
		}
		req.Host = strings.TrimPrefix(w.httpsURL(service), "https://")
		return read(client.Do(req))
	}
	must.Do(t, post(t.Context(), "sink", nil).hasBody("0"))

	ctx, cancel := context.WithCancel(t.Context())
	var uploads sync.WaitGroup
	defer uploads.Wait()
	defer cancel()
	var sent atomic.Int64
	for range 20 {
		uploads.Go(func() { post(ctx, "deaf", infiniteReader{&sent}) })
	}
	rigtest.Eventually(t, func() error {
		before := sent.Load()
		time.Sleep(300 * time.Millisecond)
		return equal("the uploads have stalled", before > 0 && sent.Load() == before, true)
	})
	must.Do(t, post(ctx, "sink", strings.NewReader(strings.Repeat("x", 1<<20))).hasBody("1048576"))
}

func TestAppCannotSpeakForWarren(t *testing.T) {
	t.Parallel()
	in := up(t)
	w := in.expose(publicHTTP("web", serveHTTP(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Warren-Error", "no_token")
		w.Header()["Set-Cookie"] = []string{"warren_session=x", "own=1"}
		w.WriteHeader(http.StatusEarlyHints)
	})))
	var headers []http.Header
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(_ int, h textproto.MIMEHeader) error {
		headers = append(headers, http.Header(h))
		return nil
	}})
	got := fetch(ctx, in.client(), w.url("web"))
	must.Do(t, got.hasStatus(http.StatusOK))
	rigtest.Expect(t, "early hints", len(headers), 1)
	for _, h := range append(headers, got.Header) {
		rigtest.Expect(t, "the headers", h.Get("Warren-Error")+strings.Join(h["Set-Cookie"], ";"), "own=1")
	}
}

func TestServiceOnTheGatewaysOwnPortDoesNotLoop(t *testing.T) {
	t.Parallel()
	in := up(t)
	w := in.expose(publicHTTP("web", in.entry.HTTPPort))
	must.Do(t, in.get(w.url("web")).hasStatus(http.StatusLoopDetected))
	w.waitCondition("ServicesListening", "False")
}

func TestOneAddressCannotHoldEveryDescriptor(t *testing.T) {
	t.Parallel()
	in := up(t, "--max-client-connections", "1")
	other := in.clientFrom("127.0.0.2")
	const request = "GET / HTTP/1.1\r\nHost: nobody.localhost\r\n\r\n"
	ask := func() (*net.TCPConn, error) {
		conn, err := dialFrom("", in.entry.Addr(in.entry.HTTPPort))
		if err != nil {
			return nil, err
		}
		t.Cleanup(func() { conn.Close() })
		_, _ = io.WriteString(conn, request) // Reading shows a refusal.
		return conn, read(http.ReadResponse(bufio.NewReader(conn), nil)).hasStatus(http.StatusNotFound)
	}
	var held []*net.TCPConn
	for conn, err := ask(); err == nil && len(held) < 2000; conn, err = ask() {
		held = append(held, conn)
	}
	must.Do(t, equal("connections taken", len(held), 1001))
	must.Do(t, fetch(t.Context(), other, fmt.Sprintf("http://nobody.localhost:%d", in.entry.HTTPPort)).hasStatus(http.StatusNotFound))
	held[0].Close()
	rigtest.Eventually(t, func() error { _, err := ask(); return err })
}
