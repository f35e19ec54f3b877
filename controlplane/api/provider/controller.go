package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/internal/restapi"
)

// A Controller has a provider's own logic. Its methods are those of corepb.ControllerService,
// and the provider checks all that they return. A status of Unavailable says that the controller
// is down, and Unimplemented from Validate or Notify that it has nothing to do.
type Controller interface {
	Describe(context.Context) (*corepb.DescribeResponse, error)
	Convert(context.Context, *corepb.ConvertRequest) (*corepb.ConvertResponse, error)
	Validate(context.Context, *corepb.ValidateRequest) (*corepb.ValidateResponse, error)
	// Handle passes its responses to send, one at a time, and returns if that fails.
	Handle(ctx context.Context, request *corepb.HandleRequest, send func(*corepb.HandleResponse) error) error
	Notify(context.Context, *corepb.NotifyRequest) error
	RunJob(context.Context, *corepb.RunJobRequest) (*corepb.RunJobResponse, error)
}

func (p *Provider) controllerFailed(err error) error {
	return arm.Unavailable("the controller of %s is not working: %.500s", p.Namespace, status.Convert(err).Message())
}

// controllerError returns a controller's error as users get it.
func controllerError(e *corepb.Error) *restapi.Error {
	return arm.Refuse(http.StatusBadRequest, fmt.Sprintf("%.63s", cmp.Or(e.GetCode(), arm.CodeInvalidContent)),
		fmt.Sprintf("%.256s", e.GetTarget()), "%.2000s", cmp.Or(e.GetMessage(), "the controller gave no reason"))
}

// dependencyFailure is for an operation that failed through no fault of its user's. Its
// status is one that clients do not take as a reason to repeat a request.
func dependencyFailure(code, format string, args ...any) *restapi.Error {
	return arm.Refuse(http.StatusFailedDependency, code, "", format, args...)
}

// decodeFromController decodes an object that the controller made.
func decodeFromController(text string) (object, *restapi.Error) {
	decoded, err := decodeObject([]byte(text))
	if err != nil || len(text) > maxDocument {
		return nil, dependencyFailure("InvalidControllerResponse", "the controller's answer is not a JSON object of at most %d KiB", maxDocument>>10)
	}
	return decoded, nil
}

// convert returns a copy of a record in another version, or the record itself if it has that.
func (p *Provider) convert(ctx context.Context, r *record, version string) (*record, error) {
	if r.APIVersion == version {
		return r, nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	answer, err := p.Controller.Convert(ctx, &corepb.ConvertRequest{Resource: p.forController(r), ToVersion: version})
	if err != nil {
		return nil, p.controllerFailed(p.checkDown(err))
	} else if answer.GetError() != nil {
		return nil, controllerError(answer.GetError())
	}
	properties, failure := decodeFromController(answer.GetProperties())
	if failure != nil {
		return nil, failure
	}
	converted := *r
	converted.APIVersion, converted.Properties = version, encode(properties)
	return &converted, nil
}

// validate asks the controller whether a write may go ahead. Both records are in the stored version.
func (p *Provider) validate(ctx context.Context, verb corepb.Verb, r, previous *record) error {
	request := &corepb.ValidateRequest{Verb: verb, Resource: p.forController(r)}
	if previous.exists() {
		request.Previous = p.forController(previous)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	answer, err := p.Controller.Validate(ctx, request)
	if err != nil && status.Code(err) != codes.Unimplemented {
		return p.controllerFailed(p.checkDown(err))
	}
	var details []restapi.Error
	for _, e := range answer.GetErrors() {
		details = append(details, *controllerError(e))
	}
	return arm.InvalidContent(details)
}

// An outcome is the final result of a call of Handle.
type outcome struct {
	patch   object
	result  json.RawMessage
	failure *restapi.Error
}

// handle calls the controller for an operation. It fails only if the call may be worth repeating.
func (p *Provider) handle(ctx context.Context, request *corepb.HandleRequest, progress func(*corepb.HandleResponse)) (outcome, error) {
	var o outcome
	err := p.Controller.Handle(ctx, request, func(response *corepb.HandleResponse) error {
		if response.GetError() != nil {
			o.failure = controllerError(response.GetError())
		}
		if response.GetProperties() != "" && o.failure == nil {
			o.patch, o.failure = decodeFromController(response.GetProperties())
		}
		if response.GetResult() != "" && o.failure == nil {
			var result object
			result, o.failure = decodeFromController(response.GetResult())
			o.result = encode(result)
		}
		if response.GetProgress() != "" || response.GetPercentComplete() != 0 {
			progress(response)
		}
		if o.failure != nil {
			return o.failure
		}
		return nil
	})
	if o.failure != nil {
		return o, nil
	}
	return o, p.checkDown(err)
}
