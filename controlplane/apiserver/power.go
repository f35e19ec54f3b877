package apiserver

import (
	"context"
	"errors"
	"net/http"

	"github.com/warren-rde/warren/controlplane/apiserver/arm"
	"github.com/warren-rde/warren/controlplane/sleep/workloads/scaler"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
)

// A Scaler acts on users' requests, or fails with a Conflict.
type Scaler interface {
	// Wake returns once the workload is waking or awake.
	Wake(context.Context, *crds.RDEAgent) error
	// Sleep returns once it is asleep.
	Sleep(context.Context, *crds.RDEAgent) error
}

func (s *Server) wake(r *request) (arm.Response, error) {
	return s.scale(r, "wake", func(ctx context.Context, agent *crds.RDEAgent) error {
		if err := s.mayStart(r, agent); err != nil {
			return err
		}
		if agent.Spec.Suspended {
			return scaler.Conflict(`it is stopped; use "warren start"`)
		}
		return s.Scaler.Wake(ctx, agent)
	})
}

func (s *Server) sleep(r *request) (arm.Response, error) {
	return s.scale(r, "sleep", func(ctx context.Context, agent *crds.RDEAgent) error {
		if agent.Spec.Suspended {
			return scaler.Conflict("it is stopped already")
		}
		return s.Scaler.Sleep(ctx, agent)
	})
}

func (s *Server) scale(r *request, verb string, do func(context.Context, *crds.RDEAgent) error) (arm.Response, error) {
	agent, err := s.actionTarget(r)
	if err != nil {
		return arm.Response{}, err
	}
	s.audit(r, "RDEAgent asked to "+verb, "rdeagent", r.resource())
	err = do(r.Context(), agent)
	if conflict, ok := errors.AsType[scaler.Conflict](err); ok {
		err = arm.Refuse(http.StatusConflict, "WrongState", "", "RDEAgent %s cannot %s: %v", r.resource(), verb, conflict)
	}
	return arm.Response{Status: http.StatusNoContent}, err
}

func (s *Server) stop(r *request) (arm.Response, error) {
	return s.suspend(r, true, "RDEAgent stopped")
}
func (s *Server) start(r *request) (arm.Response, error) {
	return s.suspend(r, false, "RDEAgent started")
}

// suspend sets spec.suspended, which is the one part of a spec that owners may change.
func (s *Server) suspend(r *request, suspended bool, done string) (arm.Response, error) {
	old, err := s.actionTarget(r)
	for ; err == nil && old.Spec.Suspended != suspended; old, err = s.visible(r) {
		revision, err := s.setSuspended(r, old, suspended)
		if err == nil {
			s.wrote(r, revision, done, "rdeagent", r.resource())
		}
		if !errors.Is(err, store.ErrConflict) {
			return arm.Response{Status: http.StatusNoContent}, err
		}
	}
	return arm.Response{Status: http.StatusNoContent}, err
}

func (s *Server) setSuspended(r *request, old *crds.RDEAgent, suspended bool) (revision int64, err error) {
	ctx := r.Context()
	if !suspended {
		if err := s.mayStart(r, old); err != nil {
			return 0, err
		}
		if old, err = s.builtin.controller.Refresh(ctx, old); err != nil {
			return 0, err
		}
	}
	agent := old.DeepCopy()
	agent.Spec.Suspended = suspended
	_, revision, err = s.Store.PutRDEAgent(ctx, agent, old)
	return revision, err
}
