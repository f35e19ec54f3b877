package api

import (
	"context"
	"errors"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/auth/accounts"
	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/usertoken"
)

// explaining has a handler's errors explained by explain, which knows more of them than a provider does.
func (s *Server) explaining(handle provider.Handler) provider.Handler {
	return func(r *provider.Request) (arm.Response, error) {
		response, err := handle(r)
		if err != nil {
			return response, s.explain(r.Request, err)
		}
		return response, nil
	}
}

// explain turns any error into one for a client.
func (s *Server) explain(r *http.Request, err error) *restapi.Error {
	refusal, known := errors.AsType[*restapi.Error](err)
	stated, isStated := errors.AsType[*store.Refusal](err)
	switch {
	case known:
	case isStated:
		refusal = arm.Refuse(http.StatusBadRequest, "RequestRefused", "", "%v", stated)
	case errors.Is(err, usertoken.ErrInvalid), errors.Is(err, usertoken.ErrRevoked):
		refusal = arm.Refuse(http.StatusUnauthorized, "InvalidAuthenticationToken", "", "%v", err)
	case errors.Is(err, usertoken.ErrExpired):
		refusal = arm.Refuse(http.StatusUnauthorized, "ExpiredAuthenticationToken", "", "%v", err)
	case errors.Is(err, identity.ErrTooManyTokens):
		refusal = arm.Refuse(http.StatusConflict, "TooManyTokens", "", "%v", err)
	case errors.Is(err, accounts.ErrOffboarded):
		refusal = arm.Refuse(http.StatusConflict, "UserOffboarded", "user", `%v; "warren reinstate NAME" undoes that`, err)
	case errors.Is(err, identity.ErrUnknownToken):
		refusal = arm.Refuse(http.StatusNotFound, "TokenNotFound", "token", "%v", err)
	case errors.Is(err, store.ErrUnavailable), status.Code(err) == codes.Unavailable,
		errors.Is(err, context.DeadlineExceeded), r.Context().Err() != nil:
		refusal = arm.Unavailable("the control plane cannot reach its store; try again")
	default:
		s.log.Error("an API request failed", "method", r.Method, "path", r.URL.Path, "error", err)
		refusal = arm.Refuse(http.StatusInternalServerError, "InternalServerError", "", "the control plane failed; its log says why")
	}
	return refusal
}
