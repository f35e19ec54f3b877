package tunnel

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
)

// maxMessage bounds a message, which is one line of JSON.
const maxMessage = 64 << 10

func writeMessage(w io.Writer, v any) error { return json.NewEncoder(w).Encode(v) }

func readMessage(r *bufio.Reader, v any) error {
	var line []byte
	for {
		part, err := r.ReadSlice('\n')
		line = append(line, part...)
		if len(line) > maxMessage {
			return fmt.Errorf("%w: a message is over %d bytes", errProtocol, maxMessage)
		}
		if err == nil {
			break
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
	if err := json.Unmarshal(line, v); err != nil {
		return fmt.Errorf("%w: %w", errProtocol, err)
	}
	return nil
}

// A backgroundSender calls send on a goroutine of its own, which exists only while
// there is something to send. Its callers therefore never wait for the network.
type backgroundSender[T any] struct {
	send func(T)

	mu              sync.Mutex
	pending         T
	queued, running bool
}

// update changes what is sent next. The argument of change is zero if nothing is waiting.
func (s *backgroundSender[T]) update(change func(pending T) T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending, s.queued = change(s.pending), true
	if !s.running {
		s.running = true
		go s.run()
	}
}

func (s *backgroundSender[T]) run() {
	var zero T
	for {
		s.mu.Lock()
		next, queued := s.pending, s.queued
		s.pending, s.queued, s.running = zero, false, queued
		s.mu.Unlock()
		if !queued {
			return
		}
		s.send(next)
	}
}
