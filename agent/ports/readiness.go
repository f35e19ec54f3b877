package ports

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/descriptors"
	"github.com/warren-rde/warren/internal/tunnel"
)

// Readiness returns each service's state, and a channel that is closed when
// that may have changed.
func (t *Table) Readiness() (map[string]tunnel.Readiness, <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.states, t.changed
}

// Recheck has Run look at the services now. It does not block.
func (t *Table) Recheck() {
	select {
	case t.recheck <- struct{}{}:
	default:
	}
}

// Run keeps the states current until ctx ends. It checks often after a change,
// when services tend to be starting, and every few seconds otherwise.
func (t *Table) Run(ctx context.Context) {
	pause := backoff.Backoff{Min: 100 * time.Millisecond, Max: 3 * time.Second}
	for {
		t.check()
		delay := pause.Next()
		if interval, starting := t.pollStartup(); starting {
			delay = min(delay, interval)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		case <-t.recheck:
			pause.Reset()
		}
	}
}

func (t *Table) check() {
	t.mu.Lock()
	services, before := t.services, t.states
	t.mu.Unlock()
	if len(services)+len(before) == 0 {
		return
	}

	maxAge := 100 * time.Millisecond
	if _, starting := t.pollStartup(); starting {
		maxAge = 0 // A cached answer could show the ports of the workload's last run.
	}
	listening, err := listeningPorts(maxAge)
	var bound udpPorts
	var errUDP error
	if slices.ContainsFunc(slices.Collect(maps.Values(services)), func(s *service) bool { return s.udp }) {
		bound, errUDP = boundUDPPorts()
	}
	if descriptors.Exhausted(err) || descriptors.Exhausted(errUDP) {
		_ = t.outOfDescriptors()
		return // A shortage says nothing about the services.
	}
	states := make(map[string]tunnel.Readiness, len(services))
	for name, s := range services {
		switch {
		case s.found:
		case s.udp:
			states[name] = t.udpReadiness(s, bound, errUDP)
		case s.ssh && t.sshUp.Load():
			states[name] = tunnel.Up
		case s.ssh:
			states[name] = tunnel.Down
		case !t.allowed.allows(s.port), t.requiresOwnListener(s) && (err != nil || listening[s.port] == foreignListener):
			states[name] = tunnel.NotAllowed
		case err == nil && listening[s.port] != noListener, err != nil && s.probe():
			states[name] = tunnel.Up
		default:
			states[name] = tunnel.Down
		}
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if !maps.Equal(services, t.services) {
		return // The list changed or the workload restarted meanwhile, and another check is due.
	}
	changed := !maps.Equal(states, before)
	for name, s := range services {
		if s.found {
			continue
		}
		state := states[name]
		if state != tunnel.Down && !s.started {
			s.started, changed = true, true
		}
		if state != s.logged && (state != tunnel.Down || !t.expectedDownLocked(s)) {
			s.logged = state
			t.logState(name, s, state)
		}
	}
	if changed {
		t.states = states
		t.notifyLocked()
	}
}

// probe reports whether a service is up, on systems that do not list their listening
// ports. It connects only if the service did not answer last time.
func (s *service) probe() bool {
	if !s.answered.Load() {
		if conn, err := s.dial(context.Background()); err == nil {
			conn.Close()
		}
	}
	return s.answered.Load()
}

func (t *Table) logState(name string, s *service, state tunnel.Readiness) {
	log := t.config.Logger.With("service", name)
	if !s.ssh {
		log = log.With("port", s.port)
	}
	switch {
	case state == tunnel.Up:
		log.Info("service is up")
	case s.ssh:
		log.Warn("warren-workspace, which serves SSH, is not running in the workload's container")
	case state == tunnel.Down:
		log.Warn("nothing listens on the service's port on localhost")
	case t.allowed != nil:
		log.Warn("the service's port is not in --allow-ports")
	default:
		log.Warn("the program on the service's port is not known to be this user's; name the port in --allow-ports to serve it anyway")
	}
}
