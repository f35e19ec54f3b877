package sessions

import (
	"cmp"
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

// OpenStream returns a stream to a service, which ends with the tunnel that it is on. It wakes the
// workload if need be, and waits for an agent that was connected a moment ago.
func (w *Workload) OpenStream(ctx context.Context, service string, client netip.Addr) (*tunnel.Stream, error) {
	opened, err := w.OpenPath(ctx, service, client, nil)
	return opened.Stream, err
}

// OpenPath is OpenStream for a path of a resumable connection, on which it sends the request. If that
// is nil, or is for a new connection and the agent resumes none, the result is a plain stream.
//
// A route that fails has sent the service nothing, so the next one is always safe to try.
func (w *Workload) OpenPath(ctx context.Context, service string, client netip.Addr, request *tunnel.ResumeRequest) (mesh.Stream, error) {
	if request.IsForExisting() {
		return w.reopenForUser(ctx, service, client, *request)
	}
	began, held := time.Now(), false
	pause := backoff.Backoff{Min: 50 * time.Millisecond, Max: time.Second}
	for {
		waited, err := w.AwaitService(ctx, service, route.Plain)
		if err != nil {
			return mesh.Stream{}, err
		}
		if waited {
			// The gateway that holds the agent may learn of the wake a moment later.
			began, pause = time.Now(), backoff.Backoff{Min: 2 * time.Millisecond, Max: time.Second}
		}
		routes, changed := w.routesToTry()
		for _, r := range routes {
			header := w.header(service, client)
			header.Resumable = request != nil
			opened, err := w.openVia(ctx, r, header)
			if err == nil && opened.Agent != "" {
				err = startPath(ctx, opened.Stream, *request, len(routes) > 1)
			}
			if !errors.Is(err, tunnel.NoSession) {
				return opened, err
			}
		}

		left := w.timeLeftToWait(began)
		if left <= 0 {
			return mesh.Stream{}, tunnel.NoSession
		}
		if !held {
			held = true
			w.agents.Metrics.Held.Inc()
		}
		select {
		case <-changed:
		case <-time.After(min(pause.Next(), left)):
		case <-ctx.Done():
			return mesh.Stream{}, ctx.Err()
		}
	}
}

// startPath sends a new connection's request. If another agent may stand by, it waits for
// this one's answer, because once data has been sent the connection can go to no other.
func startPath(ctx context.Context, path *tunnel.Stream, request tunnel.ResumeRequest, standby bool) error {
	request.WantsAck = standby
	_ = path.WriteRequest(request) // Whoever uses the path gets its error.
	if standby && path.AwaitAnswer(ctx) != nil {
		return cmp.Or(ctx.Err(), error(tunnel.NoSession))
	}
	return nil
}

// OpenLocal opens a forwarded stream, which neither waits nor is forwarded again.
func (w *Workload) OpenLocal(ctx context.Context, header mesh.Header) (mesh.Stream, error) {
	own := w.header(header.Service, header.Client)
	if header.Port != 0 && header.Port != own.Port || header.SSH != own.SSH || header.UDP != own.UDP {
		return mesh.Stream{}, tunnel.NoSession // One of the two gateways is a change behind, and the other will try again.
	}
	header.Port = own.Port
	w.mu.Lock()
	routes := slices.DeleteFunc(slices.Clone(w.routes), func(r agentRoute) bool { return !r.isLocal() })
	w.mu.Unlock()
	return w.openAny(ctx, routes, header)
}

// openAny returns the first route's result that is not about the route alone. If there is none, its
// error tells whether some route leads to another agent than the header asks for.
func (w *Workload) openAny(ctx context.Context, routes []agentRoute, header mesh.Header) (mesh.Stream, error) {
	miss := tunnel.NoSession
	for _, r := range routes {
		opened, err := w.openVia(ctx, r, header)
		code, _ := errors.AsType[tunnel.Code](err)
		if code != tunnel.NoSession && code != tunnel.OtherAgent && code != tunnel.AgentRestarted {
			return opened, err
		}
		miss = max(miss, code)
	}
	return mesh.Stream{}, miss
}

// header describes a stream to a service as the policy now has it.
func (w *Workload) header(service string, client netip.Addr) mesh.Header {
	policy := w.policy.Load()
	return mesh.Header{
		Cluster: w.id, UID: w.uid, Service: service, Client: client,
		Port: policy.Port(service), SSH: policy.IsSSH(service), UDP: policy.IsUDP(service),
	}
}

// routesToTry returns the known routes and then the gateways that can only be asked,
// with a channel that is closed when the known routes change.
func (w *Workload) routesToTry() ([]agentRoute, <-chan struct{}) {
	w.mu.Lock()
	routes, changed := slices.Clip(w.routes), w.nextChange()
	w.mu.Unlock()
	for _, gateway := range w.agents.Mesh.Unreported() {
		routes = append(routes, agentRoute{remote: gateway})
	}
	return routes, changed
}

// openVia fails with tunnel.NoSession if the route does not lead to the agent.
func (w *Workload) openVia(ctx context.Context, r agentRoute, header mesh.Header) (mesh.Stream, error) {
	if r.isLocal() {
		return r.session.open(ctx, header)
	}
	return w.agents.Mesh.Open(ctx, r.remote, header)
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
