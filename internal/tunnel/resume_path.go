package tunnel

import (
	"context"
	"errors"
)

// This file has what a Stream does as a path of a resumable connection.

// An observer is told of the signals that arrive for a path. It is called under the session's lock.
type observer interface {
	credited(path *Stream, n int)
	// peerClosed is also called, with ErrLost, if the session ends or goes silent.
	peerClosed(path *Stream, err error)
}

// observe replaces the stream's observer, and tells o what has happened so far. No data may have been written yet.
func (s *Stream) observe(o observer) {
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	s.observer = o
	if s.gotCredit {
		o.credited(s, 0)
	}
	if s.peerErr != nil {
		o.peerClosed(s, s.peerErr)
	} else if s.session.silent {
		s.setPeerErrLocked(lostError(errSilent))
	}
}

// acknowledge sends a Credit of nothing. It does not take the session's lock.
func (s *Stream) acknowledge() { s.session.transport.sendCredit(s.id, 0) }

// An answerWaiter gets the first signal for a path.
type answerWaiter chan error

func (w answerWaiter) credited(path *Stream, _ int) { w.peerClosed(path, nil) }

func (w answerWaiter) peerClosed(_ *Stream, err error) {
	select {
	case w <- err:
	default:
	}
}

// AwaitAnswer waits until the agent has acknowledged or refused a request that has WantsAck. It
// fails, and gives up the path, if that is lost or ctx ends first.
func (s *Stream) AwaitAnswer(ctx context.Context) (err error) {
	answer := make(answerWaiter, 1)
	s.observe(answer)
	select {
	case err = <-answer:
		if !errors.Is(err, ErrLost) {
			return nil
		}
	case <-ctx.Done():
		err = ctx.Err()
	}
	s.Abort(UpstreamLost)
	return err
}

// DetachPaths treats the session as lost for the resumable connections on it, so that they find other paths.
func (s *Session) DetachPaths() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.detachPathsLocked()
}

func (s *Session) detachPathsLocked() {
	cause := lostError(errSilent)
	for _, stream := range s.streams {
		if stream.observer != nil {
			stream.setPeerErrLocked(cause)
		}
	}
	// yamux locks a stream until the rest of a frame has come, and its reader could not turn to another path.
	if t, ok := s.transport.(*yamuxTransport); ok {
		if p := t.in.filling.Load(); p != nil && p.stream.observer != nil {
			s.failLocked(errSilent)
		}
	}
}
