package tunnel

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/quic-go/quic-go/quicvarint"
)

const (
	// maxPacked is how many bytes of records share a QUIC datagram. They fit in the smallest packet.
	maxPacked = 1100
	// maxQUICRecord is more than any packet of quic-go's holds.
	maxQUICRecord = 1500

	// quic-go sends every datagram that it has before any stream's data, so a flood would stop all
	// streams. Once floodRun datagrams have had to wait for the link, flows pause for twice as long
	// as they waited. floodRun is twice quic-go's queue, so streams then get a third of the link.
	floodRun      = 64
	minFloodWait  = 2 * time.Millisecond
	maxFloodPause = time.Second
)

var errNeedsStream = errors.New("the records cannot travel as a QUIC datagram")

// quicDatagrams paces a session's QUIC datagrams.
type quicDatagrams struct {
	mu     sync.Mutex
	sent   int
	waited time.Duration
}

// writeQUIC sends records as one QUIC datagram. It fails with errNeedsStream or errStale.
func (f *Flow) writeQUIC(records []byte, deadline time.Time) error {
	if len(records) > maxQUICRecord {
		return errNeedsStream
	}
	var space [8 + maxQUICRecord]byte
	err := f.quic.sendDatagram(append(quicvarint.Append(space[:0], f.stream.id), records...), deadline)
	if err == nil {
		f.stream.session.meter.Sent.Add(int64(len(records)))
	}
	return err
}

// sendDatagram fails with errNeedsStream if the path's packets are too small for a datagram, or the other
// end takes none. It fails with errStale if other flows have kept the link until the deadline.
func (t *quicTransport) sendDatagram(datagram []byte, deadline time.Time) error {
	s := t.session
	pace := &s.flows.quic
	queued := !pace.mu.TryLock()
	if queued {
		pace.mu.Lock()
	}
	defer pace.mu.Unlock()
	began := time.Now()
	if queued && began.After(deadline) {
		return errStale
	}
	if t.conn.SendDatagram(datagram) != nil {
		return errNeedsStream
	}
	pace.sent++
	pace.waited += time.Since(began)
	if pace.sent == floodRun {
		s.mu.Lock()
		hasStreams := len(s.streams) > len(s.flows.byID)+1 // One is the control stream.
		s.mu.Unlock()
		if hasStreams && pace.waited >= minFloodWait {
			time.Sleep(min(2*pace.waited, maxFloodPause))
		}
		pace.sent, pace.waited = 0, 0
	}
	return nil
}

// receiveDatagrams hands QUIC datagrams to their flows until the connection ends. One that is
// malformed, or whose flow has ended, is dropped.
func (t *quicTransport) receiveDatagrams() {
	for {
		datagram, err := t.conn.ReceiveDatagram(context.Background())
		if err != nil {
			return
		}
		id, n, err := quicvarint.Parse(datagram)
		t.session.mu.Lock()
		f := t.session.flows.byID[id]
		open := f != nil && !f.stream.closed
		t.session.mu.Unlock()
		if err == nil && open {
			t.session.meter.Received.Add(int64(len(datagram) - n))
			_, _ = f.deliverRecords(datagram[n:])
		}
	}
}
