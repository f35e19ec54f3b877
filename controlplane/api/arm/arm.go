// Package arm has the parts of the Azure Resource Manager contract that all of
// the API's handlers share: paths, queries, conditions, links and errors.
package arm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/internal/restapi"
)

// A Response is what a handler answers.
type Response struct {
	Status int
	// Header's empty values are left out.
	Header map[string]string
	// Body is sent as JSON unless it is nil.
	Body any
	// Stream, if set, takes the place of all that.
	Stream http.HandlerFunc
}

// OK returns a response with a body.
func OK(body any) Response { return Response{Status: http.StatusOK, Body: body} }

// NoContent returns a response without one.
func NoContent() Response { return Response{Status: http.StatusNoContent} }

// Written returns the response to a PUT or PATCH. The ETag is empty if nothing is stored.
func Written(change restapi.Change, etag string, body any) Response {
	response := Response{Status: http.StatusOK, Header: map[string]string{"ETag": etag, restapi.ChangeHeader: string(change)}, Body: body}
	if change == restapi.Created {
		response.Status = http.StatusCreated
	}
	return response
}

func (r Response) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if r.Stream != nil {
		r.Stream(w, request)
		return
	}
	for name, value := range r.Header {
		if value != "" {
			w.Header().Set(name, value)
		}
	}
	if r.Body == nil {
		w.WriteHeader(r.Status)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(r.Status)
	_ = json.NewEncoder(w).Encode(r.Body) // It fails only if the client has gone.
}

// Failure returns the contract's response for a refusal.
func Failure(refusal *restapi.Error) Response {
	result := Response{Status: refusal.Status, Body: restapi.ErrorResponse{Error: refusal}}
	switch refusal.Status {
	case http.StatusUnauthorized:
		result.Header = map[string]string{"WWW-Authenticate": `Bearer realm="warren"`}
	case http.StatusServiceUnavailable, http.StatusTooManyRequests:
		result.Header = map[string]string{"Retry-After": "1"}
	}
	return result
}

const (
	// CodeInvalidContent is for anything wrong in a body.
	CodeInvalidContent = "InvalidRequestContent"
	maxDetails         = 100
)

// Refuse returns an error for the client. The target is the field at fault, if any.
func Refuse(status int, code, target, format string, args ...any) *restapi.Error {
	return &restapi.Error{Status: status, Code: code, Target: target, Message: fmt.Sprintf(format, args...)}
}

// Unavailable is Refuse for a fault that may be temporary.
func Unavailable(format string, args ...any) *restapi.Error {
	return Refuse(http.StatusServiceUnavailable, "ServiceUnavailable", "", format, args...)
}

// NotAdministrator refuses a user what only an administrator may do.
func NotAdministrator(user string) error {
	return Refuse(http.StatusForbidden, "AuthorizationFailed", "", "only an administrator can do this, and the token of %q is not an administrator's", user)
}

// BadParameter refuses a query.
func BadParameter(name, format string, args ...any) error {
	return Refuse(http.StatusBadRequest, "InvalidQueryParameter", name, format, args...)
}

// Detail is one fault for InvalidContent.
func Detail(target, reason string) restapi.Error {
	return restapi.Error{Code: CodeInvalidContent, Target: target, Message: reason}
}

// InvalidFields is InvalidContent for fields whose paths start below prefix.
func InvalidFields(prefix string, errs field.ErrorList) error {
	var details []restapi.Error
	for _, err := range errs {
		details = append(details, Detail(prefix+err.Field, err.ErrorBody()))
	}
	return InvalidContent(details)
}

// InvalidContent refuses a body, with the first detail's code. It returns nil if there are none.
func InvalidContent(details []restapi.Error) error {
	if len(details) == 0 {
		return nil
	}
	first := details[0]
	err := Refuse(http.StatusBadRequest, first.Code, first.Target, "%s", first.Message)
	if first.Code == CodeInvalidContent || first.Target != "" {
		err.Message = cmp.Or(first.Target, "the body") + ": " + first.Message
	}
	if len(details) > 1 {
		err.Message += fmt.Sprintf(" (and %d more)", len(details)-1)
	}
	err.Details = details[:min(len(details), maxDetails)]
	return err
}
