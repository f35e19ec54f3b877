package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/warren-rde/warren/cmd/warren/output"
	"github.com/warren-rde/warren/cmd/warren/resource"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

// A volumeOwner is what volumes are found by: the name of an RDEAgent, which may be gone, and its owner.
// With no owner it is the caller's, and the name may be a workspace's.
type volumeOwner struct{ namespace, name, owner string }

// volumeOwnerOf is called before a workspace or an RDEAgent is deleted. owner is for one that is gone already.
func (a *app) volumeOwnerOf(t resource.Target, owner string) (volumeOwner, error) {
	name := t.Name[strings.LastIndex(t.Name, ".")+1:]
	r, err := a.client.GetResource(a.ctx, t.Path())
	switch {
	case resource.IsNotFound(err) && name != t.Name && owner == "":
		return volumeOwner{}, nil // Whoever was meant, it was not the caller.
	case resource.IsNotFound(err) && t.Kind == resource.Workspace:
		me, err := a.client.Caller(a.ctx)
		owner = cmp.Or(owner, me.User)
		return volumeOwner{t.Namespace, restapi.WorkspaceAgentName(owner, strings.ToLower(name)), owner}, err
	case resource.IsNotFound(err):
		return volumeOwner{t.Namespace, name, owner}, nil
	case err != nil:
		return volumeOwner{}, err
	case t.Kind == resource.Workspace:
		return volumeOwner{t.Namespace, restapi.WorkspaceAgentName(r.SystemData.CreatedBy, strings.ToLower(name)), r.SystemData.CreatedBy}, nil
	}
	return volumeOwner{t.Namespace, r.Name, resource.AsRDEAgent(r).Spec.Owner}, nil
}

// deleteVolumes reports whether there were any.
func (a *app) deleteVolumes(v volumeOwner, dryRun bool) (bool, error) {
	do, done := a.client.DeleteVolumes, "deleted"
	if dryRun {
		do, done = a.client.Volumes, "deleted (dry run)"
	}
	names, err := do(a.ctx, v.namespace, v.name, v.owner)
	if err != nil {
		return false, fmt.Errorf("deleting volumes: %w", err)
	}
	for _, name := range names {
		a.stdout.Linef("volume %s %s", name, done)
	}
	return len(names) > 0, nil
}

// printKeptVolumes takes the result of listing them, and only warns of its error, because the deletion has happened.
func (a *app) printKeptVolumes(t resource.Target, v volumeOwner, names []string, err error) {
	if err != nil {
		a.stderr.Linef("warning: its volumes, if it has any, are kept, but cannot be listed: %v", err)
	}
	if len(names) == 0 {
		return
	}
	command := "warren delete " + t.String() + " --volumes"
	if t.Kind != resource.Workspace || strings.Contains(t.Name, ".") {
		command += " --owner " + output.ShellQuote(v.owner)
	}
	if v.namespace != crds.DefaultNamespace {
		command += " -n " + v.namespace
	}
	a.stderr.Linef("Its volumes are kept, and come back if it is made again: %s", strings.Join(names, ", "))
	a.stderr.Linef("To delete them and their files, run: %s", command)
}
