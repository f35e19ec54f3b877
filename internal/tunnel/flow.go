package tunnel

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/internal/socket"
)

const (
	// FeatureUDP says that an agent serves the protocol UDP. No other agent is told of such a service.
	FeatureUDP = "udp"
	// ProtocolUDP is the Protocol of a Service whose streams are flows.
	ProtocolUDP = "UDP"
	// FlowSuffix follows a UDP service's name wherever a stream to it is asked for. An end that
	// does not know UDP then finds no such service, and cannot take it for TCP.
	FlowSuffix = "/udp"
	// FlowSuffixNoWake replaces FlowSuffix in a user's request that must not wake the workload.
	FlowSuffixNoWake = "/udp-if-awake"

	// MaxDatagram is the most that UDP carries over IPv4.
	MaxDatagram = 65507
)

const (
	// A record is a datagram behind its length, which takes recordHeader bytes.
	recordHeader = 2
	// readyRecord, in place of a length, says that the sender takes this flow's QUIC datagrams.
	readyRecord = 0xffff

	// maxFlowBacklog and maxSessionBacklog bound the datagrams that wait for a write to the tunnel.
	maxFlowBacklog    = 256 << 10
	maxSessionBacklog = 8 << 20
	// maxWriteDelay is how long the tunnel gets to take a backlog. What is left then is dropped.
	maxWriteDelay = 250 * time.Millisecond
	// maxStreamWrite is how many bytes of records share a write to the stream.
	maxStreamWrite = 32 << 10

	// answerGrace is how long a new flow counts as an open stream. That keeps the workload from
	// falling asleep between a first datagram and its answer.
	answerGrace = 500 * time.Millisecond
)

// flowSet is a Session's part in flows.
type flowSet struct {
	byID    map[uint64]*Flow // guarded by Session.mu
	opened  int              // how many of those this end opened; guarded by Session.mu
	backlog atomic.Int64
	quic    quicDatagrams
}

// removeLocked forgets a stream that has ended, if it is a flow.
func (set *flowSet) removeLocked(stream *Stream) {
	if set.byID[stream.id] == nil {
		return
	}
	delete(set.byID, stream.id)
	if !stream.incoming {
		set.opened--
	}
}

// closeAllLocked ends the flows of a session that has gone silent, so that their next datagrams can take another.
func (set *flowSet) closeAllLocked() {
	for _, f := range set.byID {
		go f.Close(ErrLost)
	}
}

// settledLocked returns how many of the flows that this end opened are past answerGrace.
func (set *flowSet) settledLocked() (n int) {
	now := time.Now()
	for _, f := range set.byID {
		if !f.stream.incoming && now.Sub(f.began) > answerGrace {
			n++
		}
	}
	return n
}

// A Flow carries one client's datagrams on a stream, and on QUIC beside it too. It drops those that the
// tunnel has no room for. It does not keep a session open that is waiting to close.
type Flow struct {
	stream  *Stream
	deliver func(datagrams [][]byte)
	began   time.Time
	quic    *quicTransport // nil on other transports
	// peerReady says that the other end knows the flow, so that a QUIC datagram cannot overtake its start.
	peerReady atomic.Bool
	window    flowWindow

	mu      sync.Mutex
	backlog *socket.Buffer // records, or nil
	count   int            // of the records in backlog
	writing bool           // a goroutine runs write
}

// NewFlow takes over a stream whose name has been read or written. The caller must call Run. deliver
// is called with the datagrams that arrive together, by more than one goroutine and even just after Run
// has returned. It must neither block nor keep them.
func NewFlow(stream *Stream, deliver func(datagrams [][]byte)) *Flow {
	s := stream.session
	f := &Flow{stream: stream, deliver: deliver, began: time.Now()}
	f.quic, _ = s.transport.(*quicTransport)
	f.peerReady.Store(stream.incoming) // The opener sends nothing to be answered before it has its Flow.

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil || s.streams[stream.id] != stream {
		return f
	}
	if s.flows.byID == nil {
		s.flows.byID = map[uint64]*Flow{}
		if f.quic != nil {
			f.quic.workers.Go(f.quic.receiveDatagrams)
		}
	}
	s.flows.byID[stream.id] = f
	if !stream.incoming {
		s.flows.opened++
		s.closeIfIdleLocked()
	}
	return f
}

// TotalSize returns how many bytes some datagrams have.
func TotalSize(datagrams [][]byte) (size int) {
	for _, datagram := range datagrams {
		size += len(datagram)
	}
	return size
}

// Send passes datagrams on or drops them, and does not block. Any goroutine may call it.
func (f *Flow) Send(datagrams ...[]byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, datagram := range datagrams {
		f.add(datagram)
	}
}

// add puts a datagram in the backlog, if there is room. The caller holds mu.
func (f *Flow) add(datagram []byte) {
	s, size := f.stream.session, recordHeader+len(datagram)
	if len(datagram) > MaxDatagram || f.backlog != nil && len(f.backlog.B)+size > maxFlowBacklog || s.flows.backlog.Load() > maxSessionBacklog {
		s.meter.Dropped.Add(1)
		return
	}
	if f.backlog == nil {
		f.backlog = socket.NewBuffer(size)
	}
	f.backlog.Append([]byte{byte(len(datagram) >> 8), byte(len(datagram))})
	f.backlog.Append(datagram)
	f.count++
	s.flows.backlog.Add(int64(size))
	if !f.writing {
		f.writing = true
		go f.write() // It ends with the backlog, or with the stream.
	}
}

// write empties the backlog. Datagrams that came during one write leave together in the next.
func (f *Flow) write() {
	s := f.stream.session
	for {
		runtime.Gosched() // A reader that has more datagrams gets to add them.
		f.mu.Lock()
		records, count := f.backlog, f.count
		f.backlog, f.count, f.writing = nil, 0, records != nil
		f.mu.Unlock()
		if records == nil {
			return
		}
		s.meter.Dropped.Add(int64(count - f.writeRecords(records.B, time.Now().Add(maxWriteDelay))))
		s.flows.backlog.Add(-int64(len(records.B)))
		records.Release()
	}
}

// writeRecords returns how many records it wrote. It stops at the deadline, or at an error, which Run reports.
func (f *Flow) writeRecords(records []byte, deadline time.Time) (written int) {
	for len(records) > 0 && (written == 0 || time.Now().Before(deadline)) {
		direct, limit := f.quic != nil && f.peerReady.Load(), maxStreamWrite
		if direct {
			limit = maxPacked
		}
		size, count := recordSize(records), 1
		for size < len(records) && size+recordSize(records[size:]) <= limit {
			size, count = size+recordSize(records[size:]), count+1
		}
		err := errNeedsStream
		if direct {
			err = f.writeQUIC(records[:size], deadline)
		}
		if errors.Is(err, errNeedsStream) {
			err = f.writeStream(records[:size], deadline)
		}
		if err != nil {
			break
		}
		records, written = records[size:], written+count
	}
	return written
}

func recordSize(records []byte) int { return recordHeader + int(binary.BigEndian.Uint16(records)) }

// Run delivers datagrams until the flow ends, and then closes it. It returns nil if either end
// closed the flow without an error.
func (f *Flow) Run() error {
	var err error
	if f.quic != nil && f.stream.incoming {
		// No other write is under way, because this end sends only answers to what Run delivers.
		_, err = f.stream.Write(binary.BigEndian.AppendUint16(nil, readyRecord))
	}
	for err == nil {
		err = f.read()
	}
	f.Close(err)
	// A flow has no clean end to tell from an abort, because nothing is lost that could not be lost anyway.
	if errors.Is(err, io.EOF) || errors.Is(err, Aborted) || errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

// read waits for records, and delivers them up to a point where none is incomplete. So an idle flow
// holds no buffer.
func (f *Flow) read() error {
	f.returnCredit()
	size, err := f.stream.inner.awaitData()
	if err != nil {
		return f.stream.translateError(err)
	}
	buffer := socket.NewBuffer(min(size, maxFlowBacklog))
	defer buffer.Release()
	for {
		f.returnCredit()
		n, err := f.stream.Read(buffer.B[len(buffer.B):cap(buffer.B)])
		rest, bad := f.deliverRecords(buffer.B[:len(buffer.B)+n])
		if bad != nil {
			return bad
		} else if err != nil || len(rest) == 0 {
			return err
		}
		buffer.B = append(buffer.B[:0], rest...)
		if len(rest) == cap(buffer.B) {
			buffer.Append([]byte{0}) // This doubles its size.
			buffer.B = buffer.B[:len(rest)]
		}
	}
}

// deliverRecords returns what follows the last whole record.
func (f *Flow) deliverRecords(records []byte) (rest []byte, _ error) {
	datagrams := make([][]byte, 0, 8)
	defer func() {
		if len(datagrams) > 0 {
			f.deliver(datagrams)
		}
	}()
	for len(records) >= recordHeader {
		switch size := int(binary.BigEndian.Uint16(records)); {
		case size == readyRecord:
			f.peerReady.Store(true)
			records = records[recordHeader:]
		case size > MaxDatagram:
			return nil, fmt.Errorf("%w: a datagram of %d bytes", errProtocol, size)
		case len(records) < recordHeader+size:
			return records, nil
		default:
			datagrams = append(datagrams, records[recordHeader:recordHeader+size])
			records = records[recordHeader+size:]
		}
	}
	return records, nil
}

// Close ends the flow, and does not block. The other end gets cause if that is a Code, and learns of a
// lost tunnel. For any other cause it sees the flow end without an error.
func (f *Flow) Close(cause error) {
	f.stream.Abort(cmp.Or(codeFor(cause), Aborted))
}

// RelayFlows joins a client's flow to a service's until one ends, and closes both. It returns the bytes
// sent to the service and received from it, and the error that ended the service's flow.
func RelayFlows(client, service *Stream) (in, out int64, err error) {
	var sent, received atomic.Int64
	var toService atomic.Pointer[Flow]
	toClient := NewFlow(client, func(datagrams [][]byte) {
		if f := toService.Load(); f != nil {
			sent.Add(int64(TotalSize(datagrams)))
			f.Send(datagrams...)
		}
	})
	toService.Store(NewFlow(service, func(datagrams [][]byte) {
		received.Add(int64(TotalSize(datagrams)))
		toClient.Send(datagrams...)
	}))
	var reader sync.WaitGroup
	reader.Go(func() { toService.Load().Close(toClient.Run()) })
	err = toService.Load().Run()
	toClient.Close(err)
	reader.Wait()
	return sent.Load(), received.Load(), err
}

// FlowStream returns the stream of a connection to a UDP service. The connection then ends as soon as it
// seems not to work, because starting again costs a flow little.
func (c *Connection) FlowStream() *Stream {
	l := c.leg.Load()
	watch(l.session)
	return l.data
}

// RelayFlow is Splice for a UDP service.
func (c *UserConn) RelayFlow(ctx context.Context, service *Stream) (in, out int64, err error) {
	data, err := c.session.Open(ctx, dataName)
	if err != nil {
		service.Abort(Aborted)
		return 0, 0, err
	}
	defer context.AfterFunc(ctx, func() { service.Abort(Aborted) })()
	c.notify(notice{Ready: true})
	return RelayFlows(data, service)
}
