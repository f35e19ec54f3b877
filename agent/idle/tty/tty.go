// Package tty writes to the terminals of a command's processes, as wall does, and notices when
// somebody types in them. Their other ends belong to programs such as sshd and tmux. It finds
// terminals only on Linux.
package tty

import (
	"fmt"
	"slices"

	"github.com/warren-rde/warren/agent/internal/proc"
)

// ptsMajor is the major device number of /dev/pts/N.
const ptsMajor = 136

// Of returns the paths of the pseudo-terminals that control processes, except the devices in skip.
func Of(processes []proc.Process, skip []int) []string {
	var paths []string
	for _, p := range processes {
		if major, minor := p.Terminal>>8&0xfff, p.Terminal&0xff|p.Terminal>>12&0xfff00; major == ptsMajor && !slices.Contains(skip, p.Terminal) {
			paths = append(paths, fmt.Sprint("/dev/pts/", minor))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Input is what a Watch has seen.
type Input int

// The kinds of Input, from the weakest.
const (
	None Input = iota
	// Echo means that a terminal has shown something that no program wrote. If a client has just
	// sent data, that is the echo of an unfinished line, which leaves no other trace.
	Echo
	// Typed means that a program has read from a terminal, or could.
	Typed
)
