//go:build linux

package node

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/warren-rde/warren/bpf"
	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/internal/coordination"
)

const (
	// reportsPerIdleTime is how often steady traffic is reported. The leader needs
	// only to hear of it before the idle time is over.
	reportsPerIdleTime = 3
	// maxReportPeriod keeps the last activity that "warren describe" shows fresh when the idle time is
	// long.
	maxReportPeriod = time.Minute
	// unlistedGrace is how long a leader has to list a sleeping Service again, after
	// etcd has lost its data. Its clients are held meanwhile.
	unlistedGrace = time.Minute
)

// A service is an entry of the service list with this node's state for it. Its times come from
// bpf.Now.
type service struct {
	*coordination.Service
	// endpoints are those on which the Service has a claim.
	endpoints []bpf.Endpoint

	// lastUse is the latest traffic that has been read from the kernel, and reported
	// the latest that has been passed on.
	lastUse, reported, nextReport time.Duration

	// hold is nil unless new connections are being held.
	hold *holdState
	// forgetAt is set if the last listing lacked the Service.
	forgetAt time.Duration
}

func (s *service) wakesOnTraffic() bool {
	return s.Phase == sleep.Announced || s.Phase == sleep.Asleep
}

// receive applies changes to the list.
func (d *Daemon) receive(batch coordination.Batch, agree func()) {
	if batch.Begins {
		d.unlisted = map[netip.Addr]bool{}
		for ip := range d.services {
			d.unlisted[ip] = true
		}
	}
	announced := slices.ContainsFunc(batch.Changes, func(c coordination.Change) bool {
		return c.Service != nil && c.Service.Phase == sleep.Announced
	})
	if announced {
		d.countRequests()
	}
	for _, change := range batch.Changes {
		delete(d.unlisted, change.IP)
		if change.Service == nil {
			d.remove(change.IP)
			continue
		}
		d.update(change, batch.Listing)
	}
	if batch.Ends {
		for ip := range d.unlisted {
			if s := d.services[ip]; s.hold == nil {
				d.remove(ip)
			} else if s.forgetAt == 0 {
				s.forgetAt = bpf.Now() + unlistedGrace
			}
		}
		d.unlisted = nil
	}
	d.health.pulled(batch, len(d.services))
	d.reportProblem()

	if batch.Ends || announced && !batch.Listing {
		if d.agreeSoon != nil {
			d.agreeNext = agree
		} else {
			d.agreeSoon, d.settled = agree, time.After(settleTime)
		}
	}
}

func (d *Daemon) update(change coordination.Change, listed bool) {
	s := d.services[change.IP]
	if s == nil {
		s = &service{Service: change.Service}
		d.services[change.IP] = s
	}
	d.readLastUse(s)
	wokeOnTraffic := s.wakesOnTraffic()
	s.Service, s.forgetAt = change.Service, 0

	now := bpf.Now()
	switch {
	case s.Phase == sleep.Announced && (s.hold == nil || !wokeOnTraffic) && s.lastUse != 0 && now-s.lastUse < s.Idle():
		d.member.Wake(s.IP, timeOf(s.lastUse)) // This refuses the announcement, so no client is held.
	case s.wakesOnTraffic() || s.Phase == sleep.Waking:
		d.startHolding(s, wokeOnTraffic)
	case s.hold != nil:
		// A listing may have skipped a whole sleep.
		d.finishHolding(s, listed)
	}
	d.claimEndpoints(s)
}

func (d *Daemon) remove(ip netip.Addr) {
	s := d.services[ip]
	if s == nil {
		return
	}
	// Its pods may be on their way. If so, the clients' next attempts will find them.
	d.dropHeld(s)
	d.endpoints.claim(s, nil)
	delete(d.services, ip)
}

// setAddresses records the node's addresses. It keeps the old ones if the new ones could not be read.
func (d *Daemon) setAddresses(addresses []netip.Addr, problem error) {
	d.hookProblem = problem
	d.reportProblem()
	if (addresses != nil || problem == nil) && !slices.Equal(addresses, d.addresses) {
		d.addresses = addresses
		for _, s := range d.services {
			d.readLastUse(s)
			d.claimEndpoints(s)
		}
	}
}

// claimEndpoints writes a Service's addresses and their roles to the kernel's maps.
func (d *Daemon) claimEndpoints(s *service) {
	var claims []claim
	for _, port := range s.Ports {
		for _, endpoint := range d.frontends(s, port) {
			role := bpf.Frontend
			if s.holds(s.clusterPort(port, endpoint)) {
				role = bpf.Holding
			}
			claims = append(claims, claim{endpoint, role})
		}
	}
	for _, backends := range s.Backends {
		for _, ip := range backends.IPs {
			claims = append(claims, claim{endpointOf(ip, backends.Port, backends.UDP), bpf.Backend})
		}
	}
	d.endpoints.claim(s, claims)
}

// frontends returns the endpoints where clients address one port of a Service.
func (d *Daemon) frontends(s *service, port coordination.Port) (endpoints []bpf.Endpoint) {
	add := func(ips []netip.Addr, number uint16) {
		for _, ip := range ips {
			if number != 0 && ip.IsValid() && s.clusterIP(ip).IsValid() {
				endpoints = append(endpoints, endpointOf(ip, number, port.UDP))
			}
		}
	}
	add([]netip.Addr{s.IP, s.SecondIP}, port.Port)
	add(s.ExternalIPs, port.Port)
	add(d.addresses, port.NodePort)
	return endpoints
}

// clusterIP returns the Service's ClusterIP in the family of another address, if it has one.
func (s *service) clusterIP(like netip.Addr) netip.Addr {
	if s.IP.Is4() == like.Is4() {
		return s.IP
	}
	return s.SecondIP
}

// clusterPort returns the ClusterIP and port that a NodePort or an external address stands for.
func (s *service) clusterPort(port coordination.Port, frontend bpf.Endpoint) bpf.Endpoint {
	return endpointOf(s.clusterIP(frontend.AddrPort().Addr()), port.Port, port.UDP)
}

func endpointOf(ip netip.Addr, port uint16, udp bool) bpf.Endpoint {
	if udp {
		return bpf.UDP(netip.AddrPortFrom(ip, port))
	}
	return bpf.TCP(netip.AddrPortFrom(ip, port))
}

// readLastUse reads a Service's activity from the kernel.
func (d *Daemon) readLastUse(s *service) {
	for _, endpoint := range s.endpoints {
		s.lastUse = max(s.lastUse, d.datapath.LastUse(endpoint))
	}
}

// timeOf turns a reading of the kernel's clock into one of Go's.
func timeOf(use time.Duration) time.Time { return time.Now().Add(use - bpf.Now()) }

func (d *Daemon) readActivity() {
	d.countRequests()
	now, queued := bpf.Now(), false
	for _, s := range d.services {
		d.readLastUse(s)
		d.wakeIfUsed(s)
		if s.lastUse == s.reported || now < s.nextReport {
			continue
		}
		period := min(s.Idle()/reportsPerIdleTime, maxReportPeriod)
		steady := s.reported != 0 && now-s.nextReport < period+d.config.SyncInterval
		d.member.Report(s.IP, timeOf(s.lastUse), steady)
		// Jitter spreads out the Services that one client began to use together.
		s.nextReport = now + period - rand.N(period/4+1) //nolint:gosec // Jitter is no secret.
		s.reported, queued = s.lastUse, true
	}
	if queued {
		d.member.Flush()
	}
}

// agree tells the leader that the node has acted on a batch of announcements. It first requests a wake
// for each Service that was used meanwhile.
func (d *Daemon) agree() {
	for _, s := range d.services {
		if s.Phase == sleep.Announced {
			d.readLastUse(s)
			d.wakeIfUsed(s)
		}
	}
	d.agreeSoon()
	d.agreeSoon, d.agreeNext, d.settled = d.agreeNext, nil, nil
	if d.agreeSoon != nil {
		d.settled = time.After(settleTime)
	}
}
