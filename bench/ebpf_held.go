//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"runtime"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/internal/coordination"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
)

const (
	heldWakes = 40
	// The rules follow the service list by proxyLag or up to twice that, so that
	// they come at any point between two of the daemon's probes.
	proxyLag = 60 * time.Millisecond
)

// proxyRules do what kube-proxy's do: refuse a Service until it has a pod.
const proxyRules = `table ip proxy {
	map pods { type ipv4_addr : ipv4_addr . inet_service; }
	chain translate { meta l4proto tcp dnat ip to ip daddr map @pods; }
	chain refuse { ip daddr ` + serviceRange + ` reject; }
	chain nat_arriving { type nat hook prerouting priority -100; jump translate; }
	chain nat_local { type nat hook output priority -100; jump translate; }
	chain nat_leaving { type nat hook postrouting priority 100; ct status dnat masquerade; }
	chain filter_passing { type filter hook forward priority 0; jump refuse; }
	chain filter_local { type filter hook output priority 0; jump refuse; }
}
`

var (
	heldMedian = metric{label: "from a reachable backend until a held connect returns, median", unit: "ms", lowerIsBetter: true}
	heldTail   = metric{label: "from a reachable backend until a held connect returns, 99th percentile", unit: "ms", lowerIsBetter: true}
)

func (b *bench) measureHeld() error {
	b.printf("\nA pod connects to a sleeping Service, %d times a round, through a real `warrend node` and etcd. The bench answers for the leader, and nftables rules for kube-proxy: "+
		"they refuse until %v to %v after the Service is listed as awake. The time starts as nft is given the rule that leads to the backend.\n", heldWakes, proxyLag, 2*proxyLag)
	var res results
	var err error
	for round := 0; round < b.rounds && err == nil; round++ {
		err = b.withLab(func(lab *netlab.Lab, r *rig.Rig) error { return measureHeldRound(lab, r, res.of(nodeDaemon)) })
	}
	b.figures(&res)
	b.targets([]target{limitOn(&res, heldTail, nodeDaemon, 100)})
	return err
}

// A heldNode is this process's network namespace, with the lab's hosts for pods.
type heldNode struct {
	rig      *rig.Rig
	etcd     *clientv3.Client
	client   *netlab.Host
	backend  netip.AddrPort
	listener net.Listener
}

func measureHeldRound(lab *netlab.Lab, r *rig.Rig, record recorder) error {
	pods, err := addHosts(lab, 2)
	if err != nil {
		return err
	}
	n := &heldNode{rig: r, client: pods[0], backend: netip.AddrPortFrom(netip.MustParseAddr(pods[1].IP), podPort)}
	_, err = r.Output(rig.Command{Program: "nft", Args: []string{"-f", "-"}, Stdin: "add table ip proxy\ndelete table ip proxy\n" + proxyRules})
	if err := errors.Join(err, os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0o600),
		configure(r, n.client.Host, "route add "+serviceRange+" via "+lab.IP()),
		configure(r, rig.Host{}, "route add "+serviceRange+" via "+pods[1].IP)); err != nil {
		return err
	}
	// The kernel completes the handshakes, and has room for them all.
	if n.listener, err = pods[1].Listen(n.backend.String()); err != nil {
		return err
	}
	defer n.listener.Close()

	etcd, err := startCoordinator(r, rig.Host{})
	if err != nil {
		return err
	}
	if n.etcd, err = etcd.Client(); err != nil {
		return err
	}
	defer n.etcd.Close()
	ctx, cancel := context.WithTimeout(context.Background(), rig.Timeout)
	defer cancel()
	for s := range service(heldWakes) {
		if err := n.list(ctx, s, sleep.Asleep); err != nil {
			return err
		}
	}
	daemon, err := etcd.startNode(r, rig.Host{}, "node")
	if err != nil {
		return err
	}

	var samples []float64
	for s := range service(heldWakes) {
		took, err := n.wake(ctx, s)
		if err != nil {
			return fmt.Errorf("waking %s: %w", s.name(), err)
		}
		samples = append(samples, took.Seconds()*1e3)
	}
	record(heldMedian, tally{}, median(samples))
	record(heldTail, tally{}, quantile(samples, 0.99))
	return daemon.WaitMetric(heldWakes, "warren_node_held_packets_total", "outcome=released")
}

// list writes a Service's entry as the leader does.
func (n *heldNode) list(ctx context.Context, s service, phase sleep.Phase) error {
	entry := &coordination.Service{
		IP: s.frontend().Addr(), LastUpdated: time.Now().UTC(), NodeID: "bench", Namespace: "default", Name: s.name(), Workload: "deployment/" + s.name(),
		Phase: phase, IdleMillis: time.Hour.Milliseconds(), Ports: []coordination.Port{{Port: servicePort}},
	}
	if phase == sleep.Awake {
		entry.ReplicaCount, entry.Backends = 1, []coordination.Backends{{Port: podPort, IPs: []netip.Addr{n.backend.Addr()}}}
	}
	_, err := n.etcd.Txn(ctx).Then(
		clientv3.OpPut(coordination.List.Key(entry.IP), coordination.Encode(entry)), clientv3.OpDelete(coordination.Wakes.Key(entry.IP))).Commit()
	return err
}

// wake returns how long after the backend became reachable its client got through.
func (n *heldNode) wake(ctx context.Context, s service) (time.Duration, error) {
	group, ctx := errgroup.WithContext(ctx)
	var reachable, connected time.Time
	group.Go(func() error {
		conn, err := n.client.DialContext(ctx, "tcp", s.frontend().String())
		if connected = time.Now(); err != nil {
			return err
		}
		return conn.Close()
	})
	group.Go(func() (err error) {
		if err := n.answer(ctx, s); err != nil {
			return err
		}
		reachable, err = n.route(ctx, s)
		return err
	})
	if err := group.Wait(); err != nil {
		return 0, err
	} else if connected.Before(reachable) {
		return 0, errors.New("the client got through before there was a way")
	}
	return connected.Sub(reachable), nil
}

// answer waits for the daemon to ask for a wake, and grants it.
func (n *heldNode) answer(ctx context.Context, s service) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if request := <-n.etcd.Watch(ctx, coordination.Wakes.Key(s.frontend().Addr()), clientv3.WithRev(1)); len(request.Events) == 0 {
		return errors.Join(errors.New("the daemon asked for no wake"), request.Err(), ctx.Err())
	}
	return errors.Join(n.list(ctx, s, sleep.Waking), n.list(ctx, s, sleep.Awake))
}

// route leads a Service to the backend, and returns a time just before it did. nft
// is slow to start and to end, so it is started early and left to wait for its input.
func (n *heldNode) route(ctx context.Context, s service) (time.Time, error) {
	nft := n.rig.Cmd(ctx, rig.Command{Program: "nft", Args: []string{"-f", "-"}})
	nft.Stderr = os.Stderr
	input, err := nft.StdinPipe()
	if err != nil {
		return time.Time{}, err
	}
	runtime.LockOSThread() // It dies with this thread.
	defer runtime.UnlockOSThread()
	if err := nft.Start(); err != nil {
		return time.Time{}, err
	}
	time.Sleep(proxyLag + rand.N(proxyLag)) //nolint:gosec // Jitter is no secret.
	given := time.Now()
	_, err = fmt.Fprintf(input, "add element ip proxy pods { %s : %s . %d }\n", s.frontend().Addr(), n.backend.Addr(), n.backend.Port())
	return given, errors.Join(err, input.Close(), nft.Wait())
}
