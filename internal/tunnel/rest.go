package tunnel

import "github.com/warren-rde/warren/internal/socket"

// A pump that has emptied a stream on yamux rests: its goroutine ends, so an idle
// connection has one stack and not two. The goroutine that receives frames then
// passes their data straight on, while it is still in the cache. It starts the pump
// again for anything that would make it wait.

// maxExpress keeps bulk data off that goroutine if there are other streams. Theirs
// would queue behind it in the kernel, where nothing can overtake.
const maxExpress = 8 << 10

// rest leaves the pump with the stream, unless there is something for it to do.
func (s *Stream) rest(pump *splicer) bool {
	p, ok := s.pipe.(*yamuxPipe)
	if !ok {
		return false
	}
	s.repay()
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	if p.unread.Load() > 0 || p.gotEOF.Load() || s.unwritable() != nil {
		return false
	}
	s.resting = pump
	return true
}

// rouse starts the pump if it rests. The caller holds session.mu.
func (s *Stream) rouse() {
	if pump := s.resting; pump != nil {
		s.resting = nil
		go pump.run(outward)
	}
}

// arrived is called between frames, when yamux has buffered one of this stream's.
// It does not block.
func (s *Stream) arrived(p *yamuxPipe) {
	s.session.mu.Lock()
	pump, size := s.resting, int(p.unread.Load())
	alone := len(s.session.streams) <= 2 // The other is the control stream.
	switch {
	case pump == nil || size == 0:
		s.session.mu.Unlock()
	case size > socket.MaxRead || size > maxExpress && !alone || pump.express == nil:
		s.rouse()
		s.session.mu.Unlock()
	default:
		s.resting = nil
		s.session.mu.Unlock()
		if !pump.pass(s, size) || !s.rest(pump) {
			go pump.run(outward)
		}
	}
}

// pass moves bytes that the stream holds, and reports whether the socket took all.
// Any error is left for the pump, which meets it again.
func (s *splicer) pass(from *Stream, size int) bool {
	b := socket.NewBuffer(size)
	n, _ := from.Read(b.B[:size])
	sent := s.express.Offer(b.B[:n])
	if s.written[outward] += int64(sent); sent == n {
		b.Release()
		return n > 0
	}
	b.B = append(b.B, b.B[sent:n]...)
	s.leftover = b
	return false
}
