package cli

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/cmd/warren/resource"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/manifest"
	"github.com/warren-rde/warren/internal/restapi"
)

func (a *app) deleteCommand() *cobra.Command {
	var f manifestFlags
	var ignoreNotFound, purge, volumes bool
	var owner string
	cmd := &cobra.Command{
		Use:   "delete ([KIND] NAME... | -f FILE)",
		Short: "Delete RDEAgents and workspaces, with their tokens, ports and connections",
		Long: `Delete RDEAgents and workspaces, with their tokens, ports and connections.

A KIND is workspace, template, provider, team or rdeagent. A name without a KIND
means a workspace or an RDEAgent.

Volumes are kept, and a new workspace of the same name gets them back. --volumes deletes
them too, and also works once their workspace is gone.`,
		Example: `  warren delete studio
  warren delete studio --volumes
  warren delete template python
  warren delete -f studio.yaml --dry-run`,
		ValidArgsFunction: a.completeNames,
		RunE: func(_ *cobra.Command, args []string) error {
			args, err := a.resolveFullNames(args)
			if err != nil {
				return err
			}
			targets, err := a.deleteTargets(args, f.files)
			if err != nil {
				return err
			}
			if i := slices.IndexFunc(targets, func(t resource.Target) bool { return t.Kind == resource.Team }); i >= 0 && !purge {
				return fmt.Errorf("nothing was deleted: with %s go all its members' workspaces and other resources; add --purge if you mean that", targets[i])
			}
			volumes = volumes && a.Explicit["volumes"]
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
					// Volumes that are left over under a bare name are those of the caller's workspace.
					if t.Kind == resource.RDEAgent && volumes && owner == "" {
						if _, err := a.client.Get(a.ctx, t.Namespace, t.Name); resource.IsNotFound(err) {
							t.Kind = resource.Workspace
						}
					}
				}
				switch deleted, err := a.delete(t, done, deleteOptions{f.dryRun == "server", volumes, owner}); {
				case err != nil:
					return fmt.Errorf("deleting %s: %w", t, err)
				case deleted:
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
	cmd.Flags().BoolVar(&volumes, "volumes", false, "also delete the volumes, with all their files; never read from the environment")
	cmd.Flags().StringVar(&owner, "owner", "", "with --volumes, look for those that this `user`'s deleted workload has left (default: you)")
	return cmd
}

type deleteOptions struct {
	dryRun, volumes bool
	owner           string
}

// delete prints done after what it deletes, and reports whether there was anything.
func (a *app) delete(t resource.Target, done string, o deleteOptions) (bool, error) {
	var volumes volumeOwner
	var err error
	if t.Kind == resource.Workspace || t.Kind == resource.RDEAgent {
		if volumes, err = a.volumeOwnerOf(t, o.owner); err != nil {
			return false, err
		}
	}
	// Only while the RDEAgent exists is it known which of its volumes go with it.
	var kept []string
	var errKept error
	if volumes.name != "" && !o.volumes {
		kept, errKept = a.client.Volumes(a.ctx, volumes.namespace, volumes.name, volumes.owner)
	}
	deleted, err := a.resources.Delete(a.ctx, t, o.dryRun)
	if resource.APIError(err).Code == codeBusy && t.Kind == resource.Workspace && !o.dryRun {
		deleted, err = a.stopAndDelete(t, volumes.name, err)
	}
	if deleted && err == nil {
		a.stdout.Linef("%s %s", t, done)
	}
	switch {
	case err != nil:
		return false, err
	case t.Kind == resource.Template && !deleted:
		if r, _ := a.client.GetResource(a.ctx, t.Path()); r.Tags[restapi.BuiltInTag] != "" {
			return false, errors.New("it is built in; an administrator can replace it by applying a template of that name")
		}
	case volumes.name == "":
	case o.volumes:
		had, err := a.deleteVolumes(volumes, o.dryRun)
		return deleted || had, err
	case deleted && !o.dryRun:
		a.printKeptVolumes(t, volumes, kept, errKept)
	}
	return deleted, nil
}

// stopAndDelete deletes a workspace that is busy. Stopping it ends the operation that waits for it to start.
func (a *app) stopAndDelete(t resource.Target, agentName string, busy error) (deleted bool, err error) {
	const timeout = 30 * time.Second // After a crash of the server, the operation first waits for its lease.
	if a.client.RunAction(a.ctx, t.Namespace, agentName, restapi.Stop) != nil {
		return false, busy
	}
	for began := time.Now(); ; time.Sleep(pollInterval) {
		if deleted, err = a.resources.Delete(a.ctx, t, false); resource.APIError(err).Code != codeBusy || time.Since(began) > timeout {
			return deleted, err
		}
	}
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
			me, err := a.client.Caller(a.ctx)
			if err != nil {
				return plain, err
			}
			if workspace.Name = agent.Spec.Alias; agent.Spec.Owner != me.User {
				workspace.Name = crds.OwnerSlug(agent.Spec.Owner) + "." + agent.Spec.Alias
			}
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
