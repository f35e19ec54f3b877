package dataplane

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/warren-rde/warren/internal/gatewaypb"
)

const (
	// maxWaiting bounds the connections that a gateway holds for one workload.
	maxWaiting = 2000
	// pagePatience spares a browser the progress page if the wake is quick.
	pagePatience = 1500 * time.Millisecond
	// reloadPatience is how long the visitor of a progress page still counts as waiting.
	reloadPatience = 10 * time.Second
	// failureShown is how long after a failed wake a page load is told of it and
	// does not try again. It is above the pause between the progress page's loads.
	failureShown = 3 * time.Second
)

// A manner is how a visitor takes a workload that is not up.
type manner int

const (
	// patient wakes it and waits.
	patient manner = iota
	// pageLoad wakes it, and soon gets a page that shows progress.
	pageLoad
	// background is a request by a page that is open already. With quietBelow it
	// wakes nothing.
	background
)

// mannerOf tells browsers by what they add to requests. They send Sec-Fetch-Mode
// only to HTTPS and localhost.
func mannerOf(r *http.Request) manner {
	mode := r.Header.Get("Sec-Fetch-Mode")
	navigates := mode == "navigate" || mode == "" && r.Header.Get("Upgrade-Insecure-Requests") != ""
	switch {
	case navigates && r.Method == http.MethodGet && !isUpgrade(r):
		return pageLoad
	case navigates:
		return patient // A reload would send a form twice.
	// Node's fetch sends a mode too, but no site.
	case r.Header.Get("Sec-Fetch-Site") != "", r.Header.Get("Origin") != "", r.Referer() != "":
		return background
	}
	return patient
}

func isDown(sleep *gatewaypb.Sleep) bool {
	return sleep.GetPhase() == gatewaypb.SleepPhase_SLEEP_PHASE_ANNOUNCED || sleep.GetPhase() == gatewaypb.SleepPhase_SLEEP_PHASE_ASLEEP
}

func isAwake(sleep *gatewaypb.Sleep) bool {
	return sleep.GetPhase() == gatewaypb.SleepPhase_SLEEP_PHASE_UNSPECIFIED
}

func isBetween(sleep *gatewaypb.Sleep) bool {
	return !isAwake(sleep) && sleep.GetPhase() != gatewaypb.SleepPhase_SLEEP_PHASE_ASLEEP
}

// followSleep acts on a new policy. The caller holds mu.
func (w *workload) followSleep(old, next *gatewaypb.Sleep) {
	if next.GetEpoch() != old.GetEpoch() {
		w.gateway.uplink.EndWake(w.uid) // Those who still wait ask again.
	}
	w.releaseWake()
	if !isAwake(next) {
		w.retirePools(func(poolKey) bool { return true })
	} else if !isAwake(old) {
		w.lastSeen = time.Now() // The new agent's endpoint may be a moment behind.
	}
	if next.GetFailure() != "" && next.GetEpoch() != old.GetEpoch() {
		w.failedAt = time.Now()
	}
}

// unready reports whether a connection to a service has to wait for a wake. The
// caller holds mu.
func (w *workload) unready(service string) bool {
	sleep := w.policy.Load().GetSleep()
	switch {
	case sleep == nil, !sleep.GetPod() && !w.there: // Only its agent could start a command.
		return false
	case len(w.ways) == 0:
		return !isAwake(sleep)
	case w.ways[0].local():
		return !w.ways[0].session.admits(service)
	case !w.gateway.uplink.Connected():
		// No news will come, so the holder has to be asked. It checks anyway.
		return !isAwake(sleep) && !isBetween(sleep)
	}
	return !isAwake(sleep) || w.ways[0].remote.Starting.Has(service)
}

// askToWake tells the leader that someone is waiting. That also keeps a workload
// awake whose start takes longer than its ttl, as the agent sees nobody yet. The
// caller holds mu.
func (w *workload) askToWake() {
	w.gateway.uplink.Wake(w.uid, w.policy.Load().GetSleep().GetEpoch())
}

// releaseWake takes the request back once it has been granted and nobody waits. The
// caller holds mu.
func (w *workload) releaseWake() {
	if w.waiting+w.reloading == 0 && !isDown(w.policy.Load().GetSleep()) {
		w.gateway.uplink.EndWake(w.uid)
	}
}

// expectReload keeps the request up for a visitor who has been sent the progress
// page. The caller holds mu.
func (w *workload) expectReload() {
	w.reloading++
	time.AfterFunc(reloadPatience, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.reloading--
		w.releaseWake()
	})
}

// awaitService wakes the workload if need be, and returns when the service accepts
// connections. Its error is a *problem unless ctx has ended.
func (w *workload) awaitService(ctx context.Context, service string, how manner) (waited bool, err error) {
	first := w.policy.Load().GetSleep()
	if first == nil {
		return false, nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.unready(service) {
		return false, nil
	}
	if w.waiting >= maxWaiting {
		return false, errTooManyWaiting
	}
	began, metrics := time.Now(), w.gateway.metrics
	w.waiting++
	metrics.waiting.Inc()
	defer func() {
		w.waiting--
		metrics.waiting.Dec()
		w.releaseWake()
	}()

	patience, late := first.GetWakeTimeout().AsDuration(), errWakeTimeout
	if how == pageLoad {
		patience, late = pagePatience, errWaking
	}
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	for w.unready(service) {
		if refused := w.wakeRefusal(first, how); refused != nil {
			return true, refused
		}
		w.askToWake()
		changed := w.nextChange()
		w.mu.Unlock()
		select {
		case <-changed:
		case <-time.After(time.Second): // Nothing tells of a control plane that is lost.
		case <-timeout.C:
			err = late
		case <-ctx.Done():
			err = ctx.Err()
		}
		w.mu.Lock()
		if errors.Is(err, errWaking) {
			w.expectReload()
		}
		if errors.Is(err, late) {
			return true, late.because(w.policy.Load().GetSleep().GetProgress())
		} else if err != nil {
			return true, err
		}
	}
	metrics.wakeWait.Observe(time.Since(began).Seconds())
	return true, nil
}

// wakeRefusal returns why a visitor who came when the state was first should not
// wait any longer, or nil. The caller holds mu.
func (w *workload) wakeRefusal(first *gatewaypb.Sleep, how manner) *problem {
	policy := w.policy.Load()
	sleep := policy.GetSleep()
	// A failure from before the visitor came is a reason to try again.
	fresh := !isDown(sleep) || sleep.GetEpoch() != first.GetEpoch() || how == pageLoad && time.Since(w.failedAt) < failureShown
	switch {
	case w.removed:
		return errNoSuchHost
	case policy.GetSuspended():
		return errSuspended
	case sleep.GetFailure() != "" && fresh:
		return errWakeFailed.because(sleep.GetFailure())
	case how == background && sleep.GetQuietBelow() > 0 && isDown(sleep):
		return errAsleep
	}
	return nil
}
