// Package descriptors knows the process's limit on file descriptors, and the errors that reaching
// it causes.
package descriptors

import (
	"errors"
	"fmt"
	"syscall"
)

// Advice tells an operator what to do about a program that has too few descriptors.
const Advice = "raise its limit with ulimit -n, or with LimitNOFILE under systemd"

// Exhausted reports whether err means that the process or the system has no descriptor left.
func Exhausted(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// Explain adds the cause and the remedy to an error for which Exhausted is true. It returns any
// other error unchanged.
func Explain(err error) error {
	if !Exhausted(err) {
		return err
	}
	return fmt.Errorf("this program has run out of file descriptors, of which it may have %d; %s: %w", Limit(), Advice, err)
}

// Spare returns how many descriptors the process can give to connections. It reserves an eighth of
// the limit for the process's own use, or minReserve if that is more, but never over half.
func Spare(minReserve int) int {
	const maxReserve = 1024
	limit := Limit()
	return limit - min(max(limit/8, minReserve), maxReserve, limit/2)
}
