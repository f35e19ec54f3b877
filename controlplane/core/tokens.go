package core

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/controlplane/internal/store"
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
func (s *server) actionTarget(r *request) (*crds.RDEAgent, error) {
	if err := r.decode(&struct{}{}); err != nil {
		return nil, err
	}
	return s.visible(r)
}

func (s *server) createAgentToken(r *request) (response, error) {
	agent, err := s.actionTarget(r)
	if err != nil {
		return response{}, err
	}
	token, revision, err := s.Authority.IssueAgentToken(r.Context(), agent)
	if errors.Is(err, store.ErrNotFound) {
		return response{}, notFound(r)
	} else if err != nil {
		return response{}, err
	}
	s.wrote(r, revision, "agent token created", "rdeagent", r.resource())
	return response{status: http.StatusOK, body: api.Token{Token: token}}, nil
}

func (s *server) revokeAgentTokens(r *request) (response, error) {
	agent, err := s.actionTarget(r)
	if err != nil {
		return response{}, err
	}
	revision, err := s.Authority.RevokeAgentTokens(r.Context(), agent)
	if errors.Is(err, store.ErrNotFound) {
		return response{}, notFound(r)
	} else if err != nil {
		return response{}, err
	}
	s.wrote(r, revision, "agent tokens revoked", "rdeagent", r.resource())
	return response{status: http.StatusNoContent}, nil
}

func (s *server) createUserToken(r *request) (response, error) {
	var body api.UserTokenRequest
	if err := r.decode(&body); err != nil {
		return response{}, err
	}
	lifetime, errs := checkLifetime(body.LifetimeSeconds, defaultLifetime)
	errs = append(crds.ValidateUser(field.NewPath("user"), body.User), errs...)
	if err := invalidFields("", errs); err != nil {
		return response{}, err
	}

	token, claims, err := s.Authority.IssueUserToken(r.Context(), body.User, body.Admin, lifetime)
	if err != nil {
		return response{}, err
	}
	s.audit(r, "user token created", "user", claims.User, "admin", claims.Admin, "id", claims.ID, "expires", claims.Expires)
	return response{status: http.StatusOK, body: api.Token{Token: token, Expires: claims.Expires.UTC()}}, nil
}

func (s *server) revokeUserTokens(r *request) (response, error) {
	var body api.RevokeUserTokensRequest
	if err := r.decode(&body); err != nil {
		return response{}, err
	}
	if err := invalidFields("", crds.ValidateUser(field.NewPath("user"), body.User)); err != nil {
		return response{}, err
	}
	revision, err := s.Authority.RevokeUserTokens(r.Context(), body.User)
	if err != nil {
		return response{}, err
	}
	s.wrote(r, revision, "user tokens revoked", "user", body.User)
	return response{status: http.StatusNoContent}, nil
}

func (s *server) revokeToken(r *request) (response, error) {
	var body api.RevokeTokenRequest
	if err := r.decode(&body); err != nil {
		return response{}, err
	}
	if strings.TrimSpace(body.Token) == "" {
		return response{}, invalidFields("", field.ErrorList{field.Required(field.NewPath("token"), "")})
	}
	revision, err := s.Authority.RevokeToken(r.Context(), body.Token)
	if err != nil {
		return response{}, err
	}
	s.wrote(r, revision, "token revoked")
	return response{status: http.StatusNoContent}, nil
}
