package idle

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// maxTrialPeriod is the longest time that a new connection gets to show that it is not quiet.
const maxTrialPeriod = 10 * time.Second

// These are the reasons for being busy that people are shown.
const (
	reasonConnections = "connections"
	reasonCPU         = "processor use"
	reasonKeystroke   = "a keystroke"
	reasonSetup       = "its setup"
)

var errDormant = errors.New("the workload is already going to sleep")

// A Connection knows how many bytes it has carried.
type Connection interface {
	BytesTransferred() int64
	// OnRead has a function called whenever the client's data has been read.
	OnRead(func())
}

// Activity records when the workload was last in use, and why.
type Activity struct {
	// While signalInput is set, input gets a signal for each keystroke and all data from a client.
	signalInput atomic.Bool
	input       chan struct{}

	mu sync.Mutex
	// A connection counts as use if it carries minBytes within one window. If minBytes
	// is zero, every connection counts for as long as it is open.
	minBytes int64
	window   time.Duration

	connections map[Connection]*traffic
	holds       map[*string]bool // by a pointer to each hold's reason
	refuseHolds bool
	settingUp   bool
	lastUsed    time.Time
	lastReason  string
}

// traffic is the record of one connection.
type traffic struct {
	opened, windowStart, lastCounted  time.Time
	bytesAtWindowStart, bytesAtSample int64
	minBytes                          int64 // the least that counts as use, whatever Activity.minBytes says
	excused                           int64 // how many more bytes do not count

	// lastInput is when the client last sent data, as a time since opened. It is zero until then.
	lastInput, bytesAtInput atomic.Int64
	// answered is when data was seen to follow the input whose bytesAtInput is answeredInput.
	answered      time.Time
	answeredInput int64
}

// NewActivity returns the record of a workload whose idle time begins now.
func NewActivity() *Activity {
	return &Activity{input: make(chan struct{}, 1), connections: map[Connection]*traffic{}, holds: map[*string]bool{}, lastUsed: time.Now()}
}

// Opened starts to track a connection, which must not have been read yet.
func (a *Activity) Opened(c Connection) {
	now := time.Now()
	t := &traffic{opened: now, windowStart: now}
	c.OnRead(func() { a.received(c, t) })
	a.mu.Lock()
	defer a.mu.Unlock()
	a.connections[c] = t
}

// Closed counts a connection's last bytes and forgets it.
func (a *Activity) Closed(c Connection) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sampleLocked(c, time.Now())
	delete(a.connections, c)
}

// Hold keeps the workload in use until release is called.
func (a *Activity) Hold(program string) (release func(), err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.refuseHolds {
		return nil, errDormant
	}
	reason := fmt.Sprintf("a hold for %q", program)
	a.holds[&reason] = true
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.holds, &reason)
		a.lastUsed, a.lastReason = time.Now(), reason
	}, nil
}

// SetSettingUp says whether the workload's setup is running, which is use.
func (a *Activity) SetSettingUp(running bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.settingUp || running {
		a.lastUsed, a.lastReason = time.Now(), reasonSetup
	}
	a.settingUp = running
	a.signal()
}

func (a *Activity) setQuietBelow(bytesPerMinute int64, ttl time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.window, a.minBytes = time.Minute, 0
	if ttl > 0 {
		// With a window longer than the idle time, a connection that counts could go unseen.
		a.window = min(a.window, ttl/2)
	}
	if bytesPerMinute > 0 {
		a.minBytes = max(1, int64(float64(bytesPerMinute)*a.window.Minutes()))
	}
}

// sampleLocked records a connection as use if it has carried enough, and reports
// whether it has counted within the last window.
func (a *Activity) sampleLocked(c Connection, now time.Time) bool {
	t, total := a.connections[c], c.BytesTransferred()
	excused := min(total-t.bytesAtSample, t.excused)
	t.bytesAtSample, t.excused, t.bytesAtWindowStart = total, t.excused-excused, t.bytesAtWindowStart+excused
	counts := total-t.bytesAtWindowStart >= max(a.minBytes, t.minBytes)
	if counts {
		a.lastUsed, a.lastReason, t.lastCounted = now, reasonConnections, now
	}
	if counts || now.Sub(t.windowStart) >= a.window {
		t.windowStart, t.bytesAtWindowStart = now, total
	}
	return counts || now.Sub(t.lastCounted) < a.window
}

// touch starts the idle time again. The reason is empty if the workload was not used.
func (a *Activity) touch(reason string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lastUsed, a.lastReason = time.Now(), reason
}

// A snapshot is the workload's use at one moment.
type snapshot struct {
	idleSince  time.Time
	lastReason string
	inUse      bool
	undecided  bool // a connection is too new to be called quiet
}

func (a *Activity) snapshot() snapshot {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.snapshotLocked()
}

func (a *Activity) snapshotLocked() (s snapshot) {
	now := time.Now()
	for c, t := range a.connections {
		s.inUse = a.sampleLocked(c, now) || s.inUse
		s.undecided = s.undecided || now.Sub(t.opened) < min(a.window, maxTrialPeriod)
	}
	var first string // Naming the same hold each time keeps the report from changing.
	for reason := range a.holds {
		if first == "" || *reason < first {
			first = *reason
		}
	}
	if a.settingUp {
		first = reasonSetup
	}
	if first != "" {
		a.lastUsed, a.lastReason, s.inUse = now, first, true
	}
	s.idleSince, s.lastReason = a.lastUsed, a.lastReason
	return s
}

// refuseHoldsIfIdle reports whether the workload has been idle for idleFor, and if so
// refuses holds from now on. No hold can begin between the check and the refusal.
func (a *Activity) refuseHoldsIfIdle(idleFor time.Duration) (s snapshot, idle bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	s = a.snapshotLocked()
	a.refuseHolds = !s.inUse && !s.undecided && time.Since(s.idleSince) >= idleFor
	return s, a.refuseHolds
}

func (a *Activity) setRefuseHolds(refuse bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.refuseHolds = refuse
}
