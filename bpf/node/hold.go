//go:build linux

package node

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/warren-rde/warren/bpf"
	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/internal/coordination"
)

const (
	// Packets over these limits are dropped, and the client must send them again.
	maxHeldPerPort = 2048
	maxHeldBytes   = 8 << 20
	// heldOverhead estimates the memory that a held packet takes beside its bytes.
	heldOverhead = 192
	// maxHeldAge is as long as TCP expects any packet to live.
	maxHeldAge = 2 * time.Minute

	// warmUpTimeout is how long after a wake a port's first clients wait for it to answer. After that
	// the node lets them through anyway.
	warmUpTimeout = time.Minute
	// wakeRequestTimeout is how long a wake request may go unanswered. After that the
	// list may be out of date, and the node finds out for itself.
	wakeRequestTimeout = 5 * time.Second
)

// holdState exists from the announcement of a Service's sleep until this node lets its clients through again.
type holdState struct {
	// lastUseBefore is the Service's last use before the announcement. A later use calls for a wake.
	lastUseBefore time.Duration
	// wakeRequested is when a wake was requested at the entry's present revision, or zero.
	wakeRequested time.Duration
	// slept is set once the old pods may have gone, and warmUntil once new ones are ready.
	slept     bool
	warmUntil time.Duration
	// queues has the ports that have had clients, by ClusterIP and port.
	queues map[bpf.Endpoint]*portQueue
}

// A portQueue holds one port's packets until this node can reach a pod on that port.
type portQueue struct {
	open bool
	held []heldPacket
	// cancelProbe is set while the port is being probed.
	cancelProbe context.CancelFunc
}

type heldPacket struct {
	bpf.WakeEvent
	client netip.AddrPort
	since  time.Duration
}

func (h heldPacket) size() int { return cap(h.Packet) + heldOverhead }

func (s *service) holds(clusterPort bpf.Endpoint) bool {
	return s.hold != nil && (s.hold.queues[clusterPort] == nil || !s.hold.queues[clusterPort].open)
}

// startHolding makes the node hold a Service's clients, or go on holding them under a new revision.
func (d *Daemon) startHolding(s *service, wokeOnTraffic bool) {
	if s.hold == nil {
		s.hold = &holdState{lastUseBefore: s.lastUse, queues: map[bpf.Endpoint]*portQueue{}}
	} else if !wokeOnTraffic {
		s.hold.lastUseBefore = s.lastUse
	}
	s.hold.slept = s.hold.slept || s.Phase != sleep.Announced
	s.hold.wakeRequested, s.hold.warmUntil = 0, 0
	waiting := false
	for _, q := range s.hold.queues {
		q.open = false
		q.stopProbe()
		waiting = waiting || len(q.held) > 0
	}
	if waiting {
		d.requestWake(s, bpf.Now())
	}
	d.wakeIfUsed(s)
}

// finishHolding handles a Service that is awake again. If its pods are new, each port must answer a
// probe first, because kube-proxy learns of the pods a little later than the leader does.
func (d *Daemon) finishHolding(s *service, mayHaveSlept bool) {
	s.hold.wakeRequested = 0
	s.hold.slept = s.hold.slept || mayHaveSlept
	if !s.hold.slept {
		d.stopHolding(s)
		return
	}
	if s.hold.warmUntil == 0 {
		s.hold.warmUntil = bpf.Now() + warmUpTimeout
	}
	for clusterPort, q := range s.hold.queues {
		q.stopProbe() // A running probe has the backends of an earlier revision.
		d.wantProbe(s, clusterPort)
	}
}

func (d *Daemon) dropHeld(s *service) {
	if s.hold != nil {
		for _, q := range s.hold.queues {
			q.stopProbe()
			d.discard(q, "removed", func(heldPacket) bool { return true })
		}
		s.hold = nil
	}
}

func (d *Daemon) wakeIfUsed(s *service) {
	if s.hold != nil && s.lastUse > s.hold.lastUseBefore {
		d.requestWake(s, s.lastUse)
	}
}

func (d *Daemon) requestWake(s *service, use time.Duration) {
	if s.wakesOnTraffic() && s.hold.wakeRequested == 0 {
		s.hold.wakeRequested = bpf.Now()
		d.member.Wake(s.IP, timeOf(use))
		d.config.Logger.Info("asking for a wake", "service", s.Namespace+"/"+s.Name)
	}
}

// handleWakeEvent handles a client that the kernel has seen at the address of a Service that is held.
func (d *Daemon) handleWakeEvent(event bpf.WakeEvent) {
	for _, c := range d.endpoints.claimants[event.Endpoint] {
		if c.role == bpf.Holding {
			d.requestWake(c.service, bpf.Now())
			if len(event.Packet) > 0 {
				d.holdPacket(c.service, event)
			}
			return
		}
	}
	if len(event.Packet) > 0 {
		d.release(event) // The port opened while the packet was in the ring buffer.
	}
}

func (d *Daemon) holdPacket(s *service, event bpf.WakeEvent) {
	i := slices.IndexFunc(s.Ports, func(port coordination.Port) bool { return slices.Contains(d.frontends(s, port), event.Endpoint) })
	clusterPort := s.clusterPort(s.Ports[i], event.Endpoint)
	q := s.hold.queues[clusterPort]
	if q == nil {
		q = new(portQueue)
		s.hold.queues[clusterPort] = q
	}

	h := heldPacket{event, event.Client(), bpf.Now()}
	if event.Endpoint.IsTCP() {
		d.discard(q, "repeated", func(old heldPacket) bool { return old.client == h.client && old.Endpoint == h.Endpoint })
	}
	// There is always room for a first packet, without which the port would not be probed.
	if len(q.held) == maxHeldPerPort || len(q.held) > 0 && d.heldBytes+h.size() > maxHeldBytes {
		d.health.packets.WithLabelValues("over_limit").Inc()
		return
	}
	q.held = append(q.held, h)
	d.heldBytes += h.size()
	if s.hold.warmUntil != 0 {
		d.wantProbe(s, clusterPort)
	}
}

func (d *Daemon) discard(q *portQueue, outcome string, match func(heldPacket) bool) {
	q.held = slices.DeleteFunc(q.held, func(h heldPacket) bool {
		if !match(h) {
			return false
		}
		d.heldBytes -= h.size()
		d.health.packets.WithLabelValues(outcome).Inc()
		return true
	})
}

// checkDeadlines ends a warm-up that has lasted too long and drops old packets. If the leader does
// not answer, it also probes the ports at which clients wait.
func (d *Daemon) checkDeadlines(s *service, now time.Duration) {
	if s.hold == nil {
		return
	}
	if s.hold.warmUntil != 0 && now > s.hold.warmUntil {
		d.stopHolding(s)
		return
	}
	unanswered := s.hold.wakeRequested != 0 && now-s.hold.wakeRequested > wakeRequestTimeout || !d.Ready()
	for clusterPort, q := range s.hold.queues {
		d.discard(q, "expired", func(h heldPacket) bool { return now-h.since > maxHeldAge })
		if len(q.held) == 0 {
			q.stopProbe()
		} else if unanswered {
			d.wantProbe(s, clusterPort)
		}
	}
}

type probeRequest struct {
	service     *service
	clusterPort bpf.Endpoint
}

// wantProbe defers a probe until the loop's current task has updated the kernel's maps.
func (d *Daemon) wantProbe(s *service, clusterPort bpf.Endpoint) {
	d.probeRequests = append(d.probeRequests, probeRequest{s, clusterPort})
}

// startProbes starts the requested probes that are still needed.
func (d *Daemon) startProbes(ctx context.Context) {
	for _, request := range d.probeRequests {
		s := request.service
		if !s.holds(request.clusterPort) || s.hold.queues[request.clusterPort] == nil {
			continue
		}
		q := s.hold.queues[request.clusterPort]
		if len(q.held) == 0 || q.cancelProbe != nil {
			continue
		}
		probing, stop := context.WithCancel(ctx)
		q.cancelProbe = stop
		d.prober.start(probing, request.clusterPort, s.Service, func() {
			d.post(probing, func() {
				if probing.Err() == nil {
					d.openPort(s, q)
				}
			})
		})
	}
	d.probeRequests = nil
}

func (q *portQueue) stopProbe() {
	if q.cancelProbe != nil {
		q.cancelProbe()
		q.cancelProbe = nil
	}
}

func (d *Daemon) openPort(s *service, q *portQueue) {
	q.open = true
	d.claimEndpoints(s)
	d.releaseAll(q)
}

func (d *Daemon) stopHolding(s *service) {
	queues := s.hold.queues
	s.hold = nil
	d.claimEndpoints(s)
	for _, q := range queues {
		d.releaseAll(q)
	}
}

func (d *Daemon) releaseAll(q *portQueue) {
	q.stopProbe()
	for _, h := range q.held {
		d.heldBytes -= h.size()
		d.health.holdSeconds.Observe((bpf.Now() - h.since).Seconds())
		d.release(h.WakeEvent)
	}
	q.held = nil
}

func (d *Daemon) release(event bpf.WakeEvent) {
	outcome := "released"
	if err := d.datapath.Release(event); err != nil {
		outcome = "failed"
		d.config.Logger.Debug("cannot send a held packet on", "to", event.Endpoint, "error", err)
	}
	d.health.packets.WithLabelValues(outcome).Inc()
}
