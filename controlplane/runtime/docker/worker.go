package docker

import (
	"context"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/moby/moby/client"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/runtime/docker/image"
	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/crds"
)

const (
	// resyncInterval bounds the harm of an event that was lost.
	resyncInterval = time.Minute
	// syncTimeout leaves room for the longest grace period.
	syncTimeout = 2*maxGraceSeconds*time.Second + 5*time.Minute
	// A failure shows in the status only after quietFailures retries, since many are races with the engine.
	quietFailures = 3
	minRetry      = 100 * time.Millisecond
)

// A goal sums up what is wanted of a workload, so that an outcome can be matched with it.
type goal struct {
	uid             types.UID
	generation      int64
	rebuild         string
	managed, barred bool
	order           workloads.Order
	restarts        int
}

// An outcome is how far a worker has come towards a goal.
type outcome struct {
	goal    goal
	finding workloads.Finding
	status  runtime.Status
}

// A worker is the one goroutine that changes a workload's objects. The Runtime's methods only give it
// a goal and read its outcome, so a slow stop of one workload never delays the wake of another.
type worker struct {
	runtime *Runtime
	term    *term
	name    types.NamespacedName
	prefix  string
	woken   chan struct{}
	// stale says that containers is out of date.
	stale atomic.Bool

	// Runtime.mu guards these.

	// want is nil until the first call about the workload. Its Agent is nil after a deletion.
	want *runtime.Workload
	// foundRunning is the RDEAgent whose container ran when the engine was listed.
	foundRunning types.UID
	restarts     int
	// deletions have not been carried out yet. The slice is replaced, and never changed.
	deletions []deletion
	// syncing is the goal that the goroutine is working on, if any. Only that goroutine writes it.
	syncing goal
	outcome outcome

	// The goroutine owns these.

	engine     *engine
	containers containers
	// wakeAt is when the present sync wants the next one.
	wakeAt time.Time
	// restarted is the count of restarts that have been carried out.
	restarted    int
	starts       map[string]*start
	limitUpdates map[string]limitUpdate
	agentState   agentState
	// otherCopy is the data directory of another server that has made these containers, if any.
	otherCopy string
	// leftAlone is the last reason that was logged for not touching the containers.
	leftAlone string
	// frozenAt is zero unless the containers are frozen, and their memory is yet to be offered to swap.
	frozenAt    time.Time
	frozenEpoch uint64
}

// worker returns a workload's worker, which it starts if there is none. The caller holds r.mu.
func (r *Runtime) worker(name types.NamespacedName) *worker {
	w := r.workers[name]
	if w == nil {
		w = &worker{
			runtime: r, term: r.term, name: name, prefix: r.prefix(name), woken: make(chan struct{}, 1),
			starts: map[string]*start{}, limitUpdates: map[string]limitUpdate{},
		}
		w.stale.Store(true)
		w.loadDeletions()
		r.workers[name] = w
		r.term.running.Go(func() { w.run(w.term.ctx) })
	}
	return w
}

func (w *worker) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

// invalidate makes the worker look at the engine again.
func (w *worker) invalidate() {
	w.stale.Store(true)
	w.wake()
}

// wakeBy asks for another sync no later than at.
func (w *worker) wakeBy(at time.Time) {
	if at.Before(w.wakeAt) {
		w.wakeAt = at
	}
}

// goal needs Runtime.mu, and a want.
func (w *worker) goal() goal {
	agent := w.want.Agent
	if agent == nil {
		return goal{}
	}
	order := w.want.Order
	order.Thaw = false // It comes and goes within one sleep, and changes no outcome.
	return goal{agent.UID, agent.Generation, agent.Annotations[runtime.RebuildAnnotation], manages(agent), w.want.Barred, order, w.restarts}
}

// post hands a workload to its worker, and returns what the worker has found about its Order.
func (r *Runtime) post(name types.NamespacedName, want runtime.Workload) workloads.Finding {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !manages(want.Agent) && r.workers[name] == nil {
		return workloads.NoFinding
	}
	w := r.worker(name)
	w.noteDeletion(want.Agent)
	w.want = &want
	w.wake()
	if now, then := w.goal(), w.outcome.goal; now.uid != then.uid || now.order != then.order || now.barred != then.barred {
		return workloads.NoFinding
	}
	return w.outcome.finding
}

// Start implements runtime.Runtime.
func (r *Runtime) Start(_ context.Context, w runtime.Workload) (workloads.Finding, error) {
	return r.post(nameOf(w.Agent), w), nil
}

// Stop implements runtime.Runtime.
func (r *Runtime) Stop(_ context.Context, w runtime.Workload) (workloads.Finding, error) {
	return r.post(nameOf(w.Agent), w), nil
}

// Ensure implements runtime.Runtime. Start or Stop has already set the worker to do all of it.
func (r *Runtime) Ensure(_ context.Context, w runtime.Workload) (*runtime.Problem, error) {
	if !manages(w.Agent) {
		return nil, nil
	} else if over := r.overSize(w.Agent); over != nil {
		return over, nil
	}
	if build := w.Agent.Spec.Build; build != nil && len(build.Features) > 0 && !image.BuildsFeatures() {
		return runtime.Problemf("FeaturesLeftOut", `The dev container features were left out. To get them, run "npm install -g @devcontainers/cli" on the server, and rebuild`), nil
	}
	return nil, nil
}

// Delete implements runtime.Runtime.
func (r *Runtime) Delete(_ context.Context, name types.NamespacedName) error {
	r.post(name, runtime.Workload{})
	return nil
}

// Status implements runtime.Runtime.
func (r *Runtime) Status(_ context.Context, agent *crds.RDEAgent) (runtime.Status, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch w := r.workers[nameOf(agent)]; {
	case w == nil || !manages(agent):
		return runtime.Status{}, nil
	case w.want == nil || w.goal().uid != agent.UID:
		return runtime.Status{Running: w.foundRunning == agent.UID}, nil
	case w.outcome.goal != w.goal():
		return runtime.Status{}, runtime.ErrStale
	default:
		return w.outcome.status, nil
	}
}

// publish records how far the present sync has come.
func (w *worker) publish(finding workloads.Finding, notReady *runtime.Problem) {
	own := w.containers.withRole(roleWorkload)
	next := outcome{w.syncing, finding, runtime.Status{Running: own != nil && own.running, NotReady: notReady}}
	w.runtime.mu.Lock()
	same := reflect.DeepEqual(w.outcome, next)
	w.outcome = next
	w.runtime.mu.Unlock()
	if !same {
		w.term.changed(w.name)
	}
}

// progress says what a slow step is about to do. A failure on the way to the same goal stays in the
// status instead, so that it does not come and go with each retry.
func (w *worker) progress(message string) {
	if last := w.outcome; last.goal != w.syncing || last.status.NotReady == nil || last.status.NotReady.Reason == runtime.ReasonNoEngine {
		w.publish(workloads.NoFinding, runtime.Problemf(runtime.ReasonStarting, "%s", message))
	}
}

// run syncs until ctx ends, or nothing is wanted and nothing is left.
func (w *worker) run(ctx context.Context) {
	timer := time.NewTimer(resyncInterval)
	defer timer.Stop()
	for failures := 0; ; timer.Reset(time.Until(w.wakeAt)) {
		select {
		case <-ctx.Done():
			return
		case <-w.woken:
		case <-timer.C:
			w.stale.Store(true)
		}
		w.wakeAt = time.Now().Add(resyncInterval)
		gone, err := w.syncOnce(ctx, failures)
		switch {
		case gone || ctx.Err() != nil:
			return
		case err == nil:
			failures = 0
		default:
			w.stale.Store(true)
			w.wakeBy(time.Now().Add(min(minRetry<<min(failures, 10), runtime.RecheckInterval)))
			failures++
		}
	}
}

// syncOnce reports whether the worker has retired. Its error is one that calls for a retry.
func (w *worker) syncOnce(ctx context.Context, failures int) (gone bool, err error) {
	r := w.runtime
	r.mu.Lock()
	want, deletions, away := w.want, w.deletions, r.away
	if w.engine = r.engine; want != nil {
		w.syncing = w.goal()
	}
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		w.syncing = goal{}
		if gone = gone && !w.goal().managed && len(w.deletions) == 0; gone {
			delete(r.workers, w.name)
		}
	}()
	if want == nil {
		return false, nil
	}
	if away != nil {
		clear(w.starts) // A container that ends with the engine has not crashed.
		w.publish(workloads.NoFinding, runtime.Problemf(runtime.ReasonNoEngine, "Waiting for the container engine, because %v", away))
		return false, nil
	}

	attempt, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	finding, err := w.sync(attempt, *want, deletions)
	if problem := runtime.ProblemIn(err); err == nil || problem != nil {
		w.publish(finding, problem)
		return err == nil && !w.syncing.managed, nil
	}
	if failures == quietFailures && ctx.Err() == nil {
		w.term.Logger.Error("cannot bring a workload's containers in step", "rdeagent", w.name.String(), "error", err)
	}
	if failures >= quietFailures && ctx.Err() == nil && !client.IsErrConnectionFailed(err) {
		w.publish(finding, runtime.Problemf(runtime.ReasonContainerError, "The container engine failed at %v", err))
	}
	return false, err
}
