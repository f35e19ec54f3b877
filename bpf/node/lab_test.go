//go:build e2e && linux

package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/internal/coordination"
	"github.com/warren-rde/warren/test/etcdtest"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
)

const cgroupVariable = "LAB_CGROUP"

// TestMain runs this program again in a network namespace and a cgroup of its own,
// which are all that the daemons attach to.
func TestMain(m *testing.M) {
	if netlab.Isolated() && os.Getenv(cgroupVariable) != "" {
		m.Run()
		return
	}
	cgroup, err := netlab.NewCgroup()
	if err == nil {
		err = errors.Join(netlab.RunIsolated(cgroup, cgroupVariable+"="+cgroup.Name()), os.Remove(cgroup.Name()))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

const (
	servicePort, podPort, nodePort = 80, 8080, 30080
	idle                           = time.Minute
)

// A lab is one node, which is the test's own network namespace. The test plays the
// leader and kube-proxy. Only one can exist at a time.
type lab struct {
	t    *testing.T
	v6   bool
	etcd *clientv3.Client
	// remote is the daemon's client.
	remote *etcdtest.Remote
	// client, server and spare are pods. outsider is behind the node's NIC.
	client, server, spare, outsider *netlab.Host
	pods, lan                       *netlab.Lab
	service                         coordination.Service

	daemon *Daemon
	stop   func()
}

func (l *lab) run(prefix []string, script string, argv ...string) {
	l.t.Helper()
	argv = slices.Concat(prefix, argv)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin = strings.NewReader(script + "\n")
	if out, err := cmd.CombinedOutput(); err != nil {
		l.t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
}

// ip returns the lab's address, in its family, for an IPv4 one.
func (l *lab) ip(v4 string) netip.Addr {
	ip := netip.MustParseAddr(v4)
	if b := ip.As4(); l.v6 {
		return netip.MustParseAddr(fmt.Sprintf("2001:db8:%d:%d::%d", b[1], b[2], b[3]))
	}
	return ip
}

func (l *lab) at(v4 string, port uint16) string { return netip.AddrPortFrom(l.ip(v4), port).String() }

const clusterIP, balancerIP = "198.19.0.10", "198.19.1.10"

func newLab(t *testing.T, v6 bool) *lab {
	l := &lab{t: t, v6: v6, pods: must.Get(netlab.New())(t), lan: must.Get(netlab.New())(t)}
	t.Cleanup(func() { must.Do(t, errors.Join(l.pods.Close(), l.lan.Close())) })
	for _, setting := range []string{"ipv4/ip_forward=1", "ipv6/conf/all/forwarding=1", "ipv4/icmp_ratelimit=0"} {
		name, value, _ := strings.Cut(setting, "=")
		must.Do(t, os.WriteFile("/proc/sys/net/"+name, []byte(value), 0o600))
	}
	for _, network := range []*netlab.Lab{l.pods, l.lan} {
		if v6 {
			l.run(nil, "", "ip", "address", "add", l.ip(network.IP()).String()+"/64", "dev", network.Bridge(), "nodad")
			l.run(nil, "", "ip", "address", "add", "fe80::1/64", "dev", network.Bridge(), "nodad")
		}
	}
	l.client, l.server, l.spare, l.outsider = l.addHost(l.pods), l.addHost(l.pods), l.addHost(l.pods), l.addHost(l.lan)
	l.run(nil, "", "ip", "route", "add", "default", "via", l.ip(l.outsider.IP).String())

	address := etcdtest.Listen(t)
	l.etcd, l.remote = etcdtest.Dial(t, address).Client, etcdtest.Dial(t, address)
	l.service = coordination.Service{
		IP: l.ip(clusterIP), Namespace: "shop", Name: "api", Workload: "deployment/api", IdleMillis: idle.Milliseconds(),
		ExternalIPs: []netip.Addr{l.ip(balancerIP)},
		Ports:       []coordination.Port{{Port: servicePort, NodePort: nodePort}, {Port: servicePort, NodePort: nodePort, UDP: true}},
	}
	l.route(nil)
	t.Cleanup(func() { l.run(nil, "flush ruleset", "nft", "-f", "-") })
	return l
}

func (l *lab) addHost(network *netlab.Lab) *netlab.Host {
	h := must.Get(network.AddHost())(l.t)
	if l.v6 {
		l.run(h.Prefix, "", "ip", "address", "add", l.ip(h.IP).String()+"/64", "dev", "eth0", "nodad")
	}
	l.run(h.Prefix, "", "ip", "route", "add", "default", "via", l.ip(network.IP()).String())
	return h
}

// route does what kube-proxy does for a Service with one pod, or with nil for none.
func (l *lab) route(pod *netlab.Host) {
	family := map[bool]string{false: "ip", true: "ip6"}[l.v6]
	matches := []string{
		fmt.Sprintf("%s daddr { %s, %s } meta l4proto { tcp, udp } th dport %d", family, l.ip(clusterIP), l.ip(balancerIP), servicePort),
		fmt.Sprintf("fib daddr type local meta l4proto { tcp, udp } th dport %d", nodePort),
	}
	kind, verdict := "filter", "ct state new reject"
	if pod != nil {
		kind, verdict = "nat", "dnat to "+l.at(pod.IP, podPort)
	}
	script := fmt.Sprintf("add table %s proxy\ndelete table %[1]s proxy\ntable %[1]s proxy {\n", family)
	for _, hook := range []string{"prerouting", "output"} {
		script += fmt.Sprintf("chain %s { type %s hook %[1]s priority -100; %[3]s %[5]s; %[4]s %[5]s; }\n", hook, kind, matches[0], matches[1], verdict)
	}
	l.run(nil, script+"}", "nft", "-f", "-")
}

// start returns once the daemon has the list.
func (l *lab) start(config Config) {
	l.t.Helper()
	config.Name, config.SyncInterval, config.Cgroup, config.Probers = "node1", 50*time.Millisecond, os.Getenv(cgroupVariable), []string{"kubelet"}
	config.NICs = append(config.NICs, l.outsider.Port())
	config.Logger, config.Registerer = slog.New(slog.NewTextHandler(l.t.Output(), nil)), prometheus.NewRegistry()
	daemon := must.Get(New(config))(l.t)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- daemon.Run(ctx, l.remote.Client) }()
	l.daemon, l.stop = daemon, sync.OnceFunc(func() {
		cancel()
		must.Do(l.t, <-done)
		daemon.Close()
	})
	l.t.Cleanup(l.stop)
	l.await("the daemon to be ready", daemon.Ready)
}

func (l *lab) await(what string, done func() bool) {
	l.t.Helper()
	must.Do(l.t, rig.Poll(rig.Timeout, func() error {
		if !done() {
			return errors.New("still waiting for " + what)
		}
		return nil
	}))
}

// inLoop runs f where the daemon's state can be read.
func (l *lab) inLoop(f func(*Daemon)) {
	done := make(chan struct{})
	l.daemon.work <- func() { f(l.daemon); close(done) }
	<-done
}

// publish writes the Service's entry, and returns its revision once a running daemon has it.
func (l *lab) publish(phase sleep.Phase, pods ...*netlab.Host) int64 {
	l.t.Helper()
	entry := &l.service
	entry.Phase, entry.Backends, entry.LastUpdated = phase, nil, time.Now()
	for _, pod := range pods {
		ips := []netip.Addr{l.ip(pod.IP)}
		entry.Backends = append(entry.Backends, coordination.Backends{Port: podPort, IPs: ips}, coordination.Backends{Port: podPort, UDP: true, IPs: ips})
	}
	result := must.Get(l.etcd.Txn(l.t.Context()).Then(
		clientv3.OpPut(coordination.List.Key(entry.IP), coordination.Encode(entry)), clientv3.OpDelete(coordination.Wakes.Key(entry.IP)),
	).Commit())(l.t)
	if l.daemon != nil {
		l.await("the entry to arrive", func() (arrived bool) {
			l.inLoop(func(d *Daemon) {
				arrived = d.services[entry.IP] != nil && d.services[entry.IP].LastUpdated.Equal(entry.LastUpdated)
			})
			return arrived
		})
	}
	return result.Header.Revision
}

func (l *lab) read(key string) (change coordination.Change) {
	for _, kv := range must.Get(l.etcd.Get(l.t.Context(), key))(l.t).Kvs {
		change, _ = coordination.Decode(kv)
	}
	return change
}

func (l *lab) asked() bool { return l.read(coordination.Wakes.Key(l.service.IP)).Report != nil }

func (l *lab) heartbeat() (heartbeat coordination.Heartbeat) {
	if found := l.read(coordination.Prefix + "nodes/node1").Heartbeat; found != nil {
		return *found
	}
	return heartbeat
}

func (l *lab) packets(outcome string) int {
	return int(testutil.ToFloat64(l.daemon.health.packets.WithLabelValues(outcome)))
}

// held counts the packets that are waiting.
func (l *lab) held() (n int) {
	l.inLoop(func(d *Daemon) {
		for _, s := range d.services {
			if s.hold != nil {
				for _, g := range s.hold.queues {
					n += len(g.held)
				}
			}
		}
	})
	return n
}

// lastUse reads the kernel at once.
func (l *lab) lastUse() (last time.Duration) {
	l.inLoop(func(d *Daemon) {
		s := d.services[l.service.IP]
		d.readLastUse(s)
		last = s.lastUse
	})
	return last
}

// serve has a pod answer each connection and datagram with its address.
func (l *lab) serve(pod *netlab.Host) {
	address := l.at(pod.IP, podPort)
	listener := must.Get(pod.Listen(address))(l.t)
	var socket net.PacketConn
	must.Do(l.t, pod.Do(func() (err error) { socket, err = net.ListenPacket("udp", address); return err }))
	var serving sync.WaitGroup
	l.t.Cleanup(func() { listener.Close(); socket.Close(); serving.Wait() })
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.WriteString(conn, pod.IP)
			conn.Close()
		}
	})
	serving.Go(func() {
		buffer := make([]byte, 2048)
		for n, from, err := socket.ReadFrom(buffer); err == nil; n, from, err = socket.ReadFrom(buffer) {
			if n == 0 {
				l.t.Error("a probe's datagram reached the application")
			}
			_, _ = socket.WriteTo([]byte(pod.IP), from)
		}
	})
}

// A call is one client's. It gets the address of the pod that answered, or an error.
type call chan string

// call connects from a host, or with nil from the node. A datagram is sent only once.
func (l *lab) call(from *netlab.Host, network, address string) call {
	answer := make(call, 1)
	dial := new(net.Dialer).DialContext
	if from != nil {
		dial = from.DialContext
	}
	go func() {
		ctx, cancel := context.WithTimeout(l.t.Context(), rig.Timeout)
		defer cancel()
		conn, err := dial(ctx, network, address)
		if err != nil {
			answer <- err.Error()
			return
		}
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		defer conn.Close()
		if network == "udp" {
			_, _ = conn.Write([]byte("who is there?")) // An error shows in the read.
		}
		buffer := make([]byte, 64)
		if n, err := conn.Read(buffer); err != nil {
			answer <- err.Error()
		} else {
			answer <- string(buffer[:n])
		}
	}()
	return answer
}

func (l *lab) expect(c call, want string) {
	l.t.Helper()
	if got := <-c; !strings.Contains(got, want) {
		l.t.Errorf("the client got %q, want %q", got, want)
	}
}

// expectWaiting gives the daemon time for some probes, and then checks that the client has had no answer.
func (l *lab) expectWaiting(c call) {
	l.t.Helper()
	select {
	case got := <-c:
		l.t.Fatalf("the client got %q, and should still be waiting", got)
	case <-time.After(10 * probeInterval):
	}
}

// forbidRetransmission drops a host's second SYN from any port, or with nil the
// node's. It goes by TCP's timestamp, so a copy of the first one passes.
func (l *lab) forbidRetransmission(h *netlab.Host) {
	var prefix []string
	if h != nil {
		prefix = h.Prefix
	}
	l.run(prefix, fmt.Sprintf(`table inet once {
		set ports { type inet_service; flags dynamic; }
		set stamps { typeof tcp option timestamp tsval; flags dynamic; }
		chain output {
			type filter hook output priority -400
			tcp flags syn tcp dport { %d, %d } tcp sport @ports tcp option timestamp tsval != @stamps drop
			tcp flags syn tcp dport { %[1]d, %[2]d } add @ports { tcp sport } add @stamps { tcp option timestamp tsval }
		}
	}`, servicePort, nodePort), "nft", "-f", "-")
}
