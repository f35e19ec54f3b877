//go:build linux

package netlab

import (
	"context"
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warren-rde/warren/test/rig"
)

const threadNamespace = "/proc/thread-self/ns/net"

// A Host has a loopback interface and eth0, which leads to the lab's bridge.
type Host struct {
	rig.Host

	lab       *Lab
	namespace *os.File
	path      string   // of the namespace, for other programs
	port      string   // the bridge's end of its link
	taps      *tapPair // only for a distant host
}

// AddHost adds a host on a link that is as fast as the machine.
func (l *Lab) AddHost() (*Host, error) {
	h, err := l.newHost()
	if err != nil {
		return nil, err
	}
	err = RunIP(nil, fmt.Sprintf("link add %s type veth peer name eth0 netns %s", h.port, h.path))
	if err != nil {
		return nil, err
	}
	return h, h.attachToBridge()
}

func (l *Lab) newHost() (*Host, error) {
	n := l.next()
	h := &Host{lab: l, port: fmt.Sprintf("%s-%d", l.bridge, n)}
	err := inNamespace(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() (err error) {
		h.namespace, err = os.Open(threadNamespace)
		return err
	})
	if err != nil {
		return nil, err
	}
	h.path = fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), h.namespace.Fd())
	h.Host = rig.Host{IP: l.address(n), Prefix: []string{"nsenter", "--net=" + h.path}}
	if l.OwnSessions {
		h.Prefix = append([]string{"setsid"}, h.Prefix...)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hosts = append(l.hosts, h)
	return h, nil
}

func (h *Host) attachToBridge() error {
	if err := RunIP(nil, "link set "+h.port+" master "+h.lab.bridge+" up"); err != nil {
		return err
	}
	return RunIP(h.Prefix,
		"link set lo up",
		// Otherwise the bridge sees, and loses, up to 64 KiB as one packet.
		"link set eth0 gso_max_segs 1 addrgenmode none",
		"address add "+h.IP+"/24 dev eth0",
		"link set eth0 up")
}

func (h *Host) close() {
	if h.taps != nil {
		h.taps.close()
	}
	h.namespace.Close()
}

// Port returns the name of the bridge's end of its link.
func (h *Host) Port() string { return h.port }

// Do calls f on the host. Sockets that f itself opens belong to the host for
// good; those of goroutines that it starts do not.
func (h *Host) Do(f func() error) error {
	return inNamespace(func() error { return enter(h.namespace) }, f)
}

// inNamespace calls f on a thread that move has taken to another namespace.
func inNamespace(move, f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	original, err := os.Open(threadNamespace)
	if err != nil {
		return err
	}
	defer original.Close()
	if err := move(); err != nil {
		return fmt.Errorf("changing the network namespace: %w", err)
	}
	defer func() {
		if err := enter(original); err != nil {
			panic(err) // Any goroutine might run on this thread next.
		}
	}()
	return f()
}

func enter(namespace *os.File) error { return unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET) }

// DialContext connects from the host to an IP address and port.
func (h *Host) DialContext(ctx context.Context, network, addr string) (conn net.Conn, err error) {
	// Probes soon tell a client of a reset that was lost in a partition, but never
	// give up on a connection before that heals.
	dialer := net.Dialer{KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 2 * time.Second, Interval: 2 * time.Second, Count: 100}}
	err = h.Do(func() error {
		conn, err = dialer.DialContext(ctx, network, addr)
		return err
	})
	return conn, err
}

// Listen listens for TCP on the host.
func (h *Host) Listen(addr string) (l net.Listener, err error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	err = h.Do(func() error {
		l, err = config.Listen(context.Background(), "tcp", addr)
		return err
	})
	return l, err
}

// Renumber takes the host's address away, and gives it another after a time
// without any, as when a laptop changes networks.
func (h *Host) Renumber(offline time.Duration) error {
	if err := RunIP(h.Prefix, "address delete "+h.IP+"/24 dev eth0"); err != nil {
		return err
	}
	time.Sleep(offline)
	h.IP = h.lab.NewAddress()
	return RunIP(h.Prefix, "address add "+h.IP+"/24 dev eth0")
}

// SetCongestionControl chooses the algorithm of the host's future TCP connections
// to other hosts. It goes by route, because the sysctl takes only a few of the
// kernel's algorithms outside the machine's own namespace.
func (h *Host) SetCongestionControl(name string) error {
	return RunIP(h.Prefix, "route replace "+h.lab.address(0)+"/24 dev eth0 congctl "+name)
}

// Balance has the host pass each new flow to one of its ports on to the next of the
// targets, whatever their health. The protocol is "tcp" or "udp". Another call
// replaces all of that for new flows.
func (h *Host) Balance(protocol string, port int, targets ...*Host) error {
	err := h.Do(func() error { return os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0o600) })
	if err != nil {
		return err
	}
	_, err = RunNFT(h.Prefix, fmt.Sprintf(`add table ip balance
	flush table ip balance
	table ip balance {
		chain arriving {
			type nat hook prerouting priority dstnat
			%s dport %d dnat to %s
		}
		chain leaving {
			type nat hook postrouting priority srcnat
			ct status dnat masquerade
		}
	}`, protocol, port, roundRobin(targets)))
	return err
}

// NewAddress returns an address of the subnet that no host has.
func (l *Lab) NewAddress() string { return l.address(l.next()) }

// Redirect sends each new flow from the host to an address on to the next of the targets,
// whatever their health, and starts with the first. The protocol is "tcp" or "udp".
func (h *Host) Redirect(protocol, ip string, targets ...*Host) error {
	_, err := RunNFT(h.Prefix, fmt.Sprintf(`add table ip redirect_%[1]s
	flush table ip redirect_%[1]s
	table ip redirect_%[1]s {
		chain leaving {
			type nat hook output priority -100
			ip protocol %[1]s ip daddr %s dnat to %s
		}
	}`, protocol, ip, roundRobin(targets)))
	return err
}

func roundRobin(targets []*Host) string {
	var choices []string
	for i, target := range targets {
		choices = append(choices, fmt.Sprintf("%d: %s", i, target.IP))
	}
	return fmt.Sprintf("numgen inc mod %d map { %s }", len(choices), strings.Join(choices, ", "))
}

// ResetTCP resets the host's connections to an address at both ends. It fails if there are none.
func (h *Host) ResetTCP(ip string) error {
	out, err := run(h.Prefix, "", "ss", "--kill", "--tcp", "--no-header", "--numeric", "dst", ip)
	if err == nil && !strings.Contains(out, ip) {
		err = fmt.Errorf("no connection to %s was reset (the kernel needs CONFIG_INET_DIAG_DESTROY): %s", ip, out)
	}
	return err
}

// ForgetUDP has the host's UDP flows redirected anew, as when a balancer restarts. It fails if there are none.
func (h *Host) ForgetUDP() error {
	_, err := run(h.Prefix, "", "conntrack", "--delete", "--proto", "udp")
	return err
}
