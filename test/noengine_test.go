package test

import (
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// Tests, benchmarks and the soak all start their servers through the rig, and must leave the machine's engine alone.
func TestRigLooksForNoEngine(t *testing.T) {
	t.Parallel()
	r := rigtest.New(t)
	socket := filepath.Join(r.Dir, "engine.sock")
	engine := must.Get(net.ListenUnix("unix", &net.UnixAddr{Name: socket}))(t)
	defer engine.Close()
	must.Get(r.Up(rig.Options{Host: rig.Host{Prefix: []string{"env", "DOCKER_HOST=unix://" + socket}}}))(t)
	must.Do(t, engine.SetDeadline(time.Now().Add(100*time.Millisecond)))
	if _, err := engine.Accept(); err == nil {
		t.Error("the server has dialled the engine")
	}
}
