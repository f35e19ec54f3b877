package rdeagents

import (
	"errors"
	"net/http"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/sleep/workloads/scaler"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

// rebuild gives a workload a new container, and its first one if somebody has run its agent by hand until now.
func (a *API) rebuild(r *provider.Request, agent *crds.RDEAgent) (arm.Response, error) {
	err := a.requestRebuild(r, agent)
	for errors.Is(err, store.ErrConflict) {
		if agent, err = a.findVisible(r); err == nil {
			err = a.requestRebuild(r, agent)
		}
	}
	if refused, ok := errors.AsType[*store.Refusal](err); ok {
		return arm.Response{}, arm.Refuse(http.StatusConflict, "WrongState", "", "RDEAgent %s cannot be rebuilt: %v", nameOf(r), refused)
	} else if err != nil {
		return arm.Response{}, err
	}
	a.Audit.Write(r, "RDEAgent rebuilt", "rdeagent", nameOf(r))

	switch traits := a.Runtime.Traits(agent); {
	case agent.Status.Phase == crds.PhaseSleeping:
		if err = a.Scaler.Wake(r.Context(), agent); errors.As(err, new(scaler.Conflict)) {
			err = nil // It gets its container when it next starts.
		}
	case traits.Managed && !traits.KeepsContainer && agent.Spec.Setup == nil:
		// Nothing in such a pod follows the annotation, and every restart makes a new one.
		err = runtimeError(r, a.Runtime.Restart(r.Context(), agent))
	}
	return arm.NoContent(), err
}

func (a *API) requestRebuild(r *provider.Request, old *crds.RDEAgent) error {
	if err := a.authorizeStart(r, old); err != nil {
		return err
	} else if old.Spec.Suspended {
		return &store.Refusal{Message: `it is stopped; use "warren start"`}
	}
	// The outside agent would otherwise compete with the container's.
	retireOutsideAgent := func() (err error) {
		if !a.Runtime.Traits(old).Managed {
			_, err = a.Authority.RevokeAgentTokens(r.Context(), old)
		}
		return err
	}
	if _, ok := restapi.OriginOf(old); ok {
		return a.Workspaces.Rebuild(r.Context(), old, retireOutsideAgent)
	}

	agent := old.DeepCopy()
	if agent.Spec.WorkloadContainer == nil {
		return &store.Refusal{Message: "it has no workloadContainer"}
	} else if err := runtime.Adopt(r.Context(), a.Runtime, agent); err != nil {
		return &store.Refusal{Message: err.Error()}
	} else if errs := runtime.Refusals(a.Runtime, agent); len(errs) > 0 {
		return &store.Refusal{Message: errs.ToAggregate().Error()}
	}
	runtime.RequestRebuild(agent)
	if err := retireOutsideAgent(); err != nil {
		return err
	}
	_, revision, err := a.Store.PutRDEAgent(r.Context(), agent, old)
	if err == nil {
		a.Settle(r.Context(), revision)
	}
	return err
}
