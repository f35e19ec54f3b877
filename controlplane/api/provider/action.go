package provider

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/internal/corepb"
)

// inputSchema takes only an empty object if the document has none for an action.
func (t *resourceType) inputSchema(version, action string) *openapi3.Schema {
	if given := t.schemas[version][action]; given != nil {
		return given.Value
	}
	return openapi3.NewObjectSchema().WithoutAdditionalProperties()
}

func (c collection) runAction(r *Request) (arm.Response, error) {
	action := c.kind.action(r.Params["action"])
	if action == nil {
		return arm.Response{}, arm.Refuse(http.StatusNotFound, "PathNotFound", "", "%s has no action %.63q", c.kind.GetName(), r.Params["action"])
	}
	body, err := arm.ReadBody(r.Request, maxDocument)
	if err != nil {
		return arm.Response{}, err
	}
	input, err := decodeObject(body)
	if err == nil {
		err = checkSchema(c.kind.inputSchema(r.Query.Version(), action.GetName()), input, "")
	}
	if err != nil {
		return arm.Response{}, err
	}

	return c.asType().write(r, func(t target, _ bool) (arm.Response, error) {
		if err := checkWritable(t.record); err != nil {
			return arm.Response{}, err
		}
		op := &operation{Verb: corepb.Verb_VERB_ACTION, By: r.User, Action: action.GetName(), Input: encode(input), InputVersion: r.Query.Version()}
		if !action.GetLongRunning() {
			return c.runSynchronously(r, t.record, op)
		}
		err := c.commit(r.Context(), t, t.record, op)
		return c.accepted(r, op), err
	})
}

func (c collection) runSynchronously(r *Request, resource *record, op *operation) (arm.Response, error) {
	resource, err := c.convert(r.Context(), resource, c.kind.storedVersion())
	if err != nil {
		return arm.Response{}, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), callTimeout)
	defer cancel()
	o, err := c.handle(ctx, op.request(c.forController(resource), 1), func(*corepb.HandleResponse) {})
	switch {
	case err != nil:
		return arm.Response{}, c.controllerFailed(err)
	case o.failure != nil:
		return arm.Response{}, o.failure
	}
	return resultResponse(o.result), nil
}

func resultResponse(result json.RawMessage) arm.Response {
	if len(result) == 0 {
		return arm.NoContent()
	}
	return arm.OK(result)
}
