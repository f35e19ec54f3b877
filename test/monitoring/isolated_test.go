//go:build e2e && linux

package monitoring

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/warren-rde/warren/test/netlab"
)

// TestMain runs this program again in an empty network namespace, which is all
// that the node daemon attaches to.
func TestMain(m *testing.M) {
	var err error
	if !netlab.Isolated() || os.Getenv(netlab.ProgramsVariable) == "" {
		if err = netlab.Check(); err == nil {
			err = netlab.RunWithPrograms("test/core/controller")
		}
	} else if err = exec.Command("ip", "link", "set", "lo", "up").Run(); err == nil {
		m.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
