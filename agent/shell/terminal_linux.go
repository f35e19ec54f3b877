package shell

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	getTermios, setTermios = unix.TCGETS, unix.TCSETS
	inputUTF8              = unix.IUTF8
	disabledCharacter      = 0
)

// read and write never block, so they do not tell Go's scheduler. That would wake its monitor
// thread, which costs a keystroke more than the call does.

func read(fd int, p []byte) (int, error)  { return rawSyscall(unix.SYS_READ, fd, p) }
func write(fd int, p []byte) (int, error) { return rawSyscall(unix.SYS_WRITE, fd, p) }

func rawSyscall(trap uintptr, fd int, p []byte) (int, error) {
	n, _, errno := unix.RawSyscall(trap, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p))) //nolint:gosec // The usual way to pass a buffer.
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
