package link

import (
	"errors"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// peerUID returns the effective user ID that the other process had when it connected.
func peerUID(conn *net.UnixConn) (int, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var credentials *unix.Ucred
	errControl := raw.Control(func(fd uintptr) { credentials, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(errControl, err); err != nil {
		return 0, err
	}
	return int(credentials.Uid), nil
}

func socketPair() (ours net.Conn, theirs *os.File, _ error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	if ours, err = fileConn(fds[0]); err != nil {
		unix.Close(fds[1])
		return nil, nil, err
	}
	return ours, os.NewFile(uintptr(fds[1]), "ssh"), nil
}

// fileConn takes over a descriptor.
func fileConn(fd int) (net.Conn, error) {
	file := os.NewFile(uintptr(fd), "ssh")
	defer file.Close()
	return net.FileConn(file)
}

func writeWithFile(conn *net.UnixConn, message []byte, file *os.File) (err error) {
	var n int
	if file != nil {
		n, _, err = conn.WriteMsgUnix(message, unix.UnixRights(int(file.Fd())), nil)
	}
	if err == nil && n < len(message) {
		_, err = conn.Write(message[n:])
	}
	return err
}

// A fileReader reads a socket, and keeps the descriptors that arrive with the data. Only the
// workspace uses one. The agent's plain reads make the kernel discard any that it is sent.
type fileReader struct {
	conn *net.UnixConn
	fds  []int
}

func (r *fileReader) Read(p []byte) (int, error) {
	// A read never goes past a message that has a descriptor.
	control := make([]byte, unix.CmsgSpace(4))
	n, controlLen, _, _, err := r.conn.ReadMsgUnix(p, control)
	if err != nil {
		return 0, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlLen])
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message) // No other kind was asked for.
		r.fds = append(r.fds, fds...)
	}
	return n, err
}

func (r *fileReader) nextConn() (net.Conn, error) {
	if len(r.fds) == 0 {
		return nil, errors.New("this process has run out of file descriptors")
	}
	fd := r.fds[0]
	r.fds = r.fds[1:]
	return fileConn(fd)
}

func (r *fileReader) close() {
	for _, fd := range r.fds {
		unix.Close(fd)
	}
}
