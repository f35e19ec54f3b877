//go:build !unix

package descriptors

import "math"

// Limit returns how many descriptors the process may have. This system has no such limit.
func Limit() int { return math.MaxInt32 }
