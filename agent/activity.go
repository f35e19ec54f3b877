package agent

import (
	"errors"
	"fmt"
	"sync"
	"time"
)

// maxYouth is the most time that a connection gets to show that it is not quiet.
const maxYouth = 10 * time.Second

// Kinds of use, as people are told of them.
const (
	useOfConnections = "connections"
	useOfCPU         = "processor use"
)

var errDormant = errors.New("the workload is already going to sleep")

// A counter is a connection that knows how many bytes it has carried.
type counter interface{ Carried() int64 }

// activity knows when the workload was last in use.
type activity struct {
	mu sync.Mutex
	// A connection counts if it carries quota bytes within one window. With no
	// quota, all count for as long as they are open.
	quota  int64
	window time.Duration

	connections map[counter]*usage
	holds       map[*string]bool
	last        time.Time
	lastUse     string
	// sealed refuses holds.
	sealed bool
}

// usage is what a connection had carried when its window began, and when it last counted.
type usage struct {
	opened, since, counted time.Time
	carried                int64
}

func newActivity() *activity {
	return &activity{connections: map[counter]*usage{}, holds: map[*string]bool{}, last: time.Now()}
}

// setQuiet takes quietBelow, in bytes a minute, and the idle time.
func (a *activity) setQuiet(perMinute int64, ttl time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	// A window longer than the idle time would let a connection that counts go unseen.
	if a.window = time.Minute; ttl > 0 {
		a.window = min(a.window, ttl/2)
	}
	if a.quota = 0; perMinute > 0 {
		a.quota = max(1, int64(float64(perMinute)*a.window.Minutes()))
	}
}

func (a *activity) open(c counter) {
	now := time.Now()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.connections[c] = &usage{opened: now, since: now}
}

func (a *activity) close(c counter) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.weigh(c, time.Now())
	delete(a.connections, c)
}

// weigh notes a connection as use if it counts, and reports whether it has within
// the last window.
func (a *activity) weigh(c counter, now time.Time) bool {
	u, carried := a.connections[c], c.Carried()
	counts := carried-u.carried >= a.quota
	if counts {
		a.last, a.lastUse, u.counted = now, useOfConnections, now
	}
	if counts || now.Sub(u.since) >= a.window {
		u.since, u.carried = now, carried
	}
	return counts || now.Sub(u.counted) < a.window
}

// hold keeps the workload in use until release is called.
func (a *activity) hold(program string) (release func(), err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.sealed {
		return nil, errDormant
	}
	use := fmt.Sprintf("a hold for %q", program)
	a.holds[&use] = true
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.holds, &use)
		a.last, a.lastUse = time.Now(), use
	}, nil
}

// touch notes use, or with "" only starts the idle time again.
func (a *activity) touch(use string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.last, a.lastUse = time.Now(), use
}

// A survey is the workload's use at one moment.
type survey struct {
	// idleSince is when lastUse was last seen.
	idleSince time.Time
	lastUse   string
	inUse     bool
	// undecided says that a connection is too new to be called quiet.
	undecided bool
}

func (a *activity) survey() survey {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.surveyLocked()
}

func (a *activity) surveyLocked() (s survey) {
	now := time.Now()
	for c, u := range a.connections {
		s.inUse = a.weigh(c, now) || s.inUse
		s.undecided = s.undecided || now.Sub(u.opened) < min(a.window, maxYouth)
	}
	var first string
	for use := range a.holds {
		if first == "" || *use < first {
			first = *use
		}
	}
	if first != "" {
		a.last, a.lastUse, s.inUse = now, first, true
	}
	s.idleSince, s.lastUse = a.last, a.lastUse
	return s
}

// sealIf refuses holds from now on if the workload has been idle for a time. No
// hold can begin between the check and the seal.
func (a *activity) sealIf(idleFor time.Duration) (s survey, sealed bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	s = a.surveyLocked()
	a.sealed = !s.inUse && !s.undecided && time.Since(s.idleSince) >= idleFor
	return s, a.sealed
}

func (a *activity) seal(sealed bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sealed = sealed
}
