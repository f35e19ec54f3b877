package simulation

import (
	"encoding/binary"
	"io"
	"net"
	"time"
)

// A fault is what happens to one direction of a link once it has carried some bytes.
type fault struct {
	after int
	// stall is how long the direction then stands still. If it is zero, the link is reset.
	stall time.Duration
	// halfOpen keeps the reset from the receiver, who hears nothing more.
	halfOpen bool
}

// newLink returns the ends of a connection. A nil fault leaves its direction alone.
func newLink(delay time.Duration, forward, backward *fault) (a, b net.Conn) {
	a, nearA := net.Pipe()
	b, nearB := net.Pipe()
	go carry(nearB, nearA, delay, forward)
	go carry(nearA, nearB, delay, backward)
	return a, b
}

// carry resets at any byte, but waits only between frames. yamux holds a lock while it
// reads a frame, and the fake clock stands still while anything waits for a lock.
func carry(dst, src net.Conn, delay time.Duration, f *fault) {
	defer src.Close()
	for carried := 0; ; {
		frame, err := readFrame(src)
		time.Sleep(delay)
		if f != nil && carried+len(frame) > f.after {
			switch {
			case f.halfOpen:
				return
			case f.stall == 0:
				frame, err = frame[:f.after-carried], io.EOF
			}
			time.Sleep(f.stall)
			f = nil
		}
		carried += len(frame)
		if _, writeErr := dst.Write(frame); err != nil || writeErr != nil {
			dst.Close()
			return
		}
	}
}

func readFrame(r io.Reader) ([]byte, error) {
	const headerSize, typeData = 12, 0
	frame := make([]byte, headerSize)
	n, err := io.ReadFull(r, frame)
	if err != nil || frame[1] != typeData {
		return frame[:n], err
	}
	frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame[8:]))...)
	n, err = io.ReadFull(r, frame[headerSize:])
	return frame[:headerSize+n], err
}

type delayedWriter struct {
	io.Writer
	delay time.Duration
}

func (w delayedWriter) Write(p []byte) (int, error) {
	time.Sleep(w.delay)
	return w.Writer.Write(p)
}
