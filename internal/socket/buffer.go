package socket

import (
	"math/bits"
	"sync"
)

// Pooled buffers come in powers of two between these sizes.
const (
	minShift = 11
	maxShift = 20
)

// MinBuffer is the capacity of the smallest Buffer.
const MinBuffer = 1 << minShift

var pools [maxShift - minShift + 1]sync.Pool

// A Buffer is pooled memory. Connections hold one only while data is moving,
// which is what keeps an idle connection small.
type Buffer struct {
	B []byte
}

// sizeClass returns the index of the smallest pool whose buffers hold n bytes.
func sizeClass(n int) int {
	return max(bits.Len(uint(max(n, 1)-1)), minShift) - minShift
}

// NewBuffer returns an empty Buffer with room for at least n bytes.
func NewBuffer(n int) *Buffer {
	c := sizeClass(n)
	if c < len(pools) {
		if b, ok := pools[c].Get().(*Buffer); ok {
			return b
		}
	}
	return &Buffer{B: make([]byte, 0, 1<<(c+minShift))}
}

// Append adds p, moving to a larger pooled array if it does not fit.
func (b *Buffer) Append(p []byte) {
	if need := len(b.B) + len(p); need > cap(b.B) {
		larger := NewBuffer(need)
		b.B, larger.B = append(larger.B, b.B...), b.B
		larger.Release()
	}
	b.B = append(b.B, p...)
}

// Release returns b to its pool. The caller must not use it afterwards.
func (b *Buffer) Release() {
	if c := sizeClass(cap(b.B)); c < len(pools) {
		b.B = b.B[:0]
		pools[c].Put(b)
	}
}
