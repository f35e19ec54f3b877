package dataplane

import (
	"context"
	"time"
)

// moveTimeout is how long agents get to connect elsewhere once the gateway has
// stopped accepting. It is more than the longest pause between their attempts.
const moveTimeout = 5 * time.Second

// drain hands all work over to other gateways, or lets it finish.
func (g *Gateway) drain() {
	s := g.stages
	if !s.Configured.Load() {
		return
	}
	s.Draining.Store(true)
	s.Uplink.SetDraining()
	for _, w := range s.Workloads() {
		w.Sessions.NotifyAgents()
	}
	// A load balancer needs a moment to notice. Meanwhile each response asks its
	// client to take the next request to a new connection.
	time.Sleep(g.config.DrainDelay)

	ctx, cancel := context.WithTimeout(s.Context, g.config.DrainTimeout)
	defer cancel()
	s.Listeners.StopAccepting()
	if open := g.countOpen(); open.connections > 0 {
		s.Log.Info("waiting for connections to end; a second signal stops at once", "connections", open.connections, "at_most", g.config.DrainTimeout)
	}
	s.Workers.Go(func() { s.Listeners.FinishRequests(ctx) })

	// An agent that has not moved yet is still reached through this gateway.
	moveBy := time.Now().Add(moveTimeout)
	tick := time.Tick(20 * time.Millisecond)
	for {
		open := g.countOpen()
		if open.stayingSessions > 0 && s.Listeners.Idle() && (time.Now().After(moveBy) || g.mesh.Size() == 1) {
			for _, w := range s.Workloads() {
				w.Sessions.RetireSessions()
			}
		}
		if open.sessions == 0 && open.connections == 0 && s.Listeners.Idle() {
			return
		}
		select {
		case <-tick:
		case <-ctx.Done():
			s.Log.Warn("closing what is still open at the end of --drain-timeout", "connections", open.connections)
			return
		}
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
