// Package runtime defines what runs a workload, and has the leader's loop that drives it.
//
// Package kube is the Runtime on Kubernetes, package docker is that on one machine, and External is
// that of a server that runs nothing. To add one, implement Runtime in a new folder and choose it
// where the control plane is wired. A Runtime decides nothing about sleep and writes no status.
package runtime

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/netip"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/crds"
)

// The annotations of an RDEAgent that a Runtime reads.
const (
	// Annotation names the Runtime that has taken over a workload on one machine. Without it, an
	// RDEAgent keeps the agent that somebody runs by hand, even if it has a workloadContainer.
	Annotation = "frp.byai.io/runtime"
	// RebuildAnnotation gets a new value to ask for a new container. Removing it asks for nothing; see AsksForRebuild.
	RebuildAnnotation = "frp.byai.io/rebuild"
)

// A Runtime runs workloads together with their agents.
//
// Every method takes every RDEAgent. For one whose agent somebody runs by hand, a Runtime removes
// what it once made, and otherwise does nothing.
type Runtime interface {
	// Any replica may call the methods before Watch, at any time.

	// Traits says what the Runtime does for an RDEAgent. It depends on the spec alone and does no I/O.
	Traits(*crds.RDEAgent) Traits
	// Check names the fields of a valid RDEAgent that the Runtime cannot honour. It does no I/O.
	Check(*crds.RDEAgent) field.ErrorList
	// Available returns why the Runtime cannot run a workloadContainer at present, or nil.
	Available(context.Context) error
	// Volumes names the volumes that outlast an RDEAgent, including those of its earlier specs.
	Volumes(context.Context, *crds.RDEAgent) ([]string, error)
	// DeleteVolumes deletes those volumes, after the RDEAgent has been deleted.
	DeleteVolumes(context.Context, *crds.RDEAgent) error
	// Logs streams a container's output. It fails with a NotRunningError if there is none.
	Logs(context.Context, *crds.RDEAgent, LogOptions) (io.ReadCloser, error)
	// Restart begins to replace what runs. It fails with a NotRunningError if nothing does.
	Restart(context.Context, *crds.RDEAgent) error

	// Watch runs on the leader until ctx ends or it fails. It calls changed whenever something that
	// it has made for a workload changes, and at first for all that it finds. Then it calls reconcile,
	// unless it has no work for any RDEAgent. That call returns when the context given to it has ended.
	//
	// The remaining methods are called only during reconcile, and never two for one workload at the
	// same time. They must be idempotent. A *Problem in their error is shown in the workload's status.
	Watch(ctx context.Context, term Term, changed func(types.NamespacedName), reconcile func(context.Context)) error

	// Start starts a workload that Stop has stopped. It leaves making a new one to Ensure.
	Start(context.Context, Workload) (workloads.Finding, error)
	// Stop stops a workload and keeps its storage. A sleeping workload cannot be woken until Stop
	// has returned workloads.Stopped for it.
	Stop(context.Context, Workload) (workloads.Finding, error)
	// Ensure makes or updates all that a workload needs: its storage, its agent's token and its
	// container. It starts a new container unless the workload is barred or asleep. A warning says
	// how the result differs from the spec, in a way that does not keep the workload from running.
	Ensure(context.Context, Workload) (warning *Problem, err error)
	// Status says whether a workload runs and is ready.
	Status(context.Context, *crds.RDEAgent) (Status, error)
	// Delete removes what is left of an RDEAgent that no longer exists, except storage that is to be retained.
	Delete(context.Context, types.NamespacedName) error
}

// Traits are what the rest of the control plane needs to know about how a workload runs.
type Traits struct {
	// Managed says that the Runtime runs the workload and its agent. Otherwise a person runs the agent.
	Managed bool
	// Name is the value of Annotation that the Runtime needs, or empty if it needs none. Unlike the other
	// traits it can change: it is also empty until a Runtime that looks for an engine has found one.
	Name string
	// Unit is the word that messages use for what runs, such as "pod".
	Unit string
	// Freezes says that Stop can pause the workload's processes, and does so by default.
	Freezes bool
	// Builds says that the Runtime honours spec.build.
	Builds bool
	// KeepsContainer says that a change which needs a new container waits for RebuildAnnotation.
	KeepsContainer bool
	// ErasesFiles says that Stop would lose files that the spec has not declared ephemeral.
	ErasesFiles bool
	// NotRunning is the error of Logs and Restart, if the spec alone shows that nothing runs.
	NotRunning error
}

// A Workload is an RDEAgent, with its status, and what is wanted of it now.
type Workload struct {
	Agent *crds.RDEAgent
	Order workloads.Order
	// Barred says that nothing may be created or run, whatever the Order and whoever starts it.
	Barred bool
}

// Status is the state of what runs.
type Status struct {
	// Running says that the user's own code has started and is not being stopped.
	Running bool
	// NotReady says why the workload cannot serve yet, or is nil.
	NotReady *Problem
}

// LogOptions select a part of a log.
type LogOptions struct {
	// Container is by default the workload's own.
	Container string
	// Follow waits for more output. Previous reads the container's run before its last restart.
	Follow, Previous bool
	// TailLines is nil for the whole log.
	TailLines *int64
}

// A NotRunningError says why there is nothing to restart or to read logs from. Its text follows
// the RDEAgent's name in a sentence.
type NotRunningError string

func (e NotRunningError) Error() string { return string(e) }

// ErrStale marks an error that only an outdated read has caused. Reconcile tries again shortly, and logs nothing.
var ErrStale = errors.New("a read was out of date")

// A Term is what the leader gives a Runtime for one term of leadership.
type Term struct {
	// Namespaces are those whose RDEAgents the leader serves. Empty means all.
	Namespaces []string
	// CA, in PEM, is trusted by agents beside the system's.
	CA []byte
	// IssueToken returns the token for a workload's agent, which stays the same until it is revoked.
	IssueToken func(context.Context, *crds.RDEAgent) (string, error)
	// Leads returns nil if this replica still leads. Call it between each read and the write that follows.
	Leads func(context.Context) error
	// MeshAddresses returns the gateways' mesh ports, which no workload should be able to reach.
	MeshAddresses func() []netip.AddrPort
	// Report sets an RDEAgent's condition of a type, or removes it if condition is nil. The stored
	// condition stands until the first report of a term. Report does not block.
	Report  func(uid types.UID, conditionType string, condition *metav1.Condition)
	Metrics *Metrics
	Logger  *slog.Logger
}
