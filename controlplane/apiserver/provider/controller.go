package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warren-rde/warren/controlplane/apiserver/arm"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/corepb"
)

// This file calls the controller, and distrusts what comes back.

func (p *Provider) controllerFailed(err error) error {
	return arm.Unavailable("the controller of %s is not working: %.500s", p.Namespace, status.Convert(err).Message())
}

// refusal is a controller's error as users get it.
func refusal(e *corepb.Error) *api.Error {
	return arm.Refuse(http.StatusBadRequest, fmt.Sprintf("%.63s", cmp.Or(e.GetCode(), arm.CodeInvalidContent)),
		fmt.Sprintf("%.256s", e.GetTarget()), "%.2000s", cmp.Or(e.GetMessage(), "the controller gave no reason"))
}

// gaveUp is for an operation that failed through no fault of its user's. Its
// status is one that clients do not take as a reason to repeat a request.
func gaveUp(code, format string, args ...any) *api.Error {
	return arm.Refuse(http.StatusFailedDependency, code, "", format, args...)
}

// fromController decodes an object that the controller made.
func fromController(text string) (object, *api.Error) {
	decoded, err := decodeObject([]byte(text))
	if err != nil || len(text) > maxDocument {
		return nil, gaveUp("InvalidControllerResponse", "the controller's answer is not a JSON object of at most %d KiB", maxDocument>>10)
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
	answer, err := p.controller.Convert(ctx, &corepb.ConvertRequest{Resource: p.forController(r), ToVersion: version})
	if err != nil {
		return nil, p.controllerFailed(p.noteFailure(err))
	} else if answer.GetError() != nil {
		return nil, refusal(answer.GetError())
	}
	properties, wrong := fromController(answer.GetProperties())
	if wrong != nil {
		return nil, wrong
	}
	converted := *r
	converted.APIVersion, converted.Properties = version, encode(properties)
	return &converted, nil
}

// validate takes records in the version that is stored.
func (p *Provider) validate(ctx context.Context, verb corepb.Verb, r, previous *record) error {
	request := &corepb.ValidateRequest{Verb: verb, Resource: p.forController(r)}
	if previous.exists() {
		request.Previous = p.forController(previous)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	answer, err := p.controller.Validate(ctx, request)
	if err != nil && status.Code(err) != codes.Unimplemented {
		return p.controllerFailed(p.noteFailure(err))
	}
	var details []api.Error
	for _, e := range answer.GetErrors() {
		details = append(details, *refusal(e))
	}
	return arm.InvalidContent(details)
}

// An outcome is how a call of Handle ended for good.
type outcome struct {
	patch   object
	result  json.RawMessage
	failure *api.Error
}

// handle fails if the call may be worth repeating.
func (p *Provider) handle(ctx context.Context, request *corepb.HandleRequest, progress func(*corepb.HandleResponse)) (outcome, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var o outcome
	stream, err := p.controller.Handle(ctx, request)
	for err == nil && o.failure == nil {
		var said *corepb.HandleResponse
		if said, err = stream.Recv(); said.GetError() != nil {
			o.failure = refusal(said.GetError())
		}
		if said.GetProperties() != "" && o.failure == nil {
			o.patch, o.failure = fromController(said.GetProperties())
		}
		if said.GetResult() != "" && o.failure == nil {
			var result object
			result, o.failure = fromController(said.GetResult())
			o.result = encode(result)
		}
		if said.GetProgress() != "" || said.GetPercentComplete() != 0 {
			progress(said)
		}
	}
	if err == nil || errors.Is(err, io.EOF) {
		return o, nil
	}
	return o, p.noteFailure(err)
}
