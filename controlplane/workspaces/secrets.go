package workspaces

import (
	"context"
	"encoding/json"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/internal/restapi"
)

// SecretsOf names the owner's secrets that an RDEAgent may have. It asks the workspace and not the
// RDEAgent, because whoever can write an RDEAgent can give it any owner.
func (c *Controller) SecretsOf(ctx context.Context, agent *crds.RDEAgent) ([]string, error) {
	origin, ok := restapi.OriginOf(agent)
	if !ok || agent.Spec.Setup == nil || agent.Name != restapi.WorkspaceAgentName(agent.Spec.Owner, agent.Spec.Alias) {
		return nil, nil
	}
	var workspace restapi.Workspace
	filter := &corepb.ListResourcesRequest{Type: restapi.WorkspaceType, Team: origin.Team, Owner: agent.Spec.Owner, Group: agent.Namespace, Name: agent.Spec.Alias}
	err := c.Core.EachResource(ctx, filter, func(r *corepb.Resource) error {
		if r.GetOwner() != agent.Spec.Owner {
			return nil
		}
		return json.Unmarshal([]byte(r.GetProperties()), &workspace)
	})
	return workspace.Secrets, err
}
