package fleet

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/routing"
)

// TakeWorkloads returns the part of the routing model that has changed since
// the last call, as in routing.Update.
func (f *Fleet) TakeWorkloads() map[string]*routing.Workload {
	changed := map[string]*routing.Workload{}
	for !f.staleIdentities.empty() {
		identity := f.staleIdentities.pop()
		w := f.identities.oldest(identity)
		changed[identity] = f.route(w)
		f.exactHosts.set(identity, f.uncoveredHosts(w))
	}
	return changed
}

// TakeSiteChanged reports whether Site has changed since the last call.
func (f *Fleet) TakeSiteChanged() bool {
	changed := f.staleSite
	f.staleSite = false
	return changed
}

// Site returns the site without its certificate and keys.
func (f *Fleet) Site() *routing.Site {
	site := &routing.Site{
		Domain:           f.settings.Domain,
		PublicHost:       f.settings.PublicURL.Hostname(),
		HTTPPort:         f.settings.HTTPPort,
		HTTPSPort:        f.settings.HTTPSPort,
		HTTPOnLoopback:   f.settings.HTTPOnLoopback,
		HostCertificates: f.settings.ACME,
		UserTokens: &gatewaypb.UserTokens{
			RevokedIds:  slices.Sorted(maps.Keys(f.revoked)),
			Generations: maps.Clone(f.generations),
			SignInUrl:   f.settings.PublicURL.String(),
		},
	}
	for _, id := range slices.Sorted(maps.Keys(f.gateways)) {
		site.Gateways = append(site.Gateways, routing.Endpoint{Address: f.gateways[id].MeshAddress, GatewayID: id, Draining: f.gateways[id].Draining})
	}
	return site
}

// MeshAddresses returns the mesh addresses of the gateways that are not draining.
func (f *Fleet) MeshAddresses() (addresses []netip.AddrPort) {
	for _, gateway := range f.gateways {
		if !gateway.Draining {
			addresses = append(addresses, gateway.MeshAddress)
		}
	}
	return addresses
}

func (f *Fleet) route(w *workload) *routing.Workload {
	if w == nil {
		return nil
	}
	agent, domain := w.agent, f.settings.Domain
	policy := &gatewaypb.Workload{
		Uid: string(w.uid), Namespace: agent.Namespace, Name: agent.Name,
		Owner: agent.Spec.Owner, Suspended: agent.Spec.Suspended, AutoPorts: uint32(agent.Spec.AutoPorts),
		Sleep: f.sleepTarget(w).Policy(&agent.Spec, f.settings.WakeTimeout, w.waitNotice()),
	}
	if !w.traits.Managed { // A runtime installs the keys itself.
		policy.SshPublicKeys = agent.Spec.SSHPublicKeys
	}
	for _, token := range w.tokens {
		policy.TokenHashes = append(policy.TokenHashes, token.SHA256)
	}
	routed := &routing.Workload{ID: w.identity, Policy: policy}

	ports, stated := f.heldPorts(w), agent.Spec.EffectiveServices()
	origin, _ := restapi.OriginOf(agent)
	for i, service := range w.services {
		rules, err := rulesOf(service)
		if err != nil {
			continue // Validation prevents this. Without its rules a service stays closed.
		}
		if f.settings.Access.OnLoopbackOnly(stated[i], agent.Spec.LocalTarget != "") {
			rules.Access, rules.PublicOnLoopback = gatewaypb.Access_ACCESS_OWNER, true
		}
		rules.OwnerAdded = origin.OwnerChose(service.Name)
		policy.Services = append(policy.Services, rules)
		if service.Protocol == crds.ProtocolHTTP {
			hosts := []string{agent.Host(service.Name, domain), agent.FlatHost(service.Name, domain)}
			routed.Routes = append(routed.Routes, routing.Route{Service: service.Name, Hosts: hosts, HTTPSHost: f.settings.httpsHost(agent, service.Name)})
		} else if port := ports[service.Name]; port != 0 && needsPort(service) {
			routed.Routes = append(routed.Routes, routing.Route{Service: service.Name, Port: port, UDP: service.Protocol == crds.ProtocolUDP})
		}
	}
	f.routeFoundPorts(w, routed)
	for _, s := range w.sessionsByPreference() {
		routed.Endpoints = append(routed.Endpoints, routing.Endpoint{
			Address: s.MeshAddress, GatewayID: s.gatewayID, SessionID: s.id, Starting: routing.NamesOf(s.Starting()),
		})
	}
	return routed
}

func rulesOf(service crds.Service) (*gatewaypb.Service, error) {
	rules := &gatewaypb.Service{
		Name:        service.Name,
		Port:        uint32(service.Port),
		Protocol:    gatewaypb.Protocol_PROTOCOL_TCP,
		Access:      gatewaypb.Access_ACCESS_OWNER,
		SharedWith:  service.SharedWith,
		H2C:         service.AppProtocol == crds.AppProtocolH2C,
		RewriteHost: service.RewriteHost,
	}
	switch service.Protocol {
	case crds.ProtocolHTTP:
		rules.Protocol = gatewaypb.Protocol_PROTOCOL_HTTP
	case crds.ProtocolUDP:
		rules.Protocol = gatewaypb.Protocol_PROTOCOL_UDP
	case crds.ProtocolSSH:
		rules.Protocol = gatewaypb.Protocol_PROTOCOL_SSH
	}
	switch service.Access {
	case crds.AccessAuthenticated:
		rules.Access = gatewaypb.Access_ACCESS_AUTHENTICATED
	case crds.AccessPublic:
		rules.Access = gatewaypb.Access_ACCESS_PUBLIC
	}
	prefixes, err := service.AllowedPrefixes()
	for _, prefix := range prefixes {
		rules.AllowFrom = append(rules.AllowFrom, prefix.String())
	}
	return rules, err
}
