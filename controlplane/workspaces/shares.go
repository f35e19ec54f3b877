package workspaces

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/controlplane/fleet/access"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/usertoken"
)

const servicesPath = "properties.services."

// wishes are what an owner asks of a workspace's services, by name.
type wishes = map[string]api.WorkspaceService

func sameWishes(a, b wishes) bool { return len(a)+len(b) == 0 || toJSON(a) == toJSON(b) }

// rules are what a template allows the owners of its workspaces.
type rules struct {
	maxAccess  crds.Access
	extraPorts int
	defaults   access.Defaults
}

func (c *Controller) rulesOf(t *template) rules {
	sharing := cmp.Or(t.Sharing, new(api.Sharing))
	return rules{
		maxAccess:  cmp.Or(sharing.MaxAccess, api.AccessShared),
		extraPorts: *cmp.Or(sharing.ExtraPorts, new(api.DefaultExtraPorts)),
		defaults:   c.Access,
	}
}

func width(level crds.Access) int {
	return slices.Index([]crds.Access{crds.AccessOwner, api.AccessShared, crds.AccessAuthenticated, crds.AccessPublic}, level)
}

// widest is the most that an owner may ask for a service, and never less than it has anyway.
func (r rules) widest(s crds.Service) crds.Access {
	if own := r.defaults.Of(s, false); width(own) > width(r.maxAccess) {
		return own
	}
	return r.maxAccess
}

// grant gives a service as much of a wish as is allowed.
func (r rules) grant(s crds.Service, wish api.WorkspaceService) crds.Service {
	widest := r.widest(s)
	if s.Access = cmp.Or(wish.Access, s.Access); width(s.Access) > width(widest) {
		if s.Access = widest; widest == api.AccessShared {
			s.Access = crds.AccessOwner
		}
	}
	// A list adds nobody to a service that the server leaves open, and would close it.
	if len(wish.SharedWith) == 0 || widest == crds.AccessOwner || s.Access == "" && r.defaults.Of(s, false) != crds.AccessOwner {
		return s
	}
	s.Access, s.SharedWith = cmp.Or(s.Access, crds.AccessOwner), slices.Clone(s.SharedWith)
	for _, user := range wish.SharedWith {
		if !slices.Contains(s.SharedWith, user) {
			s.SharedWith = append(s.SharedWith, user)
		}
	}
	return s
}

// extraPort returns the service that a wish adds, as yet unshared.
func extraPort(name string, wish api.WorkspaceService) crds.Service {
	s := crds.Service{Name: name, Port: wish.Port, Protocol: cmp.Or(wish.Protocol, crds.ProtocolHTTP), Access: crds.AccessOwner}
	s.RewriteHost = *cmp.Or(wish.RewriteHost, new(s.Protocol == crds.ProtocolHTTP))
	return s
}

func named(services []crds.Service, name string) int {
	return slices.IndexFunc(services, func(s crds.Service) bool { return s.Name == name })
}

func onPort(services []crds.Service, port int32) int {
	return slices.IndexFunc(services, func(s crds.Service) bool { return s.Port == port })
}

// apply returns a template's services with the wishes that are allowed. A wish for an extra
// port never falls to a service that the template has since put under its name or on its port.
func (r rules) apply(own []crds.Service, wanted wishes) []crds.Service {
	services := slices.Clone(own)
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		switch wish, i := wanted[name], named(own, name); {
		case i >= 0 && wish.Port == 0:
			services[i] = r.grant(own[i], wish)
		case i < 0 && wish.Port != 0 && onPort(own, wish.Port) < 0 && len(services)-len(own) < r.extraPorts:
			services = append(services, r.grant(extraPort(name, wish), wish))
		}
	}
	return services
}

// check refuses only what is new since before, so that a wish that a template has
// outdated never stands in the way of taking another back.
func (r rules) check(own []crds.Service, wanted, before wishes) error {
	var wrong refusals
	var extras int
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if wanted[name].Port != 0 && before[name].Port != 0 {
			extras++
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		wish, path := wanted[name], fmt.Sprintf("%s%.63s", servicesPath, name)
		was, known := before[name]
		service, i := extraPort(name, wish), named(own, name)
		moved := !known || wish.Port != was.Port
		switch taken := onPort(own, wish.Port); {
		case i >= 0 && (moved && wish.Port != 0 || wish.Port == 0 && (wish.Protocol != "" || wish.RewriteHost != nil)):
			wrong = append(wrong, invalid(path, "the template has this service, so only access and sharedWith can be set; give an extra port another name")...)
		case i >= 0 && wish.Port == 0:
			service = own[i]
		case moved && wish.Port == 0:
			wrong = append(wrong, invalid(path+".port", "is required, as the template has no service %.63q", name)...)
		case moved && taken >= 0:
			wrong = append(wrong, invalid(path+".port", "%d is the template's service %s; share that", wish.Port, own[taken].Name)...)
		case wish.Port != 0:
			wrong = append(wrong, fromFields(service.Validate(field.NewPath(path)))...)
			if was.Port == 0 {
				if extras++; extras > r.extraPorts {
					wrong = append(wrong, refuse(codeNotAllowed, path, "the template allows %d extra ports; remove one, or ask an administrator", r.extraPorts)...)
				}
			}
		}
		wrong = append(wrong, r.checkAudience(path, service, wish, was)...)
	}
	return wrong.orNil()
}

const codeNotAllowed = "SharingNotAllowed"

func (r rules) checkAudience(path string, s crds.Service, wish, was api.WorkspaceService) (wrong refusals) {
	widest := r.widest(s)
	if width(wish.Access) > max(width(widest), width(was.Access)) {
		wrong = refuse(codeNotAllowed, path+".access", "the template allows at most the access %q, not %q; ask an administrator", widest, wish.Access)
	}
	for i, user := range wish.SharedWith {
		at := field.NewPath(path, "sharedWith").Index(i)
		switch {
		case slices.Contains(was.SharedWith, user):
		case widest == crds.AccessOwner:
			return append(wrong, refuse(codeNotAllowed, path+".sharedWith", "the template allows no sharing; ask an administrator")...)
		case user == "*":
			wrong = append(wrong, invalid(at.String(), `must be a user or group:NAME; for all users set the access "authenticated"`)...)
		default:
			wrong = append(wrong, fromFields(crds.ValidateUser(at, strings.TrimPrefix(user, usertoken.GroupPrefix)))...)
		}
	}
	return wrong
}

func fromFields(errs field.ErrorList) (wrong refusals) {
	for _, err := range errs {
		wrong = append(wrong, invalid(err.Field, "%s", err.ErrorBody())...)
	}
	return wrong
}

// ownServices returns those that an RDEAgent has from its template.
func ownServices(agent *crds.RDEAgent, origin api.Origin) []crds.Service {
	if origin.TemplateServices != nil {
		return origin.TemplateServices
	}
	return agent.Spec.EffectiveServices()
}

// share gives an RDEAgent the services that follow from wanted, and notes in origin how to undo that.
func (r rules) share(agent *crds.RDEAgent, origin *api.Origin, wanted wishes) {
	if len(wanted) == 0 && origin.TemplateServices == nil {
		origin.Services = nil
		return
	}
	own := ownServices(agent, *origin)
	agent.Spec.Services, agent.Spec.LocalTarget = r.apply(own, wanted), ""
	if origin.Services, origin.TemplateServices = wanted, own; len(wanted) == 0 {
		origin.Services, origin.TemplateServices = nil, nil
	}
}

// auditShares logs a line for each service that an owner has a wish for, or had, and
// that differs from old, which may be nil.
func (c *Controller) auditShares(agent, old *crds.RDEAgent, by func() string) {
	old = cmp.Or(old, new(crds.RDEAgent))
	now, _ := api.OriginOf(agent)
	before, _ := api.OriginOf(old)
	names := slices.AppendSeq(slices.Collect(maps.Keys(now.Services)), maps.Keys(before.Services))
	slices.Sort(names)
	describe := func(services []crds.Service, name string) []any {
		i := named(services, name)
		if i < 0 {
			return []any{"removed", true}
		}
		return []any{"port", services[i].Port, "access", services[i].Access, "sharedWith", services[i].SharedWith}
	}
	for _, name := range slices.Compact(names) {
		state := describe(c.Access.Services(&agent.Spec), name)
		if toJSON(state) == toJSON(describe(c.Access.Services(&old.Spec), name)) {
			continue
		}
		attrs := append([]any{"workspace", agent.Namespace + "/" + agent.Spec.Alias, "owner", agent.Spec.Owner, "service", name}, state...)
		if by != nil {
			attrs = append(attrs, "by", by())
		}
		c.Audit.Info("shares changed", attrs...)
	}
}
