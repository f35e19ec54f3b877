package rdeagents

import (
	"errors"
	"net/http"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/sleep/workloads/scaler"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

func (a *API) wake(r *provider.Request, agent *crds.RDEAgent) (arm.Response, error) {
	return a.scale(r, "wake", func() error {
		if err := a.authorizeStart(r, agent); err != nil {
			return err
		}
		if agent.Spec.Suspended {
			return scaler.Conflict(`it is stopped; use "warren start"`)
		}
		return a.Scaler.Wake(r.Context(), agent)
	})
}

func (a *API) sleep(r *provider.Request, agent *crds.RDEAgent) (arm.Response, error) {
	return a.scale(r, "sleep", func() error {
		if agent.Spec.Suspended {
			return scaler.Conflict("it is stopped already")
		}
		return a.Scaler.Sleep(r.Context(), agent)
	})
}

func (a *API) scale(r *provider.Request, verb string, do func() error) (arm.Response, error) {
	a.Audit.Write(r, "RDEAgent asked to "+verb, "rdeagent", nameOf(r))
	err := do()
	if conflict, ok := errors.AsType[scaler.Conflict](err); ok {
		err = arm.Refuse(http.StatusConflict, "WrongState", "", "RDEAgent %s cannot %s: %v", nameOf(r), verb, conflict)
	}
	return arm.NoContent(), err
}

// authorizeStart refuses the use of a workspace's RDEAgent unless its team allows the caller to write.
func (a *API) authorizeStart(r *provider.Request, agent *crds.RDEAgent) error {
	origin, ok := restapi.OriginOf(agent)
	if !ok {
		return nil
	}
	return a.Teams.Authorize(r.Request, r.Claims, origin.Team, agent.Namespace)
}

func (a *API) stop(r *provider.Request, agent *crds.RDEAgent) (arm.Response, error) {
	_, err := a.setSuspended(r, nameOf(r), agent, true)
	return arm.NoContent(), orNotFound(r, err)
}

func (a *API) start(r *provider.Request, agent *crds.RDEAgent) (arm.Response, error) {
	if !agent.Spec.Suspended && agent.Status.Phase == crds.PhaseSleeping {
		return a.wake(r, agent)
	}
	_, err := a.setSuspended(r, nameOf(r), agent, false)
	return arm.NoContent(), orNotFound(r, err)
}

// orNotFound is for an action whose RDEAgent may be deleted meanwhile.
func orNotFound(r *provider.Request, err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return notFound(r)
	}
	return err
}

// setSuspended sets spec.suspended, which is the one part of a spec that owners may change.
// It returns the RDEAgent that it changed, which after a race may be a new one of that name.
func (a *API) setSuspended(r *provider.Request, name string, agent *crds.RDEAgent, suspended bool) (*crds.RDEAgent, error) {
	for agent.Spec.Suspended != suspended {
		err := a.writeSuspended(r, name, agent, suspended)
		if !errors.Is(err, store.ErrConflict) {
			return agent, err
		}
		if agent, err = a.Store.GetRDEAgent(r.Context(), agent.Namespace, agent.Name); err != nil {
			return nil, err
		} else if !maySee(r, agent) {
			return nil, store.ErrNotFound
		}
	}
	return agent, nil
}

func (a *API) writeSuspended(r *provider.Request, name string, old *crds.RDEAgent, suspended bool) (err error) {
	what := "RDEAgent stopped"
	if !suspended {
		what = "RDEAgent started"
		if err := a.authorizeStart(r, old); err != nil {
			return err
		}
		if old, err = a.Workspaces.Refresh(r.Context(), old); err != nil {
			return err
		}
	}
	agent := old.DeepCopy()
	agent.Spec.Suspended = suspended
	_, revision, err := a.Store.PutRDEAgent(r.Context(), agent, old)
	if err == nil {
		a.auditAndSettle(r, revision, what, "rdeagent", name)
	}
	return err
}

// ShutDownAll stops a user's workloads, as their public ports ask for no token, and revokes
// their agents' tokens. It returns them as namespace/name.
func (a *API) ShutDownAll(r *provider.Request, owner string) ([]string, error) {
	names, stopped := []string{}, []*crds.RDEAgent{}
	err := store.EachRDEAgent(r.Context(), a.Store, "", func(agent *crds.RDEAgent) error {
		if agent.Spec.Owner != owner {
			return nil
		}
		name := agent.Namespace + "/" + agent.Name
		names = append(names, name)
		agent, err := a.setSuspended(r, name, agent, true)
		if err == nil {
			stopped = append(stopped, agent)
		} else if errors.Is(err, store.ErrNotFound) {
			return nil
		}
		return err
	})
	// An agent that has lost its token would never hear that it is to stop its command.
	a.Scaler.AwaitSuspension(r.Context(), stopped)
	for _, agent := range stopped {
		if _, errRevoke := a.Authority.RevokeAgentTokens(r.Context(), agent); !errors.Is(errRevoke, store.ErrNotFound) {
			err = errors.Join(err, errRevoke)
		}
	}
	return names, err
}
