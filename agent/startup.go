package agent

import (
	"math"
	"slices"
	"time"
)

// This file has the part of services that follows a start of the workload, during
// which gateways hold connections for the services that are not up yet.

const (
	// relaxed is the eagerness when nobody may be waiting.
	relaxed = time.Duration(math.MaxInt64)
	// usualStart is how long a service may take to come up before that is worth a warning.
	usualStart = 30 * time.Second
)

// stop notes that no service is expected to be up until restart.
func (s *services) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
}

// excused reports whether it is no news that a service is down. The caller holds mu.
func (s *services) excused(target *service) bool {
	return s.stopped || s.startTogether && !target.started && time.Since(s.began) < usualStart
}

// restart forgets which services have been up.
func (s *services) restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A check that is under way keeps the old ones to itself.
	next := make(map[string]*service, len(s.byName))
	for name, old := range s.byName {
		next[name] = &service{port: old.port, ownerAdded: old.ownerAdded}
	}
	s.byName, s.began, s.expired, s.stopped = next, time.Now(), false, false
	s.checkSoon()
}

// awaitFor sets how long after a start services are waited for.
func (s *services) awaitFor(patience time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.patience != patience {
		s.patience = patience
		s.checkSoon()
	}
}

// starting reports whether services are still waited for, and which have come up.
func (s *services) starting() (starting bool, started []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.expired {
		return false, nil
	}
	for name, target := range s.byName {
		if target.started {
			started = append(started, name)
		}
	}
	slices.Sort(started)
	return true, started
}

// eagerness returns how soon to look at the services again, and ends the wait for
// them when that is over.
func (s *services) eagerness() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.expired || s.patience == 0 {
		return relaxed
	}
	age, missing := time.Since(s.began), len(s.byName) == 0
	for _, target := range s.byName {
		missing = missing || !target.started
	}
	if !missing || age > s.patience {
		s.expired = true
		s.announce()
		return relaxed
	}
	return min(max(age/200, 10*time.Millisecond), 50*time.Millisecond)
}
