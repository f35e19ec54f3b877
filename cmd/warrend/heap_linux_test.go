//go:build !race

package main

import (
	"runtime"
	"testing"

	"github.com/prometheus/procfs"
)

func TestHeapFloorTakesNoMemory(t *testing.T) {
	t.Setenv("GOGC", "")
	t.Setenv("GOMEMLIMIT", "")
	resident := func() uint64 {
		self, err := procfs.Self()
		if err != nil {
			t.Fatal(err)
		}
		status, err := self.NewStatus()
		if err != nil {
			t.Fatal(err)
		}
		return status.RssAnon
	}
	runtime.KeepAlive(make([]byte, 2*heapFloor)) // Go must clear these pages to use them again.
	runtime.GC()
	before := resident()
	_ = withHeapFloor(func() error {
		if now := resident(); now > before+heapFloor/2 {
			t.Errorf("resident memory rose from %d to %d bytes", before, now)
		}
		return nil
	})
}
