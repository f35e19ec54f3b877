package fleet

import (
	"maps"
	"slices"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/routing"
)

// foundPorts returns what status.ports should be. The stored ports stay until an agent reports
// others, so that their links outlast sleep, and can end it.
func (f *Fleet) foundPorts(w *workload, serving *session) (ports []crds.PortStatus) {
	labels := map[uint16]string{}
	if serving != nil && serving.FoundPorts != nil {
		labels = serving.FoundPorts
	} else {
		for _, stored := range w.status.Ports {
			labels[uint16(stored.Port)] = stored.Label
		}
	}
	for _, port := range slices.Sorted(maps.Keys(labels)) {
		if p := (crds.PortStatus{Port: int32(port), Label: labels[port]}); w.hasRoomForPort(p.Port, len(ports)) {
			p.URL, p.HTTPSURL = f.settings.urls(w.agent, crds.PortServiceName(p.Port))
			ports = append(ports, p)
		}
	}
	return ports
}

// hasRoomForPort reports whether a found port gets a link after n others. A service of the spec keeps
// its port and its name to itself.
func (w *workload) hasRoomForPort(port int32, n int) bool {
	name := crds.PortServiceName(port)
	return w.invalid == nil && n < int(w.agent.Spec.AutoPorts) &&
		!slices.ContainsFunc(w.services, func(s crds.Service) bool { return s.Port == port && s.Protocol != crds.ProtocolUDP || s.Name == name })
}

// foundServices returns a service for each port in the stored status. The spec may be newer than that.
func (w *workload) foundServices() (services []crds.Service) {
	for _, p := range w.status.Ports {
		if w.hasRoomForPort(p.Port, len(services)) {
			services = append(services, crds.Service{Name: crds.PortServiceName(p.Port), Port: p.Port, Protocol: crds.ProtocolHTTP, Access: crds.AccessOwner})
		}
	}
	return services
}

func (f *Fleet) routeFoundPorts(w *workload, routed *routing.Workload) {
	agent, domain := w.agent, f.settings.Domain
	for _, s := range w.foundServices() {
		routed.Policy.Services = append(routed.Policy.Services, &gatewaypb.Service{
			Name: s.Name, Port: uint32(s.Port), Protocol: gatewaypb.Protocol_PROTOCOL_HTTP,
			Access: gatewaypb.Access_ACCESS_OWNER, RewriteHost: true, OwnerAdded: true, Found: true,
		})
		routed.Routes = append(routed.Routes, routing.Route{
			Service: s.Name, Hosts: []string{agent.Host(s.Name, domain), agent.FlatHost(s.Name, domain)},
			HTTPSHost: f.settings.httpsHost(agent, s.Name), Found: true,
		})
	}
}
