//go:build linux

// Package netlab makes hosts in network namespaces, joined by a bridge, and injects
// faults into the network between them.
//
// A lab exists only in a process that Isolate has started in a namespace of its
// own, so nothing in it has a route to anything else. The namespaces have no
// names: descriptors hold them, and the kernel removes them with the process,
// however that ends.
package netlab

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
)

// Check says why this machine cannot run a lab, if it cannot.
func Check() error {
	if os.Geteuid() != 0 {
		return errors.New("network namespaces need root")
	}
	for _, tool := range []string{"ip", "nft", "nsenter", "setsid"} {
		if _, err := exec.LookPath(tool); err != nil {
			return fmt.Errorf("%s is not on PATH; install iproute2, nftables and util-linux", tool)
		}
	}
	probe := exec.Command("ip", "link", "add", "probe", "type", "bridge")
	Isolate(probe)
	if out, err := probe.CombinedOutput(); err != nil {
		return fmt.Errorf("cannot make a bridge in a new network namespace: %w %s", err, out)
	}
	return nil
}

// Isolate has cmd start in an empty network namespace, and die with its caller.
func Isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
}

// Isolated reports whether this process began in an empty network namespace.
func Isolated() bool { return isolated() }

// Only in a new namespace is even the loopback interface down.
var isolated = sync.OnceValue(func() bool {
	all, err := net.Interfaces()
	return err == nil && !slices.ContainsFunc(all, func(i net.Interface) bool { return i.Flags&net.FlagUp != 0 })
})

// labs numbers this process's labs, which may run side by side.
var labs atomic.Int32

// A Lab is one subnet. The calling process has an address in it, and no fault
// comes between that and a host, so it can watch hosts that are cut off.
type Lab struct {
	// OwnSessions has each program on later hosts start a session. Linux shares a busy
	// processor out by session, and a cluster that gets only one share loses its leases.
	OwnSessions bool

	number int
	bridge string

	mu     sync.Mutex
	serial int // the last that was given to an address or a fault
	hosts  []*Host
}

// New returns a lab without hosts.
func New() (*Lab, error) {
	if !Isolated() {
		return nil, errors.New("a lab needs a process that was started by netlab.Isolate")
	}
	l := &Lab{number: int(labs.Add(1)), serial: 1}
	l.bridge = fmt.Sprint("lab", l.number)
	return l, RunIP(nil,
		"link set lo up",
		// A bridge without an address of its own changes it as ports come and go.
		fmt.Sprintf("link add %s address 02:00:00:00:00:%02x type bridge", l.bridge, l.number),
		"address add "+l.IP()+"/24 dev "+l.bridge,
		"link set "+l.bridge+" up")
}

// Close removes the lab. The programs on its hosts should have ended.
func (l *Lab) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, h := range l.hosts {
		h.close()
	}
	l.hosts = nil
	return RunIP(nil, "link delete "+l.bridge)
}

// IP returns the calling process's address.
func (l *Lab) IP() string { return l.address(1) }

// Bridge returns the name of the interface that has that address.
func (l *Lab) Bridge() string { return l.bridge }

// address is in the range that RFC 2544 sets aside for tests.
func (l *Lab) address(n int) string { return fmt.Sprintf("198.18.%d.%d", l.number, n) }

func (l *Lab) next() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.serial++
	return l.serial
}

// RunIP runs commands of ip(8) after a host's prefix, or else beside the bridge.
func RunIP(prefix []string, commands ...string) error {
	_, err := run(prefix, strings.Join(commands, "\n"), "ip", "-batch", "-")
	return err
}

// RunNFT runs a script of nft(8) as RunIP does, and returns its output.
func RunNFT(prefix []string, script string) (string, error) {
	return run(prefix, script, "nft", "-f", "-")
}

func run(prefix []string, script string, argv ...string) (string, error) {
	argv = slices.Concat(prefix, argv)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin = strings.NewReader(script + "\n")
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%v: %w: %s\nin:\n%s", cmd, err, out, script)
	}
	return string(out), nil
}
