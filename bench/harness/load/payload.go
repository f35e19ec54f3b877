package load

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"time"
)

// These are the sizes of an echo, an HTTP response and a piece of a stream.
const (
	MessageSize = 64
	PageSize    = 1024
	BlockSize   = 128 << 10
	// blockHeader is a block's number, and a byte that is 1 in the last block.
	blockHeader = 9
)

// randomBytes is the source of all payloads. It is the same in every process, so
// checking costs one comparison, and nothing on the way can compress it.
var randomBytes = func() []byte {
	b := make([]byte, BlockSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // It cannot fail.
	return b
}()

// payload returns the nth payload of a size. They differ, so that an answer to
// another request does not pass for the right one.
func payload(n int, size int) []byte {
	return randomBytes[n%(len(randomBytes)-size):][:size]
}

// Page returns the nth page.
func Page(n int) []byte { return payload(n, PageSize) }

// Verify says where got departs from want.
func Verify(got, want []byte) error {
	if bytes.Equal(got, want) {
		return nil
	}
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			return fmt.Errorf("byte %d is %#02x, want %#02x", i, got[i], want[i])
		}
	}
	return fmt.Errorf("got %d bytes, want %d", len(got), len(want))
}

// SendBlocks writes for about d, and returns how many bytes. The last block is
// marked because not every tunnel can carry a half-close.
func SendBlocks(w io.Writer, d time.Duration) (int, error) {
	block := bytes.Clone(randomBytes)
	block[blockHeader-1] = 0
	for n, end := 0, time.Now().Add(d); ; n++ {
		binary.BigEndian.PutUint64(block, uint64(n))
		last := time.Now().After(end)
		if last {
			block[blockHeader-1] = 1
		}
		if _, err := w.Write(block); err != nil || last {
			return (n + 1) * BlockSize, err
		}
	}
}

// ReceiveBlocks checks all that SendBlocks wrote, and returns how many bytes.
func ReceiveBlocks(r io.Reader) (int, error) {
	block := make([]byte, BlockSize)
	for n := 0; ; n++ {
		if _, err := io.ReadFull(r, block); err != nil {
			return 0, fmt.Errorf("block %d: %w", n, err)
		}
		last := block[blockHeader-1]
		if binary.BigEndian.Uint64(block) != uint64(n) || last > 1 {
			return 0, fmt.Errorf("block %d has the header %x", n, block[:blockHeader])
		}
		if err := Verify(block[blockHeader:], randomBytes[blockHeader:]); err != nil {
			return 0, fmt.Errorf("block %d: %w", n, err)
		}
		if last == 1 {
			return (n + 1) * BlockSize, nil
		}
	}
}
