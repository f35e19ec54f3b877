package supervise

import (
	"os"
	"os/exec"
	"slices"
	"strings"
)

// Environ returns this process's environment without the agent's token.
func Environ() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return strings.EqualFold(name, "WARREN_TOKEN") || strings.EqualFold(name, "WARREN_TOKEN_FILE")
	})
}

// StartOther starts a child that is not supervised, and that must not be taken for an orphan.
func StartOther(cmd *exec.Cmd) error { return startChild(cmd) }

// WaitOther waits for such a child, and leaves the outcome in cmd.
func WaitOther(cmd *exec.Cmd) { waitChild(cmd) }
