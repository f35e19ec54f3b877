package services

import (
	"context"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/warren-rde/warren/internal/coordination"
)

const (
	// retryDelay is how long a workload is left awake after an attempt that failed.
	retryDelay = 30 * time.Second
	// maxOverruled is how often in a row something else may undo a sleep. Once is
	// a person, or a manifest that was applied again.
	maxOverruled = 2
)

// A memory is what the leader knows of a workload beside what is stored. Each is
// used by one review at a time, and a new leader starts without them.
type memory struct {
	phase coordination.Phase
	// entered is when the phase began, woke when the last wake ended, and stopped
	// when it was last scaled down.
	entered, woke, stopped time.Time
	started                bool
	// written is the workload as the leader last left it, which the cache may lack yet.
	written workload
	// overruled counts the sleeps in a row that were undone under these annotations.
	overruled   int
	annotations string
	// setback holds off the next attempt until retryAt.
	setback *problem
	retryAt time.Time
}

// A review is one look at one workload.
type review struct {
	*term
	*memory
	ref      ref
	services []corev1.Service
	workload workload
	listing  listing
	view     view
}

// review takes one step for a workload, and returns when to look again, or zero.
func (t *term) review(ctx context.Context, target ref) (after time.Duration, err error) {
	if target.kind == kindService {
		return 0, t.reviewStray(ctx, target)
	}
	r := &review{term: t, memory: t.recall(target), ref: target}
	bad, err := r.gather(ctx)
	if err != nil {
		return 0, err
	}
	if len(r.listing.entries) == 0 {
		return 0, r.letGo(ctx, bad)
	}

	now := time.Now()
	s, blocked := r.situation(now)
	step := decide(s)
	if err := r.store(ctx, step.phase); err != nil {
		return 0, err
	}
	if step.phase != s.phase {
		r.record(s, step, now)
		t.enqueue(target, step.phase == coordination.Waking)
	}
	due := step.phase == coordination.Awake && s.idleLeft <= 0
	t.board.await(target, r.view, step.phase == coordination.Announced, blocked != nil)
	if err := r.act(ctx, step.action, s); err != nil {
		return 0, err
	}

	// A node's trouble is told only where it keeps a Service from sleeping. Daemons
	// without coordination differ on that, and would undo each other's word.
	if !due && blocked != nil && !slices.Contains([]string{reasonDeletesClaims, reasonOverruled, reasonSeveralNodes}, blocked.reason) {
		blocked = nil
	} else if wait := r.retryAt.Sub(now); due && wait > 0 {
		step.after = wait
	}
	return step.after, t.explain(ctx, r.services, blocked)
}

// gather reads all that is known of the workload. It leaves the listing empty for
// one that is not to sleep, and returns the reason if that is a fault.
func (r *review) gather(ctx context.Context) (bad *problem, err error) {
	if r.services, err = r.cluster.services(ctx, r.ref); err != nil {
		return nil, err
	}
	object := r.ref.object()
	if r.cluster.serves(r.ref.namespace) {
		if err := r.cluster.cache.Get(ctx, r.ref.key(), object); err == nil {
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
		if r.listing, bad, err = r.cluster.list(ctx, r.ref, r.services); err != nil {
			return nil, err
		}
	}

	var ips []netip.Addr
	for _, entry := range r.listing.entries {
		ips = append(ips, entry.IP)
	}
	r.view = r.board.view(r.ref, ips)

	annotations := ""
	for _, service := range r.services {
		annotations += fmt.Sprint(service.Annotations)
	}
	if annotations != r.annotations {
		r.annotations, r.overruled, r.setback = annotations, 0, nil
	}
	return bad, nil
}

// letGo leaves a workload as it would be without Warren.
func (r *review) letGo(ctx context.Context, bad *problem) error {
	if r.workload.previous > 0 {
		if err := r.act(ctx, scaleUp, situation{}); err != nil {
			return err
		}
	}
	if err := r.store(ctx, ""); err != nil {
		return err
	}
	r.board.await(r.ref, r.view, false, false)
	r.setPhase("", time.Time{})
	if len(r.services) == 0 {
		r.forget(r.ref)
	}
	return r.explain(ctx, r.services, bad)
}

// situation also returns why the workload must not sleep, if it must not.
func (r *review) situation(now time.Time) (situation, *problem) {
	s := situation{
		running: r.workload.replicas > 0, marked: r.workload.previous > 0, serving: r.listing.serving,
		agreed: true, keepAwake: r.config.KeepAwake, wakeTimeout: r.config.WakeTimeout,
	}
	for _, c := range r.view.cards {
		if c.entry != nil && workloadOf(c.entry) == r.ref {
			s.phase = c.entry.Phase
			s.wanted = s.wanted || c.wake > c.answered
			s.agreed = s.agreed && c.revision <= r.view.verdict.agreed
		}
	}
	if s.phase == "" {
		if s.phase = coordination.Awake; !s.running {
			s.phase = coordination.Asleep
		}
	}
	if s.phase != r.phase {
		r.setPhase(s.phase, now)
	}
	r.started = r.started || s.running
	s.elapsed, s.sinceStop, s.started = now.Sub(r.entered), now.Sub(r.stopped), r.started

	for i, entry := range r.listing.entries {
		c, since := r.view.cards[entry.IP], now
		if c.entry != nil {
			since = slices.MaxFunc([]time.Time{c.lastActive, r.woke, r.view.blindAt}, time.Time.Compare)
		}
		if left := entry.Idle() - now.Sub(since); i == 0 || left > s.idleLeft {
			s.idleLeft = left
		}
	}
	blocked := r.obstacle(now)
	s.blocked = blocked != nil
	return s, blocked
}

func (r *review) obstacle(now time.Time) *problem {
	switch {
	case r.workload.deletesClaims:
		return problemf(reasonDeletesClaims, "Kubernetes would delete the volumes of %s if it slept. Set its persistentVolumeClaimRetentionPolicy.whenScaled to Retain.", r.ref)
	case r.overruled >= maxOverruled:
		return problemf(reasonOverruled, "Something else keeps scaling %s up, so it is left running until the Service's annotations change. Take replicas out of its manifest.", r.ref)
	case r.view.verdict.blocked.reason != "":
		return &r.view.verdict.blocked
	case r.config.DryRun:
		return problemf(reasonDryRun, "It is idle, and would be asleep if this were not a dry run.")
	case now.Before(r.retryAt):
		return r.setback
	}
	return nil
}

func (r *review) setPhase(phase coordination.Phase, now time.Time) {
	r.metrics.move(r.phase, phase)
	r.phase, r.entered, r.started = phase, now, false
}

// store writes the entries that differ from what they should be in a phase.
func (r *review) store(ctx context.Context, phase coordination.Phase) error {
	w := write{entries: map[netip.Addr]*coordination.Service{}, answers: phase != r.phase}
	w.unopposed = r.phase == coordination.Announced && phase == coordination.Asleep
	for ip, c := range r.view.cards {
		if c.entry != nil && workloadOf(c.entry) == r.ref {
			w.entries[ip] = nil
		}
	}
	for _, entry := range r.listing.entries {
		entry.Phase, entry.ReplicaCount = phase, 1
		if phase == coordination.Asleep || phase == coordination.Waking {
			// Pods that are ending must neither count nor be taken for new ones.
			entry.ReplicaCount, entry.Backends = 0, nil
		}
		if old := r.view.cards[entry.IP].entry; old != nil {
			if entry.LastUpdated, entry.NodeID = old.LastUpdated, old.NodeID; reflect.DeepEqual(entry, old) {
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
		if c := r.view.cards[ip]; c.entry == nil && c.wake > c.answered {
			r.enqueue(r.ref, true) // A node has asked before the Service was listed again.
		}
	}
	return r.board.store(ctx, r.view, w)
}

// record notes a change of phase that has been stored.
func (r *review) record(s situation, step step, now time.Time) {
	name, logger := string(step.phase), r.logger.With("namespace", r.ref.namespace, "workload", r.ref.String())
	switch {
	case s.phase == coordination.Announced && step.phase == coordination.Awake:
		if name = "cancelled"; step.overdue {
			r.setback = problemf("NodeSilent", "The daemon of the node %s did not answer.", r.view.verdict.slowest)
			r.retryAt = now.Add(retryDelay)
		}
		logger.Debug("the workload stays awake")
	case step.phase == coordination.Awake:
		if r.woke = now; step.overdue {
			r.metrics.wakeTimeouts.Inc()
			r.tell(r.services, corev1.EventTypeWarning, "WakeTimedOut", "No pod of %s is ready after %v. Clients are no longer held.", r.ref, r.config.WakeTimeout)
		} else {
			r.metrics.wakeSeconds.Observe(s.elapsed.Seconds())
		}
		logger.Info("the workload is awake", "took", s.elapsed.Round(time.Millisecond))
	case step.phase == coordination.Waking:
		if s.wanted {
			r.overruled = 0
		}
		logger.Info("waking the workload")
	case step.phase == coordination.Asleep:
		logger.Info("the workload is asleep")
	default:
		logger.Debug("announcing sleep")
	}
	r.metrics.transitions.WithLabelValues(name).Inc()
	r.setPhase(step.phase, now)
}

func (r *review) act(ctx context.Context, do action, s situation) error {
	if do == nothing {
		return nil
	}
	before, after, err := rescale(ctx, r.api, r.ref, do, r.leads)
	switch {
	case err != nil && ctx.Err() != nil:
		return err
	case err != nil && do == scaleDown:
		// The next review finds it running, and has it awake again.
		r.setback, r.retryAt = problemf("ScaleFailed", "Kubernetes refused to scale %s down: %.500v", r.ref, err), time.Now().Add(retryDelay)
		r.tell(r.services, corev1.EventTypeWarning, r.setback.reason, "%s", r.setback.message)
		return err
	case err != nil:
		if !apierrors.IsNotFound(err) {
			r.tell(r.services, corev1.EventTypeWarning, "ScaleFailed", "Kubernetes refused to scale %s up: %.500v", r.ref, err)
		}
		return err
	}
	r.written = after
	r.enqueue(r.ref, true)
	switch {
	case before == after:
	case do == scaleDown:
		r.stopped = time.Now()
		r.tell(r.services, corev1.EventTypeNormal, "Sleeping", "Scaled %s from %d to 0, as it was idle.", r.ref, before.replicas)
	case before.replicas == 0:
		r.tell(r.services, corev1.EventTypeNormal, "Waking", "Scaled %s from 0 to %d.", r.ref, after.replicas)
	default:
		if s.phase == coordination.Asleep {
			r.overruled++
		}
		r.tell(r.services, corev1.EventTypeWarning, reasonOverruled, "Something else scaled %s to %d while it slept.", r.ref, before.replicas)
	}
	return nil
}
