package route

import (
	"net/netip"

	"github.com/warren-rde/warren/internal/gatewaypb"
)

// A Policy is a workload's configuration, with its services indexed by name. It never
// changes; a new configuration makes a new Policy.
type Policy struct {
	*gatewaypb.Workload
	services map[string]*Service
}

// A Service is one of a workload's ports.
type Service struct {
	*gatewaypb.Service
	// Networks is allowFrom, parsed. If it is empty, all addresses are allowed.
	Networks []netip.Prefix
}

// NewPolicy indexes a workload's configuration.
func NewPolicy(workload *gatewaypb.Workload) *Policy {
	p := &Policy{Workload: workload, services: make(map[string]*Service, len(workload.GetServices()))}
	for _, spec := range workload.GetServices() {
		s := &Service{Service: spec}
		for _, cidr := range spec.GetAllowFrom() {
			// An invalid prefix contains no address, which is the safe reading.
			network, _ := netip.ParsePrefix(cidr)
			s.Networks = append(s.Networks, network)
		}
		p.services[spec.GetName()] = s
	}
	return p
}

// Service returns nil if the workload has no service of that name.
func (p *Policy) Service(name string) *Service { return p.services[name] }

// Port returns a service's port, or zero if there is no such service.
func (p *Policy) Port(service string) uint32 {
	if s := p.services[service]; s != nil {
		return s.GetPort()
	}
	return 0
}

// IsSSH reports whether a service is a shell that Warren serves itself.
func (p *Policy) IsSSH(service string) bool {
	s := p.services[service]
	return s != nil && s.GetProtocol() == gatewaypb.Protocol_PROTOCOL_SSH
}

// IsUDP reports whether a service's streams are flows of datagrams.
func (p *Policy) IsUDP(service string) bool {
	s := p.services[service]
	return s != nil && s.GetProtocol() == gatewaypb.Protocol_PROTOCOL_UDP
}

// FullName returns the RDEAgent's NAMESPACE/NAME.
func (p *Policy) FullName() string { return p.GetNamespace() + "/" + p.GetName() }

// IsPublic reports whether anyone at all may use the service, from any address.
func (s *Service) IsPublic() bool {
	return s.GetAccess() == gatewaypb.Access_ACCESS_PUBLIC && len(s.Networks) == 0
}
