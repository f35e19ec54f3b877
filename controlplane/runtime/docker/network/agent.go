package network

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/warren-rde/warren/internal/dial"
)

// An agent reaches the gateway by a Unix socket, which works whatever the gateway binds and needs no
// hole in the rules. Its container mounts the socket's directory, and so finds each new socket.
const (
	socketDir      = "agents"
	socketName     = "gateway.sock"
	socketMountDir = "/run/warren-gateway"
)

// Check says why workloads cannot run on an engine, if they cannot. They need the engine to share
// this machine's kernel, files and addresses.
func Check(engine *client.Client, version client.ServerVersionResult) error {
	const advice = `run warrend on the engine's own Linux machine, or use "warren expose"`
	if runtime.GOOS != "linux" {
		return errors.New("the engine's containers run in a virtual machine, from which they cannot reach warrend; " + advice)
	}
	if host, err := url.Parse(engine.DaemonHost()); err != nil || host.Scheme != "unix" && !dial.IsLoopback(host) {
		return fmt.Errorf("the engine at %s is on another machine; %s", engine.DaemonHost(), advice)
	}
	if strings.Contains(version.Platform.Name, "Docker Desktop") {
		return errors.New("the containers of Docker Desktop run in a virtual machine, from which they cannot reach warrend; install Docker Engine or Podman")
	}
	return nil
}

// SocketPath returns the path of the socket that Listen opens.
func SocketPath(dataDir string) string { return filepath.Join(dataDir, socketDir, socketName) }

// Listen opens the gateway's socket for agents. The caller must hold the data directory's lock.
func Listen(dataDir string) (_ net.Listener, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("opening the socket for containers' agents: %w", err)
		}
	}()
	// An agent may be any user. It needs a token, and only the data directory's owner can get here.
	path := filepath.Join(dataDir, socketDir)
	if err := errors.Join(os.MkdirAll(path, 0o700), os.Chmod(path, 0o755)); err != nil { //nolint:gosec // See above.
		return nil, err
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	path = SocketPath(dataDir)
	_ = os.Remove(path) // The last run has left it. If it is still there, listening fails.

	// A socket's path has at most 107 bytes, and a data directory's may have more.
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName)})
	if err != nil {
		return nil, err
	}
	l.SetUnlinkOnClose(false)
	if err := os.Chmod(path, 0o666); err != nil { //nolint:gosec // See above.
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// AgentAccess returns the flags and the mount with which an agent reaches the socket of Listen.
// No other container may have that mount.
func AgentAccess(dataDir string) ([]string, mount.Mount) {
	dir, _ := filepath.Abs(filepath.Join(dataDir, socketDir)) // If it fails, the engine refuses the mount.
	return []string{"--server", "ws://localhost/ws", "--server-socket", socketMountDir + "/" + socketName},
		mount.Mount{Type: mount.TypeBind, Source: dir, Target: socketMountDir, ReadOnly: true}
}
