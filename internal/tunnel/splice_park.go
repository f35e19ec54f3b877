package tunnel

import "github.com/warren-rde/warren/internal/socket"

// A pump that has emptied a stream on yamux parks: its goroutine ends, so that an idle
// connection has one stack and not two. The goroutine that receives frames then writes
// their data straight to the socket, while that data is still in the cache. It unparks
// the pump for anything that would make it wait.

// maxDirectWrite keeps bulk data off the receiving goroutine if there are other streams. Their
// data would queue behind it in the kernel, where nothing can overtake.
const maxDirectWrite = 8 << 10

// park leaves the pump with the stream, and reports false if the pump has work to do.
func (s *Stream) park(pump *splicer) bool {
	p, ok := s.inner.(*yamuxStream)
	if !ok {
		return false
	}
	s.returnCredit()
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	if p.unread.Load() > 0 || p.gotEOF.Load() || s.writeErrLocked() != nil {
		return false
	}
	s.parked = pump
	return true
}

// unparkLocked starts the pump if it is parked.
func (s *Stream) unparkLocked() {
	if pump := s.parked; pump != nil {
		s.parked = nil
		go pump.run(outward)
	}
}

// frameBuffered is called between frames, when yamux has buffered one for this stream. It does not
// block.
func (s *Stream) frameBuffered(p *yamuxStream) {
	s.session.mu.Lock()
	pump, size := s.parked, int(p.unread.Load())
	alone := len(s.session.streams) <= 2 // The other is the control stream.
	switch {
	case pump == nil || size == 0:
		s.session.mu.Unlock()
	case size > socket.MaxRead || size > maxDirectWrite && !alone || pump.direct == nil:
		s.unparkLocked()
		s.session.mu.Unlock()
	default:
		s.parked = nil
		s.session.mu.Unlock()
		if !pump.copyDirect(s, size) || !s.park(pump) {
			go pump.run(outward)
		}
	}
}

// copyDirect copies bytes that the stream holds, and reports whether the socket accepted them all.
// Any error is left for the pump, which meets it again.
func (s *splicer) copyDirect(from *Stream, size int) bool {
	b := socket.NewBuffer(size)
	n, _ := from.Read(b.B[:size])
	if r, ok := s.ends[inward].(*Resumable); ok && !r.take(from, n) {
		n = 0
	}
	sent := s.direct.TryWrite(b.B[:n])
	s.written[outward] += int64(sent)
	if sent == n {
		b.Release()
		return n > 0
	}
	b.B = append(b.B, b.B[sent:n]...)
	s.leftover = b
	return false
}
