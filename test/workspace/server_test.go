//go:build e2e && linux

package workspace

import (
	"testing"

	"github.com/warren-rde/warren/internal/setup"
)

// It has the tag because it waits for 10 seconds.
func TestServerInPostStartCommand(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.env = []string{setup.MetadataVariable + `={"postStartCommand": "until [ -e ~/stop ]; do sleep 0.1; done; exit 4", "postAttachCommand": "echo yes >~/attached"}`}
	b.expect(b.start(), setup.Done, "postStartCommand is still running")
	b.sh(">~/stop")
	b.awaitFile(".home/attached", "yes")
	b.expect(b.awaitStatus(func(s setup.Status) bool { return s.State != setup.Done }), setup.Failed, "ended with status 4")
}
