package resource

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/warren-rde/warren/cmd/warren/output"
	"github.com/warren-rde/warren/internal/manifest"
	"github.com/warren-rde/warren/internal/restapi"
)

// A Client reads and writes resources of any kind, and prints the progress of long operations to Stderr.
type Client struct {
	API    *restapi.Client
	Stderr output.Printer
}

// APIError returns the server's refusal in err. If there is none, it returns an empty one.
func APIError(err error) *restapi.Error {
	if apiErr, ok := errors.AsType[*restapi.Error](err); ok {
		return apiErr
	}
	return new(restapi.Error)
}

// IsNotFound reports whether the server said that a resource does not exist.
func IsNotFound(err error) bool { return APIError(err).Code == restapi.CodeNotFound }

// Get returns the named resources of a list, or with no names all of them.
func (c Client) Get(ctx context.Context, list Target, names []string) ([]restapi.Resource, error) {
	if len(names) == 0 {
		return c.API.ListResources(ctx, list.Path())
	}
	var found []restapi.Resource
	for _, name := range names {
		list.Name = name
		r, err := c.API.GetResource(ctx, list.Path())
		if err != nil {
			return nil, err
		}
		found = append(found, r)
	}
	return found, nil
}

// Write makes a PUT, PATCH or DELETE, and waits for its operation to end.
func (c Client) Write(ctx context.Context, method string, t Target, body any, options restapi.WriteOptions) (restapi.Write, error) {
	w, err := c.API.WriteResource(ctx, method, t.Path(), body, options)
	if err != nil {
		return w, err
	}
	return w, ExplainFailure(t, c.API.Await(ctx, w, c.Stderr.Progress()))
}

// ExplainFailure adds what to do next to the error of an operation that has failed.
func ExplainFailure(t Target, err error) error {
	if _, failed := errors.AsType[*restapi.Error](err); failed {
		return fmt.Errorf("%s failed: %w\nIt is kept as Failed: repeat the command to try again, or use \"warren delete %[1]s\"", t, err)
	}
	return err
}

// Apply creates or replaces a manifest's object. If the server refuses fields, the error is a
// manifest.Problems with their lines.
func (c Client) Apply(ctx context.Context, t Target, object manifest.Object, dryRun bool) (restapi.Write, error) {
	w, err := c.Write(ctx, http.MethodPut, t, t.Kind.putBody(object), restapi.WriteOptions{DryRun: dryRun})
	var problems manifest.Problems
	for _, detail := range APIError(err).Details {
		problems = append(problems, object.Problem(t.Kind.manifestField(detail.Target), detail.Message))
	}
	if problems != nil {
		return w, problems
	}
	return w, err
}

// Delete deletes a resource, and reports whether it existed.
func (c Client) Delete(ctx context.Context, t Target, dryRun bool) (bool, error) {
	method, options := http.MethodDelete, restapi.WriteOptions{DryRun: dryRun}
	if t.Kind.deleteBody != nil {
		// Without the condition, the PUT would create a resource that does not exist.
		method, options.IfMatch = http.MethodPut, "*"
	}
	w, err := c.Write(ctx, method, t, t.Kind.deleteBody, options)
	if APIError(err).Status == http.StatusPreconditionFailed {
		return false, nil
	}
	return w.Change != "", err
}
