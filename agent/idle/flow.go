package idle

import (
	"sync/atomic"
	"time"
)

// A Flow is the record of a UDP flow. Anyone can send a datagram, and nobody closes a flow, so neither
// is use. Only the service's answers are, together with the bytes that they answer.
type Flow struct {
	activity *Activity
	// unanswered has the bytes that the client has sent since the last answer.
	unanswered, counted atomic.Int64
	// traffic is nil until the first answer.
	traffic atomic.Pointer[traffic]
}

// NewFlow returns the record of a flow that has had no answer.
func (a *Activity) NewFlow() *Flow { return &Flow{activity: a} }

// Received records datagrams from the client.
func (f *Flow) Received(size int) {
	f.unanswered.Add(int64(size))
	if t := f.traffic.Load(); t != nil {
		f.activity.received(f, t)
	}
}

// Answered records a datagram from the service. It must not be called after Close.
func (f *Flow) Answered(size int) {
	a, now := f.activity, time.Now()
	f.counted.Add(f.unanswered.Swap(0) + int64(max(size, 1)))
	a.mu.Lock()
	defer a.mu.Unlock()
	if f.traffic.Load() == nil {
		a.connections[f] = &traffic{opened: now, windowStart: now, minBytes: 1}
		f.traffic.Store(a.connections[f])
	}
	if a.sampleLocked(f, now) {
		a.signal() // A frozen workload may be thawed for this answer, and is now to wake.
	}
}

// Close forgets the flow.
func (f *Flow) Close() {
	if f.traffic.Load() != nil {
		f.activity.Closed(f)
	}
}

// BytesTransferred implements Connection.
func (f *Flow) BytesTransferred() int64 { return f.counted.Load() }

// OnRead implements Connection. Received takes its place.
func (*Flow) OnRead(func()) {}
