package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/cmd/warren/resource"
	"github.com/warren-rde/warren/internal/restapi"
)

func (a *app) createCommand() *cobra.Command {
	var template string
	var settings, unset []string
	cmd := &cobra.Command{
		Use:   "create NAME --template TEMPLATE [--set PARAMETER=VALUE]...",
		Short: "Make a workspace from a template, or change its parameters",
		Long: `Make a workspace from a template, and wait until it runs.

If you already have a workspace of that name, this changes the parameters that you
give and keeps the others. A change can restart the workspace. "warren get templates"
lists the templates and their parameters.`,
		Example: `  warren create studio --template python --set cpu=2
  warren create studio --set memory=8`,
		Args: oneArgument("the workspace's name"),
		RunE: func(_ *cobra.Command, args []string) error {
			name := strings.TrimPrefix(args[0], resource.Workspace.Word+"/")
			if err := cmp.Or(resource.CheckName("name", name), a.connect()); err != nil {
				return err
			}
			return a.create(a.target(resource.Workspace, name), template, settings, unset)
		},
	}
	cmd.Flags().StringVarP(&template, "template", "t", "", "use the template with this `name`; only a new workspace needs one")
	cmd.Flags().StringArrayVar(&settings, "set", nil, "set a parameter, as `PARAMETER=VALUE`; may be repeated")
	cmd.Flags().StringArrayVar(&unset, "unset", nil, "give this `parameter` its default again; may be repeated")
	return cmd
}

func (a *app) create(t resource.Target, template string, settings, unset []string) error {
	old, err := a.client.GetResource(a.ctx, t.Path())
	w, method := resource.Properties[restapi.Workspace](old), http.MethodPatch
	switch isNew := resource.IsNotFound(err); {
	case isNew && template == "":
		return a.usagef(`a new workspace needs --template; "warren get templates" lists them`)
	case isNew:
		w.Template, method = template, http.MethodPut
	case err != nil:
		return err
	case template != "" && template != w.Template:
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
	parameters, err := parseSettings(settings, resource.Properties[restapi.Template](found).Parameters)
	if err != nil {
		return usageError(a.cmd, err)
	}
	if method == http.MethodPatch {
		for _, name := range unset {
			parameters[name] = nil
		}
	}
	body := map[string]any{"properties": restapi.Workspace{Template: w.Template, Parameters: parameters}}
	written, err := a.resources.Write(a.ctx, method, t, body, restapi.WriteOptions{})
	if err != nil {
		return cmp.Or(parameterErrors(err), err)
	}
	a.stdout.Linef("%s %s", t, written.Change)
	return a.printWorkspace(t)
}

// parameterErrors words the details of the server's refusal in terms of --set. It returns nil if there are none.
func parameterErrors(err error) error {
	var errs []error
	for _, detail := range resource.APIError(err).Details {
		if name, ok := strings.CutPrefix(detail.Target, "properties.parameters."); ok {
			detail.Message = "--set " + name + ": " + detail.Message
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

// printWorkspace prints a workspace's addresses and, if it has no pod, how to start its agent.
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
