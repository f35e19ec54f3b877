package test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// Either end may finish sending first, and still gets all that the other sends.
func halfClose(t *testing.T, in *install) {
	p := newPairServer(t)
	w := in.expose(p.Service)
	client, server := p.pair(w.addr("pair"))
	must.Do(t, sendAll(client, server))
	must.Do(t, sendAll(server, client))

	client, server = p.pair(w.addr("pair"))
	must.Do(t, sendAll(server, client))
	must.Do(t, sendAll(client, server))
}

// sendAll sends more than a stream's first window and half-closes. It expects
// exactly that, and a clean end, at the other side.
func sendAll(from, to *net.TCPConn) error {
	data := make([]byte, 1<<20+1)
	rand.Read(data)
	sent := make(chan error, 1)
	go func() {
		_, err := from.Write(data)
		sent <- errors.Join(err, from.CloseWrite())
	}()
	got, err := io.ReadAll(to)
	if err != nil || !bytes.Equal(got, data) {
		return errors.Join(fmt.Errorf("the %d bytes that arrived are not the %d sent", len(got), len(data)), err)
	}
	return <-sent
}

func serverSpeaksFirst(t *testing.T, in *install) {
	const banner = "220 ready\r\n"
	w := in.expose(tcpService("mail", serveTCP(t, func(conn *net.TCPConn) {
		_, _ = io.WriteString(conn, banner)
		echoBack(conn)
	})))
	conn := dial(t, w.addr("mail"))
	got := make([]byte, len(banner))
	_, err := io.ReadFull(conn, got)
	must.Do(t, err)
	rigtest.Expect(t, "the banner", string(got), banner)
	must.Do(t, echo(conn))
}

// flood writes until that fails, and reports each write.
func flood(w io.Writer, wrote func(int)) error {
	for buf := make([]byte, 32<<10); ; {
		n, err := w.Write(buf)
		if err != nil {
			return err
		}
		wrote(n)
	}
}

func abortedDownload(t *testing.T, in *install) {
	p, stopped := newPairServer(t), make(chan error, 1)
	download := func(w io.Writer) { stopped <- flood(w, func(int) {}) }
	w := in.expose(p.Service, publicHTTP("files", serveHTTP(t, func(w http.ResponseWriter, _ *http.Request) { download(w) })))
	starts := map[string]func() *net.TCPConn{
		"TCP": func() *net.TCPConn {
			client, server := p.pair(w.addr("pair"))
			go download(server)
			return client
		},
		"HTTP": func() *net.TCPConn {
			client := dial(t, in.entry.Addr(in.entry.HTTPPort))
			fmt.Fprintf(client, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", w.host("files"))
			return client
		},
	}
	abort := func(client *net.TCPConn) time.Duration {
		_, err := io.CopyN(io.Discard, client, 128<<10)
		must.Do(t, err)
		rig.Reset(client)
		start := time.Now()
		select {
		case err := <-stopped:
			if timedOut(err) {
				t.Fatal("the service's connection stayed open")
			}
		case <-time.After(rig.Timeout):
			t.Fatal("the service's connection stayed open")
		}
		return time.Since(start)
	}

	// The first connections make the pools that are meant to stay.
	for _, start := range starts {
		abort(start())
	}
	baseline := w.resources()
	const aborts = 15
	for protocol, start := range starts {
		var took []time.Duration
		for range aborts {
			took = append(took, abort(start()))
		}
		// The median, because a busy machine may stall any one of them.
		if slices.Sort(took); took[aborts/2] > 2*time.Second {
			t.Errorf("closing the %s service's connection took %v", protocol, took)
		}
	}
	rigtest.Eventually(t, func() error {
		for name, now := range w.resources() {
			// The slack covers the scrape itself, and is well below one for each abort.
			if now > baseline[name]+4 {
				return fmt.Errorf("%s went from %v to %v", name, baseline[name], now)
			}
		}
		return nil
	})
}

// resources counts what a leak in the gateways or the agent would use up.
func (w *workload) resources() map[string]float64 {
	w.t.Helper()
	counts := map[string]float64{}
	for _, g := range w.gateways() {
		for _, name := range []string{"go_goroutines", "process_open_fds"} {
			count := w.metric(g, name)
			if count == 0 {
				w.t.Fatalf("%s has no metric %s", g.Name, name)
			}
			counts[name+" of "+g.Name] = count
		}
	}
	if runtime.GOOS == "linux" {
		fds, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", w.agent.PID()))
		must.Do(w.t, err)
		counts["the agent's descriptors"] = float64(len(fds))
	}
	return counts
}
