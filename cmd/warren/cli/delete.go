package cli

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/cmd/warren/resource"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/manifest"
	"github.com/warren-rde/warren/internal/restapi"
)

func (a *app) deleteCommand() *cobra.Command {
	var f manifestFlags
	var ignoreNotFound, purge bool
	cmd := &cobra.Command{
		Use:   "delete ([KIND] NAME... | -f FILE)",
		Short: "Delete RDEAgents and workspaces, with their tokens, ports and connections",
		Long: `Delete RDEAgents and workspaces, with their tokens, ports and connections.

A KIND is workspace, template, provider, team or rdeagent. A name without a KIND
means a workspace or an RDEAgent.`,
		Example: `  warren delete studio
  warren delete template python
  warren delete -f studio.yaml --dry-run`,
		ValidArgsFunction: a.completeNames,
		RunE: func(_ *cobra.Command, args []string) error {
			targets, err := a.deleteTargets(args, f.files)
			if err != nil {
				return err
			}
			if i := slices.IndexFunc(targets, func(t resource.Target) bool { return t.Kind == resource.Team }); i >= 0 && !purge {
				return fmt.Errorf("nothing was deleted: with %s go all its members' workspaces and other resources; add --purge if you mean that", targets[i])
			}
			done := "deleted"
			if f.dryRun != "none" {
				done += " (dry run)"
			}
			if f.dryRun == "client" {
				for _, t := range targets {
					a.stdout.Linef("%s %s", t, done)
				}
				return nil
			}
			if err := a.connect(); err != nil {
				return err
			}

			var missing []string
			for _, t := range targets {
				if isBareName := slices.Contains(args, t.Name) && resource.KindNamed(args[0]) == nil; isBareName && t.Kind == resource.RDEAgent {
					if t, err = a.workspaceOrAgent(t.Name); err != nil {
						return err
					}
				}
				switch deleted, err := a.resources.Delete(a.ctx, t, f.dryRun == "server"); {
				case err != nil:
					return fmt.Errorf("deleting %s: %w", t, err)
				case deleted:
					a.stdout.Linef("%s %s", t, done)
				case t.Kind.Namespaced():
					missing = append(missing, fmt.Sprintf("%s %q not found in namespace %q", t.Kind.ManifestKind, t.Name, t.Namespace))
				default:
					missing = append(missing, fmt.Sprintf("%s %q not found", t.Kind.ManifestKind, t.Name))
				}
			}
			if missing != nil && !ignoreNotFound {
				return &restapi.Error{Status: http.StatusNotFound, Code: restapi.CodeNotFound, Message: strings.Join(missing, "\n")}
			}
			return nil
		},
	}
	f.addTo(cmd)
	cmd.Flags().BoolVar(&ignoreNotFound, "ignore-not-found", false, "succeed even if a resource does not exist")
	cmd.Flags().BoolVar(&purge, "purge", false, "allow a team to be deleted, with all its resources")
	return cmd
}

func (a *app) deleteTargets(args, files []string) (targets []resource.Target, _ error) {
	kind, names, err := resource.ParseArgs(args)
	if err != nil {
		return nil, err
	}
	// Names override WARREN_FILENAME.
	if len(names) > 0 && !a.Explicit["filename"] {
		files = nil
	}
	if (len(names) > 0) == (len(files) > 0) || len(names) == 0 && kind != resource.RDEAgent {
		return nil, a.usagef("say what to delete, either by name or with -f FILE")
	}
	for _, name := range names {
		targets = append(targets, a.target(kind, name))
	}
	objects, err := a.readManifests(files)
	if err != nil {
		return nil, fmt.Errorf("nothing was deleted:\n%w", err)
	}
	// An object is deleted before those that it depends on.
	slices.SortStableFunc(objects, func(x, y manifest.Object) int { return dependenciesFirst(y, x) })
	for _, object := range objects {
		targets = append(targets, a.targetOf(object))
	}
	return targets, nil
}

// workspaceOrAgent returns the workspace that a name without a kind stands for, or else the RDEAgent.
func (a *app) workspaceOrAgent(name string) (resource.Target, error) {
	plain, workspace := a.target(resource.RDEAgent, name), a.target(resource.Workspace, name)
	// A workspace that failed early has no RDEAgent.
	if agent, err := a.client.Get(a.ctx, a.namespace, name); err == nil {
		origin, ok := restapi.OriginOf(agent)
		if !ok {
			return plain, nil
		} else if a.Explicit["team"] && origin.Team != a.team {
			return plain, fmt.Errorf("%s is in the team %s, not %s", workspace, origin.Team, a.team)
		}
		workspace.Team = origin.Team
		if agent.Name == name {
			workspace.Name = crds.OwnerSlug(agent.Spec.Owner) + "." + agent.Spec.Alias
		}
	} else if !resource.IsNotFound(err) {
		return plain, err
	}
	_, err := a.client.GetResource(a.ctx, workspace.Path())
	if resource.IsNotFound(err) {
		return plain, nil
	}
	return workspace, err
}
