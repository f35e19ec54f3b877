package provider

import (
	"bytes"
	"context"
	"crypto/rand"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/warren-rde/warren/controlplane/apiserver/arm"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/corepb"
)

// admit says why a resource takes no write just now.
func admit(stored *record) error {
	switch {
	case stored.busy():
		return arm.Refuse(http.StatusConflict, "AnotherOperationInProgress", "", "%s/%s is busy with another operation (%s); try again when that has ended", stored.Type, stored.Name, stored.State)
	case len(encode(stored.Events)) > maxBacklog:
		return arm.Refuse(http.StatusTooManyRequests, "TooManyRequests", "", "%s/%s is changing faster than its changes can be announced; try again", stored.Type, stored.Name)
	}
	return nil
}

// carryOut follows a change of a record that has been checked: it starts the
// operation, or if the type needs none completes the change.
func (p *Provider) carryOut(ctx context.Context, kind *resourceType, a address, r *record, op *operation) error {
	if err := p.archive(ctx, r.Operation); err != nil {
		return err
	}
	r.touch(op.By)
	if r.Operation = nil; op.Verb != corepb.Verb_VERB_ACTION && kind.GetMode() == corepb.Mode_MODE_UNSPECIFIED {
		p.conclude(r, op, outcome{})
		return nil
	}
	op.begin(a, r)
	r.Operation = op
	r.setState(op.activity())
	return nil
}

// put serves PATCH too.
func (p *Provider) put(r *request) (arm.Response, error) {
	dryRun, err := r.query.Boolean("dryRun")
	if err != nil {
		return arm.Response{}, err
	}
	body, err := arm.ReadBody(r.Request, maxDocument)
	if err != nil {
		return arm.Response{}, err
	}
	var result *record
	var change api.Change
	var wrote bool
	err = store.Update(r.Context(), p.Store, r.address.key(), rewrite(func(stored *record) (_ bool, err error) {
		if result, change, err = p.propose(r, stored, body); err != nil || result == stored || dryRun {
			wrote = false
			return false, err
		}
		wrote = true
		err = p.carryOut(r.Context(), r.kind, r.address, result, &operation{
			Verb: corepb.Verb_VERB_PUT, By: r.User, Creates: change == api.Created,
			unwatched: !slices.Contains(r.Watched, strings.ToLower(p.Namespace+"/"+r.kind.GetName())),
		})
		*stored = *result
		return true, err
	}).edit)
	if err != nil {
		return arm.Response{}, err
	}

	if wrote {
		if result, err = p.settle(r, result); err != nil {
			return arm.Response{}, err
		}
	}
	status := http.StatusOK
	if change == api.Created {
		status = http.StatusCreated
	}
	response, err := p.answer(r, status, result)
	if response.Header[api.ChangeHeader] = string(change); result.busy() {
		if r.Method == http.MethodPatch {
			response.Status = http.StatusAccepted
		}
		p.addPolling(&response, r, result.Operation)
	}
	return response, err
}

// propose returns the valid record, in the stored version, that a PUT or PATCH asks for.
// If there is nothing to do, that is stored itself.
func (p *Provider) propose(r *request, stored *record, body []byte) (*record, api.Change, error) {
	ctx, change := r.Context(), api.Configured
	if !stored.exists() && (r.Method == http.MethodPatch || r.address.slug != r.kind.slugOf(r.User)) {
		return nil, "", r.notFound()
	}
	if err := arm.CheckConditions(r.Request, r.what(), stored.etag()); err != nil {
		return nil, "", err
	}
	asked := &record{
		Type: r.kind.GetName(), Team: r.address.team, Group: r.address.group, UID: strings.ToLower(rand.Text()),
		APIVersion: r.query.Version(), State: api.Succeeded, Operation: stored.Operation, Events: stored.Events, Overtaken: stored.Overtaken,
	}
	previous := stored
	if stored.exists() {
		seen, err := p.convert(ctx, stored, r.query.Version())
		if err == nil {
			previous, err = p.convert(ctx, stored, r.kind.stored())
		}
		if err != nil {
			return nil, "", err
		}
		*asked = *seen
	} else if change = api.Created; !r.kind.GetShared() {
		asked.Owner = r.User
	}
	if err := r.fill(asked, body); err != nil {
		return nil, "", err
	}
	if err := admit(stored); err != nil {
		return nil, "", err
	}
	asked, err := p.convert(ctx, asked, r.kind.stored())
	if err != nil {
		return nil, "", err
	}
	if err := keepReadOnly(r.kind, asked, previous); err != nil {
		return nil, "", err
	}
	if stored.exists() && stored.State == api.Succeeded && asked.Name == stored.Name && asked.Location == stored.Location &&
		maps.Equal(asked.Tags, stored.Tags) && bytes.Equal(asked.Properties, previous.Properties) {
		// With a controller it is still an operation, which can mend what has drifted.
		if change = api.Unchanged; r.kind.GetMode() == corepb.Mode_MODE_UNSPECIFIED {
			return stored, change, nil
		}
	}
	return asked, change, p.validate(ctx, corepb.Verb_VERB_PUT, asked, previous)
}

// fill applies a request's body to a record that is in the request's version.
func (r *request) fill(into *record, data []byte) error {
	body, err := decodeObject(data)
	if err == nil {
		err = check(envelope, body, "")
	}
	if err != nil {
		return err
	}
	properties, _ := body["properties"].(object)
	if r.Method == http.MethodPatch {
		old, err := decodeObject(into.Properties)
		if err != nil {
			return err
		}
		properties = merge(old, properties)
	} else {
		into.Name, into.Location, into.Tags = r.name, "", nil
	}
	if location, given := body["location"].(string); given {
		into.Location = location
	}
	if given, ok := body["tags"]; ok {
		tags, _ := given.(object) // It may be null.
		into.Tags = map[string]string{}
		for name, value := range tags {
			into.Tags[name], _ = value.(string)
		}
	}

	schema := r.kind.schemas[r.query.Version()][propertiesSchema].Value
	if properties == nil {
		properties = object{}
	}
	for _, name := range readOnly(schema) {
		delete(properties, name)
	}
	if err := check(schema, properties, "properties"); err != nil {
		return err
	}
	if into.Properties = encode(properties); len(into.Properties)+len(encode(into.Tags)) > maxDocument {
		return arm.TooLarge("the resource", maxDocument)
	}
	return nil
}

// keepReadOnly carries over what Handle has set. Both records are in the stored version.
func keepReadOnly(kind *resourceType, asked, previous *record) error {
	if !previous.exists() {
		return nil
	}
	properties, err := decodeObject(asked.Properties)
	if err != nil {
		return err
	}
	old, err := decodeObject(previous.Properties)
	for _, name := range readOnly(kind.schemas[kind.stored()][propertiesSchema].Value) {
		if value, ok := old[name]; ok {
			properties[name] = value
		}
	}
	asked.Properties = encode(properties)
	return err
}

func (p *Provider) delete(r *request) (arm.Response, error) {
	dryRun, err := r.query.Boolean("dryRun")
	if err != nil {
		return arm.Response{}, err
	}
	var existed bool
	result, err := p.startDeletion(r.Context(), r.kind, r.address, r.User, func(stored *record) (bool, error) {
		existed = true
		if err := arm.CheckConditions(r.Request, r.what(), stored.etag()); err != nil {
			return false, err
		}
		if err := admit(stored); err != nil {
			return false, err
		}
		current, err := p.convert(r.Context(), stored, r.kind.stored())
		if err != nil {
			return false, err
		}
		return !dryRun, p.validate(r.Context(), corepb.Verb_VERB_DELETE, current, current)
	})
	if err == nil && result != nil {
		result, err = p.settle(r, result)
	}
	switch {
	case err != nil:
		return arm.Response{}, err
	case !existed:
		return arm.Response{Status: http.StatusNoContent}, nil
	case result != nil && result.busy():
		return p.accepted(r, result.Operation), nil
	}
	return arm.Response{Status: http.StatusOK}, nil
}

// startDeletion returns the record if there is a resource and allow agrees.
func (p *Provider) startDeletion(ctx context.Context, kind *resourceType, a address, user string, allow rewrite) (result *record, _ error) {
	err := store.Update(ctx, p.Store, a.key(), rewrite(func(stored *record) (bool, error) {
		if result = nil; !stored.exists() {
			return false, nil
		}
		if allowed, err := allow(stored); !allowed || err != nil {
			return false, err
		}
		result = stored
		return true, p.carryOut(ctx, kind, a, stored, &operation{Verb: corepb.Verb_VERB_DELETE, By: user})
	}).edit)
	return result, err
}
