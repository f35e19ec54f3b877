//go:build e2e && linux

package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
)

func TestMain(m *testing.M) {
	if isCommand() {
		main()
	}
	m.Run()
}

// Half a minute has every kind of traffic and fault, but is too short to judge levels.
func TestShortSoak(t *testing.T) {
	o := options{duration: 30 * time.Second, seed: 1, logs: t.TempDir()}
	if err := must.Try(func(steps must.TB) { run(t.Context(), steps, o, t.Output()) }); err != nil {
		t.Error(err)
		for _, name := range []string{"events.log", "programs.log"} {
			log, _ := os.ReadFile(filepath.Join(o.logs, name)) // The run may not have got that far.
			t.Logf("%s:\n%s", name, log)
		}
	}
}
