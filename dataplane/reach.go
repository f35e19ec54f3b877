package dataplane

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/routing"
	"github.com/warren-rde/warren/internal/tunnel"
)

// holdTime is how long after an agent's last connection new ones wait for it.
const holdTime = 10 * time.Second

// A way leads to a workload's agent: a session here, or a gateway that has one.
type way struct {
	session *session
	remote  routing.Endpoint
}

// findWays lists the ways in the order to try them. Of several sessions the
// newest is first, so an agent that reconnects serves at once, however long its
// old connection takes to die.
func (w *workload) findWays() (ways []way) {
	if w.removed {
		return nil
	}
	// A session that xDS does not list yet is newer than all that it does.
	for _, s := range slices.Backward(w.sessions) {
		if s.usable() && !slices.ContainsFunc(w.endpoints, s.is) {
			ways = append(ways, way{session: s})
		}
	}
	for _, e := range w.endpoints {
		if e.GatewayID != w.gateway.id {
			ways = append(ways, way{remote: e})
			continue
		}
		for _, s := range w.sessions {
			if s.usable() && s.is(e) {
				ways = append(ways, way{session: s})
			}
		}
	}
	return ways
}

// reconsider follows any change of sessions, endpoints or policy. The caller
// holds mu.
func (w *workload) reconsider() {
	ways := w.findWays()
	there := len(w.endpoints) > 0 || slices.ContainsFunc(ways, way.local)
	if there || w.there {
		w.lastSeen = time.Now()
	}
	w.there = there
	if !slices.Equal(ways, w.ways) {
		w.ways = ways
		// An idle stream would keep a session open that is waiting to close.
		w.retirePools(func(poolKey) bool { return true })
		w.signalChange()
	} else if w.policy.Load().GetSleep() != nil {
		w.signalChange() // A service may have started.
	}
	for _, s := range w.sessions {
		s.publish()
	}
}

func (via way) local() bool { return via.session != nil }

// nextChange returns a channel that signalChange closes. The caller holds mu.
func (w *workload) nextChange() <-chan struct{} {
	if w.changed == nil {
		w.changed = make(chan struct{})
	}
	return w.changed
}

func (w *workload) signalChange() {
	if w.changed != nil {
		close(w.changed)
		w.changed = nil
	}
}

// open returns a stream to a service, waking the workload, or waiting for the agent
// if it was there a moment ago. Nothing is sent to the service on a way that fails, so the next
// one is always safe to try.
func (w *workload) open(ctx context.Context, service string, client netip.Addr) (*tunnel.Stream, error) {
	began, held := time.Now(), false
	pause := backoff.Backoff{Min: 50 * time.Millisecond, Max: time.Second}
	for {
		if waited, err := w.awaitService(ctx, service, patient); err != nil {
			return nil, err
		} else if waited {
			// The gateway that holds the agent may learn of the wake a moment later.
			began, pause = time.Now(), backoff.Backoff{Min: 2 * time.Millisecond, Max: time.Second}
		}
		ways, changed := w.waysNow()
		for _, via := range ways {
			stream, err := w.openVia(ctx, via, service, client)
			if !errors.Is(err, tunnel.NoSession) {
				return stream, err
			}
		}

		left := w.holdFor(began)
		if left <= 0 {
			return nil, tunnel.NoSession
		}
		if !held {
			held = true
			w.gateway.metrics.held.Inc()
		}
		select {
		case <-changed:
		case <-time.After(min(pause.Next(), left)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// waysNow returns the ways, and a channel that is closed when they change.
func (w *workload) waysNow() ([]way, <-chan struct{}) {
	w.mu.Lock()
	ways, changed := w.ways, w.nextChange()
	w.mu.Unlock()

	// Nobody tells which agents a gateway holds if either it or this one has no
	// control plane, so it has to be asked.
	listed, strays := w.gateway.mesh.roster.get()
	if w.gateway.uplink.Connected() {
		listed = nil
	}
	ways = slices.Clip(ways)
	for _, gateway := range slices.Concat(listed, strays) {
		ways = append(ways, way{remote: gateway})
	}
	return ways, changed
}

// holdFor returns how much longer a connection that began then may wait.
func (w *workload) holdFor(began time.Time) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.removed {
		return 0
	}
	if sleep := w.policy.Load().GetSleep(); w.there && isBetween(sleep) {
		return sleep.GetWakeTimeout().AsDuration() - time.Since(began)
	}
	if w.there || w.lastSeen.After(began) {
		return holdTime - time.Since(began)
	}
	return holdTime - time.Since(w.lastSeen)
}

// openVia fails with tunnel.NoSession if the way leads nowhere.
func (w *workload) openVia(ctx context.Context, via way, service string, client netip.Addr) (*tunnel.Stream, error) {
	if via.local() {
		return via.session.open(ctx, service)
	}
	return w.gateway.mesh.open(ctx, via.remote, hop{cluster: w.id, uid: w.uid, service: service, client: client})
}

// openHere is open for a forwarded stream, which never takes a second hop.
func (w *workload) openHere(ctx context.Context, service string) (*tunnel.Stream, error) {
	w.mu.Lock()
	ways := w.ways
	w.mu.Unlock()
	for _, via := range ways {
		if via.local() {
			if stream, err := via.session.open(ctx, service); !errors.Is(err, tunnel.NoSession) {
				return stream, err
			}
		}
	}
	return nil, tunnel.NoSession
}
