package socket

import (
	"errors"
	"io"
)

// The bounds of one read.
const (
	minRead = 2 << 10
	MaxRead = 256 << 10
)

// nextSize returns how much to read after asking for size and getting got.
func nextSize(size, got int) int {
	switch {
	case got == size:
		return min(4*size, MaxRead)
	case got < size/4:
		return max(size/2, minRead)
	}
	return size
}

// plainRead reads from something that has no descriptor to wait on.
func plainRead(r io.Reader, size int) (*Buffer, error) {
	b := NewBuffer(size)
	n, err := io.ReadAtLeast(r, b.B[:size], 1)
	if err != nil {
		b.Release()
		return nil, err
	}
	b.B = b.B[:n]
	return b, nil
}

// Copy is io.Copy with a buffer that is small while little is flowing.
func Copy(dst io.Writer, src io.Reader) (written int64, err error) {
	for size := minRead; ; {
		b, err := plainRead(src, size)
		if errors.Is(err, io.EOF) {
			return written, nil
		} else if err != nil {
			return written, err
		}
		n, err := dst.Write(b.B)
		b.Release()
		if written += int64(n); err != nil {
			return written, err
		}
		size = nextSize(size, n)
	}
}
