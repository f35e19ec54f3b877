//go:build unix

package descriptors

import (
	"math"
	"syscall"
)

// Limit returns how many descriptors the process may have. Go has raised the limit as far as it can.
func Limit() int {
	limit := syscall.Rlimit{Cur: math.MaxInt32}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // Only an unknown resource fails.
	return int(min(limit.Cur, math.MaxInt32))
}
