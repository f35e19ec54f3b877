package docker

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/container"

	"github.com/warren-rde/warren/test/must"
)

// serveEngine answers on a socket as much as Warren asks before it chooses an engine.
func serveEngine(t *testing.T, socket, platform string) (stop func()) {
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { //nolint:gosec // Only the test dials it.
		w.Header().Set("Api-Version", "1.52")
		fmt.Fprintf(w, `{"Platform": {"Name": %q}}`, platform)
	})}
	listener := must.Get(net.Listen("unix", socket))(t)
	go func() { _ = server.Serve(listener) }()
	stop = func() { listener.Close(); server.Close() }
	t.Cleanup(stop)
	return stop
}

func TestFindingTheEngine(t *testing.T) {
	t.Setenv("DOCKER_HOST", "")
	t.Setenv("DOCKER_CERT_PATH", "")
	dir, dataDir := t.TempDir(), t.TempDir()
	socket := func(name string) string { return filepath.Join(dir, name) }
	sockets := []string{socket("a"), socket("dead"), socket("desktop"), socket("b")}
	start := func() *Runtime {
		r := must.Get(newRuntime(t.Context(), Config{Optional: true, DataDir: dataDir, Logger: slog.New(slog.DiscardHandler)}, sockets))(t)
		t.Cleanup(func() { r.Close() })
		return r
	}
	expect := func(what string, r *Runtime, want string) {
		t.Helper()
		got := fmt.Sprint(r.Available(t.Context()))
		if got == "<nil>" {
			got = "using " + r.knownEngine().DaemonHost()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", what, got, want)
		}
	}

	r := start()
	expect("with no socket", r, "found no socket")
	must.Do(t, os.WriteFile(socket("dead"), nil, 0o600))
	serveEngine(t, socket("desktop"), "Docker Desktop 4.40")
	expect("with none that will do", r, "does not answer")
	stop := serveEngine(t, socket("b"), "Docker Engine")
	expect("with an engine that starts later", r, "using unix://"+socket("b"))

	serveEngine(t, socket("a"), "Docker Engine")
	expect("after a restart, with another engine before it", start(), "using unix://"+socket("b"))
	stop()
	expect("after a restart, with only the other engine", start(), "does not answer")
	t.Setenv("DOCKER_HOST", "unix://"+socket("a"))
	expect("with DOCKER_HOST", start(), "using unix://"+socket("a"))
}

func TestUsualSockets(t *testing.T) {
	want := []string{"/var/run/docker.sock", "/run/user/7/docker.sock", "/run/user/7/podman/podman.sock", "/run/podman/podman.sock"}
	if got := usualSockets("/run/user/7"); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := usualSockets(""); !slices.Equal(got, []string{want[0], want[3]}) {
		t.Errorf("without a runtime directory, got %v", got)
	}
}

func TestLimitsThatTheEngineLeftOut(t *testing.T) {
	c := &containerState{labels: map[string]string{roleLabel: roleWorkload}, limits: limits(podOf(t, "", "").workload().Resources)}
	if problem := (containers{c}).unlimited(); problem != nil {
		t.Errorf("with all limits, got %v", problem)
	}
	c.limits = container.Resources{Memory: c.limits.Memory}
	if problem := (containers{c}).unlimited(); problem == nil || !strings.Contains(problem.Error(), "the CPU and processes of") {
		t.Errorf("with only a limit on memory, got %v", problem)
	}
}
