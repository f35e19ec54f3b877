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
	place bpf.Place
	role  bpf.Role
}

type claimant struct {
	service *service
	role    bpf.Role
}

// places merges the claims on each address and port, because Services can share their pods.
type places struct {
	datapath  *bpf.Datapath
	claimants map[bpf.Place][]claimant
	// sockets stands for the clients that the socket hooks see. Those hooks do not know a client's
	// address, so they are ignored wherever any client is.
	sockets []netip.Prefix

	// failed has the places that the kernel did not take, and problem the last reason.
	failed  map[bpf.Place]bool
	problem error
}

func newPlaces(datapath *bpf.Datapath, sockets []netip.Prefix) *places {
	return &places{datapath: datapath, claimants: map[bpf.Place][]claimant{}, sockets: sockets, failed: map[bpf.Place]bool{}}
}

// claim replaces all of a Service's claims.
func (p *places) claim(s *service, claims []claim) {
	old := s.places
	for _, place := range old {
		p.claimants[place] = slices.DeleteFunc(p.claimants[place], func(c claimant) bool { return c.service == s })
	}
	s.places = make([]bpf.Place, len(claims))
	for i, c := range claims {
		s.places[i] = c.place
		p.claimants[c.place] = append(p.claimants[c.place], claimant{s, c.role})
	}
	for _, place := range old {
		if len(p.claimants[place]) == 0 {
			p.write(place)
		}
	}
	for _, place := range s.places {
		p.write(place)
	}
}

// write tells the kernel a place's strongest role. It ignores only the clients that all claimants
// ignore.
func (p *places) write(place bpf.Place) {
	var err error
	if claimants := p.claimants[place]; len(claimants) == 0 {
		delete(p.claimants, place)
		err = p.datapath.Unwatch(place)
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
		err = p.datapath.Watch(place, role, ignored)
	}

	if err != nil {
		p.failed[place] = true
		p.problem = cmp.Or(p.problem, err)
		return
	}
	delete(p.failed, place)
	if len(p.failed) == 0 {
		p.problem = nil
	}
}

func (p *places) retry() {
	for place := range p.failed {
		p.write(place)
	}
}
