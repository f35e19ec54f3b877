package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/warren-rde/warren/agent/internal/sharedir"
	"github.com/warren-rde/warren/internal/setup"
)

// Install copies this program, and the warren-workspace that is beside it, into a share directory.
// The agent and the workload may be running.
func Install(dir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	workspace := filepath.Join(filepath.Dir(self), path.Base(setup.Program))
	if _, err := os.Stat(workspace); err != nil {
		return fmt.Errorf("warren-workspace must be beside this program: %w", err)
	}
	err = os.MkdirAll(dir, 0o755) //nolint:gosec // The workload may run as any user.
	if err == nil {
		err = sharedir.CopyProgram(workspace, filepath.Join(dir, filepath.Base(workspace)))
	}
	if err == nil {
		err = sharedir.CopyProgram(self, filepath.Join(dir, "warren-agent"))
	}
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("user %d must be able to write %s: %w", os.Geteuid(), dir, err)
	}
	return err
}
