package resource

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/warren-rde/warren/cmd/warren/output"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/manifest"
)

// A Client reads and writes resources of any kind, and prints the progress of long operations to Stderr.
type Client struct {
	API    *api.Client
	Stderr output.Printer
}

// APIError returns the server's refusal in err. If there is none, it returns an empty one.
func APIError(err error) *api.Error {
	if apiErr, ok := errors.AsType[*api.Error](err); ok {
		return apiErr
	}
	return new(api.Error)
}

// IsNotFound reports whether the server said that a resource does not exist.
func IsNotFound(err error) bool { return APIError(err).Code == api.CodeNotFound }

// Get returns the named resources of a list, or with no names all of them.
func (c Client) Get(ctx context.Context, list Target, names []string) ([]api.Resource, error) {
	if len(names) == 0 {
		return c.API.ListResources(ctx, list.Path())
	}
	var found []api.Resource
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
func (c Client) Write(ctx context.Context, method string, t Target, body any, dryRun bool) (api.Change, error) {
	w, err := c.API.WriteResource(ctx, method, t.Path(), body, dryRun)
	if err != nil {
		return "", err
	}
	err = c.API.Await(ctx, w, c.Stderr.Progress())
	if _, failed := errors.AsType[*api.Error](err); failed {
		err = fmt.Errorf("%s failed: %w\nIt is kept as Failed: repeat the command to try again, or use \"warren delete %[1]s\"", t, err)
	}
	return w.Change, err
}

// Apply creates or replaces a manifest's object. If that is an RDEAgent, Apply returns it as the
// server has it. If the server refuses fields, the error is a manifest.Problems with their lines.
func (c Client) Apply(ctx context.Context, t Target, object manifest.Object, dryRun bool) (agent *crds.RDEAgent, change api.Change, err error) {
	// An RDEAgent's properties are its metadata, spec and status. Those of the other kinds are their spec.
	propertiesPath := "spec"
	if t.Kind == RDEAgent {
		propertiesPath = ""
		agent, change, err = c.API.Apply(ctx, object.RDEAgent, object.Suspended, dryRun)
	} else {
		change, err = c.Write(ctx, http.MethodPut, t, putBody(object), dryRun)
	}
	var problems manifest.Problems
	for _, detail := range APIError(err).Details {
		field := detail.Target
		if after, ok := strings.CutPrefix(field, "properties"); ok {
			field = strings.TrimPrefix(propertiesPath+after, ".")
		} else if field == "state" {
			field = "spec.state"
		}
		problems = append(problems, object.Problem(field, detail.Message))
	}
	if problems != nil {
		return nil, "", problems
	}
	return agent, change, err
}

// putBody moves a team's state out of the spec, because the API has it beside the properties.
func putBody(object manifest.Object) map[string]any {
	state, hasState := object.Properties["state"]
	if !hasState || object.Kind != manifest.KindTeam {
		return map[string]any{"properties": object.Properties}
	}
	properties := maps.Clone(object.Properties)
	delete(properties, "state")
	if len(properties) == 0 {
		return map[string]any{"state": state}
	}
	return map[string]any{"state": state, "properties": properties}
}

// Delete deletes a resource, and reports whether it existed.
func (c Client) Delete(ctx context.Context, t Target, dryRun bool) (bool, error) {
	if t.Kind != Team {
		change, err := c.Write(ctx, http.MethodDelete, t, nil, dryRun)
		return change != "", err
	}
	// The API deletes a team through its state.
	_, err := c.API.GetResource(ctx, t.Path())
	if APIError(err).Status == http.StatusNotFound {
		return false, nil
	} else if err == nil {
		_, err = c.Write(ctx, http.MethodPut, t, api.Team{State: api.Deleted}, dryRun)
	}
	return true, err
}
