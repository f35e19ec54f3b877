package provider

import (
	"bytes"
	"context"
	"crypto/rand"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/internal/restapi"
)

// checkWritable says why a resource takes no write at present.
func checkWritable(stored *record) error {
	switch {
	case stored.busy():
		return arm.Refuse(http.StatusConflict, "AnotherOperationInProgress", "", "%s/%s is busy with another operation (%s); try again when that has ended", stored.Type, stored.Name, stored.State)
	case len(encode(stored.Events)) > maxBacklog:
		return arm.Refuse(http.StatusTooManyRequests, "TooManyRequests", "", "%s/%s is changing faster than its changes can be announced; try again", stored.Type, stored.Name)
	}
	return nil
}

// startOperation puts an operation in a record whose change has been checked. If the
// type has no operations, it completes the change at once.
func (p *Provider) startOperation(ctx context.Context, kind *resourceType, a address, r *record, op *operation) error {
	if err := p.archive(ctx, r.Operation); err != nil {
		return err
	}
	r.setModified(op.By)
	r.Operation = nil
	if op.Verb != corepb.Verb_VERB_ACTION && kind.GetMode() == corepb.Mode_MODE_UNSPECIFIED {
		p.finishOperation(r, op, outcome{})
		return nil
	}
	op.begin(a, r)
	r.Operation = op
	r.setState(op.runningState())
	return nil
}

// commit is startOperation for a target's changed record, which it then stores.
func (c collection) commit(ctx context.Context, t target, changed *record, op *operation) error {
	before := t.Operation
	if err := c.startOperation(ctx, c.kind, t.address, changed, op); err != nil {
		return err
	}
	return store.Apply(ctx, c.Store, t.raw, func(raw *store.Record) (store.Edit, error) { return changed.writeTo(raw, before), nil })
}

func (c collection) put(r *Request, t target, body []byte, dryRun bool) (arm.Response, error) {
	result, change, err := c.propose(r, t, body)
	if err != nil {
		return arm.Response{}, err
	}
	if result != t.record && !dryRun {
		err := c.commit(r.Context(), t, result, &operation{
			Verb: corepb.Verb_VERB_PUT, By: r.User, Creates: change == restapi.Created,
			unwatched: !slices.Contains(r.Watched, strings.ToLower(c.Namespace+"/"+c.kind.GetName())),
		})
		if err == nil {
			result, err = c.awaitSynchronous(r, result)
		}
		if err != nil {
			return arm.Response{}, err
		}
	}
	resource, err := c.render(r, result)
	response := arm.Written(change, resource.ETag, resource)
	if result.busy() {
		if r.Method == http.MethodPatch {
			response.Status = http.StatusAccepted
		}
		c.addPolling(&response, r, result.Operation)
	}
	return response, err
}

// propose returns the valid record, in the stored version, that a PUT or PATCH asks for.
// If there is nothing to do, that is the target's own record.
func (c collection) propose(r *Request, t target, body []byte) (*record, restapi.Change, error) {
	ctx, stored, change := r.Context(), t.record, restapi.Configured
	// An administrator can change another user's resource, but not create one.
	if !stored.exists() && t.address.slug != c.kind.slugOf(r.User) {
		return nil, "", c.notFound(r)
	}
	proposed := &record{
		Type: c.kind.GetName(), Team: r.Team, Group: r.Namespace, UID: strings.ToLower(rand.Text()),
		APIVersion: r.Query.Version(), State: restapi.Succeeded, Operation: stored.Operation, Events: stored.Events, Overtaken: stored.Overtaken,
	}
	previous := stored
	if stored.exists() {
		seen, err := c.convert(ctx, stored, r.Query.Version())
		if err == nil {
			previous, err = c.convert(ctx, stored, c.kind.storedVersion())
		}
		if err != nil {
			return nil, "", err
		}
		*proposed = *seen
	} else {
		change = restapi.Created
		if !c.kind.GetShared() {
			proposed.Owner = r.User
		}
	}
	if r.Method == http.MethodPut {
		proposed.Name = t.name
	}
	if err := proposed.setFromBody(c.kind.schemas[r.Query.Version()][propertiesSchema].Value, body); err != nil {
		return nil, "", err
	}
	if err := checkWritable(stored); err != nil {
		return nil, "", err
	}
	proposed, err := c.convert(ctx, proposed, c.kind.storedVersion())
	if err != nil {
		return nil, "", err
	}
	if err := keepReadOnly(c.kind, proposed, previous); err != nil {
		return nil, "", err
	}
	if stored.exists() && stored.State == restapi.Succeeded && proposed.Name == stored.Name && proposed.Location == stored.Location &&
		maps.Equal(proposed.Tags, stored.Tags) && bytes.Equal(proposed.Properties, previous.Properties) {
		// With a controller it is still an operation, which can mend what has drifted.
		change = restapi.Unchanged
		if c.kind.GetMode() == corepb.Mode_MODE_UNSPECIFIED {
			return stored, change, nil
		}
	}
	return proposed, change, c.validate(context.WithValue(ctx, callerKey{}, r.User), corepb.Verb_VERB_PUT, proposed, previous)
}

type callerKey struct{}

// CallerOf tells the Validate of a controller in this process who makes a PUT or PATCH.
func CallerOf(ctx context.Context) string {
	user, _ := ctx.Value(callerKey{}).(string)
	return user
}

// setFromBody sets a record's location, tags and properties from the body of a PUT, whose properties have a schema.
func (r *record) setFromBody(schema *openapi3.Schema, data []byte) error {
	body, err := decodeObject(data)
	if err == nil {
		err = checkSchema(envelope, body, "")
	}
	if err != nil {
		return err
	}
	r.Location, _ = body["location"].(string)
	r.Tags = map[string]string{}
	tags, _ := body["tags"].(object) // It may be null.
	for name, value := range tags {
		r.Tags[name], _ = value.(string)
	}

	properties, given := body["properties"].(object)
	if !given {
		properties = object{}
	}
	for _, name := range readOnlyProperties(schema) {
		delete(properties, name)
	}
	if err := checkSchema(schema, properties, "properties"); err != nil {
		return err
	}
	r.Properties = encode(properties)
	if len(r.Properties)+len(encode(r.Tags)) > maxDocument {
		return arm.TooLarge("the resource", maxDocument)
	}
	return nil
}

// keepReadOnly carries over what Handle has set. Both records are in the stored version.
func keepReadOnly(kind *resourceType, proposed, previous *record) error {
	if !previous.exists() {
		return nil
	}
	properties, err := decodeObject(proposed.Properties)
	if err != nil {
		return err
	}
	old, err := decodeObject(previous.Properties)
	for _, name := range readOnlyProperties(kind.schemas[kind.storedVersion()][propertiesSchema].Value) {
		if value, ok := old[name]; ok {
			properties[name] = value
		}
	}
	proposed.Properties = encode(properties)
	return err
}

func (c collection) delete(r *Request, t target, dryRun bool) (arm.Response, error) {
	ctx, deleted := r.Context(), arm.Response{Status: http.StatusOK}
	if err := checkWritable(t.record); err != nil {
		return arm.Response{}, err
	}
	current, err := c.convert(ctx, t.record, c.kind.storedVersion())
	if err != nil {
		return arm.Response{}, err
	}
	if err := c.validate(ctx, corepb.Verb_VERB_DELETE, current, current); err != nil || dryRun {
		return deleted, err
	}
	if err := c.commit(ctx, t, t.record, &operation{Verb: corepb.Verb_VERB_DELETE, By: r.User}); err != nil {
		return arm.Response{}, err
	}
	result, err := c.awaitSynchronous(r, t.record)
	if err == nil && result.busy() {
		return c.accepted(r, result.Operation), nil
	}
	return deleted, err
}
