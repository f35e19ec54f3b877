// Package agentcalls serves the requests that an agent makes with its own token, on behalf of the
// program inside its workspace.
package agentcalls

import (
	"crypto/sha256"
	"encoding/json"
	"log/slog"
	"maps"
	"net/http"
	"slices"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/api/secrets"
	"github.com/warren-rde/warren/controlplane/workspaces"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/setup"
)

// API has what the requests work with.
type API struct {
	// AgentWithToken returns the RDEAgent that has a token with this SHA-256, or nil.
	AgentWithToken func(hash []byte) *crds.RDEAgent
	Workspaces     *workspaces.Controller
	Secrets        *secrets.API
	Audit          *slog.Logger
}

// Serves reports whether a request is for Serve.
func Serves(r *http.Request) bool {
	return r.URL.Path == setup.SecretsPath || r.URL.Path == setup.PlanPath
}

// Serve answers a request.
func (a *API) Serve(r *http.Request) (arm.Response, error) {
	hash := sha256.Sum256([]byte(arm.BearerToken(r)))
	switch agent := a.AgentWithToken(hash[:]); {
	case agent == nil:
		return arm.Response{}, arm.Refuse(http.StatusUnauthorized, "AuthenticationFailed", "", `send an agent's token as "Authorization: Bearer TOKEN"`)
	case r.Method == http.MethodGet && r.URL.Path == setup.SecretsPath:
		return a.secrets(r, agent)
	case r.Method == http.MethodPut && r.URL.Path == setup.PlanPath:
		return a.plan(r, agent)
	}
	return arm.Response{}, arm.Refuse(http.StatusMethodNotAllowed, "MethodNotAllowed", "", "use GET %s or PUT %s", setup.SecretsPath, setup.PlanPath)
}

func (a *API) secrets(r *http.Request, agent *crds.RDEAgent) (arm.Response, error) {
	names, err := a.Workspaces.SecretsOf(r.Context(), agent)
	if err != nil {
		return arm.Response{}, err
	}
	values, err := a.Secrets.Values(r.Context(), agent.Spec.Owner, names)
	if len(values) > 0 {
		a.Audit.Info("secrets given to a workspace", "rdeagent", agent.Namespace+"/"+agent.Name, "owner", agent.Spec.Owner, "names", slices.Sorted(maps.Keys(values)))
	}
	return arm.OK(values), err
}

func (a *API) plan(r *http.Request, agent *crds.RDEAgent) (arm.Response, error) {
	body, err := arm.ReadBody(r, setup.MaxPlan)
	if err != nil {
		return arm.Response{}, err
	}
	// Unknown fields pass, because the workspace's program may be newer than this replica.
	var plan setup.Plan
	if err := json.Unmarshal(body, &plan); err != nil {
		return arm.Response{}, arm.InvalidContent([]restapi.Error{arm.Detail("", err.Error())})
	}
	return arm.NoContent(), a.Workspaces.ReceivePlan(r.Context(), agent, plan)
}
