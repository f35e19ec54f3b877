//go:build e2e && linux

package node

import (
	"net"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/warren-rde/warren/bpf"
	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/internal/coordination"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
)

func awakeLab(t *testing.T, v6 bool) *lab {
	l := newLab(t, v6)
	l.serve(l.server)
	l.route(l.server)
	l.publish(sleep.Awake, l.server)
	l.start(Config{})
	return l
}

// counts reports whether f counts as use of the Service.
func (l *lab) counts(f func()) bool {
	before := l.lastUse()
	l.await("the kernel's clock to move", func() bool { return bpf.Now() > before+2*time.Millisecond })
	f()
	return l.lastUse() > before
}

func TestTrafficIsReported(t *testing.T) {
	l := awakeLab(t, false)
	latecomer := l.addHost(l.pods)
	l.await("its veth to be watched", func() bool {
		index := must.Get(net.InterfaceByName(latecomer.Port()))(t).Index
		return len(must.Get(link.QueryPrograms(link.QueryOptions{Target: index, Attach: ebpf.AttachTCXIngress}))(t).Programs) == 1
	})
	for name, from := range map[string]*netlab.Host{"a pod": l.client, "a new pod": latecomer, "an outsider": l.outsider, "the host": nil} {
		for _, to := range []string{l.at(clusterIP, servicePort), l.at(l.server.IP, podPort)} {
			if !l.counts(func() { l.expect(l.call(from, "tcp", to), l.server.IP) }) {
				t.Errorf("a connection from %s to %s did not count", name, to)
			}
		}
	}
	l.await("a report", func() bool {
		report := l.read(coordination.Activity.Key(l.service.IP)).Report
		return report != nil && report.NodeID == "node1" && time.Since(report.Data.LastPacketTime).Abs() < idle
	})
	if l.asked() {
		t.Error("it asked to wake a Service that is awake")
	}
}

func TestOnlyDataCountsInAnOpenConnection(t *testing.T) {
	l := newLab(t, false)
	l.publish(sleep.Awake, l.server)
	l.start(Config{})
	listener := must.Get(l.server.Listen(l.at(l.server.IP, podPort)))(t)
	defer listener.Close()
	client := must.Get(l.client.DialContext(t.Context(), "tcp", listener.Addr().String()))(t).(*net.TCPConn)
	defer client.Close()
	server := must.Get(listener.Accept())(t)
	defer server.Close()

	segments := func() (n uint32) {
		must.Do(t, must.Get(client.SyscallConn())(t).Control(func(fd uintptr) {
			n = must.Get(unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO))(t).Segs_in
		}))
		return n
	}
	if before := segments(); l.counts(func() { l.await("a keep-alive's answer", func() bool { return segments() > before }) }) {
		t.Error("a keep-alive counted")
	}
	for name, ends := range map[string][2]net.Conn{"to": {client, server}, "from": {server, client}} {
		if !l.counts(func() { must.Get(ends[0].Write([]byte("x")))(t); must.Get(ends[1].Read(make([]byte, 1)))(t) }) {
			t.Errorf("a byte %s the pod did not count", name)
		}
	}
}

// as runs f on a thread with another program's name.
func as(t *testing.T, program string, f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // The thread ends with the goroutine.
		name := append([]byte(program), 0)
		if err := unix.Prctl(unix.PR_SET_NAME, uintptr(unsafe.Pointer(&name[0])), 0, 0, 0); err != nil { //nolint:gosec // prctl takes a pointer.
			t.Error(err)
		}
		f()
	}()
	<-done
}

func TestProbesDoNotCount(t *testing.T) {
	for name, v6 := range map[string]bool{"IPv4": false, "IPv6": true} {
		t.Run(name, func(t *testing.T) {
			l := awakeLab(t, v6)
			for program, want := range map[string]bool{"kubelet": false, "nginx": true} {
				counted := l.counts(func() {
					as(t, program, func() {
						conn, err := net.Dial("tcp", l.at(l.server.IP, podPort))
						if err == nil {
							defer conn.Close()
							_, err = conn.Read(make([]byte, 64))
						}
						if err != nil {
							t.Error(err)
						}
					})
				})
				if counted != want {
					t.Errorf("a connection of %s counted: %v", program, counted)
				}
			}
		})
	}
}

func TestIgnoredSourcesNeitherCountNorWake(t *testing.T) {
	l := awakeLab(t, false)
	l.service.Ignore = []netip.Prefix{netip.PrefixFrom(l.ip(l.spare.IP), 32)}
	l.publish(sleep.Awake, l.server)
	for _, to := range []string{l.at(clusterIP, servicePort), l.at(l.server.IP, podPort)} {
		if l.counts(func() { l.expect(l.call(l.spare, "tcp", to), l.server.IP) }) {
			t.Errorf("an ignored pod's connection to %s counted", to)
		}
	}
	l.route(nil)
	l.publish(sleep.Asleep)
	if l.counts(func() { l.expect(l.call(l.spare, "tcp", l.at(clusterIP, servicePort)), "refused") }) {
		t.Error("an ignored pod's connection to a sleeping Service counted")
	}
	l.call(nil, "tcp", l.at(clusterIP, servicePort))
	l.await("the host's request for a wake", l.asked)
}

func TestAnnouncements(t *testing.T) {
	l := awakeLab(t, false)
	l.forbidRetransmission(l.client)
	announce := func() {
		revision := l.publish(sleep.Announced, l.server)
		l.await("the node's answer", func() bool { return l.heartbeat().Agreed >= revision })
	}

	announce()
	if l.asked() {
		t.Fatal("an idle node refused")
	}
	c := l.call(l.client, "tcp", l.at(clusterIP, servicePort))
	l.await("a request for a wake", l.asked)
	l.expectWaiting(c) // The pod may be told to end at any moment.
	l.publish(sleep.Awake, l.server)
	l.expect(c, l.server.IP)

	announce()
	if !l.asked() {
		t.Fatal("a node with recent traffic agreed")
	}
	l.expect(l.call(l.client, "tcp", l.at(clusterIP, servicePort)), l.server.IP)
}

func TestTrafficJustAfterAWakeRefusesSleep(t *testing.T) {
	l := newLab(t, false)
	l.publish(sleep.Asleep)
	l.start(Config{})
	c := l.call(l.client, "tcp", l.at(clusterIP, servicePort))
	l.wake()
	l.expect(c, l.server.IP)
	revision := l.publish(sleep.Announced, l.server)
	l.await("the node's answer", func() bool { return l.heartbeat().Agreed >= revision })
	if !l.asked() {
		t.Error("the node agreed")
	}
}

func TestAnotherXDPProgramIsNeverReplaced(t *testing.T) {
	l := newLab(t, false)
	const xdpPass = 2
	program := must.Get(ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.XDP, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, xdpPass), asm.Return()}}))(t)
	defer program.Close()
	other := must.Get(link.AttachXDP(link.XDPOptions{Program: program, Interface: must.Get(net.InterfaceByName(l.outsider.Port()))(t).Index, Flags: link.XDPGenericMode}))(t)
	defer other.Close()
	l.publish(sleep.Asleep)

	l.start(Config{NICHook: bpf.GenericXDP})
	l.await("the node to own up", func() bool {
		return strings.Contains(l.heartbeat().Problem, l.outsider.Port()+": xdp-generic: another XDP program is attached")
	})
	l.stop()

	l.start(Config{}) // Left to itself, it takes another hook.
	l.call(l.outsider, "tcp", l.at(balancerIP, servicePort))
	l.await("the outsider to be held", func() bool { return l.held() == 1 })
	if info := must.Get(other.Info())(t); info.XDP().Ifindex == 0 || l.heartbeat().Problem != "" {
		t.Errorf("the other program is on interface %d, and the node's problem is %q", info.XDP().Ifindex, l.heartbeat().Problem)
	}
}

func TestAMissingCgroupIsExplained(t *testing.T) {
	if _, err := findCgroup2(t.TempDir()); err == nil || !strings.Contains(err.Error(), "no cgroup of version 2") {
		t.Errorf("the error is %v", err)
	}
}
