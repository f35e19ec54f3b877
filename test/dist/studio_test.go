//go:build e2e && linux

package dist

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// serveStudio is the workload of examples/studio.yaml. Both services echo.
func serveStudio(t *testing.T) {
	var group sync.WaitGroup
	ssh := must.Get(net.Listen("tcp", "127.0.0.1:22"))(t)
	web := must.Get(net.Listen("tcp", "127.0.0.1:3000"))(t)
	server := &http.Server{ReadHeaderTimeout: rig.Timeout, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // The client compares.
		_, _ = w.Write(body)
	})}
	group.Go(func() { _ = server.Serve(web) })
	group.Go(func() {
		for {
			conn, err := ssh.Accept()
			if err != nil {
				return
			}
			group.Go(func() {
				defer conn.Close()
				_ = conn.SetDeadline(time.Now().Add(rig.Timeout))
				_, _ = io.Copy(conn, conn)
			})
		}
	})
	t.Cleanup(func() {
		ssh.Close()
		server.Close()
		group.Wait()
	})
}

// useStudio waits for the workload, sends bytes through both of its services, and
// returns their addresses. get runs `warren get studio -o json`.
func useStudio(t *testing.T, get func() string) (port int, url string) {
	t.Helper()
	var studio rig.RDEAgent
	must.Do(t, rig.Poll(rig.Timeout, func() error {
		text := get()
		must.Do(t, json.Unmarshal([]byte(text), &studio))
		if studio.Status.Phase != "Ready" {
			return errors.New(text)
		}
		return nil
	}))
	port, url = studio.Service("ssh").Port, studio.Service("web").URL
	sent := make([]byte, 1<<20)
	rand.Read(sent)

	conn := must.Get(net.Dial("tcp", rig.Loopback(port)))(t)
	defer conn.Close()
	must.Do(t, conn.SetDeadline(time.Now().Add(rig.Timeout)))
	written := make(chan error, 1)
	go func() {
		_, err := conn.Write(sent)
		written <- errors.Join(err, conn.(*net.TCPConn).CloseWrite())
	}()
	rigtest.Expect(t, "the bytes came back over TCP", bytes.Equal(must.Get(io.ReadAll(conn))(t), sent), true)
	must.Do(t, <-written)

	rigtest.Expect(t, "the bytes came back over HTTP", fetch(t, http.MethodPost, url, sent) == string(sent), true)
	return port, url
}

// fetch takes a URL to this machine, whatever its host.
func fetch(t *testing.T, method, url string, body []byte) string {
	t.Helper()
	gateway := &rig.Gateway{IP: "127.0.0.1"}
	client := &http.Client{Timeout: rig.Timeout, Transport: &http.Transport{DialContext: gateway.DialContext, DisableKeepAlives: true}}
	response, err := client.Do(must.Get(http.NewRequestWithContext(t.Context(), method, url, bytes.NewReader(body)))(t))
	must.Do(t, err)
	defer response.Body.Close()
	rigtest.Expect(t, "the status of "+url, response.StatusCode, http.StatusOK)
	return string(must.Get(io.ReadAll(response.Body))(t))
}

// stop stops programs one by one as systemd does, and like systemd treats a nonzero exit status as
// a failure.
func stop(t *testing.T, programs ...*rig.Process) {
	t.Helper()
	for _, p := range programs {
		must.Do(t, p.Signal(syscall.SIGTERM))
		rigtest.Expect(t, "the exit status of "+p.Name, must.Get(p.Wait())(t), 0)
	}
}
