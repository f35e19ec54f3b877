//go:build linux

package ebpf

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/bpf"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
)

const (
	noHook         bpf.Hook = "no hook"
	throughputTurn          = 50 * time.Millisecond
)

var (
	podHooks = []bpf.Hook{noHook, bpf.TCX, bpf.GenericXDP}
	podRatio = report.Rate("one stream against no hook in the same rotation", "×")
)

func measureThroughput(b *harness.Bench, datapath *bpf.Datapath) {
	turns := max(int(2*b.Duration/throughputTurn), 1)
	b.Paragraph("Two pods on a bridge have a hook on each host-side veth, and segmentation offload as veths have by default. One sends to a watched port of the other. "+
		"A round is the median of %d turns of %v for each hook, in rotation on one connection.", turns, throughputTurn)
	var table report.Table
	b.Trial(func(t *harness.Trial) {
		pair := connectPods(t, datapath)
		for range b.Rounds {
			rates := map[bpf.Hook][]float64{}
			for turn := range turns {
				for _, hook := range harness.Rotated(podHooks, turn) {
					rates[hook] = append(rates[hook], pair.measure(t, hook))
				}
			}
			for _, hook := range podHooks {
				out := table.Column(string(hook))
				out.Add(report.Rate("one stream from pod to pod", "Gbit/s"), report.Median(rates[hook]))
				if hook != noHook {
					out.Add(podRatio, report.Median(report.Cell{Samples: rates[hook]}.Over(report.Cell{Samples: rates[noHook]}).Samples))
				}
			}
		}
	})
	table.Column(string(bpf.TCX)).Limit(podRatio, 0.97)
	b.Print(&table)
}

// A podPair is a connection between two pods.
type podPair struct {
	datapath         *bpf.Datapath
	veths            []int
	endpoint         bpf.Endpoint
	sender, receiver net.Conn
}

func connectPods(t *harness.Trial, datapath *bpf.Datapath) *podPair {
	_, pods := t.NewLab(2)
	server := netip.AddrPortFrom(netip.MustParseAddr(pods[1].IP), harness.PodPort)
	p := &podPair{datapath: datapath, endpoint: bpf.TCP(server)}
	must.Do(t, datapath.Watch(p.endpoint, bpf.Backend, nil))
	for _, pod := range pods {
		// A lab's hosts have segmentation offload off.
		must.Do(t, netlab.RunIP(pod.Prefix, "link set eth0 gso_max_segs 65535"))
		p.veths = append(p.veths, must.Get(net.InterfaceByName(pod.Port()))(t).Index)
	}
	listener := must.Get(pods[1].Listen(server.String()))(t)
	defer listener.Close()
	p.sender = must.Get(pods[0].DialContext(context.Background(), "tcp", server.String()))(t)
	t.CleanupErr(p.sender.Close)
	p.receiver = must.Get(listener.Accept())(t)
	t.CleanupErr(p.receiver.Close)
	return p
}

// measure returns the Gbit/s of one turn. It fails unless the traffic is seen with a hook, and only then.
func (p *podPair) measure(t *harness.Trial, hook bpf.Hook) float64 {
	if hook != noHook {
		for _, index := range p.veths {
			defer must.Get(p.datapath.Attach(hook, index))(t).Close()
		}
	}
	before, began := p.datapath.LastUse(p.endpoint), time.Now()
	must.Do(t, errors.Join(p.sender.SetDeadline(began.Add(load.StallTimeout)), p.receiver.SetDeadline(began.Add(load.StallTimeout))))
	var sending errgroup.Group
	sending.Go(func() error {
		_, err := load.SendBlocks(p.sender, throughputTurn)
		return err
	})
	size, err := load.ReceiveBlocks(p.receiver)
	took := time.Since(began)
	must.Do(t, errors.Join(err, sending.Wait()))
	if got, want := p.datapath.LastUse(p.endpoint) != before, hook != noHook; got != want {
		t.Fatalf("%s: the stream was seen: %t, want %t", hook, got, want)
	}
	return 8 * float64(size) / took.Seconds() / 1e9
}
