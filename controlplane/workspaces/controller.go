// Package workspaces is the controller of the built-in types: templates, and the
// workspaces that users make from them. A provider calls it as it would any controller.
package workspaces

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"

	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/auth/accounts"
	"github.com/warren-rde/warren/controlplane/fleet/access"
	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/internal/restapi"
)

var (
	//go:embed templates.yaml
	templatesOpenAPI string
	//go:embed workspaces.yaml
	workspacesOpenAPI string
)

// Config is what the controller works with.
type Config struct {
	// Core is the provider that calls the controller.
	Core   *provider.Provider
	Agents store.RDEAgents
	// Runtime runs the workspaces' containers.
	Runtime runtime.Runtime
	// Quota returns how many workspaces each of a team's users may have.
	Quota func(ctx context.Context, team string) (int, error)
	// Settle waits briefly for a write of an RDEAgent to take effect.
	Settle func(ctx context.Context, revision int64)
	// SSHKeys returns a user's keys, as lines of authorized_keys.
	SSHKeys func(ctx context.Context, user string) ([]string, error)
	// CheckSecrets returns a *store.Refusal unless a user has all the named secrets.
	CheckSecrets func(ctx context.Context, owner string, names []string) error
	// Dotfiles returns the URL of the dotfiles for a user's workspace. It remembers one that is given.
	Dotfiles func(ctx context.Context, owner, given string) (string, error)
	// Profile returns the name and address that came with a user's login. Either may be empty.
	Profile func(ctx context.Context, user string) (accounts.Profile, error)
	// Access is for the TCP services that state none.
	Access access.Defaults
	// Audit gets a line for each change of a share.
	Log, Audit *slog.Logger
}

// A Controller implements provider.Controller.
type Controller struct{ Config }

// Subscriptions lists the types whose changes the controller is told of.
func Subscriptions() []string { return []string{restapi.TemplateType} }

// Describe implements provider.Controller.
func (*Controller) Describe(context.Context) (*corepb.DescribeResponse, error) {
	return &corepb.DescribeResponse{
		Types: []*corepb.ResourceType{
			{Name: "templates", Shared: true, Versions: []*corepb.ApiVersion{{Name: restapi.Version, Openapi: templatesOpenAPI}}},
			{
				Name: "workspaces", Mode: corepb.Mode_MODE_LONG_RUNNING, TimeoutSeconds: uint32(startTimeout.Seconds()),
				Versions: []*corepb.ApiVersion{{Name: restapi.Version, Openapi: workspacesOpenAPI}},
			},
		},
		Subscriptions: Subscriptions(),
		JobQueues:     []string{refreshQueue, startsQueue},
	}, nil
}

// refusals is an error that is the user's to mend.
type refusals []*corepb.Error

func (r refusals) Error() string { return r[0].GetTarget() + ": " + r[0].GetMessage() }

func refuse(code, target, format string, args ...any) refusals {
	return refusals{{Code: code, Target: target, Message: fmt.Sprintf(format, args...)}}
}

func invalid(target, format string, args ...any) refusals { return refuse("", target, format, args...) }

// orNil keeps an empty list from passing for an error.
func (r refusals) orNil() error {
	if len(r) == 0 {
		return nil
	}
	return r
}

// Convert implements provider.Controller. It is never needed, as each type has one version.
func (*Controller) Convert(context.Context, *corepb.ConvertRequest) (*corepb.ConvertResponse, error) {
	return nil, errors.ErrUnsupported
}

// Validate implements provider.Controller.
func (c *Controller) Validate(ctx context.Context, request *corepb.ValidateRequest) (*corepb.ValidateResponse, error) {
	var err error
	switch r, deleting := request.GetResource(), request.GetVerb() == corepb.Verb_VERB_DELETE; {
	case r.GetType() == restapi.TemplateType && deleting:
		err = c.checkUnused(ctx, r)
	case r.GetType() == restapi.TemplateType:
		var t *template
		if t, err = parseTemplate(r); err == nil {
			err = t.check()
		}
	case !deleting:
		err = c.checkWorkspace(ctx, r, request.GetPrevious())
	}
	if refused, ok := errors.AsType[refusals](err); ok {
		return &corepb.ValidateResponse{Errors: refused}, nil
	}
	return new(corepb.ValidateResponse), err
}

// Handle implements provider.Controller. Only workspaces have operations.
func (c *Controller) Handle(ctx context.Context, request *corepb.HandleRequest, send func(*corepb.HandleResponse) error) error {
	var err error
	r := request.GetResource()
	if request.GetVerb() == corepb.Verb_VERB_DELETE {
		err = c.remove(ctx, r)
	} else {
		err = c.provision(ctx, r, send)
	}
	if refused, ok := errors.AsType[refusals](err); ok {
		return send(&corepb.HandleResponse{Error: refused[0]})
	}
	return err
}

// template returns a refusal if there is none of that name.
func (c *Controller) template(ctx context.Context, team, namespace, name string) (t *template, _ error) {
	filter := &corepb.ListResourcesRequest{Type: restapi.TemplateType, Team: team, Group: namespace, Name: name}
	err := c.Core.EachResource(ctx, filter, func(r *corepb.Resource) (err error) {
		t, err = parseTemplate(r)
		return err
	})
	if properties, ok := BuiltinTemplates()[name]; ok && err == nil && t == nil {
		return parseTemplate(&corepb.Resource{Properties: string(properties)})
	} else if err == nil && t == nil {
		err = refuse("TemplateNotFound", "properties.template", `there is no template %q in namespace %q; "warren get templates" lists them`, name, namespace)
	}
	return t, err
}

func toJSON(value any) string {
	data, _ := json.Marshal(value) // It came from JSON.
	return string(data)
}
