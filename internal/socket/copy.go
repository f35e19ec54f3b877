package socket

import (
	"cmp"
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

// maxCopy is lower than MaxRead, because Copy holds its buffer while it waits.
const maxCopy = 64 << 10

// Copy is io.Copy with a buffer that is small while little is flowing.
func Copy(dst io.Writer, src io.Reader) (written int64, err error) {
	for size := minRead; err == nil; {
		b := NewBuffer(size)
		var n int
		n, err = src.Read(b.B[:size])
		if n > 0 {
			sent, writeErr := dst.Write(b.B[:n])
			written, err = written+int64(sent), cmp.Or(writeErr, err)
		}
		b.Release()
		size = min(nextSize(size, n), maxCopy)
	}
	if err == io.EOF { //nolint:errorlint // A wrapped io.EOF is not a clean end.
		return written, nil
	}
	return written, err
}
