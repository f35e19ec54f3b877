package dataplane

import (
	"context"
	"time"

	"github.com/warren-rde/warren/internal/backoff"
)

const (
	// moveTimeout is how long agents get to connect elsewhere once the gateway has
	// stopped accepting. It is more than the longest pause between their attempts.
	moveTimeout = 5 * time.Second
	// lastRequestsTimeout is how long a gateway that was the only one waits once it has stopped accepting.
	lastRequestsTimeout = 1500 * time.Millisecond
	// farewellTimeout is how long the agents get to learn which connections have been cut.
	farewellTimeout = 500 * time.Millisecond
)

// drain hands all work over to other gateways, or lets it finish. It does not wait for the
// connections that carry on elsewhere, or after a restart.
func (g *Gateway) drain() {
	s := g.stages
	g.stopping.Store(true)
	if !s.Configured.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(s.Context, g.config.DrainDelay+g.config.DrainTimeout)
	defer cancel()
	if n := g.countOpen().connections; n > 0 {
		s.Log.Info("waiting for connections to end; a second signal stops at once", "connections", n, "at_most", g.config.DrainTimeout)
	}
	// A load balancer needs a moment to notice.
	acceptUntil := time.Now().Add(g.config.DrainDelay)

	// With no other gateway to take over, refusing anyone would only begin the outage sooner.
	alone := func() bool { return s.Upstreams == nil && g.mesh.Size() == 1 }
	g.await(ctx, func(open openCounts) bool { return !alone() || open.connections == 0 && time.Now().After(acceptUntil) })

	// From here on, each response asks its client to take the next request to a new connection.
	s.Draining.Store(true)
	s.Uplink.SetDraining()
	for _, w := range s.Workloads() {
		w.Sessions.NotifyAgents()
	}
	time.Sleep(time.Until(acceptUntil))
	s.Listeners.StopAccepting()
	moveBy := time.Now().Add(moveTimeout)
	if alone() {
		moveBy = time.Now()
		ctx, cancel = context.WithTimeout(s.Context, min(lastRequestsTimeout, g.config.DrainTimeout))
		defer cancel()
	}
	s.Workers.Go(func() { s.Listeners.FinishRequests(ctx) })

	// An agent that has not moved yet is still reached through this gateway.
	g.await(ctx, func(open openCounts) bool {
		return open.connections == 0 && s.Listeners.Idle() && (open.stayingSessions == 0 || time.Now().After(moveBy))
	})
	if n := g.countOpen().connections; n > 0 {
		s.Log.Warn("closing what is still open at the end of --drain-timeout", "connections", n)
	}
	g.closeSessions(ctx)
}

// closeSessions cuts what is left, and waits for the agents' tunnels to end.
func (g *Gateway) closeSessions(ctx context.Context) {
	s := g.stages
	for _, w := range s.Workloads() {
		w.Sessions.RetireSessions()
		w.Access.CancelAll()
	}
	ended := func(open openCounts) bool { return open.sessions == 0 }
	farewell, cancel := context.WithTimeout(s.Context, farewellTimeout)
	defer cancel()
	g.await(farewell, ended)
	g.await(ctx, ended)
}

// await returns once done holds, or ctx has ended.
func (g *Gateway) await(ctx context.Context, done func(openCounts) bool) {
	for ctx.Err() == nil && !done(g.countOpen()) {
		backoff.Sleep(ctx, 20*time.Millisecond)
	}
}

// openCounts are what draining waits for. stayingSessions are the sessions that are not leaving yet.
type openCounts struct{ connections, sessions, stayingSessions int }

func (g *Gateway) countOpen() openCounts {
	open := openCounts{connections: g.tcp.UpstreamConnections()}
	for _, w := range g.stages.Workloads() {
		staying, all := w.Sessions.CountSessions()
		open.stayingSessions += staying
		open.sessions += all
		open.connections += w.Access.Connections()
	}
	return open
}
