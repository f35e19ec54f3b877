package main

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// heapFloor spaces out the collections of a gateway with little configuration,
// which would otherwise come every thousand or so HTTP requests. Under load it
// lets the gateway grow by as much.
const heapFloor = 24 << 20

// withHeapFloor runs a gateway. Go has no setting for a minimum heap size, but it counts
// an array that is never touched, and so takes no memory.
func withHeapFloor(run func() error) error {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		floor := make([]byte, heapFloor)
		defer runtime.KeepAlive(floor)
		// Go does touch it, to clear it, if it begins in pages that were used before.
		_ = unix.Madvise(floor, unix.MADV_DONTNEED) // At worst they stay resident.
	}
	return run()
}
