package test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestAccessLog(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "access.log")
	in := up(t, "--access-log", file)
	w := in.expose(echoService(t), privateHTTP("web", serveText(t, "web")))
	token := in.token("user", "alice")

	must.Do(t, in.get(w.url("web")+"/allowed%0A%22?key=secret", "Warren-Token", token).hasStatus(http.StatusOK))
	must.Do(t, in.get(w.url("web")+"/denied").hasStatus(http.StatusUnauthorized))
	dialEcho(t, w.addr("echo")).Close()

	var log []byte
	for _, values := range [][]string{{"/allowed", ":200", `"alice"`, `"web"`, "127.0.0.1"}, {"/denied", ":401"}, {`"echo"`, w.name, "127.0.0.1"}} {
		rigtest.Eventually(t, func() (err error) {
			log, err = os.ReadFile(file)
			for line := range strings.Lines(string(log)) {
				if containsAll(line, values) {
					return nil
				}
			}
			return errors.Join(err, fmt.Errorf("no line has all of %q:\n%s", values, log))
		})
	}
	for line := range strings.Lines(string(log)) {
		if !json.Valid([]byte(line)) || strings.Contains(line, token) || strings.Contains(line, w.agentToken) {
			t.Errorf("this line is not JSON, or has a token: %s", line)
		}
	}
	rigtest.Expect(t, "the requests in the server's own log", len(in.entry.Lines("/denied")), 0)
}

func containsAll(line string, values []string) bool {
	for _, value := range values {
		if !strings.Contains(line, value) {
			return false
		}
	}
	return true
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	in := up(t, "--log-format", "json")
	g := in.entry
	_, err := g.AdminGet("/healthz")
	must.Do(t, err)
	must.Do(t, g.WaitMetric(1, "warren_controlplane_leader"))

	w := in.expose(echoService(t), publicHTTP("web", serveHTTP(t, mirror)))
	conn, socket := dialEcho(t, w.addr("echo")), in.webSocket(w.url("web"))
	must.Do(t, g.WaitMetric(1, "warren_gateway_agents", "transport=websocket"))
	must.Do(t, g.WaitMetric(1, "warren_gateway_connections", "protocol=tcp"))
	must.Do(t, g.WaitMetric(1, "warren_gateway_connections", "protocol=http"))

	conn.Close()
	socket.Close()
	must.Do(t, g.WaitMetric(0, "warren_gateway_connections"))
	in.stop(w.agent)
	must.Do(t, g.WaitMetric(0, "warren_gateway_agents"))

	// They are for the admin port alone.
	got := in.get("http://" + g.Addr(g.HTTPPort) + "/metrics")
	must.Do(t, got.err)
	rigtest.Expect(t, "serving metrics to users", strings.Contains(got.body, "go_goroutines"), false)

	in.stop(g.Process)
	for _, line := range g.Lines() {
		// The link is printed for a person, and is a secret that no log may hold.
		link := strings.HasPrefix(line, "To sign in") || strings.HasPrefix(line, "http://")
		if !link && !json.Valid([]byte(line)) {
			t.Errorf("with --log-format json this was logged: %s", line)
		}
	}
}
