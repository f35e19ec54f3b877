package runtime

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/crds"
)

const workers = 8

// A Fleet is the leader's copy of the RDEAgents. None of its methods blocks.
type Fleet interface {
	// Workload returns an RDEAgent, which the caller must not change, and its Order. Agent is nil
	// if there is none of that name.
	Workload(types.NamespacedName) (w Workload, valid bool)
	// Watch calls changed for every RDEAgent before it returns. It then calls it whenever a spec, a
	// status or an Order changes, until Watch is called with nil.
	Watch(changed func(types.NamespacedName))
	// Observe passes on what has become of an Order.
	Observe(types.UID, workloads.Observation)
}

type reconciler struct {
	runtime Runtime
	fleet   Fleet
	term    Term
}

// Reconcile keeps a Runtime in step with the fleet for one term of leadership. It returns nil when
// ctx ends. After an error it may be called again.
func Reconcile(ctx context.Context, runtime Runtime, fleet Fleet, term Term) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	queue := term.NewQueue(running, workspacesController, workers, reconciler{runtime, fleet, term}.reconcile)
	// New changes are urgent, so that no wake waits until a new leader has looked at every workload.
	var listed atomic.Bool
	changed := func(name types.NamespacedName) {
		if len(term.Namespaces) == 0 || slices.Contains(term.Namespaces, name.Namespace) {
			queue.Add(name, listed.Load())
		}
	}
	err := runtime.Watch(running, term, changed, func(watching context.Context) {
		defer context.AfterFunc(watching, stop)()
		fleet.Watch(changed)
		defer fleet.Watch(nil)
		listed.Store(true)
		queue.Run(running)
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// reconcile brings one workload in step, reports its condition, and returns when to look again.
func (r reconciler) reconcile(ctx context.Context, name types.NamespacedName) (again time.Duration, err error) {
	w, valid := r.fleet.Workload(name)
	if w.Agent == nil {
		return 0, r.runtime.Delete(ctx, name)
	}
	if !valid {
		return 0, nil // The status says what is wrong, and the workload runs on as it is.
	}
	traits := r.runtime.Traits(w.Agent)
	stopped, warning, err := r.apply(ctx, w, traits)
	notReady := ProblemIn(err)
	if err == nil && stopped == nil {
		var status Status
		status, err = r.runtime.Status(ctx, w.Agent)
		notReady = status.NotReady
	}

	// An error that is no Problem says nothing about the workload, so the last condition stands.
	if err == nil || notReady != nil {
		r.term.Report(w.Agent.UID, crds.ConditionPodReady, readyCondition(w.Agent, traits, cmp.Or(notReady, stopped), warning))
	}
	switch {
	case errors.Is(err, ErrStale), err != nil && notReady == nil:
		return 0, err
	case notReady != nil, warning != nil && stopped == nil:
		return RecheckInterval, nil
	}
	return 0, nil
}

// apply starts or stops a workload and updates it. It returns why the workload is not meant to run, if it is not.
func (r reconciler) apply(ctx context.Context, w Workload, traits Traits) (stopped, warning *Problem, err error) {
	if stopped, err = r.whyBarred(ctx, w.Agent, traits); err != nil {
		return nil, nil, err
	}
	w.Barred = stopped != nil

	// Starting comes first, as a client may be waiting. A workload without a status is left as it is.
	if stopped == nil || stopped.Reason == ReasonStopped {
		var finding workloads.Finding
		if w.Barred || w.Order.Asleep {
			finding, err = r.runtime.Stop(ctx, w)
		} else {
			finding, err = r.runtime.Start(ctx, w)
		}
		// If the Order has changed meanwhile, the epoch shows that this Observation is out of date.
		r.fleet.Observe(w.Agent.UID, workloads.Observation{Epoch: w.Order.Epoch, Finding: finding})
		stillRuns := finding == workloads.StartedElsewhere || finding == workloads.NeverStopped
		if w.Order.Asleep && !stillRuns || finding == workloads.StoppedElsewhere {
			stopped = cmp.Or(stopped, Problemf(ReasonStopped, "The workload is asleep"))
		}
	}

	// A sleeping workload is updated too, so that a wake has only to start it.
	warning, ensureErr := r.runtime.Ensure(ctx, w)
	return stopped, warning, errors.Join(err, ensureErr)
}

// whyBarred returns why nothing may run for an RDEAgent, or nil. A conflict keeps a workload from
// starting, but does not end one that is running.
func (r reconciler) whyBarred(ctx context.Context, agent *crds.RDEAgent, traits Traits) (*Problem, error) {
	var barred *Problem
	switch {
	case agent.Spec.Suspended:
		return Problemf(ReasonStopped, "The RDEAgent is suspended"), nil
	case meta.IsStatusConditionTrue(agent.Status.Conditions, crds.ConditionConflict):
		barred = Problemf(ReasonStopped, "No %s starts while an older RDEAgent has the same owner and name", traits.Unit)
	case len(agent.Status.Conditions) == 0:
		barred = Creating(traits.Unit) // Only the first status says whether there is a conflict.
	default:
		return nil, nil
	}
	status, err := r.runtime.Status(ctx, agent)
	if err != nil || status.Running {
		return nil, err
	}
	return barred, nil
}

// readyCondition returns the PodReady condition, which only a managed workload has.
func readyCondition(agent *crds.RDEAgent, traits Traits, notReady, warning *Problem) *metav1.Condition {
	switch {
	case !traits.Managed:
		return nil
	case notReady != nil && notReady.Reason == ReasonVolumePending && warning != nil:
		return Problemf(notReady.Reason, "%v %v", notReady, warning).Condition(crds.ConditionPodReady, agent)
	case notReady != nil:
		return notReady.Condition(crds.ConditionPodReady, agent)
	}
	ready := cmp.Or(warning, Problemf(ReasonRunning, "The %s is ready", traits.Unit)).Condition(crds.ConditionPodReady, agent)
	ready.Status = metav1.ConditionTrue
	return ready
}
