package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/controlplane/identity"
	"github.com/warren-rde/warren/controlplane/internal/store"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/usertoken"
)

const (
	codeInvalidContent = "InvalidRequestContent"
	maxDetails         = 100
)

func refuse(status int, code, target, format string, args ...any) *api.Error {
	return &api.Error{Status: status, Code: code, Target: target, Message: fmt.Sprintf(format, args...)}
}

func badParameter(name, format string, args ...any) error {
	return refuse(http.StatusBadRequest, "InvalidQueryParameter", name, format, args...)
}

func notFound(r *request) error {
	return refuse(http.StatusNotFound, api.CodeNotFound, "", "RDEAgent %q not found in namespace %q", r.name, r.namespace)
}

func detail(target, reason string) api.Error {
	return api.Error{Code: codeInvalidContent, Target: target, Message: reason}
}

// invalidFields is invalidContent for fields whose paths start below prefix.
func invalidFields(prefix string, errs field.ErrorList) error {
	var details []api.Error
	for _, err := range errs {
		details = append(details, detail(prefix+err.Field, err.ErrorBody()))
	}
	return invalidContent(details)
}

// invalidContent returns nil if there are no details.
func invalidContent(details []api.Error) error {
	if len(details) == 0 {
		return nil
	}
	first := details[0]
	err := refuse(http.StatusBadRequest, codeInvalidContent, first.Target, "%s: %s", cmp.Or(first.Target, "the body"), first.Message)
	if len(details) > 1 {
		err.Message += fmt.Sprintf(" (and %d more)", len(details)-1)
	}
	err.Details = details[:min(len(details), maxDetails)]
	return err
}

// failure turns any error into the contract's error response.
func (s *server) failure(r *http.Request, err error) response {
	refusal, known := errors.AsType[*api.Error](err)
	stated, isStated := errors.AsType[*store.Refusal](err)
	switch {
	case known:
	case isStated:
		refusal = refuse(http.StatusBadRequest, "RequestRefused", "", "%v", stated)
	case errors.Is(err, usertoken.ErrInvalid), errors.Is(err, usertoken.ErrRevoked):
		refusal = refuse(http.StatusUnauthorized, "InvalidAuthenticationToken", "", "%v", err)
	case errors.Is(err, usertoken.ErrExpired):
		refusal = refuse(http.StatusUnauthorized, "ExpiredAuthenticationToken", "", "%v", err)
	case errors.Is(err, identity.ErrTooManyTokens):
		refusal = refuse(http.StatusConflict, "TooManyTokens", "", "%v", err)
	case errors.Is(err, identity.ErrUnknownToken):
		refusal = refuse(http.StatusNotFound, "TokenNotFound", "token", "%v", err)
	case errors.Is(err, store.ErrUnavailable), errors.Is(err, context.DeadlineExceeded), r.Context().Err() != nil:
		refusal = refuse(http.StatusServiceUnavailable, "ServiceUnavailable", "", "the control plane cannot reach its store; try again")
	default:
		s.Log.Error("an API request failed", "method", r.Method, "path", r.URL.Path, "error", err)
		refusal = refuse(http.StatusInternalServerError, "InternalServerError", "", "the control plane failed; its log says why")
	}

	result := response{status: refusal.Status, body: api.ErrorResponse{Error: refusal}}
	switch refusal.Status {
	case http.StatusUnauthorized:
		result.header = map[string]string{"WWW-Authenticate": `Bearer realm="warren"`}
	case http.StatusServiceUnavailable:
		result.header = map[string]string{"Retry-After": "1"}
	}
	return result
}
