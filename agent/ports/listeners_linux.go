package ports

import (
	"encoding/binary"
	"errors"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// listenersFromNetlink uses sock_diag(7), which walks only the listening sockets. Reading /proc
// walks every bucket of connections too, and would slow down the start that it watches.
func listenersFromNetlink() (listeners, error) {
	conn, err := netlink.Dial(unix.NETLINK_SOCK_DIAG, nil)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ports := listeners{}
	for family, ipSize := range map[byte]int{unix.AF_INET: 4, unix.AF_INET6: 16} {
		request := [56]byte{family, unix.IPPROTO_TCP} // struct inet_diag_req_v2
		binary.NativeEndian.PutUint32(request[4:], 1<<tcpListen)
		header := netlink.Header{Type: unix.SOCK_DIAG_BY_FAMILY, Flags: netlink.Request | netlink.Dump}
		replies, err := conn.Execute(netlink.Message{Header: header, Data: request[:]})
		if err != nil {
			return nil, err
		}
		for _, reply := range replies {
			if reply.Header.Type != unix.SOCK_DIAG_BY_FAMILY || len(reply.Data) < 68 {
				return nil, errors.ErrUnsupported
			}
			row := reply.Data // struct inet_diag_msg
			port, uid := binary.BigEndian.Uint16(row[4:]), binary.NativeEndian.Uint32(row[64:])
			ports.add(row[8:8+ipSize], port, int(uid))
		}
	}
	return ports, nil
}
