package sessions

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/dataplane/sessions/mesh"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/tunnel"
)

// reconnectTimeout is how long after an agent was last connected new connections wait for it.
const reconnectTimeout = 10 * time.Second

// Open returns a stream to a service. It wakes the workload if need be, and waits for an
// agent that was connected a moment ago. A route that fails has sent the service nothing,
// so the next one is always safe to try.
func (w *Workload) Open(ctx context.Context, service string, client netip.Addr) (*tunnel.Stream, error) {
	began, held := time.Now(), false
	pause := backoff.Backoff{Min: 50 * time.Millisecond, Max: time.Second}
	for {
		waited, err := w.AwaitService(ctx, service, route.Plain)
		if err != nil {
			return nil, err
		}
		if waited {
			// The gateway that holds the agent may learn of the wake a moment later.
			began, pause = time.Now(), backoff.Backoff{Min: 2 * time.Millisecond, Max: time.Second}
		}
		routes, changed := w.routesToTry()
		for _, r := range routes {
			stream, err := w.openVia(ctx, r, service, client)
			if !errors.Is(err, tunnel.NoSession) {
				return stream, err
			}
		}

		left := w.timeLeftToWait(began)
		if left <= 0 {
			return nil, tunnel.NoSession
		}
		if !held {
			held = true
			w.agents.Metrics.Held.Inc()
		}
		select {
		case <-changed:
		case <-time.After(min(pause.Next(), left)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// OpenLocal is Open for a forwarded stream, which neither waits nor is forwarded again.
func (w *Workload) OpenLocal(ctx context.Context, header mesh.Header) (*tunnel.Stream, error) {
	policy := w.policy.Load()
	port := policy.Port(header.Service)
	if header.Port != 0 && header.Port != port || header.SSH != policy.IsSSH(header.Service) {
		return nil, tunnel.NoSession // One of the two gateways is a change behind, and the other will try again.
	}
	w.mu.Lock()
	routes := w.routes
	w.mu.Unlock()
	for _, r := range routes {
		if r.isLocal() {
			if stream, err := r.session.open(ctx, header.Service, port); !errors.Is(err, tunnel.NoSession) {
				return stream, err
			}
		}
	}
	return nil, tunnel.NoSession
}

// routesToTry returns the known routes and then the gateways that can only be asked,
// with a channel that is closed when the known routes change.
func (w *Workload) routesToTry() ([]agentRoute, <-chan struct{}) {
	w.mu.Lock()
	routes, changed := slices.Clip(w.routes), w.nextChange()
	w.mu.Unlock()
	for _, gateway := range w.agents.mesh.Unreported() {
		routes = append(routes, agentRoute{remote: gateway})
	}
	return routes, changed
}

// openVia fails with tunnel.NoSession if the route does not lead to the agent.
func (w *Workload) openVia(ctx context.Context, r agentRoute, service string, client netip.Addr) (*tunnel.Stream, error) {
	policy := w.policy.Load()
	port := policy.Port(service)
	if r.isLocal() {
		return r.session.open(ctx, service, port)
	}
	return w.agents.mesh.Open(ctx, r.remote, mesh.Header{Cluster: w.id, UID: w.uid, Service: service, Client: client, Port: port, SSH: policy.IsSSH(service)})
}

// timeLeftToWait returns how much longer a connection may wait for the agent.
func (w *Workload) timeLeftToWait(began time.Time) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	sleep := w.policy.Load().GetSleep()
	switch {
	case w.removed:
		return 0
	case w.connected && isInTransition(sleep):
		return sleep.GetWakeTimeout().AsDuration() - time.Since(began)
	case w.connected || w.lastSeen.After(began):
		return reconnectTimeout - time.Since(began)
	}
	return reconnectTimeout - time.Since(w.lastSeen)
}
