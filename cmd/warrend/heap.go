package main

import (
	"os"
	"runtime"
)

// heapFloor spaces out the collections of a gateway with little configuration,
// which would otherwise come every thousand or so HTTP requests. Under load it
// lets the gateway grow by as much.
const heapFloor = 24 << 20

// withHeapFloor runs a gateway. Go has no setting for a least heap, but it counts
// an array that is never touched, and so takes no memory.
func withHeapFloor(run func() error) error {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		defer runtime.KeepAlive(make([]byte, heapFloor))
	}
	return run()
}
