package apiserver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/controlplane/apiserver/arm"
	"github.com/warren-rde/warren/controlplane/apiserver/provider"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/internal/usertoken"
)

const (
	teamsPrefix = "teams/"
	teamsQueue  = "teams"

	everyone      = "*"
	defaultQuota  = 5
	maxQuota      = 1000
	maxMembers    = 2000
	maxNamespaces = 200
	// maxTeamEvents bounds the changes of one team that wait to be announced.
	maxTeamEvents = 100
)

// A team is what the contract calls a subscription.
type team struct {
	Name  string `json:"name"`
	State string `json:"state"`
	api.TeamProperties
	// Events have yet to be announced.
	Events []provider.Event `json:"events,omitempty"`
}

var teamStates = []string{api.Registered, "Warned", "Suspended", "Unregistered", api.Deleted}

// decodeTeam returns nil for a team that does not exist. The default one always does.
func decodeTeam(stored store.Record) (*team, error) {
	if len(stored.Value) > 0 {
		t := new(team)
		return t, json.Unmarshal(stored.Value, t)
	} else if stored.Key != teamsPrefix+api.DefaultTeam {
		return nil, nil
	}
	return &team{Name: api.DefaultTeam, State: api.Registered, TeamProperties: api.TeamProperties{
		Members: []string{everyone}, Namespaces: []string{crds.DefaultNamespace}, WorkspacesPerUser: new(int32(defaultQuota)),
	}}, nil
}

func (s *Server) team(ctx context.Context, name string) (*team, error) {
	return s.teams.get(name, func() (*team, error) {
		stored, err := s.Records.Get(ctx, teamsPrefix+name)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
		return decodeTeam(store.Record{Key: teamsPrefix + name, Value: stored.Value})
	})
}

func (s *Server) quota(ctx context.Context, name string) (int, error) {
	t, err := s.team(ctx, name)
	if t == nil || err != nil {
		return 0, cmp.Or(err, fmt.Errorf("there is no team %s", name))
	}
	return int(*t.WorkspacesPerUser), nil
}

func (t *team) admits(caller *usertoken.Claims) bool {
	return t != nil && (caller.Admin || slices.Contains(t.Members, everyone) || caller.Among(t.Members))
}

// ownTeam treats a team that the caller is not in as absent.
func (s *Server) ownTeam(ctx context.Context, caller *usertoken.Claims, name string) (*team, error) {
	t, err := s.team(ctx, name)
	if err == nil && !t.admits(caller) {
		err = arm.Refuse(http.StatusNotFound, "SubscriptionNotFound", "team", "there is no team %.63q, or %q is not in it", name, caller.User)
	}
	return t, err
}

// allows says why a request to one of the team's namespaces is refused. Reading and
// deleting never are, so that people can always clear up.
func (t *team) allows(caller *usertoken.Claims, method, namespace string) error {
	switch {
	case method == http.MethodGet, method == http.MethodDelete, namespace == "":
	case t.State != api.Registered:
		return arm.Refuse(http.StatusConflict, "ReadOnlyDisabledSubscription", "team", "team %s is %s, so its resources can only be read and deleted", t.Name, t.State)
	case !caller.Admin && !slices.Contains(t.Namespaces, namespace):
		return arm.Refuse(http.StatusForbidden, "AuthorizationFailed", "namespace", "team %s has no namespace %.63q; it has %q", t.Name, namespace, t.Namespaces)
	}
	return nil
}

// mayStart holds the use of a workspace's RDEAgent to the rules of its team.
func (s *Server) mayStart(r *request, agent *crds.RDEAgent) error {
	origin, ok := api.OriginOf(agent)
	if !ok {
		return nil
	}
	t, err := s.ownTeam(r.Context(), r.caller, origin.Team)
	if err != nil {
		return err
	}
	return t.allows(r.caller, r.Method, agent.Namespace)
}

func (t *team) present() api.Team {
	return api.Team{ID: "/subscriptions/" + t.Name, Name: t.Name, Type: api.TeamType, State: t.State, Properties: &t.TeamProperties}
}

func (s *Server) getTeam(r *request) (arm.Response, error) {
	t, err := s.ownTeam(r.Context(), r.caller, r.name)
	if err != nil {
		return arm.Response{}, err
	}
	return arm.Response{Status: http.StatusOK, Body: t.present()}, nil
}

func (s *Server) listTeams(r *request) (arm.Response, error) {
	teams := []api.Team{}
	standard, err := s.team(r.Context(), api.DefaultTeam)
	if err != nil {
		return arm.Response{}, err
	} else if standard.admits(r.caller) {
		teams = append(teams, standard.present())
	}
	err = store.Each(r.Context(), s.Records, teamsPrefix, func(stored store.Record) error {
		t, err := decodeTeam(stored)
		if err == nil && t.admits(r.caller) && t.Name != api.DefaultTeam {
			teams = append(teams, t.present())
		}
		return err
	})
	return arm.Response{Status: http.StatusOK, Body: map[string]any{"value": teams}}, err
}

func (s *Server) putTeam(r *request) (arm.Response, error) {
	dryRun, err := r.query.Boolean("dryRun")
	if err != nil {
		return arm.Response{}, err
	}
	var body api.Team
	if err := r.decode(&body); err != nil {
		return arm.Response{}, err
	}
	if err := arm.InvalidFields("", validateTeam(body)); err != nil {
		return arm.Response{}, err
	}
	var t team
	var change api.Change
	err = store.Update(r.Context(), s.Records, teamsPrefix+r.name, func(stored *store.Record) (store.Edit, error) {
		old, err := decodeTeam(*stored)
		if err != nil {
			return store.Keep, err
		}
		if t, change = old.replacedBy(r.name, body); change == api.Unchanged || dryRun {
			return store.Keep, nil
		}
		if len(t.Events) > maxTeamEvents {
			return store.Keep, arm.Refuse(http.StatusTooManyRequests, "TooManyRequests", "", "team %s is changing faster than its changes can be announced; try again", t.Name)
		}
		stored.Work = store.NewWork(teamsQueue)
		stored.Value, err = json.Marshal(t)
		return store.Write, err
	})
	if s.teams.clear(); err == nil && change != api.Unchanged && !dryRun {
		s.audit(r, "team "+string(change), "team", t.Name, "state", t.State, "members", t.Members)
	}
	return arm.Response{Status: http.StatusOK, Header: map[string]string{api.ChangeHeader: string(change)}, Body: t.present()}, err
}

// replacedBy keeps the state, or the properties, if a PUT leaves them out. old may be nil.
func (old *team) replacedBy(name string, body api.Team) (t team, _ api.Change) { //nolint:revive // It is the old one here.
	change, kind := api.Created, corepb.Change_CHANGE_CREATED
	if t = (team{Name: name, State: api.Registered}); old != nil {
		t, change, kind = *old, api.Configured, corepb.Change_CHANGE_UPDATED
	}
	if body.Properties != nil {
		if t.TeamProperties = *body.Properties; t.State == api.Deleted {
			t.State = api.Registered
		}
	}
	t.State = cmp.Or(body.State, t.State)
	t.WorkspacesPerUser = cmp.Or(t.WorkspacesPerUser, new(int32(defaultQuota)))
	if old != nil && reflect.DeepEqual(t.present(), old.present()) {
		return t, api.Unchanged
	}
	if t.State == api.Deleted {
		kind = corepb.Change_CHANGE_DELETED
	}
	t.Events = append(t.Events, provider.NewEvent(kind, &corepb.Resource{
		Id: t.present().ID, Type: api.TeamType, Team: name, Name: name, ApiVersion: api.Version, Properties: fmt.Sprintf(`{"state":%q}`, t.State),
	}))
	return t, change
}

func validateTeam(body api.Team) (errs field.ErrorList) {
	if body.State != "" && !slices.Contains(teamStates, body.State) {
		errs = append(errs, field.NotSupported(field.NewPath("state"), body.State, teamStates))
	}
	p, path := cmp.Or(body.Properties, new(api.TeamProperties)), field.NewPath("properties")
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
