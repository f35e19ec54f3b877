// Package docker is the Runtime on one machine. It runs workloads on a Docker engine, or on Podman
// through its compatible socket.
//
// A workload is built like a pod. The agent's container owns the network namespace, and the others
// join it. No container has a restart policy, because the engine would then run a user's code before
// the egress rules are in place. Instead, one worker for each workload compares what the engine has
// with what is wanted, whenever either changes. All that must last is in the objects' labels.
package docker

import (
	"context"
	"encoding/hex"
	"log/slog"
	"net/netip"
	"os"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
)

// Name is the value of runtime.Annotation on the RDEAgents that this Runtime runs.
const Name = "docker"

const unit = "container"

// Config configures a Runtime.
type Config struct {
	// Optional says that the Runtime takes on no workload until an engine has answered.
	Optional bool
	// DataDir is the server's data directory.
	DataDir string
	// AgentImage has /warren-agent and /warren-workspace. By default the Runtime makes an image of
	// the programs beside this one.
	AgentImage string
	// Subnet is divided among the workloads' networks. It is optional.
	Subnet netip.Prefix
	// AllowEgress are further networks that every workload may reach.
	AllowEgress []netip.Prefix
	// HostPorts are the gateway's, which workloads may reach on this machine.
	HostPorts []uint16
	Logger    *slog.Logger
}

// Runtime implements runtime.Runtime.
type Runtime struct {
	config Config
	// sockets are where an engine is looked for, if nothing names one.
	sockets []string
	// installation is set before any object is looked at.
	installation string

	// connecting lets one goroutine at a time look for the engine.
	connecting sync.Mutex

	mu sync.Mutex
	// engine is nil until one has answered, and then stays the same.
	engine *engine
	// away says why the engine's events are not being followed, or is nil.
	away error
	// term is nil outside Watch.
	term    *term
	workers map[types.NamespacedName]*worker
	// usage has the bytes in each volume, by its name, as last measured.
	usage map[string]int64
}

// New returns a Runtime, which the caller must close. An engine that does not answer is no error,
// because it may start later than the server does.
func New(ctx context.Context, config Config) (*Runtime, error) {
	return newRuntime(ctx, config, usualSockets(os.Getenv("XDG_RUNTIME_DIR")))
}

func newRuntime(ctx context.Context, config Config, sockets []string) (*Runtime, error) {
	r := &Runtime{config: config, sockets: sockets, workers: map[types.NamespacedName]*worker{}}
	switch _, err := r.connect(ctx); {
	case err == nil:
	case config.Optional:
		config.Logger.Info("running no containers until an engine answers", "reason", err)
	case isUnusable(err):
		return nil, err
	default:
		config.Logger.Warn("waiting for the container engine", "error", err)
	}
	return r, nil
}

// Identify derives the installation's label from one of its secrets. A container inherits the labels
// of its image, so the value must be one that no image's author can know.
func (r *Runtime) Identify(secret []byte) { r.installation = hex.EncodeToString(secret[:12]) }

// Close ends the pulls and builds that are in progress. The workloads run on.
func (r *Runtime) Close() error {
	e := r.knownEngine()
	if e == nil {
		return nil
	}
	e.images.Close()
	return e.Close()
}

func manages(agent *crds.RDEAgent) bool {
	return agent != nil && agent.Spec.WorkloadContainer != nil && agent.Annotations[runtime.Annotation] == Name
}

// Traits implements runtime.Runtime.
func (r *Runtime) Traits(agent *crds.RDEAgent) runtime.Traits {
	switch {
	case manages(agent):
		return runtime.Traits{Name: Name, Managed: true, Unit: unit, Freezes: true, Builds: true, KeepsContainer: true}
	case r.config.Optional && r.knownEngine() == nil:
		return runtime.External{}.Traits(agent)
	case agent.Spec.WorkloadContainer == nil:
		return runtime.Traits{Name: Name, NotRunning: errNoContainer}
	}
	return runtime.Traits{Name: Name, NotRunning: errNotTakenOver}
}

// Available implements runtime.Runtime.
func (r *Runtime) Available(ctx context.Context) error {
	_, err := r.connect(ctx)
	return err
}
