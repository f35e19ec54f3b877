package fleet

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/warren-rde/warren/crds"
)

// Why a service is without a working port.
const (
	reasonPortTaken      = "PortTaken"
	reasonRangeExhausted = "PortRangeExhausted"
	reasonListenFailed   = "ListenFailed"
)

// An assignment is the ports of one RDEAgent, by service.
type assignment struct {
	ports map[string]uint16
	// problems has a sentence for each service without a working port, and reason is that of the first.
	problems []string
	reason   string
}

func (a *assignment) fail(reason, format string, args ...any) {
	a.problems = append(a.problems, fmt.Sprintf(format, args...))
	a.reason = cmp.Or(a.reason, reason)
}

// serviceOn returns the first of w's services that has a port for a protocol, or "". A number belongs
// to one RDEAgent, which may use it for both TCP and UDP.
func (w *workload) serviceOn(ports map[string]uint16, port uint16, protocol crds.Protocol) string {
	for _, service := range w.services {
		if ports[service.Name] == port && service.Protocol == protocol && needsPort(service) {
			return service.Name
		}
	}
	return ""
}

func needsPort(service crds.Service) bool {
	return service.Protocol.RoutedByPort() && service.Access == crds.AccessPublic
}

func (f *Fleet) servesHTTP(port uint16) bool {
	return port == f.settings.HTTPPort || port == f.settings.HTTPSPort
}

// reserved reports whether the gateways need a port for themselves.
func (f *Fleet) reserved(port uint16) bool {
	return f.servesHTTP(port) || slices.Contains(f.settings.ReservedPorts, port)
}

func (f *Fleet) requestedPorts(w *workload) (ports []uint16) {
	for _, service := range w.services {
		if service.ExternalPort != 0 && needsPort(service) {
			ports = append(ports, uint16(service.ExternalPort))
		}
	}
	return ports
}

func storedPorts(status crds.RDEAgentStatus) map[string]uint16 {
	ports := map[string]uint16{}
	for _, service := range status.Services {
		setOrDelete(ports, service.Name, uint16(service.Port))
	}
	return ports
}

// heldPorts returns the ports in w's stored status that it may still use.
func (f *Fleet) heldPorts(w *workload) map[string]uint16 {
	ports := storedPorts(w.status)
	maps.DeleteFunc(ports, func(_ string, port uint16) bool { return f.reserved(port) || f.holders.oldest(port) != w })
	for _, service := range w.services {
		// Two services that share a number come to collide if one changes its protocol.
		if port := ports[service.Name]; port != 0 && needsPort(service) && w.serviceOn(ports, port, service.Protocol) != service.Name {
			delete(ports, service.Name)
		}
	}
	return ports
}

// assignPorts gives a port to each of w's services that needs one. Another
// RDEAgent's port is free only once its release is stored. So however few of a
// batch's writes take effect, no two stored statuses share a port.
func (p *Planner) assignPorts(w *workload) assignment {
	f, a := p.fleet, assignment{ports: map[string]uint16{}}
	held := f.heldPorts(w)
	var portless []crds.Service
	for _, service := range w.services {
		if !needsPort(service) {
			continue
		}
		if port := held[service.Name]; port != 0 && (service.ExternalPort == 0 || service.ExternalPort == int32(port)) {
			a.ports[service.Name] = port
		} else {
			portless = append(portless, service)
		}
	}
	for _, service := range portless {
		if service.ExternalPort != 0 {
			p.claim(w, service, &a)
		} else {
			p.allocate(w, service, &a)
		}
	}
	for _, service := range w.services {
		if port := a.ports[service.Name]; port != 0 {
			f.checkListeners(service.Name, port, &a)
		}
	}
	return a
}

func (p *Planner) claim(w *workload, service crds.Service, a *assignment) {
	port := uint16(service.ExternalPort)
	holder := p.fleet.holders.oldest(port)
	if holder == nil {
		holder = p.claimed[port]
	}
	sibling := w.serviceOn(a.ports, port, service.Protocol)
	const taken = "Service %s cannot have port %d, which %s; choose another externalPort."
	switch {
	case p.fleet.servesHTTP(port):
		a.fail(reasonPortTaken, taken, service.Name, port, "the gateways use for HTTP or HTTPS")
	case p.fleet.reserved(port):
		a.fail(reasonPortTaken, taken, service.Name, port, "is reserved for the gateways")
	case sibling != "":
		a.fail(reasonPortTaken, taken, service.Name, port, "service "+sibling+" has")
	case holder != nil && holder != w:
		a.fail(reasonPortTaken, taken, service.Name, port, holder.describe()+" has")
	default:
		a.ports[service.Name], p.claimed[port] = port, w
	}
}

// allocate searches the range from a point that depends on the service. Unlike
// the lowest free port, this mostly gives a recreated service its old port, and
// keeps clients of a deleted one from landing on the next to be created.
func (p *Planner) allocate(w *workload, service crds.Service, a *assignment) {
	f := p.fleet
	first, size := uint32(f.settings.FirstPort), uint32(f.settings.LastPort-f.settings.FirstPort)+1
	start := crc32.ChecksumIEEE([]byte(w.identity+"/"+service.Name)) % size
	for i := uint32(0); i < size && !p.exhausted; i++ {
		port := uint16(first + (start+i)%size)
		taken := f.reserved(port) || f.holders[port] != nil || f.requesters[port] != nil || p.claimed[port] != nil
		if !taken && (p.portFree == nil || p.portFree(port, service.Protocol == crds.ProtocolUDP)) {
			a.ports[service.Name], p.claimed[port] = port, w
			return
		}
	}
	p.exhausted = true
	p.waitingForPort.push(w)
	a.fail(reasonRangeExhausted, "Service %s has no port, because all of %d-%d are in use; free one, set an externalPort or widen --tcp-ports.",
		service.Name, f.settings.FirstPort, f.settings.LastPort)
}

// checkListeners reports the first gateway that cannot listen on a port. The
// service keeps the port, as other gateways may well be serving it.
func (f *Fleet) checkListeners(service string, port uint16, a *assignment) {
	var failures []string
	for _, gateway := range f.gateways {
		if cause, failed := gateway.ListenErrors[port]; failed {
			failures = append(failures, fmt.Sprintf("Gateway %s cannot listen on port %d for service %s: %s.", gateway.Name, port, service, cause))
		}
	}
	if len(failures) > 0 {
		a.fail(reasonListenFailed, "%s", slices.Min(failures))
	}
}

func (w *workload) describe() string {
	if w.agent == nil {
		return "another RDEAgent"
	}
	return "RDEAgent " + w.agent.Namespace + "/" + w.agent.Name
}
