package ports

import (
	"encoding/binary"
	"errors"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// listenersFromNetlink uses sock_diag(7), which walks only the listening sockets. Reading /proc
// walks every bucket of connections too, and would slow down the start that it watches.
//
// No netlink library is used. vishvananda/netlink asks for every socket, and mdlayher/netlink
// leaves so much garbage at each check that an idle agent takes about a tenth more memory.
func listenersFromNetlink() (listeners, error) {
	ports := listeners{}
	if err := listSockets(unix.IPPROTO_TCP, tcpListen, ports.add); err != nil {
		return nil, err
	}
	return ports, nil
}

func udpPortsFromNetlink() (udpPorts, error) {
	ports := newUDPPorts()
	return ports, listSockets(unix.IPPROTO_UDP, udpUnconnected, ports.add)
}

// An addSocket takes a socket's local address and its user.
type addSocket func(rawIP []byte, port uint16, uid int)

// listSockets calls add for each of a protocol's sockets that is in a state.
func listSockets(protocol, state byte, add addSocket) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	for family, ipSize := range map[byte]int{unix.AF_INET: 4, unix.AF_INET6: 16} {
		if err := listFamily(fd, family, ipSize, protocol, state, add); err != nil {
			return err
		}
	}
	return nil
}

// listFamily asks the netlink socket fd for the sockets of one address family.
func listFamily(fd int, family byte, ipSize int, protocol, state byte, add addSocket) error {
	// The request is a struct nlmsghdr followed by a struct inet_diag_req_v2.
	const size = unix.SizeofNlMsghdr + 56
	request := make([]byte, size)
	binary.NativeEndian.PutUint32(request[0:], size)
	binary.NativeEndian.PutUint16(request[4:], unix.SOCK_DIAG_BY_FAMILY)
	binary.NativeEndian.PutUint16(request[6:], unix.NLM_F_REQUEST|unix.NLM_F_DUMP)
	request[16], request[17] = family, protocol
	binary.NativeEndian.PutUint32(request[20:], 1<<state)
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
			case m.Header.Type == unix.SOCK_DIAG_BY_FAMILY && len(m.Data) >= 68: // This is a struct inet_diag_msg.
				port, uid := binary.BigEndian.Uint16(m.Data[4:]), binary.NativeEndian.Uint32(m.Data[64:])
				add(m.Data[8:8+ipSize], port, int(uid))
			case m.Header.Type == unix.NLMSG_DONE && slices.Equal(m.Data, make([]byte, len(m.Data))): // Its errno is zero.
				return nil
			default:
				return errors.ErrUnsupported
			}
		}
	}
}
