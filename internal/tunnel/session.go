package tunnel

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// deadTimeout is how long a session may stay silent. Silence is noticed far sooner, and a
// replacement is dialled at once. Resumable connections move to that, and the other streams on this
// session survive if the network comes back in time.
const deadTimeout = 30 * time.Second

// A transport carries a Session's streams and signals. It tells the Session
// about the other end's signals, and fails it when the connection ends.
type transport interface {
	open(ctx context.Context) (*Stream, error)
	accept() (*Stream, error)
	// sendCredit sends a Credit signal. It does not block.
	sendCredit(id uint64, n int)
	// tick is called at each interval of the liveness check, and sends a heartbeat if one is due.
	// It returns whether anything has arrived since the last call, and how long silence may last
	// on a healthy connection.
	tick() (heard bool, silenceLimit time.Duration)
	// close ends the connection and returns when its goroutines have.
	close()
}

// A Session is one end of a tunnel. Its lock also guards its streams: throughout this
// package, a function whose name ends in Locked is called with Session.mu held.
type Session struct {
	transport     transport
	kind          string // WebSocket, QUIC, kindMesh or kindConnect
	local, remote net.Addr
	role          Role
	meter         *Meter
	done          chan struct{} // closed once err is set
	closed        chan struct{} // closed once the transport has stopped

	mu               sync.Mutex
	err              error
	streams          map[uint64]*Stream // until both ends have closed them
	opened, accepted int
	out, in          budget
	groups           map[string]*budget // used between gateways in place of out
	closing          bool               // close when opened reaches zero
	onSilence        func(silent bool)
	flows            flowSet
	timer            *time.Timer
	silence          time.Duration
	silent           bool
}

func newSession(kind string, role Role, local, remote net.Addr) *Session {
	return &Session{
		kind: kind, role: role, local: local, remote: remote,
		done: make(chan struct{}), closed: make(chan struct{}),
		streams: map[uint64]*Stream{}, meter: new(Meter),
	}
}

// Transport returns WebSocket or QUIC for an agent's session.
func (s *Session) Transport() string { return s.kind }

// A Meter counts the bytes on the streams of one or more sessions.
type Meter struct {
	Sent, Received atomic.Int64
	// Dropped counts the datagrams that flows had no room for.
	Dropped atomic.Int64
}

// SetMeter makes the session count its bytes on m. It must be called before Open and Accept.
func (s *Session) SetMeter(m *Meter) { s.meter = m }

// RemoteAddr returns the address of the other end.
func (s *Session) RemoteAddr() net.Addr { return s.remote }

// Open starts a stream with the given first line. It does not wait for an
// answer: a refusal arrives as a Code from Read or Write.
func (s *Session) Open(ctx context.Context, name string) (*Stream, error) {
	s.mu.Lock()
	err := s.openErrLocked()
	if err == nil && s.opened >= MaxStreams {
		err = ErrTooManyStreams
	}
	if err != nil {
		s.mu.Unlock()
		return nil, err
	}
	s.opened++
	s.mu.Unlock()

	stream, err := s.transport.open(ctx)
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.opened--
		s.closeIfIdleLocked()
		return nil, err
	}
	stream.joinGroup(name)
	if _, err := stream.Write([]byte(name + "\n")); err != nil {
		stream.Abort(Aborted)
		return nil, err
	}
	return stream, nil
}

// openErrLocked returns why no stream may be opened any more, or nil.
func (s *Session) openErrLocked() error {
	if s.err == nil && s.closing {
		return ErrClosed
	}
	return s.err
}

// waitErr returns why there is no point in waiting to open a stream, or nil.
func (s *Session) waitErr() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.silent {
		return errSilent
	}
	return s.openErrLocked()
}

// Accept waits for the other end to open a stream. The caller then calls ReadName on it.
func (s *Session) Accept() (*Stream, error) {
	stream, err := s.transport.accept()
	if err != nil {
		s.fail(err)
		return nil, s.Err()
	}
	return stream, nil
}

// acceptNamed accepts a stream that the protocol requires to come next.
func (s *Session) acceptNamed(want string) (*Stream, error) {
	stream, err := s.Accept()
	if err != nil {
		return nil, lostError(err)
	}
	name, err := stream.ReadName()
	if err == nil && name != want {
		err = fmt.Errorf("%w: stream %q in place of %q", errProtocol, name, want)
	}
	return stream, err
}

// Done is closed when the session has ended.
func (s *Session) Done() <-chan struct{} { return s.done }

// Err returns why the session ended, or nil.
func (s *Session) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Close ends the session, and with it every stream.
func (s *Session) Close() {
	s.fail(ErrClosed)
	<-s.closed
}

// CloseWhenIdle refuses to open more streams, and ends the session as soon as
// those that this end opened have ended. It does not wait for that.
func (s *Session) CloseWhenIdle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closing = true
	s.closeIfIdleLocked()
}

// NumOpened returns how many of the streams that this end opened have not ended. It leaves out
// all but the newest flows, because only the agent knows whether those are in use.
func (s *Session) NumOpened() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.opened - s.flows.settledLocked()
}

// OnSilence has f called when the other end has been quiet for suspiciously
// long, and again if it is then heard. Calls do not overlap.
func (s *Session) OnSilence(f func(silent bool)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onSilence = f
}

func (s *Session) closeIfIdleLocked() {
	if s.closing && s.opened == s.flows.opened {
		s.failLocked(ErrClosed)
	}
}

// startLivenessCheck watches for silence. It counts intervals and reads no clock, so that a pause
// of this process is not blamed on the other end.
func (s *Session) startLivenessCheck(interval time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timer = time.AfterFunc(interval, func() {
		heard, silenceLimit := s.transport.tick()

		s.mu.Lock()
		s.silence += interval
		if heard {
			s.silence = 0
		}
		dead, silent, wasSilent, notify := s.silence >= deadTimeout, s.silence >= silenceLimit, s.silent, s.onSilence
		s.silent = silent
		if silent && !wasSilent {
			s.detachPathsLocked()
			s.flows.closeAllLocked()
		}
		s.mu.Unlock()

		if dead {
			s.fail(errSilent)
		} else if silent != wasSilent && notify != nil {
			notify(silent)
		}

		s.mu.Lock()
		defer s.mu.Unlock()
		if s.err == nil {
			s.timer.Reset(interval)
		}
	})
}

// fail ends the session, unless it has ended already. It does not block.
func (s *Session) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failLocked(err)
}

func (s *Session) failLocked(err error) {
	if s.err != nil {
		return
	}
	s.err = err
	close(s.done)
	if s.timer != nil {
		s.timer.Stop()
	}
	cause := lostError(err)
	for _, stream := range s.streams {
		stream.setPeerErrLocked(cause)
	}
	go func() {
		defer close(s.closed)
		s.transport.close()
	}()
}

// lostError is the error of a stream whose session ended with err. It does not wrap err, because a
// connection's io.EOF must not look like a stream's clean end.
func lostError(err error) error { return fmt.Errorf("%w: %s", ErrLost, err.Error()) }

// addLocked registers a stream.
func (s *Session) addLocked(id uint64, incoming bool) (*Stream, error) {
	if s.err != nil {
		return nil, s.err
	}
	if incoming {
		if s.streams[id] != nil || s.accepted >= s.role.maxIncoming() {
			return nil, fmt.Errorf("%w: it may not open stream %d", errProtocol, id)
		}
		s.accepted++
	}
	stream := &Stream{session: s, id: id, incoming: incoming, acknowledged: incoming, out: &s.out}
	s.streams[id] = stream
	return stream, nil
}

// removeIfClosedLocked drops a stream once both ends have closed it.
func (s *Session) removeIfClosedLocked(stream *Stream) {
	if !stream.closed || !stream.peerClosed {
		return
	}
	delete(s.streams, stream.id)
	s.flows.removeLocked(stream)
	if stream.out != &s.out {
		stream.out.members--
		if stream.out.members == 0 {
			delete(s.groups, stream.group)
		}
	}
	if stream.incoming {
		s.accepted--
	} else {
		s.opened--
	}
	s.closeIfIdleLocked()
}
