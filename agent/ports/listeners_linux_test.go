package ports

import (
	"net"
	"testing"
)

func TestListeners(t *testing.T) {
	want := map[uint16]bool{}
	for ip, reachable := range map[string]bool{"127.0.0.1": true, "::1": true, "127.0.0.2": false} {
		for range 100 { // These do not fit in one reply of the kernel.
			if l, err := net.Listen("tcp", net.JoinHostPort(ip, "0")); err == nil { // There may be no IPv6.
				defer l.Close()
				port := l.Addr().(*net.TCPAddr).AddrPort().Port()
				want[port] = want[port] || reachable
			}
		}
	}
	fromProc := func() (listeners, error) { return listenersFromProc("/proc") }
	for name, list := range map[string]func() (listeners, error){"netlink": listenersFromNetlink, "proc": fromProc} {
		t.Run(name, func(t *testing.T) {
			// Others' sockets come and go: they make the kernel skip rows, and may have
			// the same port on another address.
			seen := map[uint16]int{}
			for range 5 {
				ports, err := list()
				if err != nil && name == "netlink" {
					t.Skip("this kernel has no sock_diag:", err)
				}
				for port := range ports {
					seen[port]++
				}
			}
			unreachable := 0
			for port, reachable := range want {
				if reachable && seen[port] == 0 {
					t.Errorf("port %d is missing", port)
				} else if !reachable && seen[port] > 0 {
					unreachable++
				}
			}
			if unreachable > 50 {
				t.Errorf("%d ports on another address are listed", unreachable)
			}
		})
	}
}
