//go:build linux

package ebpf

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"runtime"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/internal/coordination"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
)

const (
	heldWakes = 40
	// The rules follow the service list by proxyLag or up to twice that, so that
	// they come at any point between two of the daemon's probes.
	proxyLag = 60 * time.Millisecond
)

// proxyRules do what kube-proxy's do: refuse a Service until it has a pod. They replace those of the last round.
const proxyRules = `add table ip proxy
delete table ip proxy
table ip proxy {
	map pods { type ipv4_addr : ipv4_addr . inet_service; }
	chain translate { meta l4proto tcp dnat ip to ip daddr map @pods; }
	chain refuse { ip daddr ` + harness.ServiceRange + ` reject; }
	chain nat_arriving { type nat hook prerouting priority -100; jump translate; }
	chain nat_local { type nat hook output priority -100; jump translate; }
	chain nat_leaving { type nat hook postrouting priority 100; ct status dnat masquerade; }
	chain filter_passing { type filter hook forward priority 0; jump refuse; }
	chain filter_local { type filter hook output priority 0; jump refuse; }
}`

var untilConnected = report.Cost("from a reachable backend until a held connect returns", "ms")

func measureHeld(b *harness.Bench) {
	b.Paragraph("A pod connects to a sleeping Service, %d times a round, through a real `warrend node` and etcd. The bench answers for the leader, and nftables rules for kube-proxy: "+
		"they refuse until %v to %v after the Service is listed as awake. The time starts as nft is given the rule that leads to the backend.", heldWakes, proxyLag, 2*proxyLag)
	var table report.Table
	out := table.Column(harness.NodeDaemon)
	b.EachRound(func(t *harness.Trial, _ int) { measureHeldRound(t, out) })
	out.Limit(untilConnected.P99(), 100)
	b.Print(&table)
}

// A node is this process's network namespace, with the lab's hosts for pods.
type node struct {
	t       *harness.Trial
	etcd    *clientv3.Client
	client  *netlab.Host
	backend netip.AddrPort
}

func measureHeldRound(t *harness.Trial, out report.Column) {
	lab, pods := t.NewLab(2)
	etcd, client := t.StartNodeEtcd(rig.Host{})
	n := &node{t, client, pods[0], netip.AddrPortFrom(netip.MustParseAddr(pods[1].IP), harness.PodPort)}
	must.Get(netlab.RunNFT(nil, proxyRules))(t)
	must.Do(t, os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0o600))
	must.Do(t, netlab.RunIP(n.client.Prefix, "route add "+harness.ServiceRange+" via "+lab.IP()))
	must.Do(t, netlab.RunIP(nil, "route add "+harness.ServiceRange+" via "+pods[1].IP))
	// The kernel completes the handshakes, and has room for them all.
	defer must.Get(pods[1].Listen(n.backend.String()))(t).Close()

	ctx, cancel := context.WithTimeout(context.Background(), rig.Timeout)
	defer cancel()
	for s := range harness.Service(heldWakes) {
		n.setPhase(ctx, s, sleep.Asleep)
	}
	daemon := t.StartNode(etcd, rig.Host{}, "node")
	var samples []float64
	for s := range harness.Service(heldWakes) {
		samples = append(samples, report.Milliseconds(n.wake(ctx, s)))
	}
	out.AddPercentiles(untilConnected, samples)
	must.Do(t, daemon.WaitMetric(heldWakes, "warren_node_held_packets_total", "outcome=released"))
}

// setPhase writes a Service's entry as the leader does.
func (n *node) setPhase(ctx context.Context, s harness.Service, phase sleep.Phase) {
	entry := &coordination.Service{
		IP: s.Frontend().Addr(), LastUpdated: time.Now().UTC(), NodeID: "bench", Namespace: harness.Namespace, Name: s.Name(), Workload: "deployment/" + s.Name(),
		Phase: phase, IdleMillis: time.Hour.Milliseconds(), Ports: []coordination.Port{{Port: harness.ServicePort}},
	}
	if phase == sleep.Awake {
		entry.ReplicaCount, entry.Backends = 1, []coordination.Backends{{Port: harness.PodPort, IPs: []netip.Addr{n.backend.Addr()}}}
	}
	must.Get(n.etcd.Txn(ctx).Then(
		clientv3.OpPut(coordination.List.Key(entry.IP), coordination.Encode(entry)), clientv3.OpDelete(coordination.Wakes.Key(entry.IP))).Commit())(n.t)
}

// wake returns how long after the backend became reachable its client got through.
func (n *node) wake(ctx context.Context, s harness.Service) time.Duration {
	dialing, ctx := errgroup.WithContext(ctx)
	var connected time.Time
	dialing.Go(func() error {
		conn, err := n.client.DialContext(ctx, "tcp", s.Frontend().String())
		connected = time.Now()
		if err != nil {
			return fmt.Errorf("waking %s: %w", s.Name(), err)
		}
		return conn.Close()
	})
	if request := <-n.etcd.Watch(ctx, coordination.Wakes.Key(s.Frontend().Addr()), clientv3.WithRev(1)); len(request.Events) == 0 {
		n.t.Fatal(errors.Join(fmt.Errorf("the daemon asked for no wake of %s", s.Name()), request.Err(), context.Cause(ctx)))
	}
	n.setPhase(ctx, s, sleep.Waking)
	n.setPhase(ctx, s, sleep.Awake)
	reachable := n.addRoute(ctx, s)
	must.Do(n.t, dialing.Wait()) // This also ends the watch.
	if connected.Before(reachable) {
		n.t.Fatalf("the client of %s got through before there was a route", s.Name())
	}
	return connected.Sub(reachable)
}

// addRoute leads a Service to the backend, and returns a time just before it did. nft
// is slow to start and to end, so it is started early and left to wait for its input.
func (n *node) addRoute(ctx context.Context, s harness.Service) time.Time {
	nft := n.t.Cmd(ctx, rig.Command{Program: "nft", Args: []string{"-f", "-"}})
	nft.Stderr = os.Stderr
	input := must.Get(nft.StdinPipe())(n.t)
	runtime.LockOSThread() // nft dies with this thread.
	defer runtime.UnlockOSThread()
	must.Do(n.t, nft.Start())
	time.Sleep(proxyLag + rand.N(proxyLag)) //nolint:gosec // Jitter is no secret.
	given := time.Now()
	_, err := fmt.Fprintf(input, "add element ip proxy pods { %s : %s . %d }\n", s.Frontend().Addr(), n.backend.Addr(), n.backend.Port())
	must.Do(n.t, errors.Join(err, input.Close(), nft.Wait()))
	return given
}
