// Package kube is the Runtime on Kubernetes, also called the operator. It keeps one pod for each
// RDEAgent that has a workloadContainer, and one Service with all RDEAgents' public ports.
package kube

import (
	"context"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/warren-rde/warren/controlplane/runtime"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/crds"
)

const unit = "pod"

// Config configures a Runtime. It must be the same on all replicas.
type Config struct {
	Installation kubestore.Installation

	// AgentImage has /warren-agent, a static program.
	AgentImage string
	// ServerURL is where agents connect unless their RDEAgent says otherwise.
	ServerURL string
	// PodDefaults, if set, is a partial pod template in JSON that is laid over
	// every pod before the RDEAgent's own podTemplate.
	PodDefaults []byte
	// IsolatePods gives each pod a NetworkPolicy that admits nothing, and lets it reach only
	// Resolvers, the gateways, its namespace's other programs, public addresses and AllowEgress.
	IsolatePods bool
	Resolvers   []netip.Addr
	AllowEgress []netip.Prefix
	// CheckIsolation says that a NetworkPolicy closes the gateways' mesh ports to this process. If
	// the process reaches one anyway, the cluster enforces no policies.
	CheckIsolation bool
	// ReservedSecrets are those in the installation's namespace that Warren uses and has not made.
	ReservedSecrets []string
	// PublicService, if set, is the Service to keep in the installation's
	// namespace, with every assigned TCP port added to its own. Its name is by
	// default the installation's, with "-public".
	PublicService *corev1.Service

	// AdmitToken makes gateways accept a token from the RDEAgent's Secret in place of the last one,
	// or with "" accept none. It writes nothing if they do so already. It fails with
	// kubestore.ErrTokenRevoked for a token that has been revoked.
	AdmitToken func(ctx context.Context, agent *crds.RDEAgent, token string) error

	// ca comes from the Term.
	ca []byte
	// Tests set these in place of defaultSecretGrace and defaultNetworkInterval.
	secretGrace, networkInterval time.Duration
}

// Runtime implements runtime.Runtime.
type Runtime struct {
	config Config
	apps   appsclient.AppsV1Interface
	core   coreclient.CoreV1Interface

	// The operator has the methods that only the leader calls. Watch makes a new one for each term.
	*operator
}

// New returns a Runtime without contacting Kubernetes.
func New(config Config) (r *Runtime, err error) {
	config.Installation.REST = withoutRateLimit(config.Installation.REST)
	r = &Runtime{config: config}
	if r.apps, err = appsclient.NewForConfig(config.Installation.REST); err != nil {
		return nil, err
	}
	if r.core, err = coreclient.NewForConfig(config.Installation.REST); err != nil {
		return nil, err
	}
	return r, nil
}

// Traits implements runtime.Runtime.
func (r *Runtime) Traits(agent *crds.RDEAgent) runtime.Traits {
	if agent.Spec.WorkloadContainer == nil {
		return runtime.Traits{NotRunning: errNoContainer}
	}
	traits := runtime.Traits{Managed: true, Unit: unit}
	traits.ErasesFiles = !agent.Spec.Ephemeral && !hasPersistentVolume(&agent.Spec, r.config.PodDefaults)
	if agent.Spec.Suspended {
		traits.NotRunning = errSuspended
	}
	return traits
}
