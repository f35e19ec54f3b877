package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/moby/moby/client"

	"github.com/warren-rde/warren/controlplane/runtime/docker/image"
	"github.com/warren-rde/warren/controlplane/runtime/docker/network"
)

const (
	pingTimeout = 10 * time.Second
	// engineFile, in the data directory, has the address of the engine that was last used. After
	// a reboot another one might answer sooner, and would have none of the workloads' volumes.
	engineFile = "container-engine"
)

// An engine is a client, with the parts that depend on it.
type engine struct {
	*client.Client
	podman   bool
	networks *network.Networks
	images   *image.Images
	// pullingAgent lets one worker at a time ask for --agent-image.
	pullingAgent sync.Mutex
}

// An unusableError says that an engine cannot run workloads, however long one waits.
type unusableError struct{ error }

func isUnusable(err error) bool { return errors.As(err, new(unusableError)) }

func (r *Runtime) knownEngine() *engine {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.engine
}

// connect returns the engine if it answers now.
func (r *Runtime) connect(ctx context.Context) (*engine, error) {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if e := r.knownEngine(); e != nil {
		return e, ping(ctx, e.Client)
	}
	r.connecting.Lock()
	defer r.connecting.Unlock()
	if e := r.knownEngine(); e != nil {
		return e, nil
	}
	var first error
	for _, host := range r.candidates() {
		e, err := r.open(ctx, host)
		if err != nil {
			first = cmp.Or(first, err)
			continue
		}
		if err := os.WriteFile(filepath.Join(r.config.DataDir, engineFile), []byte(host+"\n"), 0o600); err != nil {
			r.config.Logger.Warn("cannot record which container engine is in use", "error", err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.engine = e
		return e, nil
	}
	return nil, cmp.Or(first, errors.New("this server has no container engine: it found no socket of Docker or Podman, and DOCKER_HOST is not set"))
}

func (r *Runtime) recordedHost() string {
	text, _ := os.ReadFile(filepath.Join(r.config.DataDir, engineFile)) // There is none at first.
	return strings.TrimSpace(string(text))
}

// usualSockets returns those of Docker and Podman, as root and as the user who has this runtime directory.
func usualSockets(runtimeDir string) []string {
	paths := []string{"/var/run/docker.sock"}
	if runtimeDir != "" {
		paths = append(paths, filepath.Join(runtimeDir, "docker.sock"), filepath.Join(runtimeDir, "podman/podman.sock"))
	}
	return append(paths, "/run/podman/podman.sock")
}

// candidates returns the addresses to try.
func (r *Runtime) candidates() (hosts []string) {
	if host := cmp.Or(os.Getenv(client.EnvOverrideHost), r.recordedHost()); host != "" {
		return []string{host}
	}
	for _, path := range r.sockets {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			hosts = append(hosts, "unix://"+path)
		}
	}
	return hosts
}

func ping(ctx context.Context, c *client.Client) error {
	if _, err := c.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true}); err != nil {
		return fmt.Errorf("the container engine does not answer: %w", err)
	}
	return nil
}

func (r *Runtime) open(ctx context.Context, host string) (_ *engine, err error) {
	// Podman names itself in a header. Asking for its version has it run the package manager, which can take many seconds.
	var podmanVersion atomic.Pointer[string]
	notePodman := func(response *http.Response) {
		if version := response.Header.Get("Libpod-Api-Version"); version != "" {
			podmanVersion.Store(&version)
		}
	}
	// Docker stops its containers after it has closed its socket, but goes on serving the connections that it has.
	// Starting a container again on one of those would damage the engine's records of it.
	noReuse := client.WithHTTPHeaders(map[string]string{"Connection": "close"})
	c, err := client.New(client.WithTLSClientConfigFromEnv(), client.WithHost(host), client.WithHTTPResponseHook(notePodman), noReuse)
	if err != nil {
		return nil, unusableError{fmt.Errorf("%q is not the address of a container engine: %w", host, err)}
	}
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	if err := ping(ctx, c); err != nil {
		return nil, err
	}
	e := &engine{Client: c, podman: podmanVersion.Load() != nil}
	var version client.ServerVersionResult
	if e.podman {
		version.Version = *podmanVersion.Load()
	} else if version, err = c.ServerVersion(ctx, client.ServerVersionOptions{}); err != nil {
		return nil, fmt.Errorf("asking the container engine for its version: %w", err)
	}
	if err := network.Check(c, version); err != nil {
		return nil, unusableError{err}
	}
	e.networks = network.New(network.Config{Engine: c, Pool: r.config.Subnet, Allow: r.config.AllowEgress, HostPorts: r.config.HostPorts})
	e.images = image.New(image.Config{Engine: c, Podman: e.podman, Networks: e.networks, Changed: r.imageChanged})
	r.config.Logger.Info("found a container engine", "address", host, "version", version.Version, "podman", e.podman)
	return e, nil
}

// agentImageJob is the name under which --agent-image is pulled for all workloads.
const agentImageJob = "warren-agent-image"

// agentImage returns the image with Warren's programs. The result changes whenever they do.
func (r *Runtime) agentImage(ctx context.Context, e *engine) (string, error) {
	if r.config.AgentImage == "" {
		return e.images.Own(ctx)
	}
	e.pullingAgent.Lock()
	defer e.pullingAgent.Unlock()
	images, err := e.images.Prepare(ctx, image.Request{Workload: agentImageJob, Images: []image.Source{{Name: r.config.AgentImage}}})
	if err != nil {
		return "", err
	}
	return images[0].ID, nil
}

// imageChanged wakes the workers that may be waiting for a pull or a build.
func (r *Runtime) imageChanged(job string) {
	r.eachWorker(func(w *worker) {
		if job == w.prefix || job == agentImageJob {
			w.wake()
		}
	})
}
