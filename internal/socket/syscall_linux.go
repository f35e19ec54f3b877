package socket

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// receive and send skip the checks that read and write make for files.

func receive(fd uintptr, p []byte) (int, error) { return socketSyscall(unix.SYS_RECVFROM, fd, p, 0) }

func send(fd uintptr, p []byte) (int, error) {
	return socketSyscall(unix.SYS_SENDTO, fd, p, unix.MSG_NOSIGNAL)
}

// maxRawSyscall is the largest transfer that Go's scheduler is not told about. These descriptors
// never block, so it need not know. Telling it wakes its monitor thread after each idle moment,
// which costs a keystroke more than the call does. Bulk data does need that thread, so that other
// goroutines get to run.
const maxRawSyscall = 16 << 10

//nolint:gosec // The usual way to pass a buffer.
func socketSyscall(trap, fd uintptr, p []byte, flags uintptr) (int, error) {
	var n uintptr
	var errno unix.Errno
	if len(p) <= maxRawSyscall {
		n, _, errno = unix.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), flags, 0, 0)
	} else {
		n, _, errno = unix.Syscall6(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), flags, 0, 0)
	}
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
