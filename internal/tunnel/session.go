package tunnel

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// deadAfter is how long a session may stay silent. It is far longer than it
// takes to notice: a replacement is dialled at once, but the streams on this
// one survive if the network comes back.
const deadAfter = 30 * time.Second

// A transport carries a Session's streams and signals. It tells the Session
// about the other end's signals, and fails it when the connection ends.
type transport interface {
	open(ctx context.Context) (*Stream, error)
	accept() (*Stream, error)
	// credit sends that signal. It does not block.
	credit(id uint64, n int)
	// pulse is called once a tick. It sends a heartbeat if one is due, and
	// returns whether anything has arrived since the last call and how long
	// silence may last on a healthy connection.
	pulse() (heard bool, patience time.Duration)
	// close ends the connection and returns when its goroutines have.
	close()
}

// A Session is one end of a tunnel.
type Session struct {
	transport     transport
	name          string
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
	groups           map[string]*budget // in place of out, between gateways
	closing          bool               // close when opened reaches zero
	onSilence        func(silent bool)
	timer            *time.Timer
	silence          time.Duration
	silent           bool
}

func newSession(name string, role Role, local, remote net.Addr) *Session {
	return &Session{
		name: name, role: role, local: local, remote: remote,
		done: make(chan struct{}), closed: make(chan struct{}),
		streams: map[uint64]*Stream{}, meter: new(Meter),
	}
}

// Transport returns WebSocket or QUIC for an agent's session.
func (s *Session) Transport() string { return s.name }

// A Meter counts the bytes on the streams of one or more sessions.
type Meter struct {
	Sent, Received atomic.Int64
}

// CountOn has the session count on m. It must come before Open and Accept.
func (s *Session) CountOn(m *Meter) { s.meter = m }

// RemoteAddr returns the address of the other end.
func (s *Session) RemoteAddr() net.Addr { return s.remote }

// Open starts a stream with the given first line. It does not wait for an
// answer: a refusal arrives as a Code from Read or Write.
func (s *Session) Open(ctx context.Context, name string) (*Stream, error) {
	s.mu.Lock()
	err := s.ending()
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
		s.checkIdle()
		return nil, err
	}
	stream.join(name)
	if _, err := stream.Write([]byte(name + "\n")); err != nil {
		stream.Abort(Aborted)
		return nil, err
	}
	return stream, nil
}

// ending returns why no stream may be opened any more, or nil. The caller holds mu.
func (s *Session) ending() error {
	if s.err == nil && s.closing {
		return ErrClosed
	}
	return s.err
}

// unfit returns why there is no point in waiting to open a stream, or nil.
func (s *Session) unfit() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.silent {
		return errSilent
	}
	return s.ending()
}

// Accept waits for the other end to open a stream, whose ReadName comes next.
func (s *Session) Accept() (*Stream, error) {
	stream, err := s.transport.accept()
	if err != nil {
		s.fail(err)
		return nil, s.Err()
	}
	return stream, nil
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
	s.checkIdle()
}

// Opened returns how many of the streams that this end opened have not ended.
func (s *Session) Opened() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.opened
}

// OnSilence has f called when the other end has been quiet for suspiciously
// long, and again if it is then heard. Calls do not overlap.
func (s *Session) OnSilence(f func(silent bool)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onSilence = f
}

func (s *Session) checkIdle() {
	if s.closing && s.opened == 0 {
		s.failLocked(ErrClosed)
	}
}

// watch starts the liveness check. Silence is counted in ticks and not read off
// a clock, so that a pause of this process is not blamed on the other end.
func (s *Session) watch(tick time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timer = time.AfterFunc(tick, func() {
		heard, patience := s.transport.pulse()

		s.mu.Lock()
		if s.silence += tick; heard {
			s.silence = 0
		}
		silence, was, notify := s.silence, s.silent, s.onSilence
		s.silent = silence >= patience
		s.mu.Unlock()

		if silence >= deadAfter {
			s.fail(errSilent)
		} else if silent := silence >= patience; silent != was && notify != nil {
			notify(silent)
		}

		s.mu.Lock()
		defer s.mu.Unlock()
		if s.err == nil {
			s.timer.Reset(tick)
		}
	})
}

// fail ends the session, unless it has ended. It does not block.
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
	cause := lost(err)
	for _, stream := range s.streams {
		stream.lose(cause)
	}
	go func() {
		defer close(s.closed)
		s.transport.close()
	}()
}

// lost does not wrap err: a connection's io.EOF must not pass for a stream's.
func lost(err error) error { return fmt.Errorf("%w: %s", ErrLost, err.Error()) }

// add registers a stream. The caller holds mu.
func (s *Session) add(id uint64, incoming bool) (*Stream, error) {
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

// forget drops a stream once both ends have closed it. The caller holds mu.
func (s *Session) forget(stream *Stream) {
	if !stream.closed || !stream.peerClosed {
		return
	}
	delete(s.streams, stream.id)
	if stream.out != &s.out {
		if stream.out.members--; stream.out.members == 0 {
			delete(s.groups, stream.group)
		}
	}
	if stream.incoming {
		s.accepted--
	} else {
		s.opened--
	}
	s.checkIdle()
}
