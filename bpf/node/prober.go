//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/ti-mo/conntrack"
	"golang.org/x/sys/unix"

	"github.com/warren-rde/warren/bpf"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/coordination"
)

const (
	probeInterval = 20 * time.Millisecond
	// A port that has not answered within eagerFor is tried at slowProbeInterval.
	eagerFor          = 10 * time.Second
	slowProbeInterval = 80 * time.Millisecond
	// probeTimeout is how long silence takes to mean that a policy drops the node's packets.
	probeTimeout = time.Second
	// untrackedDelay is how long UDP waits where connection tracking shows no translation.
	untrackedDelay = 3 * time.Second
	maxAttempts    = 512
)

// A prober finds out when this node can reach a Service's new pods. That they are
// ready is not enough: kube-proxy may still refuse, or lead to a pod that is
// ending, and a pod without a readiness probe may not listen yet.
type prober struct {
	datapath *bpf.Datapath
	// wanted belongs to the daemon's loop.
	wanted   []wanted
	attempts chan struct{}
	running  sync.WaitGroup

	mu      sync.Mutex
	tracker *conntrack.Conn
}

type wanted struct {
	service *service
	door    bpf.Place
}

func newProber(datapath *bpf.Datapath) (*prober, error) {
	tracker, err := conntrack.Dial(nil)
	if err != nil {
		return nil, fmt.Errorf("the kernel lacks netlink for netfilter (CONFIG_NF_CT_NETLINK): %w", err)
	}
	return &prober{datapath: datapath, tracker: tracker, attempts: make(chan struct{}, maxAttempts)}, nil
}

func (p *prober) wait()  { p.running.Wait() }
func (p *prober) close() { p.tracker.Close() }

func (p *prober) want(s *service, door bpf.Place) { p.wanted = append(p.wanted, wanted{s, door}) }

func (p *prober) takeWanted() (taken []wanted) {
	taken, p.wanted = p.wanted, nil
	return taken
}

// start tries a ClusterIP's port until ctx ends or it calls reached. Attempts
// overlap, because one that is made too early may never be answered.
func (p *prober) start(ctx context.Context, door bpf.Place, entry *coordination.Service, reached func()) {
	p.running.Go(func() {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		succeed := sync.OnceFunc(func() { stop(); reached() })
		for began := time.Now(); ; {
			select {
			case <-ctx.Done():
				return
			case p.attempts <- struct{}{}:
			}
			p.running.Go(func() {
				defer func() { <-p.attempts }()
				if door.IsTCP() && p.tryTCP(ctx, door, entry) || !door.IsTCP() && p.tryUDP(door, entry, time.Since(began)) {
					succeed()
				}
			})
			pause := probeInterval
			if time.Since(began) > eagerFor {
				pause = slowProbeInterval
			}
			backoff.Sleep(ctx, pause)
		}
	})
}

func (p *prober) tryTCP(ctx context.Context, door bpf.Place, entry *coordination.Service) bool {
	from, err := sourceFor(door)
	if err != nil {
		return false
	}
	endExemption := func() {}
	defer func() { endExemption() }()
	dialer := net.Dialer{Timeout: probeTimeout, Control: func(_, _ string, raw syscall.RawConn) (err error) {
		// The port has to be known before the SYN is sent.
		if from, err = bind(raw, from.Addr()); err != nil {
			return err
		}
		end, err := p.datapath.Exempt(from.Port(), door)
		if err == nil {
			endExemption = end
		}
		return err
	}}
	conn, err := dialer.DialContext(ctx, "tcp", door.AddrPort().String())
	backend, translated := p.translation(from, door)
	if err == nil {
		conn.Close()
		// Some network plugins translate without connection tracking.
		return !translated || entry.Phase != coordination.Awake || isBackend(entry, backend)
	}
	// A pod's own refusal removes the tracked connection. One that stays was sent to
	// the pod and stopped by a policy, which may well admit the clients.
	return ctx.Err() == nil && translated && isBackend(entry, backend)
}

// tryUDP cannot tell whether the pod listens, short of sending it something.
func (p *prober) tryUDP(door bpf.Place, entry *coordination.Service, elapsed time.Duration) bool {
	socket, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(door.AddrPort()))
	if err == nil {
		defer socket.Close()
		from := socket.LocalAddr().(*net.UDPAddr).AddrPort()
		err = p.datapath.SendDud(from, door.AddrPort())
		if backend, translated := p.translation(from, door); translated {
			return entry.Phase != coordination.Awake || isBackend(entry, backend)
		}
	}
	refusedHere := errors.Is(err, unix.EPERM)
	return entry.Phase == coordination.Awake && !refusedHere && elapsed > untrackedDelay
}

// translation returns where NAT has sent one of this host's flows.
func (p *prober) translation(from netip.AddrPort, door bpf.Place) (netip.AddrPort, bool) {
	flow, err := p.flow(from, door)
	backend := netip.AddrPortFrom(flow.TupleReply.IP.SourceAddress, flow.TupleReply.Proto.SourcePort)
	return backend, err == nil && backend != door.AddrPort()
}

// flow returns what conntrack knows of a client's connection to a place.
func (p *prober) flow(from netip.AddrPort, place bpf.Place) (conntrack.Flow, error) {
	to := place.AddrPort()
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tracker.Get(conntrack.Flow{TupleOrig: conntrack.Tuple{
		IP:    conntrack.IPTuple{SourceAddress: from.Addr(), DestinationAddress: to.Addr()},
		Proto: conntrack.ProtoTuple{Protocol: uint8(place.Protocol), SourcePort: from.Port(), DestinationPort: to.Port()},
	}})
}

func isBackend(entry *coordination.Service, at netip.AddrPort) bool {
	return slices.ContainsFunc(entry.Backends, func(b coordination.Backends) bool {
		return b.Port == at.Port() && slices.Contains(b.IPs, at.Addr())
	})
}

// sourceFor returns the address from which this host reaches a place.
func sourceFor(door bpf.Place) (netip.AddrPort, error) {
	socket, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(door.AddrPort()))
	if err != nil {
		return netip.AddrPort{}, err
	}
	defer socket.Close()
	return socket.LocalAddr().(*net.UDPAddr).AddrPort(), nil
}

// bind gives a socket a free port on an address.
func bind(raw syscall.RawConn, ip netip.Addr) (bound netip.AddrPort, err error) {
	var address unix.Sockaddr = &unix.SockaddrInet6{Addr: ip.As16()}
	if ip.Is4() {
		address = &unix.SockaddrInet4{Addr: ip.As4()}
	}
	errControl := raw.Control(func(fd uintptr) {
		if err = unix.Bind(int(fd), address); err == nil {
			address, err = unix.Getsockname(int(fd))
		}
	})
	switch a := address.(type) {
	case *unix.SockaddrInet4:
		bound = netip.AddrPortFrom(ip, uint16(a.Port))
	case *unix.SockaddrInet6:
		bound = netip.AddrPortFrom(ip, uint16(a.Port))
	}
	return bound, errors.Join(errControl, err)
}
