package xds

import (
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

const (
	envoyChanges = 50
	// envoyIP is not a gateway's, as both listen on the same ports.
	envoyIP = "127.0.0.2"
)

// envoys are named for the variant of the protocol, as envoy-bootstrap calls it.
var envoys = []string{"envoy-delta", "envoy-sotw"}

func envoyVersion() (string, error) {
	program, err := rig.FindEnvoy()
	if err != nil {
		return "", err
	}
	out, err := exec.Command(program, "--version").Output()
	_, version, _ := strings.Cut(string(out), "version:")
	return "`" + strings.TrimSpace(version) + "`", err
}

// measureListeners measures what does grow in Envoy's configuration. It has nothing
// for an HTTP service, but a listener for each TCP service.
func measureListeners(b *harness.Bench, envoys []string) {
	b.Paragraph("Another installation has %d public TCP services, each a listener in Envoy. A change moves one more to a new port, "+
		"and is timed until a connection to Envoy on that port has carried a message to the backend and back.", b.XDSListeners)
	var table report.Table
	b.Trial(func(t *harness.Trial) {
		in := &installation{LargeInstallation: t.InstallLarge(b.XDSListeners + len(envoys)*envoyChanges), t: t}
		in.Grow(b.XDSListeners, func(n int) []crds.Service { return []crds.Service{in.tcpService(n)} })
		for _, envoy := range envoys {
			in.measureEnvoy(envoy, b.XDSListeners, in.changeTCP, table.Column(envoy))
		}
	})
	b.Print(&table)
}

func (in *installation) measureEnvoy(name string, tcpServices int, do change, out report.Column) {
	t := in.t
	envoy := must.Get(t.NewEnvoy(in.CLI, envoyIP, "--xds", strings.TrimPrefix(name, "envoy-")))(t)
	began := time.Now()
	must.Do(t, envoy.Start())
	defer envoy.Kill()
	must.Do(t, harness.PollEvery(harness.PollPause, envoy.Ready))
	took := time.Since(began)

	// Envoy is also ready once it has given up waiting for its configuration.
	active, err := envoy.Sum(`^listener_manager\.total_listeners_active$`)
	if want := tcpServices + 2; err == nil && active < want { // HTTP and HTTPS are the two.
		err = fmt.Errorf("ready with %d of %d listeners", active, want)
	}
	out.Add(report.Cost("from start until ready", "s"), took.Seconds(), err)
	time.Sleep(harness.Settle)
	out.Add(report.Cost("memory when ready", "MB"), t.Usage(envoy.Process).Memory/1e6)

	in.timeChanges(envoyChanges, do, envoyIP, out)
	out.Add(report.Cost("memory after the changes", "MB"), t.Usage(envoy.Process).Memory/1e6)
	if rejected := must.Get(envoy.Sum(`\.update_rejected$`))(t); rejected > 0 {
		t.Fatalf("%s rejected %d updates", name, rejected)
	}
}
