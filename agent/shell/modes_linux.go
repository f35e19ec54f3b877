package shell

import "golang.org/x/sys/unix"

const (
	getTermios, setTermios = unix.TCGETS, unix.TCSETS
	inputUTF8              = unix.IUTF8
	disabledCharacter      = 0
)
