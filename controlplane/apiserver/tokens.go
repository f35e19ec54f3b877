package apiserver

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/controlplane/apiserver/arm"
	"github.com/warren-rde/warren/controlplane/auth/accounts"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
)

// The lifetimes of user tokens, in seconds.
const (
	day             = 24 * 60 * 60
	defaultLifetime = 30 * day
	maxLifetime     = 3650 * day
)

// checkLifetime takes seconds.
func checkLifetime(given *int64, standard int64) (time.Duration, field.ErrorList) {
	if given == nil {
		given = &standard
	}
	if *given < 1 || *given > maxLifetime {
		return 0, field.ErrorList{field.Invalid(field.NewPath("lifetimeSeconds"), *given, fmt.Sprintf("must be between one second and %d days", maxLifetime/day))}
	}
	return time.Duration(*given) * time.Second, nil
}

// actionTarget returns the RDEAgent for an action that takes no parameters.
func (s *Server) actionTarget(r *request) (*crds.RDEAgent, error) {
	if err := r.decode(&struct{}{}); err != nil {
		return nil, err
	}
	return s.visible(r)
}

// tokenTarget lets the owner of a workspace that has no pod run its agent.
func (s *Server) tokenTarget(r *request) (*crds.RDEAgent, error) {
	agent, err := s.actionTarget(r)
	if r.caller.Admin || err != nil && !errors.As(err, new(*api.Error)) {
		return agent, err
	}
	if err == nil && agent.Spec.WorkloadContainer == nil {
		if _, isWorkspace := api.OriginOf(agent); isWorkspace {
			return agent, nil
		}
	}
	return nil, arm.NotAdministrator(r.caller.User)
}

func (s *Server) createAgentToken(r *request) (arm.Response, error) {
	agent, err := s.tokenTarget(r)
	if err == nil {
		err = s.mayStart(r, agent)
	}
	if err != nil {
		return arm.Response{}, err
	}
	token, revision, err := s.Authority.IssueAgentToken(r.Context(), agent)
	if errors.Is(err, store.ErrNotFound) {
		return arm.Response{}, notFound(r)
	} else if err != nil {
		return arm.Response{}, err
	}
	s.wrote(r, revision, "agent token created", "rdeagent", r.resource())
	return arm.Response{Status: http.StatusOK, Body: api.Token{Token: token}}, nil
}

func (s *Server) revokeAgentTokens(r *request) (arm.Response, error) {
	agent, err := s.tokenTarget(r)
	if err != nil {
		return arm.Response{}, err
	}
	revision, err := s.Authority.RevokeAgentTokens(r.Context(), agent)
	if errors.Is(err, store.ErrNotFound) {
		return arm.Response{}, notFound(r)
	} else if err != nil {
		return arm.Response{}, err
	}
	s.wrote(r, revision, "agent tokens revoked", "rdeagent", r.resource())
	return arm.Response{Status: http.StatusNoContent}, nil
}

func (s *Server) createUserToken(r *request) (arm.Response, error) {
	var body api.UserTokenRequest
	if err := r.decode(&body); err != nil {
		return arm.Response{}, err
	}
	lifetime, errs := checkLifetime(body.LifetimeSeconds, defaultLifetime)
	errs = append(crds.ValidateUser(field.NewPath("user"), body.User), errs...)
	if err := arm.InvalidFields("", errs); err != nil {
		return arm.Response{}, err
	}

	token, claims, err := s.Authority.IssueUserToken(r.Context(), body.User, body.Admin, lifetime)
	if err == nil {
		err = accounts.Check(r.Context(), s.Records, body.User)
	}
	if err != nil {
		return arm.Response{}, err
	}
	s.audit(r, "user token created", "user", claims.User, "admin", claims.Admin, "id", claims.ID, "expires", claims.Expires)
	return arm.Response{Status: http.StatusOK, Body: api.Token{Token: token, Expires: claims.Expires.UTC()}}, nil
}

func (s *Server) revokeUserTokens(r *request) (arm.Response, error) {
	var body api.RevokeUserTokensRequest
	if err := r.decode(&body); err != nil {
		return arm.Response{}, err
	}
	if err := arm.InvalidFields("", crds.ValidateUser(field.NewPath("user"), body.User)); err != nil {
		return arm.Response{}, err
	}
	revision, err := s.Authority.RevokeUserTokens(r.Context(), body.User)
	if err != nil {
		return arm.Response{}, err
	}
	s.wrote(r, revision, "user tokens revoked", "user", body.User)
	return arm.Response{Status: http.StatusNoContent}, nil
}

func (s *Server) revokeToken(r *request) (arm.Response, error) {
	var body api.RevokeTokenRequest
	if err := r.decode(&body); err != nil {
		return arm.Response{}, err
	}
	if strings.TrimSpace(body.Token) == "" {
		return arm.Response{}, arm.InvalidFields("", field.ErrorList{field.Required(field.NewPath("token"), "")})
	}
	revision, err := s.Authority.RevokeToken(r.Context(), body.Token)
	if err != nil {
		return arm.Response{}, err
	}
	if claims, _ := s.Authority.VerifyUserToken(r.Context(), strings.TrimSpace(body.Token)); claims != nil {
		s.wrote(r, revision, "token revoked", "user", claims.User, "id", claims.ID)
	} else {
		s.wrote(r, revision, "token revoked")
	}
	return arm.Response{Status: http.StatusNoContent}, nil
}
