package harness

import (
	"os"

	"github.com/warren-rde/warren/test/rig/engine"
)

// WithEngine calls run with a Docker engine of its own. For that it has this program run the suite
// again in new namespaces, where engine.Isolated is true.
func (b *Bench) WithEngine(run func(*engine.Engine)) {
	if engine.Isolated() {
		if e, err := engine.Start(); b.Check("starting the engine", err) {
			run(e)
		}
	} else if err := engine.Check(engine.Docker); err != nil {
		b.Paragraph("Skipped: %v.", err)
	} else {
		os.Setenv(onlySuite, b.suite)
		defer os.Unsetenv(onlySuite)
		b.Check("the suite stopped", engine.RunIsolated(engine.Docker, b.Bin, os.Args[1:]...))
	}
}
