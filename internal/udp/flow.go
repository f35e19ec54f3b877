package udp

import (
	"bytes"
	"container/list"
	"context"
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/tunnel"
)

const (
	// These bound the datagrams that are held while streams are being opened, as during a wake: for one
	// flow, one table and all tables. Each datagram counts heldOverhead more than its size.
	maxFlowHeld  = 256 << 10
	maxTableHeld = 4 << 20
	maxHeld      = 64 << 20
	heldOverhead = 64

	// A flow whose streams keep failing opens one after each of these growing pauses.
	minRetry = 50 * time.Millisecond
	maxRetry = time.Second
)

// ErrFull is the result of a flow that a table had no room for.
var ErrFull = errors.New("there are too many flows")

// A Flow is the exchange between one port of a client and a service. It outlasts the streams that carry it.
type Flow struct {
	table  *Table
	key    flowKey
	ctx    context.Context
	cancel context.CancelCauseFunc

	answered, opening atomic.Bool
	in, out           atomic.Int64
	arrived           chan struct{} // signals that a datagram is held

	// Guarded by Table.mu.
	client              *clientFlows
	ofClient, tentative *list.Element // tentative is nil once the flow is established
	lastHeard           time.Time
	expiry              *time.Timer

	mu        sync.Mutex
	carrier   *tunnel.Flow // nil between streams
	held      [][]byte
	heldBytes int64
}

func newFlow(ctx context.Context, t *Table, key flowKey) *Flow {
	f := &Flow{table: t, key: key, arrived: make(chan struct{}, 1)}
	f.ctx, f.cancel = context.WithCancelCause(ctx)
	return f
}

// Client returns the client's IP address.
func (f *Flow) Client() netip.Addr { return f.key.peer.Client() }

// Answered reports whether the service has ever sent the client a datagram.
func (f *Flow) Answered() bool { return f.answered.Load() }

// Bytes returns how much the client and the service have sent.
func (f *Flow) Bytes() (in, out int64) { return f.in.Load(), f.out.Load() }

// End ends the flow, and does not block. The client's next datagram starts a new one.
func (f *Flow) End() { f.cancel(nil) }

// A Carrier opens a stream for a flow, and passes it to carry, which returns when that has ended. If it
// returns without doing so, the datagrams that were held for the stream are dropped.
type Carrier func(ctx context.Context, carry func(*tunnel.Stream) error)

// Run calls carrier whenever the client has sent something and the flow has no stream, until the
// flow ends. Its only error is ErrFull.
func (f *Flow) Run(carrier Carrier) error {
	if cause := context.Cause(f.ctx); errors.Is(cause, ErrFull) {
		return cause
	}
	retry := backoff.Backoff{Min: minRetry, Max: maxRetry}
	for f.ctx.Err() == nil {
		select {
		case <-f.ctx.Done():
			return nil
		case <-f.arrived:
		}
		began, carried := time.Now(), false
		f.opening.Store(true)
		carrier(f.ctx, func(stream *tunnel.Stream) error {
			carried = true
			f.opening.Store(false)
			return f.carry(stream)
		})
		f.opening.Store(false)
		if !carried {
			f.dropHeld()
		}
		if time.Since(began) > maxRetry {
			retry.Reset()
		} else {
			retry.Wait(f.ctx)
		}
	}
	return nil
}

// carry passes datagrams both ways until the stream or the flow ends.
func (f *Flow) carry(stream *tunnel.Stream) error {
	counters, sender := f.table.counters, NewSender(f.key.listener.conn, f.key.peer)
	carrier := tunnel.NewFlow(stream, func(datagrams [][]byte) {
		if f.ctx.Err() != nil {
			return
		}
		f.answered.Store(true)
		f.out.Add(int64(tunnel.TotalSize(datagrams)))
		sent, _ := sender.Send(datagrams)
		counters.Sent.Add(int64(sent))
		counters.Dropped.Add(int64(len(datagrams) - sent))
	})
	defer context.AfterFunc(f.ctx, func() { carrier.Close(nil) })()
	f.setCarrier(carrier)
	defer f.setCarrier(nil)
	return carrier.Run()
}

func (f *Flow) setCarrier(carrier *tunnel.Flow) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.carrier = carrier
	if carrier != nil {
		carrier.Send(f.takeHeldLocked()...)
	}
}

// forward passes on a client's datagram, or holds it for the next stream.
func (f *Flow) forward(datagram []byte) {
	f.in.Add(int64(len(datagram)))
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.carrier != nil {
		f.carrier.Send(datagram)
		return
	}
	t, size := f.table, int64(len(datagram)+heldOverhead)
	if f.ctx.Err() != nil || f.heldBytes+size > maxFlowHeld || t.heldBytes.Load()+size > maxTableHeld || t.counters.heldBytes.Load()+size > maxHeld {
		t.counters.Dropped.Add(1)
	} else {
		f.held = append(f.held, bytes.Clone(datagram))
		f.addHeldLocked(size)
	}
	select {
	case f.arrived <- struct{}{}:
	default:
	}
}

func (f *Flow) addHeldLocked(size int64) {
	f.heldBytes += size
	f.table.heldBytes.Add(size)
	f.table.counters.heldBytes.Add(size)
}

func (f *Flow) takeHeldLocked() (held [][]byte) {
	select {
	case <-f.arrived:
	default:
	}
	f.addHeldLocked(-f.heldBytes)
	held, f.held = f.held, nil
	return held
}

func (f *Flow) dropHeld() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.table.counters.Dropped.Add(int64(len(f.takeHeldLocked())))
}

// finish frees all that the flow has.
func (f *Flow) finish() {
	f.table.mu.Lock()
	f.table.removeLocked(f)
	f.table.mu.Unlock()
	f.dropHeld()
}
