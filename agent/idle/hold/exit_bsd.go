//go:build darwin || dragonfly || freebsd || netbsd || openbsd

package hold

import (
	"errors"

	"golang.org/x/sys/unix"
)

// awaitExit waits for a process that is not a child.
func awaitExit(pid int) error {
	queue, err := unix.Kqueue()
	if err != nil {
		return err
	}
	defer unix.Close(queue)
	events := []unix.Kevent_t{{Fflags: unix.NOTE_EXIT}}
	unix.SetKevent(&events[0], pid, unix.EVFILT_PROC, unix.EV_ADD)
	if _, err := unix.Kevent(queue, events, nil, nil); err != nil {
		return err
	}
	for {
		if _, err := unix.Kevent(queue, nil, events, nil); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
