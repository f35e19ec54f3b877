// Package teams keeps teams, which the contract calls subscriptions: it serves them, decides
// what their members may do, announces their changes, and empties one that is deleted.
package teams

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/api/auditlog"
	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/api/readcache"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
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
	restapi.TeamProperties
	// Events have yet to be announced.
	Events []provider.Event `json:"events,omitempty"`
}

var teamStates = []string{restapi.Registered, "Warned", "Suspended", "Unregistered", restapi.Deleted}

// decodeTeam returns nil for a team that does not exist. The default one always does.
func decodeTeam(stored store.Record) (*team, error) {
	if len(stored.Value) > 0 {
		t := new(team)
		return t, json.Unmarshal(stored.Value, t)
	} else if stored.Key != teamsPrefix+restapi.DefaultTeam {
		return nil, nil
	}
	return &team{Name: restapi.DefaultTeam, State: restapi.Registered, TeamProperties: restapi.TeamProperties{
		Members: []string{everyone}, Namespaces: []string{crds.DefaultNamespace}, WorkspacesPerUser: new(int32(defaultQuota)),
	}}, nil
}

func (t *team) admits(caller *usertoken.Claims) bool {
	return t != nil && (caller.Admin || slices.Contains(t.Members, everyone) || caller.Among(t.Members))
}

func (t *team) etag() string { return arm.ETagOf(t.render()) }

func (t *team) render() restapi.Team {
	return restapi.Team{ID: "/subscriptions/" + t.Name, Name: t.Name, Type: restapi.TeamType, State: t.State, Properties: &t.TeamProperties}
}

// Teams is all the teams in a store.
type Teams struct {
	records store.Records
	audit   *auditlog.Log
	cache   readcache.Cache[*team]
}

// New returns the teams in records.
func New(records store.Records, audit *auditlog.Log) *Teams {
	return &Teams{records: records, audit: audit}
}

// get returns nil if there is no such team. Another replica's change may take a moment to show.
func (s *Teams) get(ctx context.Context, name string) (*team, error) {
	return s.cache.Get(name, func() (*team, error) {
		stored, err := store.Load(ctx, s.records, teamsPrefix+name)
		if err != nil {
			return nil, err
		}
		return decodeTeam(stored)
	})
}

// Quota returns how many workspaces each of a team's users may have.
func (s *Teams) Quota(ctx context.Context, name string) (int, error) {
	t, err := s.get(ctx, name)
	if t == nil || err != nil {
		return 0, cmp.Or(err, fmt.Errorf("there is no team %s", name))
	}
	return int(*t.WorkspacesPerUser), nil
}

// Namespaces returns those that a team's members may use.
func (s *Teams) Namespaces(ctx context.Context, name string) ([]string, error) {
	t, err := s.get(ctx, name)
	if t == nil || t.State == restapi.Deleted {
		return nil, err
	}
	return t.Namespaces, err
}

// IsRegistered reports whether a team exists, and is in the state in which it can be written to.
func (s *Teams) IsRegistered(ctx context.Context, name string) (bool, error) {
	t, err := s.get(ctx, name)
	return t != nil && t.State == restapi.Registered, err
}

// Authorize says why a request to a team, and to one of its namespaces unless that is empty, is refused.
// A team that the caller is not in counts as absent. Members may always read and delete, so that they can clear up.
func (s *Teams) Authorize(r *http.Request, caller *usertoken.Claims, name, namespace string) error {
	t, err := s.get(r.Context(), name)
	switch {
	case err != nil:
		return err
	case !t.admits(caller):
		return notFound(name, caller.User)
	case arm.IsRead(r), r.Method == http.MethodDelete, namespace == "":
	case t.State != restapi.Registered:
		return arm.Refuse(http.StatusConflict, "ReadOnlyDisabledSubscription", "team", "team %s is %s, so its resources can only be read and deleted", t.Name, t.State)
	case !caller.Admin && !slices.Contains(t.Namespaces, namespace):
		return arm.Refuse(http.StatusForbidden, "AuthorizationFailed", "namespace", "team %s has no namespace %.63q; it has %q", t.Name, namespace, t.Namespaces)
	}
	return nil
}

func notFound(name, user string) error {
	return arm.Refuse(http.StatusNotFound, "SubscriptionNotFound", "team", "there is no team %.63q, or %q is not in it", name, user)
}
