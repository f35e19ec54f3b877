package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/warren-rde/warren/cmd/warren/output"
	"github.com/warren-rde/warren/cmd/warren/resource"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/manifest"
	"github.com/warren-rde/warren/internal/restapi"
)

// parallelDryRuns hides the round trip to a distant server. Writes are made one
// by one, because their order decides who gets a contested name or port.
const parallelDryRuns = 8

func (a *app) applyCommand() *cobra.Command {
	var f manifestFlags
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Create or replace RDEAgents, workspaces, templates, teams and providers",
		Long: `Create or replace the objects in YAML or JSON manifests. Their kinds are RDEAgent,
Workspace, WorkspaceTemplate, Team and ResourceProvider.

All objects are checked first, locally and by the server. If any is wrong, nothing
is applied. The exception is an object that needs a team or a template from the
same manifests: the server checks it after those have been applied.`,
		Example: `  warren apply -f studio.yaml
  warren apply -f manifests/ --dry-run
  warren get studio -o yaml | warren apply -f -`,
		RunE: func(_ *cobra.Command, args []string) error {
			switch {
			case len(args) > 0 && a.Explicit["dry-run"] && dryRunModes[args[0]] != "":
				return a.usagef("the mode needs an equals sign, as in: --dry-run=%s", args[0])
			case len(args) > 0:
				return a.usagef("every file needs its own -f, as in: -f %s", output.ShellQuote(args[0]))
			case len(f.files) == 0:
				return a.usagef("name a manifest with -f FILE, or standard input with -f -")
			}
			objects, err := a.readManifests(f.files)
			if err != nil {
				return fmt.Errorf("nothing was applied:\n%w", err)
			}
			if f.dryRun == "client" {
				for _, object := range objects {
					a.stdout.Linef("%s is valid (dry run)", a.targetOf(object))
				}
				return nil
			}
			if err := a.connect(); err != nil {
				return err
			}
			slices.SortStableFunc(objects, dependenciesFirst)
			changes, err := a.dryRunAll(objects)
			if err != nil {
				return err
			}
			if f.dryRun == "server" {
				for i, object := range objects {
					a.stdout.Linef("%s %s (dry run)", a.targetOf(object), changes[i])
				}
				return nil
			}
			return a.applyAll(objects)
		},
	}
	f.addTo(cmd)
	return cmd
}

// dryRunAll returns what applying each object would change, or every problem that the server finds.
func (a *app) dryRunAll(objects []manifest.Object) ([]restapi.Change, error) {
	changes, problems := make([]restapi.Change, len(objects)), make([]manifest.Problems, len(objects))
	group, ctx := errgroup.WithContext(a.ctx)
	group.SetLimit(parallelDryRuns)
	for i, object := range objects {
		if a.dependsOnAny(object, objects) {
			changes[i] = "not checked"
			continue
		}
		group.Go(func() error {
			w, err := a.resources.Apply(ctx, a.targetOf(object), object, true)
			changes[i] = w.Change
			if errors.As(err, &problems[i]) {
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("nothing was applied: %w", err)
	}
	if all := slices.Concat(problems...); len(all) > 0 {
		return nil, fmt.Errorf("nothing was applied:\n%w", all)
	}
	return changes, nil
}

// dependsOnAny reports whether an object's team or template is among the others.
func (a *app) dependsOnAny(object manifest.Object, others []manifest.Object) bool {
	t := a.targetOf(object)
	return (t.Kind == resource.Workspace || t.Kind == resource.Template) && slices.ContainsFunc(others, func(other manifest.Object) bool {
		return other.Kind == manifest.KindTeam && other.Name == t.Team ||
			other.Kind == manifest.KindTemplate && other.Name == object.Properties["template"]
	})
}

func (a *app) applyAll(objects []manifest.Object) error {
	var applied []*crds.RDEAgent
	for i, object := range objects {
		t := a.targetOf(object)
		w, err := a.resources.Apply(a.ctx, t, object, false)
		if err != nil {
			return fmt.Errorf("stopped at %s, after %d of %d; it is safe to apply again: %w", t, i, len(objects), err)
		}
		a.stdout.Linef("%s %s", t, w.Change)
		switch t.Kind {
		case resource.Workspace:
			err = a.printWorkspace(t)
		case resource.RDEAgent:
			agent := resource.AsRDEAgent(w.Resource)
			err = a.stdout.Services(agent, a.tcpHost())
			a.stderr.Warnings(agent)
			if agent.Spec.Suspended && object.Suspended == nil {
				a.stdout.Linef("  It stays stopped until: warren start %s", agent.Name+output.NamespaceFlag(agent))
			}
			applied = append(applied, agent)
		}
		if err != nil {
			return err
		}
	}
	a.suggestAgents(applied...)
	return nil
}
