package tty

import (
	"encoding/binary"
	"time"

	"golang.org/x/sys/unix"
)

// outputDelay is how long a program's output may take to leave its terminal.
const outputDelay = 250 * time.Millisecond

// A Watch holds terminals open, and takes no input away from them. One goroutine uses it.
type Watch struct {
	terminals []*terminal
	// inotify tells of programs' reads and writes. epoll tells when the other end has taken output.
	inotify, epoll int
}

type terminal struct {
	fd, watch int
	// blind says that the kernel has refused to watch the terminal, as at a user's limit of watches.
	blind   bool
	unread  int
	written time.Time
}

// Open begins to watch those of the terminals that this user may open.
func Open(paths []string) *Watch {
	w := &Watch{inotify: -1, epoll: -1}
	if len(paths) == 0 {
		return w
	}
	// If either fails, adding a terminal to it does too.
	w.inotify, _ = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	w.epoll, _ = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	for _, path := range paths {
		fd, err := unix.Open(path, unix.O_WRONLY|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err != nil {
			continue
		}
		watch, errInotify := unix.InotifyAddWatch(w.inotify, path, unix.IN_ACCESS|unix.IN_MODIFY)
		errEpoll := unix.EpollCtl(w.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLOUT | unix.EPOLLET, Fd: int32(len(w.terminals))})
		w.terminals = append(w.terminals, &terminal{fd: fd, watch: watch, blind: errInotify != nil || errEpoll != nil})
	}
	w.Poll() // This discards the first events, which only say how things are.
	return w
}

// Write writes a line of text to each terminal that has room for it, and returns how many there are.
func (w *Watch) Write(text string) (terminals int) {
	for _, t := range w.terminals {
		_, _ = unix.Write(t.fd, []byte("\r\n"+text+"\r\n")) // The user may have stopped its output.
	}
	return len(w.terminals)
}

// Poll returns the strongest sign of input since the last call.
func (w *Watch) Poll() (input Input) {
	if len(w.terminals) == 0 {
		return None
	}
	events := make([]unix.EpollEvent, len(w.terminals))
	shown, _ := unix.EpollWait(w.epoll, events, 0)
	if w.readAccesses() {
		input = Typed
	}
	for _, event := range events[:max(shown, 0)] {
		if t := w.terminals[event.Fd]; time.Since(t.written) > outputDelay && t.buffersLines() {
			input = max(input, Echo)
		}
	}
	for _, t := range w.terminals {
		unread, _ := unix.IoctlGetInt(t.fd, unix.TIOCINQ) // A terminal that has hung up has none.
		if unread > t.unread {
			input = Typed
		} else if t.blind {
			input = max(input, Echo) // When in doubt, a client's data is a keystroke.
		}
		t.unread = unread
	}
	return input
}

// readAccesses notes which terminals programs have written to, and reports whether one was read.
func (w *Watch) readAccesses() (read bool) {
	buf := make([]byte, 64*unix.SizeofInotifyEvent) // Events of a file have no name after them.
	for n := len(buf); n == len(buf); {
		n, _ = unix.Read(w.inotify, buf) // It fails when there are no more.
		for at := 0; at < n; at += unix.SizeofInotifyEvent {
			watch, mask := int(binary.NativeEndian.Uint32(buf[at:])), binary.NativeEndian.Uint32(buf[at+4:])
			read = read || mask&unix.IN_ACCESS != 0
			for _, t := range w.terminals {
				if t.watch == watch && mask&unix.IN_MODIFY != 0 {
					t.written = time.Now()
				}
			}
		}
	}
	return read
}

func (t *terminal) buffersLines() bool {
	modes, err := unix.IoctlGetTermios(t.fd, unix.TCGETS)
	return err == nil && modes.Lflag&unix.ICANON != 0
}

// Close ends the watch.
func (w *Watch) Close() {
	for _, t := range w.terminals {
		unix.Close(t.fd)
	}
	if w.epoll >= 0 {
		unix.Close(w.epoll)
	}
	if w.inotify >= 0 {
		go unix.Close(w.inotify) // The kernel takes milliseconds over this, and a wake may be waiting.
	}
}
