package rdeagents

import (
	"errors"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

// onTokens is onAgent for an action on agent tokens. Those are for administrators, and for the
// owner of a workspace that has no pod, who must run its agent. Anyone else gets 403 whatever the fault.
func (a *API) onTokens(do action) provider.Handler {
	return func(r *provider.Request) (arm.Response, error) {
		var allowed bool
		response, err := a.onAgent(func(r *provider.Request, agent *crds.RDEAgent) (arm.Response, error) {
			_, isWorkspace := restapi.OriginOf(agent)
			allowed = r.Admin || isWorkspace && agent.Spec.WorkloadContainer == nil
			if !allowed {
				return arm.Response{}, arm.NotAdministrator(r.User)
			}
			return do(r, agent)
		})(r)
		if !allowed && !r.Admin && errors.As(err, new(*restapi.Error)) {
			err = arm.NotAdministrator(r.User)
		}
		return response, err
	}
}

func (a *API) createToken(r *provider.Request, agent *crds.RDEAgent) (arm.Response, error) {
	if err := a.authorizeStart(r, agent); err != nil {
		return arm.Response{}, err
	}
	token, revision, err := a.Authority.IssueAgentToken(r.Context(), agent)
	if err != nil {
		return arm.Response{}, orNotFound(r, err)
	}
	a.auditAndSettle(r, revision, "agent token created", "rdeagent", nameOf(r))
	return arm.OK(restapi.Token{Token: token, Command: a.AgentCommand(token)}), nil
}

func (a *API) revokeTokens(r *provider.Request, agent *crds.RDEAgent) (arm.Response, error) {
	revision, err := a.Authority.RevokeAgentTokens(r.Context(), agent)
	if err != nil {
		return arm.Response{}, orNotFound(r, err)
	}
	a.auditAndSettle(r, revision, "agent tokens revoked", "rdeagent", nameOf(r))
	return arm.NoContent(), nil
}
