//go:build unix

package shell

import (
	"cmp"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// maxLeftover is more than a terminal buffers. It bounds what is read after the shell has ended,
// because a background job may write for ever.
const maxLeftover = 256 << 10

// A terminal is a pseudo-terminal. Writing to it types.
type terminal struct {
	master *os.File
	raw    syscall.RawConn // the master's

	mu    sync.Mutex // keeps hangUp from closing slave while a process is being given it
	slave *os.File
}

func openTerminal(size windowSize, modes []byte) (*terminal, error) {
	blocking, slave, err := pty.Open()
	if err != nil {
		return nil, err
	}
	// Package pty returns a file whose reads neither Close nor a deadline interrupts.
	defer blocking.Close()
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		slave.Close()
		return nil, err
	}
	err = unix.SetNonblock(fd, true)
	t := &terminal{master: os.NewFile(uintptr(fd), blocking.Name()), slave: slave}
	t.raw, _ = t.master.SyscallConn() // It fails only for a nil file.
	if err := errors.Join(err, t.resize(size), setModes(int(slave.Fd()), modes)); err != nil {
		t.hangUp()
		return nil, err
	}
	return t, nil
}

func (t *terminal) name() string { return t.slave.Name() }

func (t *terminal) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = transfer(t.raw.Write, write, p[written:])
		written += n
	}
	return written, err
}

func (t *terminal) Read(p []byte) (int, error) { return transfer(t.raw.Read, read, p) }

// transfer makes a system call, and has await repeat it whenever the terminal may be ready.
func transfer(await func(func(fd uintptr) bool) error, call func(int, []byte) (int, error), p []byte) (n int, err error) {
	errAwait := await(func(fd uintptr) bool {
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			n, err = call(int(fd), p)
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	if err = cmp.Or(errAwait, err); err != nil || n == 0 {
		return 0, cmp.Or(err, io.EOF)
	}
	return n, nil
}

// control calls f with the master's descriptor. File.Fd would make it blocking.
func (t *terminal) control(f func(fd int) error) (err error) {
	errControl := t.raw.Control(func(fd uintptr) { err = f(int(fd)) })
	return cmp.Or(errControl, err)
}

func (t *terminal) resize(size windowSize) error {
	return t.control(func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{
			Row: uint16(size.Rows), Col: uint16(size.Columns), Xpixel: uint16(size.Width), Ypixel: uint16(size.Height),
		})
	})
}

// start has cmd started with this as its controlling terminal. The slave stays open here too,
// or reading would fail whenever the process closed the terminal to open it again.
func (t *terminal) start(cmd *exec.Cmd, start func(*exec.Cmd) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = t.slave, t.slave, t.slave
	cmd.SysProcAttr.Setctty = true
	return start(cmd)
}

// copyOutput copies until finishOutput is called, and then what the terminal still holds.
func (t *terminal) copyOutput(to io.Writer) {
	copyStream(to, t)
	buffer := make([]byte, 4096)
	for left, n := maxLeftover, 0; left > 0; left -= n {
		err := t.control(func(fd int) (err error) {
			n, err = unix.Read(fd, buffer)
			return err
		})
		if err != nil || n == 0 {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func (t *terminal) finishOutput() { _ = t.master.SetReadDeadline(time.Now()) }

// hangUp closes the terminal, which sends its shell SIGHUP.
func (t *terminal) hangUp() {
	t.mu.Lock()
	defer t.mu.Unlock()
	closeAll(t.master, t.slave)
}
