package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/cmd/warren/resource"
	"github.com/warren-rde/warren/internal/restapi"
)

// codeBusy is the server's for a resource whose last operation has not ended.
const codeBusy = "AnotherOperationInProgress"

type createOptions struct {
	template                   string
	settings, unset            []string
	repo, ref, image, dotfiles string
	secrets, removedSecrets    []string
}

func (a *app) createCommand() *cobra.Command {
	var o createOptions
	cmd := &cobra.Command{
		Use:   "create NAME [--repo URL] [--image IMAGE] [--template TEMPLATE]",
		Short: "Make a workspace from a repository, an image or a template, or change one",
		Long: `Make a workspace, and show its setup until that has ended. With --repo, the repository's
devcontainer.json chooses the image and the commands, if it has one.

If you already have a workspace of that name, this changes what you give and keeps the
rest. An empty value, as in --image "", takes a setting back. Another --repo or --image
replaces its container, and keeps the home directory and the clone. "warren get templates"
lists the templates and their parameters.

If you interrupt the command, the setup goes on, and "warren create NAME" follows it again.

The repository, image, dotfiles and secrets are never read from the environment.`,
		Example: `  warren create shop --repo https://git.example.com/team/shop
  warren create lab --image debian:13 --secret NPM_TOKEN
  warren create studio --template python --set cpu=2
  warren create studio --set memory=8`,
		Args: oneArgument("the workspace's name"),
		RunE: func(_ *cobra.Command, args []string) error {
			name := strings.TrimPrefix(args[0], resource.Workspace.Word+"/")
			if err := cmp.Or(resource.CheckName("name", name), a.connect()); err != nil {
				return err
			}
			return a.create(a.target(resource.Workspace, name), o)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.repo, "repo", "", "clone the Git repository at this `URL` into the workspace")
	flags.StringVar(&o.ref, "ref", "", "check out this `branch` or tag of the repository")
	flags.StringVar(&o.image, "image", "", "run this `image` in place of the template's or the repository's")
	flags.StringVar(&o.dotfiles, "dotfiles", "", "install your settings from the Git repository at this `URL`, also in later workspaces; none forgets it")
	flags.StringArrayVar(&o.secrets, "secret", nil, "give the workspace your secret of this `name` as a variable; may be repeated")
	flags.StringArrayVar(&o.removedSecrets, "no-secret", nil, "take the secret of this `name` back; may be repeated")
	flags.StringVarP(&o.template, "template", "t", "", "use the template with this `name` (default: with --repo or --image, the one named default)")
	flags.StringArrayVar(&o.settings, "set", nil, "set a parameter, as `PARAMETER=VALUE`; may be repeated")
	flags.StringArrayVar(&o.unset, "unset", nil, "give this `parameter` its default again; may be repeated")
	return cmd
}

func (a *app) create(t resource.Target, o createOptions) error {
	old, err := a.client.GetResource(a.ctx, t.Path())
	w, method := resource.Properties[restapi.Workspace](old), http.MethodPatch
	properties := a.sourceChanges(o, w)
	switch isNew := resource.IsNotFound(err); {
	case isNew && o.template == "" && properties["repo"] == nil && properties["image"] == nil:
		return a.usagef(`a new workspace needs --template, --repo or --image; "warren get templates" lists the templates`)
	case isNew:
		w.Template, method = cmp.Or(o.template, restapi.DefaultTemplate), http.MethodPut
	case err != nil:
		return err
	case o.template != "" && o.template != w.Template:
		return fmt.Errorf("%s exists, and is of the template %s; choose another name, or delete it first", t, w.Template)
	}

	if err := resource.CheckName("template", w.Template); err != nil {
		return err
	}
	// If the template is missing, the server reports that in its answer to the write.
	found, err := a.client.GetResource(a.ctx, a.target(resource.Template, w.Template).Path())
	if err != nil && !resource.IsNotFound(err) {
		return err
	}
	template := resource.Properties[restapi.Template](found)
	parameters, err := parseSettings(o.settings, template.Parameters)
	if err != nil {
		return usageError(a.cmd, err)
	}
	if method == http.MethodPatch {
		for _, name := range o.unset {
			parameters[name] = nil
		}
	}
	if len(parameters) > 0 {
		properties["parameters"] = parameters
	}
	repeats := len(properties) == 0
	properties["template"] = w.Template
	body := map[string]any{"properties": properties}

	var written restapi.Write
	if template.Workload["setup"] == nil {
		written, err = a.resources.Write(a.ctx, method, t, body, restapi.WriteOptions{})
	} else {
		written, err = a.writeAndFollow(method, t, body, repeats)
	}
	if resource.APIError(err).Code == codeBusy {
		return fmt.Errorf("%w\n\"warren stop %s\" ends a start that takes too long", err, t.Name)
	} else if err != nil {
		return cmp.Or(parameterErrors(err), err)
	}
	a.stdout.Linef("%s %s", t, written.Change)
	return a.printWorkspace(t)
}

// sourceChanges returns the properties in which the command line differs from a workspace. A nil removes one.
func (a *app) sourceChanges(o createOptions, w restapi.Workspace) map[string]any {
	changes := map[string]any{}
	for name, values := range map[string][2]string{"repo": {o.repo, w.Repo}, "ref": {o.ref, w.Ref}, "image": {o.image, w.Image}, "dotfiles": {o.dotfiles, w.Dotfiles}} {
		switch given, stored := values[0], values[1]; {
		case !a.Explicit[name] || given == stored:
		case given == "":
			changes[name] = nil
		default:
			changes[name] = given
		}
	}
	secrets := slices.Clone(w.Secrets)
	for _, name := range o.secrets {
		if a.Explicit["secret"] && !slices.Contains(secrets, name) {
			secrets = append(secrets, name)
		}
	}
	secrets = slices.DeleteFunc(secrets, func(name string) bool { return a.Explicit["no-secret"] && slices.Contains(o.removedSecrets, name) })
	if !slices.Equal(secrets, w.Secrets) {
		changes["secrets"] = secrets
	}
	return changes
}

// writeAndFollow writes a workspace that has a setup, and follows that. A write that repeats the one
// in progress, as after an interrupt, only follows.
func (a *app) writeAndFollow(method string, t resource.Target, body any, repeats bool) (restapi.Write, error) {
	me, err := a.client.Caller(a.ctx)
	if err != nil {
		return restapi.Write{}, err
	}
	f := &follower{app: a, name: t.Name, agentName: restapi.WorkspaceAgentName(me.User, t.Name)}
	if old, err := a.client.Get(a.ctx, t.Namespace, f.agentName); err == nil {
		f.before = old.Annotations[rebuildAnnotation]
	} else if !resource.IsNotFound(err) {
		return restapi.Write{}, err
	}
	written, err := a.client.WriteResource(a.ctx, method, t.Path(), body, restapi.WriteOptions{})
	if resource.APIError(err).Code == codeBusy && repeats {
		f.before = ""
		return restapi.Write{Change: restapi.Unchanged}, f.run()
	} else if err != nil {
		return written, err
	}

	ctx, cancel := context.WithCancel(a.ctx)
	var awaiting sync.WaitGroup
	defer awaiting.Wait()
	defer cancel()
	operation := make(chan error, 1)
	f.operation = operation
	awaiting.Go(func() { operation <- resource.ExplainFailure(t, a.client.Await(ctx, written, func(string) {})) })
	return written, f.run()
}

var sourceFlags = map[string]string{
	"properties.repo": "--repo", "properties.ref": "--ref", "properties.image": "--image", "properties.dotfiles": "--dotfiles", "properties.secrets": "--secret",
}

// parameterErrors words the details of the server's refusal in terms of flags. It returns nil if there are none.
func parameterErrors(err error) error {
	var errs []error
	for _, detail := range resource.APIError(err).Details {
		if name, ok := strings.CutPrefix(detail.Target, "properties.parameters."); ok {
			detail.Message = "--set " + name + ": " + detail.Message
		} else if flag := sourceFlags[detail.Target]; flag != "" {
			detail.Message = flag + ": " + detail.Message
		}
		errs = append(errs, errors.New(detail.Message))
	}
	return errors.Join(errs...)
}

// parseSettings converts each value to its parameter's type. A value that does not fit stays text, for the server to refuse.
func parseSettings(settings []string, known []restapi.Parameter) (map[string]any, error) {
	values := map[string]any{}
	for _, setting := range settings {
		name, text, ok := strings.Cut(setting, "=")
		if !ok {
			return nil, fmt.Errorf("--set %q is not PARAMETER=VALUE", setting)
		}
		values[name] = text
		i := slices.IndexFunc(known, func(p restapi.Parameter) bool { return p.Name == name })
		if i < 0 || known[i].Type == "string" {
			continue
		}
		if truth, err := strconv.ParseBool(text); err == nil && known[i].Type == "boolean" {
			values[name] = truth
		} else if number, err := strconv.ParseFloat(text, 64); err == nil && !math.IsNaN(number) && !math.IsInf(number, 0) {
			values[name] = number
		}
	}
	return values, nil
}

// printWorkspace prints a workspace's addresses and, if Warren does not run it, how to start its agent.
func (a *app) printWorkspace(t resource.Target) error {
	workspace, err := a.client.GetResource(a.ctx, t.Path())
	if err != nil {
		return err
	}
	agent, err := a.client.Get(a.ctx, t.Namespace, resource.Properties[restapi.Workspace](workspace).RDEAgent)
	if err != nil {
		return err
	}
	err = a.stdout.Services(agent, a.tcpHost())
	if needsAgent(agent) {
		a.suggestAgents(agent)
	} else {
		a.stderr.Warnings(agent)
	}
	return err
}
