package agent

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// askKernel uses sock_diag(7), which walks only the listeners. Reading /proc walks
// every bucket of connections too, and would slow down the start that it watches.
func askKernel() (listeners, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	ports := listeners{}
	for family, ipSize := range map[byte]int{unix.AF_INET: 4, unix.AF_INET6: 16} {
		err := dumpListeners(fd, family, func(port uint16, ip []byte, uid uint32) {
			addr, _ := netip.AddrFromSlice(ip[:ipSize])
			ports.add(addr, port, int(uid))
		})
		if err != nil {
			return nil, err
		}
	}
	return ports, nil
}

func dumpListeners(fd int, family byte, found func(port uint16, ip []byte, uid uint32)) error {
	// A struct nlmsghdr, and a struct inet_diag_req_v2.
	const size = unix.SizeofNlMsghdr + 56
	request := make([]byte, size)
	binary.NativeEndian.PutUint32(request[0:], size)
	binary.NativeEndian.PutUint16(request[4:], unix.SOCK_DIAG_BY_FAMILY)
	binary.NativeEndian.PutUint16(request[6:], unix.NLM_F_REQUEST|unix.NLM_F_DUMP)
	request[16], request[17] = family, unix.IPPROTO_TCP
	binary.NativeEndian.PutUint32(request[20:], 1<<unix.BPF_TCP_LISTEN)
	if _, err := unix.Write(fd, request); err != nil {
		return err
	}

	for buf := make([]byte, 8<<10); ; {
		n, err := unix.Read(fd, buf)
		if err != nil {
			return err
		}
		messages, err := syscall.ParseNetlinkMessage(buf[:n])
		if err != nil {
			return err
		}
		for _, m := range messages {
			switch {
			case m.Header.Type == unix.SOCK_DIAG_BY_FAMILY && len(m.Data) >= 68: // A struct inet_diag_msg.
				found(binary.BigEndian.Uint16(m.Data[4:]), m.Data[8:24], binary.NativeEndian.Uint32(m.Data[64:]))
			case m.Header.Type == unix.NLMSG_DONE && slices.Equal(m.Data, make([]byte, len(m.Data))): // With no errno.
				return nil
			default:
				return errors.ErrUnsupported
			}
		}
	}
}
