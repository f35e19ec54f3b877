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
	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/coordination"
)

const (
	probeInterval = 20 * time.Millisecond
	// A port that has not answered within fastProbePeriod is tried at slowProbeInterval.
	fastProbePeriod   = 10 * time.Second
	slowProbeInterval = 80 * time.Millisecond
	// probeTimeout is how long a probe waits before it concludes that a policy drops the node's
	// packets.
	probeTimeout = time.Second
	// untrackedDelay is how long UDP waits where connection tracking shows no translation.
	untrackedDelay      = 3 * time.Second
	maxConcurrentProbes = 512
)

// A prober finds out when this node can reach a Service's new pods. It is not enough that they are
// ready: kube-proxy may still refuse connections or send them to a terminating pod, and a pod
// without a readiness probe may not listen yet.
type prober struct {
	datapath *bpf.Datapath
	slots    chan struct{}
	running  sync.WaitGroup

	mu            sync.Mutex
	conntrackConn *conntrack.Conn
}

func newProber(datapath *bpf.Datapath) (*prober, error) {
	conntrackConn, err := conntrack.Dial(nil)
	if err != nil {
		return nil, fmt.Errorf("the kernel lacks netlink for netfilter (CONFIG_NF_CT_NETLINK): %w", err)
	}
	return &prober{datapath: datapath, conntrackConn: conntrackConn, slots: make(chan struct{}, maxConcurrentProbes)}, nil
}

// start probes a ClusterIP's port until ctx ends or a probe succeeds, and then calls reached. Probes
// overlap, because one that is sent too early may never be answered.
func (p *prober) start(ctx context.Context, clusterPort bpf.Endpoint, entry *coordination.Service, reached func()) {
	p.running.Go(func() {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		succeed := sync.OnceFunc(func() { stop(); reached() })
		for began := time.Now(); ; {
			select {
			case <-ctx.Done():
				return
			case p.slots <- struct{}{}:
			}
			p.running.Go(func() {
				defer func() { <-p.slots }()
				if clusterPort.IsTCP() && p.tryTCP(ctx, clusterPort, entry) || !clusterPort.IsTCP() && p.tryUDP(clusterPort, entry, time.Since(began)) {
					succeed()
				}
			})
			pause := probeInterval
			if time.Since(began) > fastProbePeriod {
				pause = slowProbeInterval
			}
			backoff.Sleep(ctx, pause)
		}
	})
}

func (p *prober) tryTCP(ctx context.Context, clusterPort bpf.Endpoint, entry *coordination.Service) bool {
	from, err := sourceFor(clusterPort)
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
		end, err := p.datapath.Exempt(from.Port(), clusterPort)
		if err == nil {
			endExemption = end
		}
		return err
	}}
	conn, err := dialer.DialContext(ctx, "tcp", clusterPort.AddrPort().String())
	backend, translated := p.translation(from, clusterPort)
	if err == nil {
		conn.Close()
		// Some network plugins translate without connection tracking.
		return !translated || entry.Phase != sleep.Awake || isBackend(entry, backend)
	}
	// If the pod itself refuses, conntrack forgets the connection. A connection that is still tracked
	// was sent to the pod and stopped by a policy, which may well admit the real clients.
	return ctx.Err() == nil && translated && isBackend(entry, backend)
}

// tryUDP checks only that NAT leads to a new pod. It could not tell whether the pod listens without
// sending it a datagram.
func (p *prober) tryUDP(clusterPort bpf.Endpoint, entry *coordination.Service, elapsed time.Duration) bool {
	socket, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(clusterPort.AddrPort()))
	if err == nil {
		defer socket.Close()
		from := socket.LocalAddr().(*net.UDPAddr).AddrPort()
		err = p.datapath.SendBadChecksum(from, clusterPort.AddrPort())
		if backend, translated := p.translation(from, clusterPort); translated {
			return entry.Phase != sleep.Awake || isBackend(entry, backend)
		}
	}
	refusedHere := errors.Is(err, unix.EPERM)
	return entry.Phase == sleep.Awake && !refusedHere && elapsed > untrackedDelay
}

// translation returns where NAT has sent one of this host's flows.
func (p *prober) translation(from netip.AddrPort, clusterPort bpf.Endpoint) (netip.AddrPort, bool) {
	flow, err := p.flow(from, clusterPort)
	backend := netip.AddrPortFrom(flow.TupleReply.IP.SourceAddress, flow.TupleReply.Proto.SourcePort)
	return backend, err == nil && backend != clusterPort.AddrPort()
}

// flow returns what conntrack knows of a client's connection to an endpoint.
func (p *prober) flow(from netip.AddrPort, endpoint bpf.Endpoint) (conntrack.Flow, error) {
	to := endpoint.AddrPort()
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.conntrackConn.Get(conntrack.Flow{TupleOrig: conntrack.Tuple{
		IP:    conntrack.IPTuple{SourceAddress: from.Addr(), DestinationAddress: to.Addr()},
		Proto: conntrack.ProtoTuple{Protocol: uint8(endpoint.Protocol), SourcePort: from.Port(), DestinationPort: to.Port()},
	}})
}

func isBackend(entry *coordination.Service, at netip.AddrPort) bool {
	return slices.ContainsFunc(entry.Backends, func(b coordination.Backends) bool {
		return b.Port == at.Port() && slices.Contains(b.IPs, at.Addr())
	})
}

// sourceFor returns the address from which this host reaches an endpoint.
func sourceFor(clusterPort bpf.Endpoint) (netip.AddrPort, error) {
	socket, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(clusterPort.AddrPort()))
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
