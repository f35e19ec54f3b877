package sessions

import (
	"context"
	"time"

	"github.com/warren-rde/warren/dataplane/internal/problem"
	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/internal/gatewaypb"
)

const (
	// maxWaiting bounds the connections that a gateway holds for one workload.
	maxWaiting = 2000
	// progressPageDelay spares a browser the progress page if the wake is quick.
	progressPageDelay = 1500 * time.Millisecond
	// reloadTimeout is how long a browser that got the progress page still counts as waiting.
	reloadTimeout = 10 * time.Second
	// failureShownFor is how long after a failed wake a page load is told of it, and does
	// not try again. It is longer than the pause between the progress page's reloads.
	failureShownFor = 3 * time.Second
)

// AwaitService wakes the workload if need be, and returns when the service accepts
// connections. Its error is a *problem.Problem unless ctx has ended.
func (w *Workload) AwaitService(ctx context.Context, service string, kind route.RequestKind) (waited bool, _ error) {
	initial := w.policy.Load().GetSleep()
	if initial == nil {
		return false, nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.mustWait(service) {
		return false, nil
	}
	// Flows come from addresses that anyone can forge, so they leave half of the room to connections.
	if w.waiting >= maxWaiting || w.waiting >= maxWaiting/2 && w.policy.Load().IsUDP(service) {
		return false, problem.TooManyWaiting
	}
	began, metrics := time.Now(), w.agents.Metrics
	w.waiting++
	metrics.Waiting.Inc()
	defer func() {
		w.waiting--
		metrics.Waiting.Dec()
		w.withdrawWake()
	}()

	limit := initial.GetWakeTimeout().AsDuration()
	if kind == route.PageLoad {
		limit = progressPageDelay
	}
	timeout := time.NewTimer(limit)
	defer timeout.Stop()
	for w.mustWait(service) {
		if refused := w.wakeRefusal(initial, kind); refused != nil {
			return true, refused
		}
		w.requestWake()
		timedOut, err := w.awaitChange(ctx, timeout.C)
		progress := w.policy.Load().GetSleep().GetProgress()
		switch {
		case err != nil:
			return true, err
		case timedOut && kind == route.PageLoad:
			w.expectReload()
			return true, problem.Waking.WithCause(progress)
		case timedOut:
			return true, problem.WakeTimeout.WithCause(progress)
		}
	}
	metrics.WakeWait.Observe(time.Since(began).Seconds())
	return true, nil
}

// WakeProgress says what a connection to a service would wait for, or returns "".
func (w *Workload) WakeProgress(service string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.mustWait(service) {
		return ""
	}
	return problem.Waking.WithCause(w.policy.Load().GetSleep().GetProgress()).Summary
}

// The callers of the methods below hold mu.

// mustWait reports whether a connection to a service has to wait for a wake.
func (w *Workload) mustWait(service string) bool {
	sleep := w.policy.Load().GetSleep()
	switch {
	case sleep == nil:
		return false
	case !sleep.GetPod() && !w.connected:
		return false // The workload is a command, and its agent is not there to start it.
	case len(w.routes) == 0:
		return !isAwake(sleep)
	case w.routes[0].isLocal():
		return !w.routes[0].session.canServe(service)
	case !w.agents.Uplink.Connected():
		// No change will arrive, so the stream goes to the agent's gateway, which checks for itself.
		return !isAwake(sleep) && !isInTransition(sleep)
	}
	return !isAwake(sleep) || w.routes[0].remote.Starting.Has(service)
}

// wakeRefusal returns why a connection should not wait any longer, or nil. initial is the
// state in which the connection found the workload.
func (w *Workload) wakeRefusal(initial *gatewaypb.Sleep, kind route.RequestKind) *problem.Problem {
	policy := w.policy.Load()
	sleep := policy.GetSleep()
	// If a wake failed before the connection came, the connection causes another attempt.
	failureApplies := !needsWake(sleep) || sleep.GetEpoch() != initial.GetEpoch() || kind == route.PageLoad && time.Since(w.wakeFailedAt) < failureShownFor
	switch {
	case w.removed:
		return problem.NoSuchHost
	case policy.GetSuspended():
		return problem.Suspended
	case sleep.GetFailure() != "" && failureApplies:
		return problem.WakeFailed.WithCause(sleep.GetFailure())
	case kind == route.Background && sleep.GetQuietBelow() > 0 && needsWake(sleep):
		return problem.Asleep
	}
	return nil
}

// awaitChange releases mu until it is worth looking at the workload again.
func (w *Workload) awaitChange(ctx context.Context, timeout <-chan time.Time) (timedOut bool, _ error) {
	changed := w.nextChange()
	w.mu.Unlock()
	defer w.mu.Lock()
	select {
	case <-changed:
	case <-time.After(time.Second): // Losing the control plane signals no change.
	case <-timeout:
		return true, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
	return false, nil
}

// requestWake tells the leader that someone is waiting. That also keeps a workload awake
// whose start takes longer than its ttl, while its agent sees no connection yet.
func (w *Workload) requestWake() {
	w.agents.Uplink.Wake(w.uid, w.policy.Load().GetSleep().GetEpoch())
}

// withdrawWake ends the request once it has been granted and nobody waits.
func (w *Workload) withdrawWake() {
	if w.waiting+w.reloading == 0 && !needsWake(w.policy.Load().GetSleep()) {
		w.agents.Uplink.EndWake(w.uid)
	}
}

// expectReload keeps the request for a wake while a browser shows the progress page.
func (w *Workload) expectReload() {
	w.reloading++
	time.AfterFunc(reloadTimeout, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.reloading--
		w.withdrawWake()
	})
}

// followSleep acts on the state of sleep in a new policy.
func (w *Workload) followSleep(old, next *gatewaypb.Sleep) {
	if next.GetEpoch() != old.GetEpoch() {
		w.agents.Uplink.EndWake(w.uid) // Connections that still wait request it again.
		if next.GetFailure() != "" {
			w.wakeFailedAt = time.Now()
		}
	}
	w.withdrawWake()
	if !isAwake(next) {
		w.closeIdleStreams()
	} else if !isAwake(old) {
		w.lastSeen = time.Now() // The new agent's endpoint may arrive a moment later.
	}
}
