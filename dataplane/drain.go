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
	if !g.configured.Load() {
		return
	}
	g.draining.Store(true)
	g.uplink.SetDraining()
	for _, w := range g.table.all() {
		w.tellAgents()
	}
	// A load balancer needs a moment to notice. Meanwhile each response asks its
	// client to take the next request to a new connection.
	time.Sleep(g.config.DrainDelay)

	ctx, cancel := context.WithTimeout(g.ctx, g.config.DrainTimeout)
	defer cancel()
	g.closed.Store(true)
	g.ports.stopAccepting()
	if _, _, visits := g.census(); visits > 0 {
		g.log.Info("waiting for connections to end; a second signal stops at once", "connections", visits, "at_most", g.config.DrainTimeout)
	}
	g.workers.Go(func() { g.ports.finishRequests(ctx) })

	// An agent that has not moved yet is still reached through this gateway.
	moveBy := time.Now().Add(moveTimeout)
	for tick := time.Tick(20 * time.Millisecond); ; {
		serving, sessions, visits := g.census()
		if serving > 0 && g.ports.idle() && (time.Now().After(moveBy) || g.mesh.roster.size() == 1) {
			for _, w := range g.table.all() {
				w.retireAgents()
			}
		}
		if sessions == 0 && visits == 0 && g.ports.idle() {
			return
		}
		select {
		case <-tick:
		case <-ctx.Done():
			g.log.Warn("closing what is still open at the end of --drain-timeout", "connections", visits)
			return
		}
	}
}

// census counts the sessions that take new streams, all sessions, and visits.
func (g *Gateway) census() (serving, sessions, visits int) {
	visits = g.backend.connections()
	for _, w := range g.table.all() {
		w.mu.Lock()
		for _, s := range w.sessions {
			if !s.leaving {
				serving++
			}
		}
		sessions += len(w.sessions)
		visits += len(w.visits)
		w.mu.Unlock()
	}
	return serving, sessions, visits
}
