package rdeagents

import (
	"cmp"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

// volumes lists or deletes the volumes that outlast an RDEAgent. They are found by its name and its
// owner, so this also works once it is gone. The name of a workspace stands for its RDEAgent.
func (a *API) volumes(r *provider.Request) (arm.Response, error) {
	owner := cmp.Or(r.Query["owner"], r.User)
	if owner != r.User && !r.Admin {
		return arm.Response{}, arm.NotAdministrator(r.User)
	}
	deleting := r.Method == http.MethodDelete
	for _, name := range []string{r.Name, restapi.WorkspaceAgentName(owner, r.Name)} {
		agent, _, err := a.loadNamed(r, name)
		switch exists := agent != nil && agent.Spec.Owner == owner; {
		case err != nil:
			return arm.Response{}, err
		case exists && deleting:
			return arm.Response{}, arm.Refuse(http.StatusConflict, "WrongState", "", "RDEAgent %s still uses its volumes; delete it first", nameOf(r))
		case !exists:
			agent = &crds.RDEAgent{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: name}, Spec: crds.RDEAgentSpec{Owner: owner}}
		}
		names, err := a.Runtime.Volumes(r.Context(), agent)
		if err == nil && len(names) > 0 && deleting {
			a.Audit.Write(r, "deleting volumes", "rdeagent", r.Namespace+"/"+name, "owner", owner, "volumes", names)
			err = a.Runtime.DeleteVolumes(r.Context(), agent)
		}
		if err != nil {
			return arm.Response{}, arm.Refuse(http.StatusFailedDependency, "RuntimeFailed", "", "the volumes of %s: %v", nameOf(r), err)
		}
		// A stored RDEAgent has a UID.
		if len(names) > 0 || agent.UID != "" {
			return arm.OK(restapi.Page[string]{Value: append([]string{}, names...)}), nil
		}
	}
	return arm.OK(restapi.Page[string]{Value: []string{}}), nil
}
