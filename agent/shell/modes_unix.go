//go:build unix

package shell

import (
	"encoding/binary"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"
)

// setModes applies the terminal modes of RFC 4254, section 8. It leaves out those for serial lines.
func setModes(fd int, modes []byte) error {
	t, err := unix.IoctlGetTermios(fd, getTermios)
	if err != nil {
		return err
	}
	characters := map[byte]int{
		ssh.VINTR: unix.VINTR, ssh.VQUIT: unix.VQUIT, ssh.VERASE: unix.VERASE, ssh.VKILL: unix.VKILL, ssh.VEOF: unix.VEOF,
		ssh.VEOL: unix.VEOL, ssh.VEOL2: unix.VEOL2, ssh.VSTART: unix.VSTART, ssh.VSTOP: unix.VSTOP, ssh.VSUSP: unix.VSUSP,
		ssh.VREPRINT: unix.VREPRINT, ssh.VWERASE: unix.VWERASE, ssh.VLNEXT: unix.VLNEXT, ssh.VDISCARD: unix.VDISCARD,
	}
	input := map[byte]uint64{
		ssh.IGNPAR: unix.IGNPAR, ssh.PARMRK: unix.PARMRK, ssh.INPCK: unix.INPCK, ssh.ISTRIP: unix.ISTRIP, ssh.INLCR: unix.INLCR,
		ssh.IGNCR: unix.IGNCR, ssh.ICRNL: unix.ICRNL, ssh.IXON: unix.IXON, ssh.IXANY: unix.IXANY, ssh.IXOFF: unix.IXOFF,
		ssh.IMAXBEL: unix.IMAXBEL, ssh.IUTF8: inputUTF8,
	}
	local := map[byte]uint64{
		ssh.ISIG: unix.ISIG, ssh.ICANON: unix.ICANON, ssh.ECHO: unix.ECHO, ssh.ECHOE: unix.ECHOE, ssh.ECHOK: unix.ECHOK,
		ssh.ECHONL: unix.ECHONL, ssh.NOFLSH: unix.NOFLSH, ssh.TOSTOP: unix.TOSTOP, ssh.IEXTEN: unix.IEXTEN,
		ssh.ECHOCTL: unix.ECHOCTL, ssh.ECHOKE: unix.ECHOKE, ssh.PENDIN: unix.PENDIN,
	}
	output := map[byte]uint64{ssh.OPOST: unix.OPOST, ssh.ONLCR: unix.ONLCR, ssh.OCRNL: unix.OCRNL, ssh.ONOCR: unix.ONOCR, ssh.ONLRET: unix.ONLRET}

	// Opcode 0 ends the list, and those from 160 on have arguments of unknown length.
	for ; len(modes) >= 5 && modes[0] != 0 && modes[0] < 160; modes = modes[5:] {
		opcode, value := modes[0], binary.BigEndian.Uint32(modes[1:])
		if i, ok := characters[opcode]; ok {
			t.Cc[i] = byte(value)
			if value == 255 {
				t.Cc[i] = disabledCharacter
			}
		}
		setFlag(&t.Iflag, input[opcode], value != 0)
		setFlag(&t.Lflag, local[opcode], value != 0)
		setFlag(&t.Oflag, output[opcode], value != 0)
	}
	return unix.IoctlSetTermios(fd, setTermios, t)
}

func setFlag[Flags uint32 | uint64](flags *Flags, bit uint64, on bool) {
	*flags &^= Flags(bit)
	if on {
		*flags |= Flags(bit)
	}
}
