package apiserver

import (
	"errors"
	"net/http"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/controlplane/apiserver/arm"
	"github.com/warren-rde/warren/controlplane/auth/accounts"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
)

func (s *Server) signOut(r *request) (arm.Response, error) {
	if err := r.decode(&struct{}{}); err != nil {
		return arm.Response{}, err
	}
	revision, err := s.Authority.EndLogin(r.Context(), r.caller)
	if err != nil {
		return arm.Response{}, err
	}
	s.wrote(r, revision, "signed out", "id", r.caller.ID)
	return arm.Response{Status: http.StatusNoContent}, nil
}

// offboard shuts every way in that a user has. Each step can be repeated, so after
// a failure the whole is.
func (s *Server) offboard(r *request) (arm.Response, error) {
	var body api.OffboardRequest
	if err := r.decode(&body); err != nil {
		return arm.Response{}, err
	}
	ctx, user, path := r.Context(), body.User, field.NewPath("user")
	errs := crds.ValidateUser(path, user)
	if user == r.caller.User || user == api.BuiltInAdministrator {
		errs = append(errs, field.Invalid(path, user, "must be neither you nor the installation's own administrator"))
	}
	if err := arm.InvalidFields("", errs); err != nil {
		return arm.Response{}, err
	}
	known, err := accounts.Offboard(ctx, s.Records, user)
	if err != nil {
		return arm.Response{}, err
	}
	revision, err := s.Authority.RevokeUserTokens(ctx, user)
	if err != nil {
		return arm.Response{}, err
	}
	s.wrote(r, revision, "user offboarded", "user", user)

	answer := api.Offboarded{Stopped: []string{}, Known: known}
	for after := ""; ; {
		agents, next, err := s.Store.ListRDEAgents(ctx, "", after, arm.MaxPage)
		if err != nil {
			return arm.Response{}, err
		}
		for _, agent := range agents {
			if agent.Spec.Owner != user {
				continue
			}
			if err := s.shutDown(r, agent); err != nil && !errors.Is(err, store.ErrNotFound) {
				return arm.Response{}, err
			}
			answer.Stopped = append(answer.Stopped, agent.Namespace+"/"+agent.Name)
		}
		if after = next; after == "" {
			return arm.Response{Status: http.StatusOK, Body: answer}, s.removeSSHKeys(ctx, user)
		}
	}
}

// shutDown stops a workload, as its public ports ask for no token, and revokes its agent's.
func (s *Server) shutDown(r *request, agent *crds.RDEAgent) (err error) {
	for !agent.Spec.Suspended {
		var revision int64
		if revision, err = s.setSuspended(r, agent, true); err == nil {
			s.wrote(r, revision, "RDEAgent stopped", "rdeagent", agent.Namespace+"/"+agent.Name)
			break
		} else if !errors.Is(err, store.ErrConflict) {
			return err
		}
		if agent, err = s.Store.GetRDEAgent(r.Context(), agent.Namespace, agent.Name); err != nil {
			return err
		}
	}
	_, err = s.Authority.RevokeAgentTokens(r.Context(), agent)
	return err
}

func (s *Server) reinstate(r *request) (arm.Response, error) {
	var body api.ReinstateRequest
	if err := r.decode(&body); err != nil {
		return arm.Response{}, err
	}
	if err := arm.InvalidFields("", crds.ValidateUser(field.NewPath("user"), body.User)); err != nil {
		return arm.Response{}, err
	}
	if err := accounts.Reinstate(r.Context(), s.Records, body.User, body.Rebind); err != nil {
		return arm.Response{}, err
	}
	s.audit(r, "user reinstated", "user", body.User, "rebind", body.Rebind)
	if body.Rebind { // Whoever had the name must not share it with the next.
		revision, err := s.Authority.RevokeUserTokens(r.Context(), body.User)
		if err != nil {
			return arm.Response{}, err
		}
		s.wrote(r, revision, "user tokens revoked", "user", body.User)
		if err := s.removeSSHKeys(r.Context(), body.User); err != nil {
			return arm.Response{}, err
		}
	}
	return arm.Response{Status: http.StatusNoContent}, nil
}
