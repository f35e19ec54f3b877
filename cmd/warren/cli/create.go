package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
)

func (o *options) createCommand() *cobra.Command {
	var template string
	var settings, unset []string
	cmd := &cobra.Command{
		Use:   "create NAME --template TEMPLATE [--set PARAMETER=VALUE]...",
		Short: "Make a workspace from a template, or change its parameters",
		Long: `Make a workspace from a template, and wait until it runs.

If you have a workspace of that name, this changes the parameters that are given
and keeps the others. A change can restart it. "warren get templates" lists the
templates and their parameters.`,
		Example: `  warren create studio --template python --set cpu=2
  warren create studio --set memory=8`,
		Args:              oneArgument("the workspace's name"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			name := strings.TrimPrefix(args[0], workspaceKind.word+"/")
			if err := checkName("name", name); err != nil {
				return err
			}
			client, err := o.connect()
			if err != nil {
				return err
			}
			defer client.Close()
			return o.create(cmd, client, target{workspaceKind, o.team, o.namespace, name}, template, settings, unset)
		},
	}
	cmd.Flags().StringVarP(&template, "template", "t", "", "the template's `name`; needed only for a new workspace")
	cmd.Flags().StringArrayVar(&settings, "set", nil, "a `PARAMETER=VALUE`; may be repeated")
	cmd.Flags().StringArrayVar(&unset, "unset", nil, "a `parameter` that is to have its default again; may be repeated")
	return cmd
}

func isNotFound(err error) bool {
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && refusal.Code == api.CodeNotFound
}

func (o *options) create(cmd *cobra.Command, client *api.Client, t target, template string, settings, unset []string) error {
	ctx := cmd.Context()
	old, err := client.GetResource(ctx, t.path())
	if err != nil && !isNotFound(err) {
		return err
	}
	w, method := propertiesOf[api.Workspace](old), http.MethodPatch
	switch {
	case err != nil && template == "":
		return usageError(cmd, errors.New(`a new workspace needs --template; "warren get templates" lists them`))
	case err != nil:
		w.Template, method = template, http.MethodPut
	case template != "" && template != w.Template:
		return fmt.Errorf("%s exists, and is of the template %s; choose another name, or delete it first", t, w.Template)
	}

	if err := checkName("template", w.Template); err != nil {
		return err
	}
	// Without the template, the server says so.
	found, err := client.GetResource(ctx, target{templateKind, t.team, t.namespace, w.Template}.path())
	if err != nil && !isNotFound(err) {
		return err
	}
	parameters, err := parseSettings(settings, propertiesOf[api.Template](found).Parameters)
	if err != nil {
		return usageError(cmd, err)
	}
	for _, name := range unset {
		if method == http.MethodPatch {
			parameters[name] = nil
		}
	}
	properties, _ := json.Marshal(api.Workspace{Template: w.Template, Parameters: parameters}) // It has only plain values.
	change, err := write(cmd, client, method, t, api.Resource{Properties: properties}, false)
	if refusal, ok := errors.AsType[*api.Error](err); ok && len(refusal.Details) > 0 {
		var lines []string
		for _, detail := range refusal.Details {
			if name, ok := strings.CutPrefix(detail.Target, "properties.parameters."); ok {
				detail.Message = "--set " + name + ": " + detail.Message
			}
			lines = append(lines, detail.Message)
		}
		return errors.New(strings.Join(lines, "\n"))
	} else if err != nil {
		return err
	}
	say(cmd.OutOrStdout(), "%s %s", t, change)
	return o.showWorkspace(cmd, client, t)
}

// parseSettings gives each value its parameter's type. What does not fit stays text, for the server to refuse.
func parseSettings(settings []string, known []api.Parameter) (map[string]any, error) {
	values := map[string]any{}
	for _, setting := range settings {
		name, text, ok := strings.Cut(setting, "=")
		if !ok {
			return nil, fmt.Errorf("--set %q is not PARAMETER=VALUE", setting)
		}
		values[name] = text
		i := slices.IndexFunc(known, func(p api.Parameter) bool { return p.Name == name })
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

// showWorkspace prints its addresses, and where there is no pod how to start its agent.
func (o *options) showWorkspace(cmd *cobra.Command, client *api.Client, t target) error {
	made, err := client.GetResource(cmd.Context(), t.path())
	if err != nil {
		return err
	}
	agent, err := client.Get(cmd.Context(), t.namespace, propertiesOf[api.Workspace](made).RDEAgent)
	if err != nil {
		return err
	}
	if err := printAddresses(cmd.OutOrStdout(), agent, client.Server().Hostname()); err != nil {
		return err
	}
	if needsAgent(agent) {
		o.suggestAgents(cmd.OutOrStdout(), client, []*crds.RDEAgent{agent})
	} else {
		warn(cmd.ErrOrStderr(), agent)
	}
	return nil
}
