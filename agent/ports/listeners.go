package ports

import (
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/procfs"
)

// tcpListen is Linux's number for the state of a listening socket.
const tcpListen = 10

var (
	loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	loopback6 = netip.IPv6Loopback()
)

// A listenerKind says whose programs listen on a port.
type listenerKind int

const (
	noListener      listenerKind = iota
	ownListener                  // All of them are this user's.
	foreignListener              // At least one is another user's.
)

// listeners holds the ports that accept connections to loopback.
type listeners map[uint16]listenerKind

// reachedByLoopback reports whether the agent's connections reach a listener's address. They do not
// reach Docker's DNS on 127.0.0.11, for one.
func reachedByLoopback(rawIP []byte) bool {
	ip, _ := netip.AddrFromSlice(rawIP)
	ip = ip.Unmap()
	return ip.IsUnspecified() || ip == loopback4 || ip == loopback6
}

func (l listeners) add(rawIP []byte, port uint16, uid int) {
	switch {
	case !reachedByLoopback(rawIP):
	case uid == os.Geteuid():
		l[port] = max(l[port], ownListener)
	default:
		l[port] = foreignListener
	}
}

// listenerCache holds the kernel's last answer. That describes the whole machine and can
// take milliseconds to get, so all the agents in a process share it.
var listenerCache struct {
	sync.Mutex
	ports   listeners
	err     error
	updated time.Time
}

// listeningPorts returns the listeners as they were at most maxAge ago. It fails on
// systems other than Linux.
//
// Asking the kernel disturbs nobody. Connecting would fill services' logs, use
// up a one-shot server, and make sshd penalise loopback.
func listeningPorts(maxAge time.Duration) (listeners, error) {
	cache := &listenerCache
	cache.Lock()
	defer cache.Unlock()
	if time.Since(cache.updated) >= maxAge {
		cache.ports, cache.err = listenersFromNetlink()
		if cache.err != nil { // Some kernels and sandboxes have only /proc.
			cache.ports, cache.err = listenersFromProc(procfs.DefaultMountPoint)
		}
		cache.updated = time.Now()
	}
	return cache.ports, cache.err
}

// listenersFromProc reads the whole tables. Linux lists listening sockets first, but
// gVisor lists them among the others.
//
//nolint:staticcheck // procfs recommends netlink instead, and this is for kernels that lack it.
func listenersFromProc(root string) (listeners, error) {
	fs, err := procfs.NewFS(root)
	if err != nil {
		return nil, err
	}
	v4, err := fs.NetTCP()
	if err != nil {
		return nil, err
	}
	v6, _ := fs.NetTCP6() // The kernel may lack IPv6.
	ports := listeners{}
	for _, row := range slices.Concat(v4, v6) {
		if row.St == tcpListen {
			ports.add(row.LocalAddr, uint16(row.LocalPort), int(row.UID))
		}
	}
	return ports, nil
}
