package provider

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/corepb"
)

// inputSchema takes only an empty object if the document has none for an action.
func (t *resourceType) inputSchema(version, action string) *openapi3.Schema {
	if given := t.schemas[version][action]; given != nil {
		return given.Value
	}
	return openapi3.NewObjectSchema().WithoutAdditionalProperties()
}

func (c collection) act(r *Request) (arm.Response, error) {
	a, _, err := c.locate(r)
	if err != nil {
		return arm.Response{}, err
	}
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
		err = check(c.kind.inputSchema(r.Query.Version(), action.GetName()), input, "")
	}
	if err != nil {
		return arm.Response{}, err
	}

	var resource *record
	op := &operation{Verb: corepb.Verb_VERB_ACTION, By: r.User, Action: action.GetName(), Input: encode(input), InputVersion: r.Query.Version()}
	err = store.Update(r.Context(), c.Store, a.key(), rewrite(func(stored *record) (bool, error) {
		resource = stored
		if !stored.exists() {
			return false, c.notFound(r)
		}
		if err := arm.CheckConditions(r.Request, c.label(r), stored.etag()); err != nil {
			return false, err
		}
		if err := checkWritable(stored); err != nil || !action.GetLongRunning() {
			return false, err
		}
		return true, c.startOperation(r.Context(), c.kind, a, stored, op)
	}).edit)
	if err != nil {
		return arm.Response{}, err
	}
	if action.GetLongRunning() {
		return c.accepted(r, op), nil
	}
	return c.actSynchronously(r, resource, op)
}

func (c collection) actSynchronously(r *Request, resource *record, op *operation) (arm.Response, error) {
	resource, err := c.convert(r.Context(), resource, c.kind.stored())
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
