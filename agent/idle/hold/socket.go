package hold

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"github.com/warren-rde/warren/agent/internal/sharedir"
)

// maxIdenticalAgents bounds the agents that one user starts in exactly the same way.
const maxIdenticalAgents = 64

func privateDir() string {
	return filepath.Join(os.TempDir(), "warren-agent-"+strconv.Itoa(max(os.Getuid(), 0)))
}

// listenPrivate names the socket after a hash of how the agent was started. Holds then find it
// again after a restart, and never find another workload's instead.
func listenPrivate() (net.Listener, error) {
	dir := privateDir()
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	if err := checkPrivate(dir); err != nil {
		return nil, err
	}
	cwd, _ := os.Getwd() // The rest of the identity is enough without it.
	identity := append([]string{cwd}, os.Args...)
	for _, name := range []string{"WARREN_SERVER", "WARREN_TOKEN", "WARREN_TOKEN_FILE", "WARREN_WORKLOAD"} {
		identity = append(identity, os.Getenv(name))
	}
	for n := range maxIdenticalAgents {
		sum := sha256.Sum256(fmt.Appendf(nil, "%q %d", identity, n))
		if listener, err := sharedir.TakeOver(filepath.Join(dir, fmt.Sprintf("%x.sock", sum[:6]))); !errors.Is(err, sharedir.ErrInUse) {
			return listener, err
		}
	}
	return nil, fmt.Errorf("%d agents like this one are running already", maxIdenticalAgents)
}

func listenShared(dir string) (net.Listener, error) {
	listener, err := sharedir.Listen(filepath.Join(dir, sharedSocket))
	if err != nil {
		return nil, err
	}
	if err := install(dir); err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

// install copies this program into dir.
func install(dir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	path := filepath.Join(dir, "warren-agent")
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	return sharedir.CopyProgram(self, path)
}

// findSocket returns the socket of the agent that this process belongs to. A socket that is named
// but does not answer is returned too, because holding some other workload would be wrong.
func findSocket() (string, error) {
	if path := os.Getenv(socketVariable); path != "" {
		return path, nil
	}
	if self, err := os.Executable(); err == nil {
		if self, err = filepath.EvalSymlinks(self); err == nil {
			path := filepath.Join(filepath.Dir(self), sharedSocket)
			if _, err := os.Stat(path); err == nil {
				return path, nil
			}
		}
	}

	dir := privateDir()
	if err := checkPrivate(dir); err != nil && !errors.Is(err, os.ErrNotExist) {
		return "", err
	}
	entries, _ := os.ReadDir(dir) // It is missing if no agent has ever run.
	var live []string
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); sharedir.IsListening(path) {
			live = append(live, path)
		}
	}
	switch len(live) {
	case 0:
		return "", errors.New("found no running agent: use this inside a workload, or set " + socketVariable + " to its agent's socket")
	case 1:
		return live[0], nil
	}
	return "", fmt.Errorf("found %d running agents: set %s to one of %s", len(live), socketVariable, strings.Join(live, ", "))
}
