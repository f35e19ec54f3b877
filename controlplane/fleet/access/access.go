// Package access decides who may reach a TCP or UDP service whose spec does not say.
package access

import "github.com/warren-rde/warren/crds"

// sshService is the name of a service that is taken to have a login of its own.
const sshService = "ssh"

// Defaults are the settings of a server that decide a service's default access.
type Defaults struct {
	// TCP is the administrator's choice, if there is one. It holds for every service.
	TCP crds.Access
	// Exposed says that gateways listen beyond loopback.
	Exposed bool
	// IdentityProvider says that people sign in with one.
	IdentityProvider bool
}

// Of returns who may reach a service. localTarget says that the service comes from spec.localTarget.
func (d Defaults) Of(s crds.Service, localTarget bool) crds.Access {
	if d.OnLoopbackOnly(s, localTarget) {
		return crds.AccessPublic
	}
	return d.beyondLoopback(s, localTarget)
}

// OnLoopbackOnly reports whether a service is public only because the server is not exposed. A control
// plane cannot be sure of that, so a gateway that is exposed after all treats the service as Exposed would.
func (d Defaults) OnLoopbackOnly(s crds.Service, localTarget bool) bool {
	return !d.Exposed && d.TCP == "" && s.EffectiveAccess("") == "" && d.beyondLoopback(s, localTarget) != crds.AccessPublic
}

func (d Defaults) beyondLoopback(s crds.Service, localTarget bool) crds.Access {
	switch {
	case d.TCP != "":
		return s.EffectiveAccess(d.TCP)
	case s.ExternalPort != 0, !d.IdentityProvider && (localTarget || s.Name == sshService && s.Protocol != crds.ProtocolUDP):
		return s.EffectiveAccess(crds.AccessPublic)
	}
	return s.EffectiveAccess(crds.AccessOwner)
}

// Services returns a spec's effective services, each with its access filled in.
func (d Defaults) Services(spec *crds.RDEAgentSpec) []crds.Service {
	services := spec.EffectiveServices()
	for i, s := range services {
		services[i].Access = d.Of(s, spec.LocalTarget != "")
	}
	return services
}
