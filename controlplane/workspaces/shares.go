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
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/usertoken"
)

const servicesPath = "properties.services."

// shares are an owner's settings for a workspace's services, by name.
type shares = map[string]restapi.WorkspaceService

func sameShares(a, b shares) bool { return len(a)+len(b) == 0 || toJSON(a) == toJSON(b) }

// rules are what a template allows the owners of its workspaces.
type rules struct {
	maxAccess  crds.Access
	extraPorts int
	defaults   access.Defaults
}

func (c *Controller) rulesOf(t *template) rules {
	sharing := cmp.Or(t.Sharing, new(restapi.Sharing))
	return rules{
		maxAccess:  cmp.Or(sharing.MaxAccess, restapi.AccessShared),
		extraPorts: *cmp.Or(sharing.ExtraPorts, new(restapi.DefaultExtraPorts)),
		defaults:   c.Access,
	}
}

// accessRank orders levels of access by how many people they admit.
func accessRank(level crds.Access) int {
	return slices.Index([]crds.Access{crds.AccessOwner, restapi.AccessShared, crds.AccessAuthenticated, crds.AccessPublic}, level)
}

// accessLimit returns the most that an owner may ask for a service, and never less than it has anyway.
func (r rules) accessLimit(s crds.Service) crds.Access {
	if own := r.defaults.Of(s, false); accessRank(own) > accessRank(r.maxAccess) {
		return own
	} else if s.Protocol == crds.ProtocolSSH && r.maxAccess == crds.AccessPublic {
		return crds.AccessAuthenticated
	}
	return r.maxAccess
}

// grant gives a service as much of a share as is allowed.
func (r rules) grant(s crds.Service, share restapi.WorkspaceService) crds.Service {
	limit := r.accessLimit(s)
	s.Access = cmp.Or(share.Access, s.Access)
	if accessRank(s.Access) > accessRank(limit) {
		s.Access = limit
		if limit == restapi.AccessShared {
			s.Access = crds.AccessOwner
		}
	}
	// On a service that the server leaves open, a list of users would admit nobody new, and would close it.
	if len(share.SharedWith) == 0 || limit == crds.AccessOwner || s.Access == "" && r.defaults.Of(s, false) != crds.AccessOwner {
		return s
	}
	s.Access, s.SharedWith = cmp.Or(s.Access, crds.AccessOwner), slices.Clone(s.SharedWith)
	for _, user := range share.SharedWith {
		if !slices.Contains(s.SharedWith, user) {
			s.SharedWith = append(s.SharedWith, user)
		}
	}
	return s
}

// extraPort returns the service that a share adds, as yet unshared.
func extraPort(name string, share restapi.WorkspaceService) crds.Service {
	s := crds.Service{Name: name, Port: share.Port, Protocol: cmp.Or(share.Protocol, crds.ProtocolHTTP), Access: crds.AccessOwner}
	s.RewriteHost = *cmp.Or(share.RewriteHost, new(s.Protocol == crds.ProtocolHTTP))
	return s
}

func indexByName(services []crds.Service, name string) int {
	return slices.IndexFunc(services, func(s crds.Service) bool { return s.Name == name })
}

// indexByPort finds the service that has a share's port. UDP's ports are apart from TCP's.
func indexByPort(services []crds.Service, share restapi.WorkspaceService) int {
	return slices.IndexFunc(services, func(s crds.Service) bool {
		return s.Port == share.Port && (s.Protocol == crds.ProtocolUDP) == (share.Protocol == crds.ProtocolUDP)
	})
}

// apply returns a template's services with the shares that are allowed. A share for an extra
// port never falls to a service that the template has since put under its name or on its port.
func (r rules) apply(own []crds.Service, wanted shares) []crds.Service {
	services := slices.Clone(own)
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		switch share, i := wanted[name], indexByName(own, name); {
		case i >= 0 && share.Port == 0:
			services[i] = r.grant(own[i], share.For(own[i]))
		case i < 0 && share.Port != 0 && indexByPort(own, share) < 0 && len(services)-len(own) < r.extraPorts:
			services = append(services, r.grant(extraPort(name, share), share))
		}
	}
	return services
}

// check refuses only what is new since before, so that a share that the template no longer
// allows never keeps an owner from taking another back.
func (r rules) check(own []crds.Service, wanted, before shares) error {
	var problems refusals
	var extras int
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if wanted[name].Port != 0 && before[name].Port != 0 {
			extras++
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		share, path := wanted[name], fmt.Sprintf("%s%.63s", servicesPath, name)
		was, known := before[name]
		service, i := extraPort(name, share), indexByName(own, name)
		moved := !known || share.Port != was.Port
		forShell := share.Protocol == crds.ProtocolSSH && (i >= 0 && own[i].Protocol == crds.ProtocolSSH || toJSON(share) == toJSON(was))
		switch taken := indexByPort(own, share); {
		case i >= 0 && (moved && share.Port != 0 || share.Port == 0 && (share.Protocol != "" && !forShell || share.RewriteHost != nil)):
			problems = append(problems, invalid(path, "the template has this service, so only access and sharedWith can be set; give an extra port another name")...)
		case i >= 0 && share.Port == 0:
			service = own[i]
		case moved && share.Port == 0:
			problems = append(problems, invalid(path+".port", "is required, as the template has no service %.63q", name)...)
		case moved && taken >= 0:
			problems = append(problems, invalid(path+".port", "%d is the template's service %s; share that", share.Port, own[taken].Name)...)
		case share.Port != 0:
			problems = append(problems, fromFields(service.Validate(field.NewPath(path)))...)
			if was.Port == 0 {
				extras++
				if extras > r.extraPorts {
					problems = append(problems, refuse(codeNotAllowed, path, "the template allows %d extra ports; remove one, or ask an administrator", r.extraPorts)...)
				}
			}
		}
		problems = append(problems, r.checkAudience(path, service, share, was)...)
	}
	return problems.orNil()
}

const codeNotAllowed = "SharingNotAllowed"

func (r rules) checkAudience(path string, s crds.Service, share, was restapi.WorkspaceService) (problems refusals) {
	limit := r.accessLimit(s)
	widens := share.Access != was.Access && accessRank(share.Access) > accessRank(crds.AccessOwner) ||
		slices.ContainsFunc(share.SharedWith, func(user string) bool { return !slices.Contains(was.SharedWith, user) })
	switch isShell := s.Protocol == crds.ProtocolSSH; {
	case isShell && share.Access == crds.AccessPublic && (widens || share.Protocol == crds.ProtocolSSH):
		problems = refuse(codeNotAllowed, path+".access", "SSH is never public, because its only credential is a login to Warren; share it with users instead")
	case isShell && widens && share.Protocol != crds.ProtocolSSH:
		problems = invalid(path+".protocol", "must be SSH, to confirm that this share gives others a shell, with the workspace's secrets and files")
	case accessRank(share.Access) > max(accessRank(limit), accessRank(was.Access)):
		problems = refuse(codeNotAllowed, path+".access", "the template allows at most the access %q, not %q; ask an administrator", limit, share.Access)
	}
	for i, user := range share.SharedWith {
		at := field.NewPath(path, "sharedWith").Index(i)
		switch {
		case slices.Contains(was.SharedWith, user):
		case limit == crds.AccessOwner:
			return append(problems, refuse(codeNotAllowed, path+".sharedWith", "the template allows no sharing; ask an administrator")...)
		case user == "*":
			problems = append(problems, invalid(at.String(), `must be a user or group:NAME; for all users set the access "authenticated"`)...)
		default:
			problems = append(problems, fromFields(crds.ValidateUser(at, strings.TrimPrefix(user, usertoken.GroupPrefix)))...)
		}
	}
	return problems
}

func fromFields(errs field.ErrorList) (problems refusals) {
	for _, err := range errs {
		problems = append(problems, invalid(err.Field, "%s", err.ErrorBody())...)
	}
	return problems
}

// applyTo gives an RDEAgent the services that follow from wanted, and notes in origin how to undo that.
func (r rules) applyTo(agent *crds.RDEAgent, origin *restapi.Origin, wanted shares) {
	agent.Spec.AutoPorts = min(agent.Spec.AutoPorts, int32(r.extraPorts))
	if len(wanted) == 0 && origin.TemplateServices == nil {
		origin.Services = nil
		return
	}
	own := origin.BaseServices(agent)
	agent.Spec.Services, agent.Spec.LocalTarget = r.apply(own, wanted), ""
	origin.Services, origin.TemplateServices = wanted, own
	if len(wanted) == 0 {
		origin.Services, origin.TemplateServices = nil, nil
	}
}

// auditShares logs a line for each service that an owner has a share for, or had, and
// that differs from old, which may be nil.
func (c *Controller) auditShares(agent, old *crds.RDEAgent, by func() string) {
	old = cmp.Or(old, new(crds.RDEAgent))
	now, _ := restapi.OriginOf(agent)
	before, _ := restapi.OriginOf(old)
	names := slices.AppendSeq(slices.Collect(maps.Keys(now.Services)), maps.Keys(before.Services))
	slices.Sort(names)
	describe := func(services []crds.Service, name string) []any {
		i := indexByName(services, name)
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
