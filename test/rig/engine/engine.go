//go:build linux

// Package engine runs a real container engine for tests and benchmarks, with a registry, a Git
// server and a few small images. A program first has itself run again in namespaces of its own:
//
//	if !engine.Isolated() {
//		return engine.RunIsolated(engine.Docker, bin, os.Args[1:]...)
//	}
//	e, err := engine.Start()
//
// There it has no route to anything else, sees no other engine, and may change /etc and /var.
package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/moby/client"

	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
)

// A Kind names an engine.
type Kind string

// The engines.
const (
	Docker Kind = "docker"
	Podman Kind = "podman"
)

func (k Kind) program() string {
	if k == Docker {
		return "dockerd"
	}
	return string(k)
}

const (
	socket = "/run/engine.sock"
	// Address is the engine's DOCKER_HOST.
	Address = "unix://" + socket
	// serverUser runs warrend.
	serverUser = 65534
)

// An Engine is a running engine and the network around it.
type Engine struct {
	Kind   Kind
	Client *client.Client
	// Lab has the address of the engine's machine on its local network.
	Lab *netlab.Lab
	// Outside is another machine on that network. It serves DNS, Registry and GitHost.
	Outside *netlab.Host
	// GitKey is the file of a private key that GitHost accepts over SSH.
	GitKey string

	rig     *rig.Rig
	daemon  *rig.Process
	gitRoot string
}

// Start starts the engine that RunIsolated was given, and loads the images. Call it once.
// Everything ends with the process.
func Start() (e *Engine, err error) {
	if !Isolated() {
		return nil, errors.New("an engine needs a process that was started by engine.RunIsolated")
	}
	e = &Engine{Kind: Kind(os.Getenv(kindVariable))}
	if e.rig, err = rig.New(os.Getenv("WARREN_BIN")); err != nil {
		return nil, err
	}
	if e.Client, err = client.New(client.WithHost(Address)); err != nil {
		return nil, err
	}
	for _, step := range []func() error{e.startOutside, e.configure, e.startDaemon, e.loadImages} {
		if err := step(); err != nil {
			return nil, fmt.Errorf("starting %s: %w\n%s", e.Kind, err, e.Logs(20))
		}
	}
	return e, nil
}

// Logs returns the last lines that the engine and the servers wrote.
func (e *Engine) Logs(lines int) string { return e.rig.Logs(lines) }

// configure chooses what works without systemd, and under a hard limit on files and processes.
func (e *Engine) configure() error {
	return writeFiles("/etc/containers", map[string]string{
		"policy.json": `{"default": [{"type": "insecureAcceptAnything"}]}`,
		"storage.conf": `[storage]
			driver = "overlay"
			graphroot = "/var/lib/containers/storage"
			runroot = "/run/containers/storage"`,
		"containers.conf": `[containers]
			default_ulimits = ["nofile=4096:4096", "nproc=16384:16384"]
			log_driver = "k8s-file"
			[engine]
			runtime = "runc"
			cgroup_manager = "cgroupfs"
			events_logger = "file"`,
	})
}

func (e *Engine) startDaemon() (err error) {
	args := []string{"--host", Address, "--storage-driver", "overlay2", "--exec-opt", "native.cgroupdriver=cgroupfs", "--shutdown-timeout", "1"}
	if e.Kind == Podman {
		args = []string{"system", "service", "--time", "0", Address}
	}
	if e.daemon, err = e.rig.Start(rig.Command{Program: e.Kind.program(), Args: args}); err != nil {
		return err
	}
	return rig.Poll(rig.Timeout, func() error {
		if _, err := e.Client.Ping(context.Background(), client.PingOptions{NegotiateAPIVersion: true}); err != nil {
			return errors.Join(err, e.daemon.Alive())
		}
		return errors.Join(os.Chown(socket, 0, serverUser), os.Chmod(socket, 0o660)) //nolint:gosec // The server's group may use it.
	})
}

// Restart ends every container and the engine, as a reboot does, and starts the engine again.
// No other test may be running.
func (e *Engine) Restart() error {
	if e.Kind == Podman { // Its containers do not depend on its service.
		e.daemon.Kill()
		for _, args := range [][]string{{"unpause", "--all"}, {"kill", "--all"}} {
			if _, err := e.rig.Run(rig.Command{Program: "podman", Args: args}); err != nil {
				return err
			}
		}
		_ = os.Remove(socket) // If it is still there, the service says so.
	} else if err := e.daemon.Stop(syscall.SIGTERM); err != nil {
		return err
	}
	return e.startDaemon()
}

// Command returns the command for `docker args...`, or for `podman args...`.
func (e *Engine) Command(args ...string) rig.Command {
	if e.Kind == Podman {
		return rig.Command{Program: "podman", Args: args}
	}
	return rig.Command{Program: "docker", Args: args, Env: []string{"DOCKER_HOST=" + Address, "DOCKER_BUILDKIT=0"}}
}

// Output runs Command, which must succeed, and returns its output without the space around it.
func (e *Engine) Output(args ...string) (string, error) {
	out, err := e.rig.Output(e.Command(args...))
	return strings.TrimSpace(out), err
}

// Up starts a `warrend up` that uses the engine, and is not root. Files that its flags name must
// be readable by anyone. Several may share the engine.
func (e *Engine) Up(r *rig.Rig, flags ...string) (*rig.Installation, error) {
	site, err := r.NewSite(30)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.Chmod(r.Dir, 0o711), os.Chown(site.Dir, serverUser, serverUser)); err != nil { //nolint:gosec // The server passes through it.
		return nil, err
	}
	id := fmt.Sprint(serverUser)
	host := rig.Host{Prefix: []string{"setpriv", "--reuid", id, "--regid", id, "--clear-groups", "env", "DOCKER_HOST=" + Address}}
	in, err := r.Up(rig.Options{Host: host, Site: site, Flags: slices.Concat([]string{"--runtime", "docker"}, flags)})
	if in != nil {
		in.CLI = r.CLI(rig.Host{}, site.Config)
	}
	return in, err
}

// writeFiles writes files that anyone can read, and run if they start with #!.
func writeFiles(dir string, files map[string]string) error {
	for name, text := range files {
		path, mode := filepath.Join(dir, name), os.FileMode(0o644)
		if strings.HasPrefix(text, "#!") {
			mode = 0o755
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), mode)); err != nil { //nolint:gosec // They hold no secrets.
			return err
		}
	}
	return nil
}
