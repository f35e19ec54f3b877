//go:build linux

package node

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/warren-rde/warren/bpf"
	"github.com/warren-rde/warren/internal/coordination"
)

const (
	// What is over these limits is dropped, and left to the client to send again.
	maxHeldPerPort = 2048
	maxHeldBytes   = 8 << 20
	// heldOverhead is about what a held packet takes beside its bytes.
	heldOverhead = 192
	// maxHeldAge is as long as TCP expects any packet to live.
	maxHeldAge = 2 * time.Minute

	// warmUp is how long after a wake a port's first clients wait for it to answer.
	// Then they are let through to whatever is there.
	warmUp = time.Minute
	// leaderPatience is how long a wake request may go unanswered. After that the
	// list may be out of date, and the node finds out for itself.
	leaderPatience = 5 * time.Second
)

// A rest lasts from an announcement until this node has let clients through again.
type rest struct {
	// quiet is the Service's last use before it began.
	quiet time.Duration
	// asked is when a wake was requested at the entry's present revision, or zero.
	asked time.Duration
	// slept is set once the pods may have gone, and warmUntil once new ones are ready.
	slept     bool
	warmUntil time.Duration
	// gates has those ports that have had clients, by their ClusterIP.
	gates map[bpf.Place]*gate
}

// A gate is one port's clients, who wait until this node can reach a pod on it.
type gate struct {
	open bool
	held []held
	// stopProbing is set while the port is being tried.
	stopProbing context.CancelFunc
}

type held struct {
	bpf.Knock
	client netip.AddrPort
	since  time.Duration
}

func (h held) size() int { return cap(h.Packet) + heldOverhead }

func (s *service) holds(door bpf.Place) bool {
	return s.rest != nil && (s.rest.gates[door] == nil || !s.rest.gates[door].open)
}

// beginRest has s hold its clients, or go on doing so under a new revision.
func (d *Daemon) beginRest(s *service, wasDormant bool) {
	r := s.rest
	if r == nil {
		r = &rest{quiet: s.lastUse}
		s.rest = r
	} else if !wasDormant {
		r.quiet = s.lastUse
	}
	r.slept, r.asked, r.warmUntil = r.slept || s.Phase != coordination.Announced, 0, 0
	waiting := false
	for _, g := range r.gates {
		g.open = false
		g.endProbe()
		waiting = waiting || len(g.held) > 0
	}
	if waiting {
		d.askWake(s, bpf.Now())
	}
	d.wakeIfUsed(s)
}

// endRest is for a Service that is awake. If its pods are new, each port still has
// to answer: kube-proxy learns of them a little later than the leader.
func (d *Daemon) endRest(s *service, mayHaveSlept bool) {
	r := s.rest
	if r.asked, r.slept = 0, r.slept || mayHaveSlept; !r.slept {
		d.openAll(s)
		return
	}
	if r.warmUntil == 0 {
		r.warmUntil = bpf.Now() + warmUp
	}
	for door, g := range r.gates {
		g.endProbe() // It has the backends of an earlier revision.
		d.prober.want(s, door)
	}
}

func (d *Daemon) dropRest(s *service) {
	if s.rest != nil {
		for _, g := range s.rest.gates {
			g.endProbe()
			d.discard(g, "removed", func(held) bool { return true })
		}
		s.rest = nil
	}
}

func (d *Daemon) wakeIfUsed(s *service) {
	if s.rest != nil && s.lastUse > s.rest.quiet {
		d.askWake(s, s.lastUse)
	}
}

func (d *Daemon) askWake(s *service, use time.Duration) {
	if s.dormant() && s.rest.asked == 0 {
		s.rest.asked = bpf.Now()
		d.member.Wake(s.IP, timeOf(use))
		d.config.Logger.Info("asking for a wake", "service", s.Namespace+"/"+s.Name)
	}
}

// knocked deals with a client that the kernel has found at a holding place.
func (d *Daemon) knocked(knock bpf.Knock) {
	for _, c := range d.places.claimants[knock.Place] {
		if s := c.service; c.role == bpf.Holding {
			d.askWake(s, bpf.Now())
			if len(knock.Packet) > 0 {
				d.hold(s, knock)
			}
			return
		}
	}
	if len(knock.Packet) > 0 {
		d.release(knock) // Its gate opened while it was in the ring.
	}
}

func (d *Daemon) hold(s *service, knock bpf.Knock) {
	i := slices.IndexFunc(s.Ports, func(port coordination.Port) bool { return slices.Contains(d.frontends(s, port), knock.Place) })
	door := s.door(s.Ports[i], knock.Place)
	g := s.rest.gates[door]
	if g == nil {
		if g = new(gate); s.rest.gates == nil {
			s.rest.gates = map[bpf.Place]*gate{}
		}
		s.rest.gates[door] = g
	}

	h := held{knock, knock.Client(), bpf.Now()}
	if knock.Place.IsTCP() {
		d.discard(g, "repeated", func(old held) bool { return old.client == h.client && old.Place == h.Place })
	}
	// There is always room for a first packet, without which the port would not be tried.
	if len(g.held) == maxHeldPerPort || len(g.held) > 0 && d.heldBytes+h.size() > maxHeldBytes {
		d.metrics.packets.WithLabelValues("over_limit").Inc()
		return
	}
	g.held, d.heldBytes = append(g.held, h), d.heldBytes+h.size()
	if s.rest.warmUntil != 0 {
		d.prober.want(s, door)
	}
}

func (d *Daemon) discard(g *gate, outcome string, match func(held) bool) {
	g.held = slices.DeleteFunc(g.held, func(h held) bool {
		if !match(h) {
			return false
		}
		d.heldBytes -= h.size()
		d.metrics.packets.WithLabelValues(outcome).Inc()
		return true
	})
}

// tendGates does what is due by the clock.
func (d *Daemon) tendGates(s *service, now time.Duration) {
	r := s.rest
	if r == nil {
		return
	}
	if r.warmUntil != 0 && now > r.warmUntil {
		d.openAll(s)
		return
	}
	unanswered := r.asked != 0 && now-r.asked > leaderPatience || !d.Ready()
	for door, g := range r.gates {
		if d.discard(g, "expired", func(h held) bool { return now-h.since > maxHeldAge }); len(g.held) == 0 {
			g.endProbe()
		} else if unanswered {
			d.prober.want(s, door)
		}
	}
}

// startProbes begins those that the last piece of work called for.
func (d *Daemon) startProbes(ctx context.Context) {
	for _, w := range d.prober.takeWanted() {
		s := w.service
		if !s.holds(w.door) || s.rest.gates[w.door] == nil {
			continue
		}
		g := s.rest.gates[w.door]
		if len(g.held) == 0 || g.stopProbing != nil {
			continue
		}
		probing, stop := context.WithCancel(ctx)
		g.stopProbing = stop
		d.prober.start(probing, w.door, s.Service, func() {
			d.post(probing, func() {
				if probing.Err() == nil {
					d.open(s, g)
				}
			})
		})
	}
}

func (g *gate) endProbe() {
	if g.stopProbing != nil {
		g.stopProbing()
		g.stopProbing = nil
	}
}

func (d *Daemon) open(s *service, g *gate) {
	g.open = true
	d.claimPlaces(s)
	d.empty(g)
}

func (d *Daemon) openAll(s *service) {
	gates := s.rest.gates
	s.rest = nil
	d.claimPlaces(s)
	for _, g := range gates {
		d.empty(g)
	}
}

func (d *Daemon) empty(g *gate) {
	g.endProbe()
	for _, h := range g.held {
		d.heldBytes -= h.size()
		d.metrics.holdSeconds.Observe((bpf.Now() - h.since).Seconds())
		d.release(h.Knock)
	}
	g.held = nil
}

func (d *Daemon) release(knock bpf.Knock) {
	outcome := "released"
	if err := d.datapath.Release(knock); err != nil {
		outcome = "failed"
		d.config.Logger.Debug("cannot send a held packet on", "to", knock.Place, "error", err)
	}
	d.metrics.packets.WithLabelValues(outcome).Inc()
}
