package teams

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/usertoken"
)

// A target is the team that a request names, which may be nil. Only a write has its record.
type target struct {
	*team
	record store.Record
}

// Routes returns the routes for teams. A team is deleted by a PUT of that state.
func (s *Teams) Routes() []provider.Route {
	return append(provider.Type[target]{
		// The contract has version 2.0 for a subscription's lifecycle.
		Path: restapi.TeamsPath + "/{name}", Versions: []string{restapi.Version, "2.0"}, AnyReader: true, Load: s.load, Put: s.put,
		Label:    func(r *provider.Request) string { return "team " + r.Name },
		NotFound: func(r *provider.Request) error { return notFound(r.Name, r.User) },
		Render:   func(_ *provider.Request, t target) (any, error) { return t.render(), nil },
	}.Routes(), provider.Route{Method: http.MethodGet, Path: restapi.TeamsPath, Handle: s.list, AnyUser: true})
}

func (s *Teams) load(r *provider.Request) (t target, etag string, err error) {
	if arm.IsRead(r.Request) {
		t.team, err = s.get(r.Context(), r.Name)
	} else if t.record, err = store.Load(r.Context(), s.records, teamsPrefix+r.Name); err == nil {
		t.team, err = decodeTeam(t.record)
	}
	if err != nil || !t.admits(r.Claims) {
		return t, "", err
	}
	return t, t.etag(), nil
}

func (s *Teams) put(r *provider.Request, old target, data []byte, dryRun bool) (arm.Response, error) {
	var body restapi.Team
	if err := arm.Decode(data, &body); err != nil {
		return arm.Response{}, err
	}
	if err := arm.InvalidFields("", validateTeam(body)); err != nil {
		return arm.Response{}, err
	}
	defer s.cache.Clear()
	t, change := replace(old.team, r.Name, body)
	response := arm.Written(change, t.etag(), t.render())
	response.Status = http.StatusOK // The contract has no 201 for a subscription.
	if change == restapi.Unchanged || dryRun {
		return response, nil
	}
	if len(t.Events) > maxTeamEvents {
		return arm.Response{}, arm.Refuse(http.StatusTooManyRequests, "TooManyRequests", "", "team %s is changing faster than its changes can be announced; try again", t.Name)
	}
	err := store.Apply(r.Context(), s.records, old.record, func(stored *store.Record) (_ store.Edit, err error) {
		stored.Work = store.NewWork(teamsQueue)
		stored.Value, err = json.Marshal(t)
		return store.Write, err
	})
	if err == nil {
		s.audit.Write(r, "team "+string(change), "team", t.Name, "state", t.State, "members", t.Members)
	}
	return response, err
}

func (s *Teams) list(r *provider.Request) (arm.Response, error) {
	teams := []restapi.Team{}
	defaultTeam, err := s.get(r.Context(), restapi.DefaultTeam)
	if err != nil {
		return arm.Response{}, err
	} else if defaultTeam.admits(r.Claims) {
		teams = append(teams, defaultTeam.render())
	}
	err = store.Each(r.Context(), s.records, teamsPrefix, func(stored store.Record) error {
		t, err := decodeTeam(stored)
		if err == nil && t.admits(r.Claims) && t.Name != restapi.DefaultTeam {
			teams = append(teams, t.render())
		}
		return err
	})
	return arm.OK(restapi.Page[restapi.Team]{Value: teams}), err
}

// replace returns what a PUT makes of old, which may be nil. It keeps the state, or the
// properties, if the PUT leaves them out.
func replace(old *team, name string, body restapi.Team) (t team, _ restapi.Change) {
	change, kind := restapi.Created, corepb.Change_CHANGE_CREATED
	t = team{Name: name, State: restapi.Registered}
	if old != nil {
		t, change, kind = *old, restapi.Configured, corepb.Change_CHANGE_UPDATED
	}
	if body.Properties != nil {
		t.TeamProperties = *body.Properties
		if t.State == restapi.Deleted {
			t.State = restapi.Registered
		}
	}
	t.State = cmp.Or(body.State, t.State)
	t.WorkspacesPerUser = cmp.Or(t.WorkspacesPerUser, new(int32(defaultQuota)))
	if old != nil && reflect.DeepEqual(t.render(), old.render()) {
		return t, restapi.Unchanged
	}
	if t.State == restapi.Deleted {
		kind = corepb.Change_CHANGE_DELETED
	}
	t.Events = append(t.Events, provider.NewEvent(kind, &corepb.Resource{
		Id: t.render().ID, Type: restapi.TeamType, Team: name, Name: name, ApiVersion: restapi.Version, Properties: fmt.Sprintf(`{"state":%q}`, t.State),
	}))
	return t, change
}

func validateTeam(body restapi.Team) (errs field.ErrorList) {
	if body.State != "" && !slices.Contains(teamStates, body.State) {
		errs = append(errs, field.NotSupported(field.NewPath("state"), body.State, teamStates))
	}
	p, path := cmp.Or(body.Properties, new(restapi.TeamProperties)), field.NewPath("properties")
	if len(p.Members) > maxMembers {
		return append(errs, field.TooMany(path.Child("members"), len(p.Members), maxMembers))
	} else if len(p.Namespaces) > maxNamespaces {
		return append(errs, field.TooMany(path.Child("namespaces"), len(p.Namespaces), maxNamespaces))
	}
	for i, member := range p.Members {
		errs = append(errs, crds.ValidateUser(path.Child("members").Index(i), strings.TrimPrefix(member, usertoken.GroupPrefix))...)
	}
	for i, namespace := range p.Namespaces {
		errs = append(errs, crds.ValidateName(path.Child("namespaces").Index(i), namespace)...)
	}
	if quota := p.WorkspacesPerUser; quota != nil && (*quota < 0 || *quota > maxQuota) {
		errs = append(errs, field.Invalid(path.Child("workspacesPerUser"), *quota, fmt.Sprintf("must be between 0 and %d", maxQuota)))
	}
	return errs
}
