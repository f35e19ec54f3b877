package hold

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"
)

const (
	// maxPath is the longest socket path that every system takes.
	maxPath = 103
	// maxIdenticalAgents bounds the agents that one user starts in exactly the same way.
	maxIdenticalAgents = 64
)

var errInUse = errors.New("another agent is using it")

// listen takes over a socket that a killed agent has left at path.
func listen(path string) (net.Listener, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if len(path) > maxPath {
		return nil, fmt.Errorf("%s is longer than the %d bytes that a socket's path may have", path, maxPath)
	}
	if isListening(path) {
		return nil, errInUse
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	return net.Listen("unix", path)
}

func isListening(path string) bool {
	conn, err := net.DialTimeout("unix", path, time.Second) //nolint:gosec // A local socket that the user chose.
	if err == nil {
		conn.Close()
	}
	return err == nil
}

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
		if listener, err := listen(filepath.Join(dir, fmt.Sprintf("%x.sock", sum[:6]))); !errors.Is(err, errInUse) {
			return listener, err
		}
	}
	return nil, fmt.Errorf("%d agents like this one are running already", maxIdenticalAgents)
}

func listenShared(dir string) (net.Listener, error) {
	listener, err := listen(filepath.Join(dir, sharedSocket))
	if err != nil {
		return nil, err
	}
	//nolint:gosec // The workload may run as any user.
	if err := errors.Join(os.Chmod(listener.Addr().String(), 0o666), install(dir)); err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

// install copies this program into dir. Renaming leaves a running copy intact.
func install(dir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	from, err := os.Open(self)
	if err != nil {
		return err
	}
	defer from.Close()

	path := filepath.Join(dir, "warren-agent")
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	// The temporary file has a fixed name, so that interrupted copies do not pile up.
	temp := filepath.Join(dir, ".warren-agent.new")
	os.Remove(temp)
	to, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(temp)
	_, err = io.Copy(to, from)
	if err := errors.Join(err, to.Chmod(0o755), to.Close()); err != nil {
		return err
	}
	return os.Rename(temp, path)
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
		if path := filepath.Join(dir, entry.Name()); isListening(path) {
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
