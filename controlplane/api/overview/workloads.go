package overview

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/fleet"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/setup"
	"github.com/warren-rde/warren/internal/usertoken"
)

const maxSearch = 256

// workloadPosition is what viewer.position returns, and a $skipToken encodes.
var workloadPosition = regexp.MustCompile(`^[01]( [-.a-z0-9]+){3}$`)

// A viewer is a caller, with what they may know of workloads.
type viewer struct {
	*usertoken.Claims
	fleet.Settings
}

func (a *API) listWorkloads(r *provider.Request) (arm.Response, error) {
	size, after, err := r.Query.Page(workloadPosition)
	if err != nil {
		return arm.Response{}, err
	}
	v := viewer{r.Claims, a.Settings}
	entries, err := a.findWorkloads(v, r.Query)
	if err != nil {
		return arm.Response{}, err
	}

	type sortEntry struct {
		position string
		*fleet.Entry
	}
	var remaining []sortEntry
	page := restapi.WorkloadList{Value: []restapi.Workload{}, Total: len(entries), Phases: map[crds.Phase]int{}}
	for i, e := range entries {
		page.Phases[phaseOf(e)]++
		if position := v.position(e); position > after {
			remaining = append(remaining, sortEntry{position, &entries[i]})
		}
	}
	slices.SortFunc(remaining, func(a, b sortEntry) int { return cmp.Compare(a.position, b.position) })
	for _, p := range remaining[:min(size, len(remaining))] {
		page.Value = append(page.Value, v.describe(*p.Entry))
	}
	if len(remaining) > size {
		page.NextLink = r.Query.NextLink(r.Request, size, arm.SkipToken(remaining[size-1].position))
	}
	return arm.OK(page), nil
}

// findWorkloads returns all that a query matches.
func (a *API) findWorkloads(v viewer, query arm.Query) ([]fleet.Entry, error) {
	all, err := query.Boolean("all")
	name, named := query["name"]
	name = strings.ToLower(name)
	switch {
	case err != nil:
		return nil, err
	case all && !v.Admin:
		return nil, arm.NotAdministrator(v.User)
	case named && name == "":
		return nil, arm.BadParameter("name", "name must be NAME, OWNER.NAME or an RDEAgent's name")
	case len(query["search"]) > maxSearch:
		return nil, arm.BadParameter("search", "search may have at most %d bytes", maxSearch)
	}
	entries := a.Entries(func(e fleet.Entry) bool {
		if named {
			return isNamed(e.Agent, name) && (v.manages(e) || slices.ContainsFunc(e.Services, v.admitted))
		}
		return all || v.owns(e) || v.isSharedWith(e)
	})
	for word := range strings.FieldsSeq(strings.ToLower(query["search"])) {
		entries = slices.DeleteFunc(entries, func(e fleet.Entry) bool {
			texts := []string{e.Identity, e.Agent.Name, e.Agent.Namespace, e.Agent.Spec.Owner, string(phaseOf(e))}
			return !slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), word) })
		})
	}
	return entries, nil
}

func shortName(agent *crds.RDEAgent) string { return cmp.Or(agent.Spec.Alias, agent.Name) }

func phaseOf(e fleet.Entry) crds.Phase { return cmp.Or(e.Status.Phase, crds.PhasePending) }

func isNamed(agent *crds.RDEAgent, name string) bool {
	if slug, short, qualified := strings.Cut(name, "."); qualified {
		return short == shortName(agent) && slug == crds.OwnerSlug(agent.Spec.Owner)
	}
	return name == shortName(agent) || name == agent.Name
}

func (v viewer) owns(e fleet.Entry) bool    { return e.Agent.Spec.Owner == v.User }
func (v viewer) manages(e fleet.Entry) bool { return v.Admin || v.owns(e) }

func (v viewer) isSharedWith(e fleet.Entry) bool {
	return slices.ContainsFunc(e.Services, func(s crds.Service) bool { return v.Among(s.SharedWith) })
}

// admitted reports whether a service lets the viewer in as any other user.
func (v viewer) admitted(s crds.Service) bool {
	return s.Access != crds.AccessOwner || v.Among(s.SharedWith)
}

// position orders a list: the viewer's own first, and then by identity.
func (v viewer) position(e fleet.Entry) string {
	rank := "1 "
	if v.owns(e) {
		rank = "0 "
	}
	return rank + e.Identity + " " + e.Agent.Namespace + " " + e.Agent.Name
}

func (v viewer) describe(e fleet.Entry) restapi.Workload {
	agent := e.Agent
	w := restapi.Workload{
		ID: e.Identity, UID: string(agent.UID), Name: shortName(agent), Namespace: agent.Namespace, RDEAgent: agent.Name,
		Owner: agent.Spec.Owner, OwnerSlug: crds.OwnerSlug(agent.Spec.Owner), Mine: v.owns(e), Shared: v.isSharedWith(e),
		Pod: e.Managed, Stoppable: e.Stoppable, Phase: phaseOf(e), SSHUser: agent.Spec.SSHUser, Services: []restapi.WorkloadService{},
	}
	if e.Status.SleepsAt != nil {
		w.SleepsAt = e.Status.SleepsAt.UTC()
	}
	origin, isWorkspace := restapi.OriginOf(agent)
	if v.manages(e) {
		// A message may name things that are only for its owner and administrators.
		describeStatus(&w, e.Status)
		if isWorkspace {
			w.Team, w.Template = origin.Team, origin.Template
			w.Repo, w.Ref, w.LeftOut, w.Problem = origin.Source.Repo, origin.Source.Ref, origin.LeftOut, origin.Problem
		}
	}
	for _, s := range e.Services {
		service := restapi.WorkloadService{Name: s.Name, Protocol: s.Protocol, Port: s.Port, Access: s.Access}
		if v.manages(e) {
			service.SharedWith = s.SharedWith
		} else if !v.admitted(s) {
			continue
		}
		if i := slices.IndexFunc(e.Status.Services, func(status crds.ServiceStatus) bool { return status.Name == s.Name }); i >= 0 {
			status := e.Status.Services[i]
			service.URL, service.PublicPort, service.State = status.URL, status.Port, status.State
		}
		if s.Protocol == crds.ProtocolSSH && agent.Spec.Setup != nil {
			w.Folder = cmp.Or(origin.Folder, agent.Spec.Setup.Directory, setup.DefaultDirectory)
		}
		w.Services = append(w.Services, service)
	}
	return w
}

func describeStatus(w *restapi.Workload, status *crds.RDEAgentStatus) {
	w.Reason, w.Message = phaseReason(status)
	w.Ports = status.Ports
	if c := meta.FindStatusCondition(status.Conditions, crds.ConditionSetUp); c != nil {
		w.Setup = &restapi.WorkloadSetup{State: c.Reason, Message: c.Message}
	}
	if c := meta.FindStatusCondition(status.Conditions, crds.ConditionUpToDate); c != nil && c.Status == metav1.ConditionFalse {
		w.Outdated = c.Message
	}
}

// phaseReason says why a workload is awake if it is Ready, and otherwise why it is not.
func phaseReason(status *crds.RDEAgentStatus) (reason, message string) {
	kinds := []string{crds.ConditionReady}
	if status.Phase == crds.PhaseReady {
		kinds, reason, message = []string{crds.ConditionSleepBlocked, crds.ConditionIdleSleep}, "NoTTL", "The workload stays awake, because it has no ttl."
	}
	for _, kind := range kinds {
		if c := meta.FindStatusCondition(status.Conditions, kind); c != nil {
			return c.Reason, c.Message
		}
	}
	return reason, message
}
