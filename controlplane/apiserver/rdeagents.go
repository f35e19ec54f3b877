package apiserver

import (
	"errors"
	"net/http"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/controlplane/apiserver/arm"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
)

func (r *request) maySee(agent *crds.RDEAgent) bool {
	return r.caller.Admin || agent.Spec.Owner == r.caller.User
}

// lookUp returns the RDEAgent that the path names, or nil if there is none.
func (s *Server) lookUp(r *request) (*crds.RDEAgent, error) {
	agent, err := s.Store.GetRDEAgent(r.Context(), r.namespace, r.name)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	return agent, err
}

// visible is lookUp for when there must be one. Another user's RDEAgent is as
// absent as one that does not exist, so that names do not leak. The name of one of
// the caller's workspaces stands for its RDEAgent.
func (s *Server) visible(r *request) (*crds.RDEAgent, error) {
	for _, name := range []string{r.name, api.WorkspaceAgentName(r.caller.User, r.name)} {
		agent, err := s.Store.GetRDEAgent(r.Context(), r.namespace, name)
		if err == nil && r.maySee(agent) || err != nil && !errors.Is(err, store.ErrNotFound) {
			return agent, err
		} else if err == nil {
			s.auditRefusal(r.Request, r.caller, http.StatusForbidden)
		}
	}
	return nil, notFound(r)
}

func (s *Server) get(r *request) (arm.Response, error) {
	agent, err := s.visible(r)
	if err != nil {
		return arm.Response{}, err
	}
	return resourceResponse(agent, ""), nil
}

func resourceResponse(agent *crds.RDEAgent, change api.Change) arm.Response {
	return putResponse(change, api.ETag(agent), api.FromObject(agent))
}

func (s *Server) put(r *request) (arm.Response, error) {
	dryRun, err := r.query.Boolean("dryRun")
	if err != nil {
		return arm.Response{}, err
	}
	agent, saysSuspended, err := r.decodeRDEAgent()
	if err != nil {
		return arm.Response{}, err
	}
	for {
		old, err := s.lookUp(r)
		if err != nil {
			return arm.Response{}, err
		}
		if err := r.checkConditions(old); err != nil {
			return arm.Response{}, err
		}
		if !saysSuspended {
			agent.Spec.Suspended = old != nil && old.Spec.Suspended
		}
		change, err := compare(agent, old)
		switch {
		case err != nil:
			return arm.Response{}, err
		case change == api.Unchanged:
			return resourceResponse(old, change), nil
		case dryRun:
			err = s.Store.CheckRDEAgent(r.Context(), agent, old)
			if errors.Is(err, store.ErrConflict) {
				continue
			}
			return resourceResponse(agent, change), err
		}

		stored, revision, err := s.Store.PutRDEAgent(r.Context(), agent, old)
		if errors.Is(err, store.ErrConflict) {
			continue
		} else if err != nil {
			return arm.Response{}, err
		}
		s.wrote(r, revision, "RDEAgent "+string(change), "rdeagent", r.resource(), "owner", agent.Spec.Owner, "access", s.accessOf(agent))
		// By now it has its addresses. The write stands even if they cannot be read.
		if settled, _ := s.lookUp(r); settled != nil && settled.ResourceVersion == stored.ResourceVersion {
			stored = settled
		}
		return resourceResponse(stored, change), nil
	}
}

// decodeRDEAgent returns the valid RDEAgent, with defaults, that a PUT asks for, and
// whether that has spec.suspended.
func (r *request) decodeRDEAgent() (_ *crds.RDEAgent, saysSuspended bool, _ error) {
	var body api.RDEAgent
	data, err := r.read(&body)
	if err != nil {
		return nil, false, err
	}
	meta := body.Properties.Metadata
	agent := &crds.RDEAgent{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: r.name, Labels: meta.Labels, Annotations: meta.Annotations},
		Spec:       body.Properties.Spec,
	}
	agent.Default()
	errs := agent.Validate()
	if meta.Name != "" && meta.Name != r.name {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "name"), meta.Name, "must be absent, or the name in the URL"))
	}
	if meta.Namespace != "" && meta.Namespace != r.namespace {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "namespace"), meta.Namespace, "must be absent, or the resource group in the URL"))
	}
	return agent, api.SaysSuspended(data), arm.InvalidFields("properties.", errs)
}

// compare tells what storing agent in place of old, which may be nil, would do.
func compare(agent, old *crds.RDEAgent) (api.Change, error) {
	same := equality.Semantic.DeepEqual
	switch {
	case old == nil:
		return api.Created, nil
	case same(agent.Spec, old.Spec) && same(agent.Labels, old.Labels) && same(agent.Annotations, old.Annotations):
		return api.Unchanged, nil
	}
	return api.Configured, arm.InvalidFields("properties.", agent.ValidateUpdate(old))
}

func (s *Server) delete(r *request) (arm.Response, error) {
	dryRun, err := r.query.Boolean("dryRun")
	if err != nil {
		return arm.Response{}, err
	}
	for {
		old, err := s.lookUp(r)
		if old == nil {
			return arm.Response{Status: http.StatusNoContent}, err
		}
		if err := r.checkConditions(old); err != nil || dryRun {
			return arm.Response{Status: http.StatusOK}, err
		}
		revision, err := s.Store.DeleteRDEAgent(r.Context(), old)
		if errors.Is(err, store.ErrConflict) {
			continue
		} else if err != nil {
			return arm.Response{}, err
		}
		s.wrote(r, revision, "RDEAgent deleted", "rdeagent", r.resource())
		return arm.Response{Status: http.StatusOK}, nil
	}
}
