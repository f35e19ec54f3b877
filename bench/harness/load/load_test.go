package load

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// slowBuffer takes a second for each write.
type slowBuffer struct{ bytes.Buffer }

func (b *slowBuffer) Write(p []byte) (int, error) {
	time.Sleep(time.Second)
	return b.Buffer.Write(p)
}

func TestBlocksAreChecked(t *testing.T) {
	var sent slowBuffer
	synctest.Test(t, func(t *testing.T) {
		if size, err := SendBlocks(&sent, 1500*time.Millisecond); size != 3*BlockSize || err != nil {
			t.Fatalf("sent %d bytes, error %v", size, err)
		}
	})
	good := sent.Bytes()
	if size, err := ReceiveBlocks(bytes.NewReader(good)); size != len(good) || err != nil {
		t.Fatalf("received %d of %d bytes, error %v", size, len(good), err)
	}
	flip := func(i int) []byte {
		bad := bytes.Clone(good)
		bad[i] ^= 0x10
		return bad
	}
	for name, bad := range map[string][]byte{
		"a wrong number":    flip(BlockSize + 7),
		"a wrong mark":      flip(blockHeader - 1),
		"a wrong last byte": flip(len(good) - 1),
		"a lost byte":       slices.Concat(good[:100], good[101:]),
		"a lost block":      slices.Concat(good[:BlockSize], good[2*BlockSize:]),
		"an early end":      good[:2*BlockSize],
	} {
		if _, err := ReceiveBlocks(bytes.NewReader(bad)); err == nil {
			t.Errorf("%s went unnoticed", name)
		}
	}
}

func TestRepeatCountsOnlySuccessesAfterWarmUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Worker 0 succeeds every 100 ms, and worker 1 always fails.
		got := Repeat(2, time.Second, func(worker, _ int) error {
			time.Sleep(100 * time.Millisecond)
			if worker == 1 {
				return errors.New("broken")
			}
			return nil
		})
		if got.PerSecond != 10 || slices.Min(got.Latencies) != 100 || slices.Max(got.Latencies) != 100 || len(got.Errs) != 12 {
			t.Errorf("got %+v, want 10 a second, each in 0.1 s, and 12 errors", got)
		}
	})
}
