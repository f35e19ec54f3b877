package provider

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/warren-rde/warren/controlplane/apiserver/arm"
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

func (p *Provider) act(r *request) (arm.Response, error) {
	action := r.kind.action(r.path["action"])
	if action == nil {
		return arm.Response{}, arm.Refuse(http.StatusNotFound, "PathNotFound", "", "%s has no action %.63q", r.kind.GetName(), r.path["action"])
	}
	body, err := arm.ReadBody(r.Request, maxDocument)
	if err != nil {
		return arm.Response{}, err
	}
	input, err := decodeObject(body)
	if err == nil {
		err = check(r.kind.inputSchema(r.query.Version(), action.GetName()), input, "")
	}
	if err != nil {
		return arm.Response{}, err
	}

	var target *record
	op := &operation{Verb: corepb.Verb_VERB_ACTION, By: r.User, Action: action.GetName(), Input: encode(input), InputVersion: r.query.Version()}
	err = store.Update(r.Context(), p.Store, r.address.key(), rewrite(func(stored *record) (bool, error) {
		if target = stored; !stored.exists() {
			return false, r.notFound()
		}
		if err := arm.CheckConditions(r.Request, r.what(), stored.etag()); err != nil {
			return false, err
		}
		if err := admit(stored); err != nil || !action.GetLongRunning() {
			return false, err
		}
		return true, p.carryOut(r.Context(), r.kind, r.address, stored, op)
	}).edit)
	if err != nil {
		return arm.Response{}, err
	}
	if action.GetLongRunning() {
		return p.accepted(r, op), nil
	}
	return p.actAtOnce(r, target, op)
}

func (p *Provider) actAtOnce(r *request, target *record, op *operation) (arm.Response, error) {
	target, err := p.convert(r.Context(), target, r.kind.stored())
	if err != nil {
		return arm.Response{}, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), callTimeout)
	defer cancel()
	o, err := p.handle(ctx, op.request(p.forController(target), 1), func(*corepb.HandleResponse) {})
	switch {
	case err != nil:
		return arm.Response{}, p.controllerFailed(err)
	case o.failure != nil:
		return arm.Response{}, o.failure
	}
	return resultResponse(o.result), nil
}

func resultResponse(result json.RawMessage) arm.Response {
	if len(result) == 0 {
		return arm.Response{Status: http.StatusNoContent}
	}
	return arm.Response{Status: http.StatusOK, Body: result}
}
