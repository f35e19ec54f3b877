package cli

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/manifest"
)

// rdeAgentKind lets a target be an RDEAgent.
var rdeAgentKind = kind{word: "rdeagent", manifest: crds.Kind}

func (o *options) deleteCommand() *cobra.Command {
	var files []string
	var dryRun string
	var ignoreNotFound, purge bool
	cmd := &cobra.Command{
		Use:   "delete ([KIND] NAME... | -f FILE)",
		Short: "Delete RDEAgents and workspaces, with their tokens, ports and connections",
		Long: `Delete RDEAgents and workspaces, with their tokens, ports and connections.

A KIND is workspace, template, provider, team or rdeagent. A name without one is
an RDEAgent's, or a workspace's.`,
		Example: `  warren delete studio
  warren delete template python
  warren delete -f studio.yaml --dry-run`,
		ValidArgsFunction: o.completeNames,
		RunE: func(cmd *cobra.Command, args []string) error {
			mode, err := dryRunMode(cmd, dryRun)
			if err != nil {
				return err
			}
			targets, err := o.deleteTargets(cmd, args, files)
			if err != nil {
				return err
			}
			if i := slices.IndexFunc(targets, func(t target) bool { return t.word == teamKind.word }); i >= 0 && !purge {
				return fmt.Errorf("nothing was deleted: with %s go all its members' workspaces and other resources; add --purge if you mean that", targets[i])
			}
			done := "deleted"
			if mode != "none" {
				done += " (dry run)"
			}
			if mode == "client" {
				for _, t := range targets {
					say(cmd.OutOrStdout(), "%s %s", t, done)
				}
				return nil
			}
			client, err := o.connect()
			if err != nil {
				return err
			}
			defer client.Close()

			var missing []string
			for _, t := range targets {
				if t.word == rdeAgentKind.word && slices.Contains(args, t.name) && !isType(args[0]) {
					if t, err = o.workspaceOr(cmd, client, t); err != nil {
						return err
					}
				}
				switch deleted, err := deleteTarget(cmd, client, t, mode == "server"); {
				case err != nil:
					return fmt.Errorf("deleting %s: %w", t, err)
				case deleted:
					say(cmd.OutOrStdout(), "%s %s", t, done)
				case ignoreNotFound:
				case t.root != "":
					missing = append(missing, fmt.Sprintf("%s %q not found", t.manifest, t.name))
				default:
					missing = append(missing, fmt.Sprintf("%s %q not found in namespace %q", t.manifest, t.name, t.namespace))
				}
			}
			if missing != nil {
				return &api.Error{Status: http.StatusNotFound, Code: api.CodeNotFound, Message: strings.Join(missing, "\n")}
			}
			return nil
		},
	}
	addFileFlag(cmd, &files)
	addDryRunFlag(cmd, &dryRun)
	cmd.Flags().BoolVar(&ignoreNotFound, "ignore-not-found", false, "succeed even if one does not exist")
	cmd.Flags().BoolVar(&purge, "purge", false, "allow a team to be deleted, with all its resources")
	return cmd
}

// workspaceOr returns the workspace that a bare name stands for, if there is one.
func (o *options) workspaceOr(cmd *cobra.Command, client *api.Client, t target) (target, error) {
	workspace := target{workspaceKind, t.team, t.namespace, t.name}
	// One that failed early has no RDEAgent.
	if agent, err := client.Get(cmd.Context(), t.namespace, t.name); err == nil {
		origin, ok := api.OriginOf(agent)
		if !ok {
			return t, nil
		} else if o.typed["team"] && origin.Team != t.team {
			return t, fmt.Errorf("%s is in the team %s, not %s", workspace, origin.Team, t.team)
		}
		if workspace.team = origin.Team; agent.Name == t.name {
			workspace.name = crds.OwnerSlug(agent.Spec.Owner) + "." + agent.Spec.Alias
		}
	} else if !isNotFound(err) {
		return t, err
	}
	_, err := client.GetResource(cmd.Context(), workspace.path())
	if isNotFound(err) {
		return t, nil
	}
	return workspace, err
}

func deleteTarget(cmd *cobra.Command, client *api.Client, t target, dryRun bool) (bool, error) {
	if t.word == rdeAgentKind.word {
		return client.Delete(cmd.Context(), t.namespace, t.name, dryRun)
	}
	return deleteResource(cmd, client, t, dryRun)
}

func (o *options) deleteTargets(cmd *cobra.Command, args, files []string) ([]target, error) {
	targets, err := o.parseTargets(args)
	if targets == nil && err == nil {
		var names []string
		names, err = parseNames(args)
		for _, name := range names {
			targets = append(targets, target{rdeAgentKind, o.team, o.namespace, name})
		}
	}
	if err != nil {
		return nil, err
	}
	if len(targets) > 0 && !o.typed["filename"] {
		files = nil
	}
	if (len(targets) > 0) == (len(files) > 0) || len(targets) > 0 && targets[0].name == "" {
		return nil, usageError(cmd, errors.New("say what to delete, either by name or with -f FILE"))
	}
	objects, err := o.readManifests(cmd, files)
	if err != nil {
		return nil, fmt.Errorf("nothing was deleted:\n%w", err)
	}
	// What needs another goes first.
	slices.SortStableFunc(objects, func(a, b manifest.Object) int { return rank(b) - rank(a) })
	for _, object := range objects {
		t, ok := o.targetOf(object)
		if !ok {
			t.kind = rdeAgentKind
		}
		targets = append(targets, t)
	}
	return targets, nil
}
