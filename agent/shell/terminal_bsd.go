//go:build unix && !linux

package shell

import "golang.org/x/sys/unix"

const (
	getTermios, setTermios = unix.TIOCGETA, unix.TIOCSETA
	// inputUTF8 is IUTF8 on macOS and FreeBSD, and unused on the other systems.
	inputUTF8         = 0x4000
	disabledCharacter = 0xff
)

func read(fd int, p []byte) (int, error)  { return unix.Read(fd, p) }
func write(fd int, p []byte) (int, error) { return unix.Write(fd, p) }
