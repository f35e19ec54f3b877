// Package kube keeps a cluster in step with its RDEAgents: one pod for each
// that has a workloadContainer, and one Service with all their TCP ports. It
// writes no status; what it finds goes to Config.Report.
package kube

import (
	"context"
	"log/slog"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/warren-rde/warren/controlplane/sleep"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/crds"
)

// Config is what the operator needs for one term of leadership.
type Config struct {
	REST         *rest.Config
	Installation kubestore.Installation

	// AgentImage has /warren-agent, a static program.
	AgentImage string
	// ServerURL is where agents connect unless their RDEAgent says otherwise.
	ServerURL string
	// CA, in PEM, is trusted by agents beside the system's.
	CA []byte
	// PodDefaults, if set, is a partial pod template in JSON that is laid over
	// every pod before the RDEAgent's own podTemplate.
	PodDefaults []byte
	// IsolatePods gives each pod a NetworkPolicy that admits nothing, and lets it reach only
	// Resolvers, the gateways, its namespace's other programs, public addresses and AllowEgress.
	IsolatePods bool
	Resolvers   []netip.Addr
	AllowEgress []netip.Prefix
	// CheckIsolation says that a NetworkPolicy closes MeshAddresses to this process. If it
	// reaches one nevertheless, the cluster enforces none.
	CheckIsolation bool
	MeshAddresses  func() []netip.AddrPort
	// ReservedSecrets are those in the installation's namespace that Warren uses and has not made.
	ReservedSecrets []string
	// PublicService, if set, is the Service to keep in the installation's
	// namespace, with every assigned TCP port added to its own. Its name is by
	// default the installation's, with "-public".
	PublicService *corev1.Service

	// Leads returns nil if this replica still leads. It is asked between reading
	// an object and writing it.
	Leads func(context.Context) error
	// AdmitToken makes token the one from the RDEAgent's Secret that gateways
	// accept, in place of any before it; "" admits none. It writes nothing if that
	// is so already, and fails with kube.ErrTokenRevoked.
	AdmitToken func(ctx context.Context, agent *crds.RDEAgent, token string) error
	// Report sets an RDEAgent's condition of a type, or with nil removes it. Until
	// the first report of a term, the stored one stands. It does not block.
	Report func(uid types.UID, conditionType string, condition *metav1.Condition)

	// Order says whether an RDEAgent's pod is to run. OnOrder takes the function that
	// is to be called, and must not block, when that has changed.
	Order   func(types.UID) sleep.Order
	OnOrder func(changed func(types.NamespacedName))
	// Observe takes what has become of the order. It does not block.
	Observe func(types.UID, sleep.Observation)

	Logger  *slog.Logger
	Metrics *Metrics

	// secretGrace, if set, takes the place of defaultSecretGrace in tests.
	secretGrace time.Duration
	// surveyInterval, if set, takes the place of defaultSurveyInterval in tests.
	surveyInterval time.Duration
}
