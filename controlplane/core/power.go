package core

import (
	"context"
	"errors"
	"net/http"

	"github.com/warren-rde/warren/controlplane/internal/store"
	"github.com/warren-rde/warren/crds"
)

// A Scaler acts on users' requests, or fails with a Conflict.
type Scaler interface {
	// Wake returns once the workload is waking or awake.
	Wake(context.Context, *crds.RDEAgent) error
	// Sleep returns once it is asleep.
	Sleep(context.Context, *crds.RDEAgent) error
}

// A Conflict says, of a workload, why it cannot do what was asked.
type Conflict string

func (c Conflict) Error() string { return string(c) }

func (s *server) wake(r *request) (response, error) {
	return s.scale(r, "wake", func(ctx context.Context, agent *crds.RDEAgent) error {
		if agent.Spec.Suspended {
			return Conflict(`it is stopped; use "warren start"`)
		}
		return s.Scaler.Wake(ctx, agent)
	})
}

func (s *server) sleep(r *request) (response, error) {
	return s.scale(r, "sleep", func(ctx context.Context, agent *crds.RDEAgent) error {
		if agent.Spec.Suspended {
			return Conflict("it is stopped already")
		}
		return s.Scaler.Sleep(ctx, agent)
	})
}

func (s *server) scale(r *request, verb string, do func(context.Context, *crds.RDEAgent) error) (response, error) {
	agent, err := s.actionTarget(r)
	if err != nil {
		return response{}, err
	}
	s.audit(r, "RDEAgent asked to "+verb, "rdeagent", r.resource())
	err = do(r.Context(), agent)
	if conflict, ok := errors.AsType[Conflict](err); ok {
		err = refuse(http.StatusConflict, "WrongState", "", "RDEAgent %s cannot %s: %v", r.resource(), verb, conflict)
	}
	return response{status: http.StatusNoContent}, err
}

func (s *server) stop(r *request) (response, error)  { return s.suspend(r, true, "RDEAgent stopped") }
func (s *server) start(r *request) (response, error) { return s.suspend(r, false, "RDEAgent started") }

// suspend sets spec.suspended, which is the one part of a spec that owners may change.
func (s *server) suspend(r *request, suspended bool, done string) (response, error) {
	old, err := s.actionTarget(r)
	for ; err == nil && old.Spec.Suspended != suspended; old, err = s.visible(r) {
		agent := old.DeepCopy()
		agent.Spec.Suspended = suspended
		_, revision, err := s.Store.PutRDEAgent(r.Context(), agent, old)
		if err == nil {
			s.wrote(r, revision, done, "rdeagent", r.resource())
		}
		if !errors.Is(err, store.ErrConflict) {
			return response{status: http.StatusNoContent}, err
		}
	}
	return response{status: http.StatusNoContent}, err
}
