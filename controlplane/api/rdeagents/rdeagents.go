// Package rdeagents serves the resource type Warren.Core/rdeAgents, and its actions.
package rdeagents

import (
	"context"
	"errors"
	"net/http"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/api/auditlog"
	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/api/teams"
	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/controlplane/fleet/access"
	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/sleep/workloads/scaler"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/controlplane/workspaces"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

// API has what the type's routes work with. Fields are required unless they say otherwise.
type API struct {
	Store     store.RDEAgents
	Authority *identity.Authority
	Scaler    *scaler.Scaler
	// Runtime restarts workloads and reads their logs. Stopping is closed to end the
	// logs that are being followed.
	Runtime  runtime.Runtime
	Stopping <-chan struct{}
	History  func(context.Context, types.UID) (restapi.History, error)
	Access   access.Defaults
	// AgentCommand returns the command line that starts an agent with a token.
	AgentCommand func(token string) string

	// Teams and Workspaces apply to the RDEAgents of workspaces.
	Teams      *teams.Teams
	Workspaces *workspaces.Controller

	Audit *auditlog.Log
	// Settle waits briefly for a write to take effect.
	Settle func(ctx context.Context, revision int64)
}

// Routes returns the type's routes. Only administrators write an RDEAgent; its owner may read it and use its actions.
func (a *API) Routes() []provider.Route {
	one := restapi.ResourcePath("{team}", "{namespace}", restapi.RDEAgentType, "{name}")
	routes := provider.Type[*crds.RDEAgent]{
		Path: one, AnyReader: true, Load: a.load, Label: label, NotFound: notFound, Put: a.put, Delete: a.delete,
		Render: func(_ *provider.Request, agent *crds.RDEAgent) (any, error) { return restapi.FromObject(agent), nil },
	}.Routes()
	get := func(path string, handle provider.Handler, query ...string) {
		routes = append(routes, provider.Route{Method: http.MethodGet, Path: path, Handle: handle, Query: query, AnyUser: true})
	}
	get(restapi.ResourcePath("{team}", "", restapi.RDEAgentType, ""), a.list, arm.Paging...)
	get(restapi.ResourcePath("{team}", "{namespace}", restapi.RDEAgentType, ""), a.list, arm.Paging...)
	get(one+"/history", a.history)
	get(one+"/logs", a.onAgent(a.logs), "container", "follow", "previous", "tailLines")
	get(one+"/volumes", a.volumes, "owner")
	routes = append(routes, provider.Route{Method: http.MethodDelete, Path: one + "/volumes", Handle: a.volumes, Query: []string{"owner"}, AnyUser: true})
	for name, handle := range map[string]provider.Handler{
		"restart": a.onAgent(a.restart), "wake": a.onAgent(a.wake), "sleep": a.onAgent(a.sleep), "stop": a.onAgent(a.stop), "start": a.onAgent(a.start),
		"rebuild": a.onAgent(a.rebuild), "createToken": a.onTokens(a.createToken), "revokeTokens": a.onTokens(a.revokeTokens),
	} {
		routes = append(routes, provider.Route{Method: http.MethodPost, Path: one + "/" + name, Handle: handle, AnyUser: true})
	}
	return routes
}

// An action acts on an RDEAgent that the caller may see.
type action func(*provider.Request, *crds.RDEAgent) (arm.Response, error)

// onAgent returns the handler for an action. It refuses a body with parameters, which no action takes.
func (a *API) onAgent(do action) provider.Handler {
	return provider.WithBody(func(r *provider.Request, _ struct{}) (arm.Response, error) {
		agent, err := a.findVisible(r)
		if err != nil {
			return arm.Response{}, err
		}
		return do(r, agent)
	})
}

// findVisible is loadVisible for when there must be an RDEAgent.
func (a *API) findVisible(r *provider.Request) (*crds.RDEAgent, error) {
	agent, _, err := a.loadVisible(r)
	if err == nil && agent == nil {
		err = notFound(r)
	}
	return agent, err
}

func nameOf(r *provider.Request) string { return r.Namespace + "/" + r.Name }
func label(r *provider.Request) string  { return "RDEAgent " + nameOf(r) }

func notFound(r *provider.Request) error {
	return arm.Refuse(http.StatusNotFound, restapi.CodeNotFound, "", "RDEAgent %q not found in namespace %q", r.Name, r.Namespace)
}

func maySee(r *provider.Request, agent *crds.RDEAgent) bool {
	return r.Admin || agent.Spec.Owner == r.User
}

// load returns nil if there is no such RDEAgent. A write means exactly the name in its path.
func (a *API) load(r *provider.Request) (agent *crds.RDEAgent, etag string, err error) {
	if arm.IsRead(r.Request) {
		return a.loadVisible(r)
	}
	return a.loadNamed(r, r.Name)
}

func (a *API) loadNamed(r *provider.Request, name string) (agent *crds.RDEAgent, etag string, err error) {
	agent, err = a.Store.GetRDEAgent(r.Context(), r.Namespace, name)
	if errors.Is(err, store.ErrNotFound) {
		return nil, "", nil
	} else if err != nil {
		return nil, "", err
	}
	return agent, restapi.ETag(agent), nil
}

// loadVisible treats another user's RDEAgent as absent, so that names do not leak. The name
// of one of the caller's workspaces stands for its RDEAgent.
func (a *API) loadVisible(r *provider.Request) (*crds.RDEAgent, string, error) {
	for _, name := range []string{r.Name, restapi.WorkspaceAgentName(r.User, r.Name)} {
		agent, etag, err := a.loadNamed(r, name)
		if err != nil || agent != nil && maySee(r, agent) {
			return agent, etag, err
		} else if agent != nil {
			a.Audit.Refusal(r.Request, r.Claims, http.StatusForbidden)
		}
	}
	return nil, "", nil
}

func (a *API) list(r *provider.Request) (arm.Response, error) {
	size, after, err := r.Query.Page(arm.NamePosition)
	if err != nil {
		return arm.Response{}, err
	}
	// An administrator sees everything, so one more than the page is enough to
	// tell whether there is another.
	batch := arm.MaxPage
	if r.Admin {
		batch = size + 1
	}

	page := restapi.Page[restapi.RDEAgent]{Value: []restapi.RDEAgent{}}
	var last string
	for {
		agents, next, err := a.Store.ListRDEAgents(r.Context(), r.Namespace, after, batch)
		if err != nil {
			return arm.Response{}, err
		}
		for _, agent := range agents {
			if !maySee(r, agent) {
				continue
			}
			// A page ends only at one of the caller's own, as its link shows the name.
			if len(page.Value) == size {
				page.NextLink = r.Query.NextLink(r.Request, size, arm.SkipToken(last))
				return arm.OK(page), nil
			}
			page.Value = append(page.Value, restapi.FromObject(agent))
			last = agent.Namespace + "/" + agent.Name
		}
		if next == "" {
			return arm.OK(page), nil
		}
		after = next
	}
}

func (a *API) history(r *provider.Request) (arm.Response, error) {
	agent, err := a.findVisible(r)
	if err != nil {
		return arm.Response{}, err
	}
	history, err := a.History(r.Context(), agent.UID)
	return arm.OK(history), err
}
