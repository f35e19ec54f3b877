// Package descriptors knows the process's limit on open files, and what it looks like to reach it.
package descriptors

import (
	"errors"
	"fmt"
	"syscall"
)

// Advice is for whoever runs a program that has too few.
const Advice = "raise its limit with ulimit -n, or with LimitNOFILE under systemd"

// Exhausted reports whether err comes from the process or the system having none left.
func Exhausted(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// Explain adds the cause and the remedy to such an error, and returns any other as it is.
func Explain(err error) error {
	if !Exhausted(err) {
		return err
	}
	return fmt.Errorf("this program has run out of file descriptors, of which it may have %d; %s: %w", Limit(), Advice, err)
}

// Spare returns how many the process can give to connections, if it keeps a reserve for its own
// files and links. That is an eighth of the limit, and at least least unless that is over half.
func Spare(least int) int {
	const most = 1024
	limit := Limit()
	return limit - min(max(limit/8, least), most, limit/2)
}
