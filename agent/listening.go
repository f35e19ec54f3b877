package agent

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"io"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A listener says whose programs listen on a port.
type listener int

const (
	noListener listener = iota
	ownListener
	// foreignListener means that at least one is another user's.
	foreignListener
)

// listeners has the ports on which loopback can be reached.
type listeners map[uint16]listener

func (l listeners) add(ip netip.Addr, port uint16, uid int) {
	switch {
	case !takesLoopback(ip):
	case uid == os.Geteuid():
		l[port] = max(l[port], ownListener)
	default:
		l[port] = foreignListener
	}
}

// census is the kernel's last answer. It describes the machine and can take
// milliseconds to get, so all the agents in a process share it.
var census struct {
	sync.Mutex
	ports listeners
	err   error
	taken time.Time
}

// listeningPorts returns the ports on which loopback can be reached. It fails
// on systems other than Linux.
//
// Asking the kernel disturbs nobody. Connecting would fill services' logs, use
// up a one-shot server, and earn loopback a penalty from sshd.
func listeningPorts(maxAge time.Duration) (listeners, error) {
	census.Lock()
	defer census.Unlock()
	if time.Since(census.taken) >= maxAge {
		// Some kernels and sandboxes have only /proc.
		if census.ports, census.err = askKernel(); census.err != nil {
			census.ports, census.err = readTables()
		}
		census.taken = time.Now()
	}
	return census.ports, census.err
}

func readTables() (listeners, error) {
	ports := listeners{}
	for _, name := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		table, err := os.Open(name)
		if err != nil && name == "/proc/net/tcp" {
			return nil, err
		} else if err == nil {
			readListeners(table, ports)
			table.Close()
		}
	}
	return ports, nil
}

// readListeners adds the loopback ports in one of the kernel's tables.
func readListeners(table io.Reader, ports listeners) {
	const stateListen = "0A"
	lines := bufio.NewScanner(table)
	lines.Scan() // The heading.
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) < 8 || fields[3] != stateListen {
			return // Listeners come first, and the rest can be long.
		}
		ipHex, portHex, _ := strings.Cut(fields[1], ":")
		raw, _ := hex.DecodeString(ipHex)
		for word := raw; len(word) >= 4; word = word[4:] {
			binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
		}
		ip, _ := netip.AddrFromSlice(raw)
		port, errPort := strconv.ParseUint(portHex, 16, 16)
		if uid, errUID := strconv.Atoi(fields[7]); errPort == nil && errUID == nil {
			ports.add(ip, uint16(port), uid)
		}
	}
}

// takesLoopback reports whether a listener on ip gets the agent's connections.
func takesLoopback(ip netip.Addr) bool {
	ip = ip.Unmap()
	return ip.IsUnspecified() || ip == loopback4 || ip == loopback6
}

var (
	loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	loopback6 = netip.IPv6Loopback()
)
