package fdstore

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"github.com/coreos/go-systemd/v22/activation"
	"golang.org/x/sys/unix"
)

func inheritedFiles() []*os.File { return activation.Files(true) }

// sendSocket is sd_pid_notify_with_fds, which go-systemd lacks.
func sendSocket(notifySocket, message string, l net.Listener) error {
	sender, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(sender)
	timeout := unix.NsecToTimeval(notifyTimeout.Nanoseconds())
	if err := unix.SetsockoptTimeval(sender, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &timeout); err != nil {
		return err
	}
	return withDescriptor(l.(syscall.Conn), func(fd int) error {
		for {
			err := unix.Sendmsg(sender, []byte(message), unix.UnixRights(fd), &unix.SockaddrUnix{Name: notifySocket}, 0)
			if !errors.Is(err, unix.EINTR) {
				return err
			}
		}
	})
}

// shutDown ends listening on every copy of a socket. systemd sees the hang-up, and drops its copy.
// With FDSTOREREMOVE, the address would stay in use until systemd had read the message.
func shutDown(l net.Listener) {
	_ = withDescriptor(l.(syscall.Conn), func(fd int) error { return unix.Shutdown(fd, unix.SHUT_RDWR) }) // It fails only if l is closed.
}

func isListening(file *os.File) bool {
	var listening int
	err := withDescriptor(file, func(fd int) (err error) {
		listening, err = unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN)
		return err
	})
	return err == nil && listening == 1
}

// fileID tells a file from all others, and is empty if there is no such file.
func fileID(path string) string {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return ""
	}
	return fmt.Sprintf("%d-%d", stat.Dev, stat.Ino)
}

// withDescriptor avoids File.Fd, which could make every copy of a socket blocking.
func withDescriptor(conn syscall.Conn, use func(fd int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) { err = use(int(fd)) })
	return cmp.Or(controlErr, err)
}
