//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sync/errgroup"

	"github.com/warren-rde/warren/bpf"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
)

const (
	noHook         bpf.Hook = "no hook"
	throughputTurn          = 50 * time.Millisecond
)

var (
	podHooks = []bpf.Hook{noHook, bpf.TCX, bpf.GenericXDP}

	podRate  = metric{label: "one stream from pod to pod", unit: "Gbit/s"}
	podRatio = metric{label: "one stream against no hook in the same rotation", unit: "×"}
)

func (b *bench) measureThroughput(datapath *bpf.Datapath) error {
	turns := max(int(2*b.duration/throughputTurn), 1)
	b.printf("\nTwo pods on a bridge have a hook on each host-side veth, and segmentation offload as veths have by default. One sends to a watched port of the other. "+
		"A round is the median of %d turns of %v for each hook, in rotation on one connection.\n", turns, throughputTurn)
	var res results
	err := b.withLab(func(lab *netlab.Lab, r *rig.Rig) error {
		pair, err := newPodPair(lab, r, datapath)
		if err != nil {
			return err
		}
		defer pair.close()
		for range b.rounds {
			if err := pair.round(turns, &res); err != nil {
				return err
			}
		}
		return nil
	})
	b.figures(&res)
	b.targets([]target{limitOn(&res, podRatio, string(bpf.TCX), 0.97)})
	return err
}

// A podPair is a connection between two pods.
type podPair struct {
	datapath         *bpf.Datapath
	veths            []int
	place            bpf.Place
	sender, receiver net.Conn
}

func newPodPair(lab *netlab.Lab, r *rig.Rig, datapath *bpf.Datapath) (*podPair, error) {
	pods, err := addHosts(lab, 2)
	if err != nil {
		return nil, err
	}
	for _, pod := range pods {
		// A lab's hosts have it off.
		if err := configure(r, pod.Host, "link set eth0 gso_max_segs 65535"); err != nil {
			return nil, err
		}
	}
	server := netip.AddrPortFrom(netip.MustParseAddr(pods[1].IP), podPort)
	p := &podPair{datapath: datapath, place: bpf.TCP(server)}
	links, err := netlink.LinkList()
	if err := errors.Join(err, datapath.Watch(p.place, bpf.Backend, nil)); err != nil {
		return nil, err
	}
	for _, link := range links {
		if link.Attrs().MasterIndex != 0 {
			p.veths = append(p.veths, link.Attrs().Index)
		}
	}
	if len(p.veths) != len(pods) {
		return nil, fmt.Errorf("the bridge has %d ports for %d pods", len(p.veths), len(pods))
	}

	listener, err := pods[1].Listen(server.String())
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	if p.sender, err = pods[0].DialContext(context.Background(), "tcp", server.String()); err != nil {
		return nil, err
	}
	if p.receiver, err = listener.Accept(); err != nil {
		p.sender.Close()
		return nil, err
	}
	return p, nil
}

func (p *podPair) close() {
	p.sender.Close()
	p.receiver.Close()
}

func (p *podPair) round(turns int, res *results) error {
	rates := map[bpf.Hook][]float64{}
	for turn := range turns {
		for i := range podHooks {
			hook := podHooks[(turn+i)%len(podHooks)] // The order rotates too.
			rate, err := p.turn(hook)
			if err != nil {
				return fmt.Errorf("%s: %w", hook, err)
			}
			rates[hook] = append(rates[hook], rate)
		}
	}
	for _, hook := range podHooks {
		res.add(podRate, string(hook), tally{}, median(rates[hook]))
		if hook != noHook {
			ratios := make([]float64, turns)
			for i := range ratios {
				ratios[i] = rates[hook][i] / rates[noHook][i]
			}
			res.add(podRatio, string(hook), tally{}, median(ratios))
		}
	}
	return nil
}

// turn returns Gbit/s. It fails unless the traffic is seen with a hook, and only then.
func (p *podPair) turn(hook bpf.Hook) (float64, error) {
	if hook != noHook {
		for _, index := range p.veths {
			link, err := p.datapath.Attach(hook, index)
			if err != nil {
				return 0, err
			}
			defer link.Close()
		}
	}
	before, began := p.datapath.LastUse(p.place), time.Now()
	if err := errors.Join(p.sender.SetDeadline(began.Add(stall)), p.receiver.SetDeadline(began.Add(stall))); err != nil {
		return 0, err
	}
	var sending errgroup.Group
	sending.Go(func() error {
		_, err := sendBlocks(p.sender, throughputTurn)
		return err
	})
	size, err := receiveBlocks(p.receiver)
	took := time.Since(began)
	if err := errors.Join(err, sending.Wait()); err != nil {
		return 0, err
	}
	if got, want := p.datapath.LastUse(p.place) != before, hook != noHook; got != want {
		return 0, fmt.Errorf("the stream was seen: %t, want %t", got, want)
	}
	return 8 * float64(size) / took.Seconds() / 1e9, nil
}
