package ports

import (
	"slices"
	"time"

	"github.com/warren-rde/warren/internal/tunnel"
)

// warnAfter is how long a service may take to come up before the agent logs a warning.
const warnAfter = 30 * time.Second

// A startup is the time after a start of the workload, during which gateways hold
// connections for the services that are not up yet.
type startup struct {
	began   time.Time
	timeout time.Duration // zero until a gateway has sent one, and the startup cannot end before that
	ended   bool          // all services have come up, or the timeout has passed
	stopped bool          // the command is not running
}

// CommandStarted begins a new startup, in which no service has been up yet.
func (t *Table) CommandStarted() {
	t.mu.Lock()
	defer t.mu.Unlock()
	// The entries are new, so that a check which is under way discards its result.
	next := make(map[string]*service, len(t.services))
	for name, old := range t.services {
		next[name] = &service{port: old.port, ssh: old.ssh, udp: old.udp, ownerAdded: old.ownerAdded, found: old.found}
	}
	t.services, t.startup = next, startup{began: time.Now(), timeout: t.startup.timeout}
	t.Recheck()
}

// CommandStopped notes that no service is expected to be up until CommandStarted. It ends all
// flows, so that a client's next datagram finds the workload asleep and wakes it.
func (t *Table) CommandStopped() {
	t.flows.closeAll(0, tunnel.Aborted)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.startup.stopped = true
}

// SetStartTimeout sets how long after a start the services are waited for.
func (t *Table) SetStartTimeout(timeout time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.startup.timeout != timeout {
		t.startup.timeout = timeout
		t.Recheck()
	}
}

// Starting reports whether services are still waited for, and which have come up.
func (t *Table) Starting() (starting bool, started []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.startup.ended {
		return false, nil
	}
	for name, s := range t.services {
		if s.started || s.found {
			started = append(started, name)
		}
	}
	slices.Sort(started)
	return true, started
}

// expectedDownLocked reports whether a service may be down without a warning.
func (t *Table) expectedDownLocked(s *service) bool {
	return t.startup.stopped || t.config.StartsWithAgent && !s.started && time.Since(t.startup.began) < warnAfter
}

// pollStartup ends the startup if it is over. While it lasts, clients may be waiting,
// and pollStartup returns how soon to check the services again.
func (t *Table) pollStartup() (interval time.Duration, starting bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.startup.ended || t.startup.timeout == 0 {
		return 0, false
	}
	age, missing := time.Since(t.startup.began), len(t.services) == 0
	for _, s := range t.services {
		missing = missing || !s.started && !s.found
	}
	if !missing || age > t.startup.timeout {
		t.startup.ended = true
		t.notifyLocked()
		return 0, false
	}
	return min(max(age/200, 10*time.Millisecond), 50*time.Millisecond), true
}
