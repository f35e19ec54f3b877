//go:build linux

package node

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/warren-rde/warren/bpf"
)

// A claim is a Service's request that the kernel watch an address and port in some role.
type claim struct {
	endpoint bpf.Endpoint
	role     bpf.Role
}

type claimant struct {
	service *service
	role    bpf.Role
}

// endpoints merges the claims on each address and port, because Services can share their pods.
type endpoints struct {
	datapath  *bpf.Datapath
	claimants map[bpf.Endpoint][]claimant
	// sockets stands for the clients that the socket hooks see. Those hooks do not know a client's
	// address, so they are ignored wherever any client is.
	sockets []netip.Prefix

	// failed has the endpoints that the kernel did not take, and problem the last reason.
	failed  map[bpf.Endpoint]bool
	problem error
}

func newEndpoints(datapath *bpf.Datapath, sockets []netip.Prefix) *endpoints {
	return &endpoints{datapath: datapath, claimants: map[bpf.Endpoint][]claimant{}, sockets: sockets, failed: map[bpf.Endpoint]bool{}}
}

// claim replaces all of a Service's claims.
func (p *endpoints) claim(s *service, claims []claim) {
	old := s.endpoints
	for _, endpoint := range old {
		p.claimants[endpoint] = slices.DeleteFunc(p.claimants[endpoint], func(c claimant) bool { return c.service == s })
	}
	s.endpoints = make([]bpf.Endpoint, len(claims))
	for i, c := range claims {
		s.endpoints[i] = c.endpoint
		p.claimants[c.endpoint] = append(p.claimants[c.endpoint], claimant{s, c.role})
	}
	for _, endpoint := range old {
		if len(p.claimants[endpoint]) == 0 {
			p.write(endpoint)
		}
	}
	for _, endpoint := range s.endpoints {
		p.write(endpoint)
	}
}

// write tells the kernel an endpoint's strongest role. It ignores only the clients that all claimants
// ignore.
func (p *endpoints) write(endpoint bpf.Endpoint) {
	var err error
	if claimants := p.claimants[endpoint]; len(claimants) == 0 {
		delete(p.claimants, endpoint)
		err = p.datapath.Unwatch(endpoint)
	} else {
		role, ignored := claimants[0].role, slices.Clone(claimants[0].service.Ignore)
		for _, c := range claimants[1:] {
			if role == bpf.Frontend || c.role == bpf.Holding {
				role = c.role
			}
			ignored = slices.DeleteFunc(ignored, func(clients netip.Prefix) bool { return !slices.Contains(c.service.Ignore, clients) })
		}
		if len(ignored) > 0 {
			ignored = append(ignored, p.sockets...)
		}
		err = p.datapath.Watch(endpoint, role, ignored)
	}

	if err != nil {
		p.failed[endpoint] = true
		p.problem = cmp.Or(p.problem, err)
		return
	}
	delete(p.failed, endpoint)
	if len(p.failed) == 0 {
		p.problem = nil
	}
}

func (p *endpoints) retry() {
	for endpoint := range p.failed {
		p.write(endpoint)
	}
}
