package tunnel

import (
	"encoding/binary"
	"fmt"
	"io"
	"sync/atomic"
)

// A header is the header of a yamux frame.
type header [12]byte

const (
	typeData         = 0
	typeWindowUpdate = 1
	typePing         = 2

	flagSYN = 1 << 0
	flagACK = 1 << 1
	flagFIN = 1 << 2
	flagRST = 1 << 3
	// flagCredit is the one flag that yamux does not define.
	flagCredit = 1 << 8
)

func newHeader(kind byte, flags uint16, stream uint64, length uint32) (h header) {
	h[1] = kind
	binary.BigEndian.PutUint16(h[2:], flags)
	binary.BigEndian.PutUint32(h[4:], uint32(stream))
	binary.BigEndian.PutUint32(h[8:], length)
	return h
}

func (h *header) version() byte  { return h[0] }
func (h *header) kind() byte     { return h[1] }
func (h *header) flags() uint16  { return binary.BigEndian.Uint16(h[2:]) }
func (h *header) stream() uint64 { return uint64(binary.BigEndian.Uint32(h[4:])) }
func (h *header) length() uint32 { return binary.BigEndian.Uint32(h[8:]) }

// bodySize returns how many bytes follow the header.
func (h *header) bodySize() int {
	if h.kind() != typeData {
		return 0
	}
	return int(min(h.length(), poolSize+minWindow+1))
}

// A frameReader passes incoming frames to yamux. It acts on the signals among them, and stops a
// peer that breaks the rules before yamux buffers anything for it.
type frameReader struct {
	session *Session
	wire    *wire
	client  bool
	opening <-chan struct{}
	heard   atomic.Bool

	// Owned by yamux's receiving goroutine.
	header     header
	headerLeft int
	bodyLeft   int

	// filling is the stream that the current frame has data for. Only that goroutine writes it.
	filling atomic.Pointer[yamuxStream]
}

func (r *frameReader) Read(p []byte) (int, error) {
	for r.headerLeft == 0 && r.bodyLeft == 0 {
		if err := r.next(); err != nil {
			return 0, err
		}
	}
	if r.headerLeft > 0 {
		n := copy(p, r.header[len(r.header)-r.headerLeft:])
		r.headerLeft -= n
		return n, nil
	}
	// Progress inside a frame is a sign of life too, which matters on slow links.
	r.heard.Store(true)
	n, err := r.wire.Read(p[:min(len(p), r.bodyLeft)])
	r.bodyLeft -= n
	return n, err
}

// next reads a header, and either readies its frame for Read or skips it.
func (r *frameReader) next() error {
	if p := r.filling.Swap(nil); p != nil {
		p.stream.frameBuffered(p) // yamux asks for a header only when it has done with a frame.
	}
	if _, err := io.ReadFull(r.wire, r.header[:]); err != nil {
		return err
	}
	r.heard.Store(true)
	body := r.header.bodySize()
	pass, err := r.inspect(&r.header)
	switch {
	case err != nil:
		return err
	case pass:
		r.headerLeft, r.bodyLeft = len(r.header), body
	case body > 0:
		_, err = io.CopyN(io.Discard, r.wire, int64(body))
	}
	return err
}

// inspect reports whether yamux gets the frame, whose header it may change.
func (r *frameReader) inspect(h *header) (pass bool, err error) {
	flags, id := h.flags(), h.stream()
	switch {
	case h.version() != 0 || h.kind() > typePing || h.bodySize() > poolSize+minWindow:
		return false, fmt.Errorf("%w: frame %x", errProtocol, h[:])
	case h.kind() == typePing:
		return false, nil // A ping is only a heartbeat.
	case h.kind() == typeData && flags&(flagFIN|flagRST|flagCredit) != 0:
		// yamux would act on the flag before it has the data.
		return false, fmt.Errorf("%w: flags %#x on data", errProtocol, flags)
	case flags&flagSYN != 0 && (flags != flagSYN || id == 0 || (id%2 == 1) == r.client):
		return false, fmt.Errorf("%w: it may not open stream %d", errProtocol, id)
	}

	s := r.session
	s.mu.Lock()
	defer s.mu.Unlock()
	stream := s.streams[id]
	if flags&flagSYN != 0 {
		if stream, err = s.addLocked(id, true); err != nil {
			return false, err
		}
	}
	if stream == nil || stream.peerClosed {
		return false, nil
	}
	p := yamuxStreamLocked(stream)
	// A reset stands for the acknowledgement that may not have come before it.
	first := !stream.incoming && !p.gotACK && flags&flagCredit == 0 && flags&(flagACK|flagRST) != 0
	if first {
		p.gotACK = true
		<-r.opening
	}

	switch {
	case flags&flagCredit != 0:
		stream.handleCreditLocked(int(min(h.length(), poolSize)))
		return false, nil

	case flags&flagRST != 0:
		stream.handleCloseLocked(Code(h.length()))
		// yamux would answer a reset by dropping unread data. Give it whatever
		// it still needs to see a stream end in good order.
		flags = 0
		if first {
			flags = flagACK
		}
		if !p.gotEOF.Load() {
			flags |= flagFIN
		}
		*h = newHeader(typeWindowUpdate, flags, id, 0)
		return flags != 0, nil

	case flags&flagFIN != 0:
		p.gotEOF.Store(true)
		stream.unparkLocked()

	case h.kind() == typeData:
		if stream.closed {
			return false, nil
		}
		s.in.add(&stream.received, h.bodySize())
		if s.in.borrowed > s.in.size() && s.kind != kindMesh {
			return false, fmt.Errorf("%w: it sent more than its credit", errProtocol)
		}
		p.expectDataLocked(h.bodySize())
		r.filling.Store(p)
	}
	return true, nil
}
