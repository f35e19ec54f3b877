package services

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/internal/coordination"
)

const (
	// retryDelay is how long a workload is left awake after an attempt that failed.
	retryDelay = 30 * time.Second
	// maxOverruled is how often in a row something else may undo a sleep before the scaler gives up. A
	// single time is probably a person, or a manifest that was applied again.
	maxOverruled = 2
)

// workloadState is what the leader remembers of a workload beside what is stored. Only one
// reconciliation at a time uses it, and a new leader starts without it.
type workloadState struct {
	// phase is set only while the workload is tracked, which is while its Services are listed.
	tracked bool
	phase   sleep.Phase
	// entered is when the phase began, woke when the last wake ended, and stopped when the
	// workload was last scaled down.
	entered, woke, stopped time.Time
	started                bool
	// written is the workload after the leader's last write, which the cache may not show yet.
	written workload
	// overruled counts the sleeps in a row that were undone under these annotations.
	overruled   int
	annotations string
	// lastFailure blocks sleep until retryAt.
	lastFailure *problem
	retryAt     time.Time
}

// A reconciliation has all that was read for one step of one workload.
type reconciliation struct {
	*term
	*workloadState
	ref      ref
	services []corev1.Service
	workload workload
	listing  listing
	snapshot snapshot
}

// reconcile takes one step for a workload. It returns when to reconcile again, or zero.
func (t *term) reconcile(ctx context.Context, target ref) (after time.Duration, err error) {
	if target.kind == kindService {
		return 0, t.reconcileUnreferenced(ctx, target)
	}
	state, _ := t.states.LoadOrStore(target, new(workloadState))
	r := &reconciliation{term: t, workloadState: state.(*workloadState), ref: target}
	bad, err := r.gather(ctx)
	if err != nil {
		return 0, err
	}
	if len(r.listing.entries) == 0 {
		return 0, r.release(ctx, bad)
	}

	now := time.Now()
	s, blocked := r.inputs(now)
	step := decide(s)
	if err := r.writeEntries(ctx, step.phase, step.phase != r.phase); err != nil {
		return 0, err
	}
	if step.phase != s.phase {
		r.recordTransition(s, step, now)
		t.queue.Add(target, step.phase == sleep.Waking)
	}
	due := step.phase == sleep.Awake && s.idleLeft <= 0
	t.etcd.notifyOnVerdict(target, r.snapshot, step.phase, blocked != nil)
	if err := r.act(ctx, step.action); err != nil {
		return 0, err
	}

	// A node's problem is reported only on the Services that it keeps from sleeping. Daemons without
	// coordination disagree about such problems, and would overwrite each other's conditions.
	if !due && blocked != nil && !slices.Contains([]string{reasonDeletesClaims, reasonOverruled, reasonSeveralNodes}, blocked.reason) {
		blocked = nil
	} else if wait := r.retryAt.Sub(now); due && wait > 0 {
		step.after = wait
	}
	return step.after, t.setBlocked(ctx, r.services, blocked)
}

// gather reads all that is known of the workload. It leaves the listing empty if the workload must
// never sleep, and returns the reason if that is a fault.
func (r *reconciliation) gather(ctx context.Context) (bad *problem, err error) {
	if r.services, err = r.kube.services(ctx, r.ref); err != nil {
		return nil, err
	}
	object := r.ref.object()
	if r.kube.serves(r.ref.namespace) {
		if err := r.kube.cache.Get(ctx, r.ref.key(), object); err == nil {
			r.workload = summarize(object)
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	if r.workload.uid == r.written.uid && r.workload.generation < r.written.generation {
		r.workload = r.written
	}
	switch {
	case r.workload.uid == "":
		bad = problemf("TargetNotFound", "The namespace %s has no %s.", r.ref.namespace, r.ref)
	case r.workload.rdeAgent:
		bad = problemf("Unsupported", "The %s is an RDEAgent's. Give that a ttl instead.", r.ref)
	default:
		if r.listing, bad, err = r.kube.list(ctx, r.ref, r.services); err != nil {
			return nil, err
		}
	}

	var ips []netip.Addr
	for _, entry := range r.listing.entries {
		ips = append(ips, entry.IP)
	}
	r.snapshot = r.etcd.snapshot(r.ref, ips)

	annotations := ""
	for _, service := range r.services {
		annotations += fmt.Sprint(service.Annotations)
	}
	if annotations != r.annotations {
		r.annotations, r.overruled, r.lastFailure = annotations, 0, nil
	}
	return bad, nil
}

// release wakes a workload and takes its Services off the list, so that it is as it would be without
// Warren.
func (r *reconciliation) release(ctx context.Context, bad *problem) error {
	if r.workload.previous > 0 {
		if err := r.act(ctx, scaleUp); err != nil {
			return err
		}
	}
	if err := r.writeEntries(ctx, r.phase, r.tracked); err != nil {
		return err
	}
	r.etcd.notifyOnVerdict(r.ref, r.snapshot, sleep.Awake, false)
	r.untrack()
	if len(r.services) == 0 {
		r.states.Delete(r.ref)
	}
	return r.setBlocked(ctx, r.services, bad)
}

// inputs returns what decide needs, and why the workload must not sleep, if it must not.
func (r *reconciliation) inputs(now time.Time) (inputs, *problem) {
	s := inputs{
		running: r.workload.replicas > 0, marked: r.workload.previous > 0, serving: r.listing.serving,
		agreed: true, keepAwake: r.config.KeepAwake, wakeTimeout: r.config.WakeTimeout,
	}
	if !s.running {
		s.phase = sleep.Asleep // That holds unless the list has a phase.
	}
	for _, c := range r.snapshot.records {
		if c.belongsTo(r.ref) {
			s.phase = c.entry.Phase
			s.wanted = s.wanted || c.wakeRequested()
			s.agreed = s.agreed && c.revision <= r.snapshot.verdict.agreed
		}
	}
	if !r.tracked || s.phase != r.phase {
		r.setPhase(s.phase, now)
	}
	r.started = r.started || s.running
	s.elapsed, s.sinceStop, s.started = now.Sub(r.entered), now.Sub(r.stopped), r.started

	for i, entry := range r.listing.entries {
		c, since := r.snapshot.records[entry.IP], now
		if c.entry != nil {
			since = slices.MaxFunc([]time.Time{c.lastActive, r.woke, r.snapshot.lastGap}, time.Time.Compare)
		}
		if left := entry.Idle() - now.Sub(since); i == 0 || left > s.idleLeft {
			s.idleLeft = left
		}
	}
	blocked := r.blocker(now)
	s.blocked = blocked != nil
	return s, blocked
}

func (r *reconciliation) blocker(now time.Time) *problem {
	switch {
	case r.workload.deletesClaims:
		return problemf(reasonDeletesClaims, "Kubernetes would delete the volumes of %s if it slept. Set its persistentVolumeClaimRetentionPolicy.whenScaled to Retain.", r.ref)
	case r.overruled >= maxOverruled:
		return problemf(reasonOverruled, "Something else keeps scaling %s up, so it is left running until the Service's annotations change. Take replicas out of its manifest.", r.ref)
	case r.snapshot.verdict.blocked.reason != "":
		return &r.snapshot.verdict.blocked
	case r.config.DryRun:
		return problemf(reasonDryRun, "It is idle, and would be asleep if this were not a dry run.")
	case now.Before(r.retryAt):
		return r.lastFailure
	}
	return nil
}

func (r *reconciliation) setPhase(phase sleep.Phase, now time.Time) {
	r.untrack()
	r.metrics.add(phase, 1)
	r.tracked, r.phase, r.entered, r.started = true, phase, now, false
}

func (r *reconciliation) untrack() {
	if r.tracked {
		r.metrics.add(r.phase, -1)
	}
	r.tracked = false
}

// writeEntries writes the entries that differ from what they should be in a phase.
func (r *reconciliation) writeEntries(ctx context.Context, phase sleep.Phase, clearWakeRequests bool) error {
	w := entryWrite{entries: map[netip.Addr]*coordination.Service{}, clearWakeRequests: clearWakeRequests}
	w.failIfWakeRequested = r.phase == sleep.Announced && phase == sleep.Asleep
	for ip, c := range r.snapshot.records {
		if c.belongsTo(r.ref) {
			w.entries[ip] = nil
		}
	}
	for _, entry := range r.listing.entries {
		entry.Phase, entry.ReplicaCount = phase, 1
		if phase == sleep.Asleep || phase == sleep.Waking {
			// Pods that are ending must neither count nor be taken for new ones.
			entry.ReplicaCount, entry.Backends = 0, nil
		}
		if old := r.snapshot.records[entry.IP].entry; old != nil {
			entry.LastUpdated, entry.NodeID = old.LastUpdated, old.NodeID
			if reflect.DeepEqual(entry, old) {
				delete(w.entries, entry.IP)
				continue
			}
		}
		entry.LastUpdated, entry.NodeID = time.Now().UTC().Truncate(time.Millisecond), r.config.Name
		w.entries[entry.IP] = entry
	}
	if len(w.entries) == 0 {
		return nil
	}
	for ip := range w.entries {
		if c := r.snapshot.records[ip]; c.entry == nil && c.wakeRequested() {
			r.queue.Add(r.ref, true) // A node has asked before the Service was listed again.
		}
	}
	return r.etcd.commit(ctx, r.snapshot, w)
}

// recordTransition logs and counts a change of phase that has been stored.
func (r *reconciliation) recordTransition(s inputs, step step, now time.Time) {
	logger := r.logger.With("namespace", r.ref.namespace, "workload", r.ref.String())
	switch {
	case s.phase == sleep.Announced && step.phase == sleep.Awake:
		if step.overdue {
			r.lastFailure = problemf("NodeSilent", "The daemon of the node %s did not answer.", r.snapshot.verdict.slowest)
			r.retryAt = now.Add(retryDelay)
		}
		logger.Debug("the workload stays awake")
	case step.phase == sleep.Awake:
		r.woke = now
		if step.overdue {
			r.metrics.wakeTimeouts.Inc()
			r.emitEvent(r.services, corev1.EventTypeWarning, "WakeTimedOut", "No pod of %s is ready after %v. Clients are no longer held.", r.ref, r.config.WakeTimeout)
		} else {
			r.metrics.wakeSeconds.Observe(s.elapsed.Seconds())
		}
		logger.Info("the workload is awake", "took", s.elapsed.Round(time.Millisecond))
	case step.phase == sleep.Waking:
		if s.wanted {
			r.overruled = 0
		}
		logger.Info("waking the workload")
	case step.phase == sleep.Asleep:
		logger.Info("the workload is asleep")
	default:
		logger.Debug("announcing sleep")
	}
	r.metrics.transitions.WithLabelValues(sleep.Transition(s.phase, step.phase)).Inc()
	r.setPhase(step.phase, now)
}

func (r *reconciliation) act(ctx context.Context, do action) error {
	if do == nothing {
		return nil
	}
	before, after, err := rescale(ctx, r.writer, r.ref, do)
	switch {
	case err != nil && ctx.Err() != nil, errors.Is(err, errNotLeading):
		return err // Kubernetes has refused nothing, and an Event would be a write too.
	case err != nil && do == scaleDown:
		// The next reconciliation finds the workload running, and marks it awake again.
		r.lastFailure, r.retryAt = problemf("ScaleFailed", "Kubernetes refused to scale %s down: %.500v", r.ref, err), time.Now().Add(retryDelay)
		r.emitEvent(r.services, corev1.EventTypeWarning, r.lastFailure.reason, "%s", r.lastFailure.message)
		return err
	case err != nil:
		if !apierrors.IsNotFound(err) {
			r.emitEvent(r.services, corev1.EventTypeWarning, "ScaleFailed", "Kubernetes refused to scale %s up: %.500v", r.ref, err)
		}
		return err
	}
	r.written = after
	r.queue.Add(r.ref, true)
	switch {
	case before == after:
	case do == scaleDown:
		r.stopped = time.Now()
		r.emitEvent(r.services, corev1.EventTypeNormal, "Sleeping", "Scaled %s from %d to 0, as it was idle.", r.ref, before.replicas)
	case before.replicas == 0:
		r.emitEvent(r.services, corev1.EventTypeNormal, "Waking", "Scaled %s from 0 to %d.", r.ref, after.replicas)
	default:
		if do == unmark && r.phase == sleep.Asleep {
			r.overruled++
		}
		r.emitEvent(r.services, corev1.EventTypeWarning, reasonOverruled, "Something else scaled %s to %d while it slept.", r.ref, before.replicas)
	}
	return nil
}
