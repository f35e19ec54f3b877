package dataplane

import (
	"bytes"
	"net/netip"
	"slices"
	"strings"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/tunnel"
	"github.com/warren-rde/warren/internal/usertoken"
)

// A policy is a workload's services and who may reach them. It never changes.
type policy struct {
	*gatewaypb.Workload
	services map[string]*service
}

type service struct {
	*gatewaypb.Service
	allowFrom []netip.Prefix
}

func newPolicy(workload *gatewaypb.Workload) *policy {
	p := &policy{Workload: workload, services: make(map[string]*service, len(workload.GetServices()))}
	for _, spec := range workload.GetServices() {
		s := &service{Service: spec}
		for _, cidr := range spec.GetAllowFrom() {
			// An invalid prefix contains no address, which is the safe reading.
			prefix, _ := netip.ParsePrefix(cidr)
			s.allowFrom = append(s.allowFrom, prefix)
		}
		p.services[spec.GetName()] = s
	}
	return p
}

// check returns why a visit is not allowed, or nil. It is asked when the visit
// begins, and again whenever the policy or the revocations change.
func (p *policy) check(v *visit, users *usertoken.Verifier) *problem {
	s := p.services[v.service]
	if s == nil || v.protocol != forwarded && v.protocol != s.GetProtocol() {
		return errNoSuchHost
	}
	// The gateway that a forwarded stream entered has checked who it is for.
	if v.protocol != forwarded {
		if denied := p.authorize(s, v, users); denied != nil {
			return denied
		}
	}
	if p.GetSuspended() {
		return errSuspended
	}
	return nil
}

func (p *policy) authorize(s *service, v *visit, users *usertoken.Verifier) *problem {
	switch {
	case len(s.allowFrom) > 0 && !contains(s.allowFrom, v.client):
		return errAddress
	case s.GetAccess() == gatewaypb.Access_ACCESS_PUBLIC, s.GetPublicOnLoopback() && v.onLoopback:
		return nil
	case v.tokenErr != nil:
		return badToken(v.tokenErr)
	case v.user == nil:
		return errNoToken
	case users.Revoked(v.user):
		return badToken(usertoken.ErrRevoked)
	case s.GetAccess() == gatewaypb.Access_ACCESS_AUTHENTICATED,
		v.user.Admin, v.user.User == p.GetOwner(), v.user.Among(s.GetSharedWith()):
		return nil
	}
	return errNotShared
}

func contains(prefixes []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// fullName is the RDEAgent's NAMESPACE/NAME.
func (p *policy) fullName() string { return p.GetNamespace() + "/" + p.GetName() }

// forAgent returns what an agent needs to know of the services.
func (p *policy) forAgent() []tunnel.Service {
	list := make([]tunnel.Service, 0, len(p.services))
	for _, s := range p.GetServices() {
		protocol := "TCP"
		if s.GetProtocol() == gatewaypb.Protocol_PROTOCOL_HTTP {
			protocol = "HTTP"
		}
		list = append(list, tunnel.Service{Name: s.GetName(), Port: uint16(s.GetPort()), Protocol: protocol, OwnerAdded: s.GetOwnerAdded()})
	}
	return list
}

// port returns a service's port, or zero if there is no such service.
func (p *policy) port(service string) uint32 {
	if s := p.services[service]; s != nil {
		return s.GetPort()
	}
	return 0
}

func (p *policy) hasToken(hash []byte) bool {
	return slices.ContainsFunc(p.GetTokenHashes(), func(h []byte) bool { return bytes.Equal(h, hash) })
}

// isCalled reports whether [NAMESPACE/]NAME can mean this workload.
func (p *policy) isCalled(name string) bool {
	return strings.EqualFold(name, p.GetName()) || strings.EqualFold(name, p.fullName())
}
