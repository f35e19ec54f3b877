package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/cmd/warren/resource"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

// runtimeAnnotation marks a workload that runs on the server's container engine.
const runtimeAnnotation = "frp.byai.io/runtime"

func (a *app) restartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restart NAME",
		Short: "Restart a workload, or with --rebuild give it a new container",
		Long: `Restart a workload. Its processes and open connections end. A container on one
machine keeps its files, and the command waits until it is up again. A pod keeps only
what is on its volumes.

With --rebuild, the workload gets a new container, made from its template and its
devcontainer.json as they are now. Only its volumes, with the home directory and the
clone, remain. The command then waits for the setup, and shows its output.`,
		Example: "  warren restart studio\n  warren restart studio --rebuild",
	}
	rebuild := cmd.Flags().Bool("rebuild", false, "replace the container, and so erase all files outside its volumes; never read from the environment")
	return a.agentVerb(cmd, func(name string) error {
		if *rebuild && a.Explicit["rebuild"] {
			return a.rebuild(name)
		}
		return a.restart(name)
	})
}

func (a *app) restart(name string) error {
	old, err := a.client.Get(a.ctx, a.namespace, name)
	if err != nil {
		return err
	}
	if err := a.client.RunAction(a.ctx, a.namespace, name, restapi.Restart); err != nil {
		return err
	}
	// A container's agent serves until it is stopped, so a connection made right now would be cut.
	if old.Annotations[runtimeAnnotation] != "" {
		since, asked, pending := conditionOf(old, crds.ConditionReady).LastTransitionTime, time.Now(), pendingRun()
		err := a.waitFor(name, defaultWait, func(agent *crds.RDEAgent) (string, error) {
			step, err := pending(agent)
			// The time has only seconds, so a very quick restart can leave no trace. Nor need one from another phase.
			ready := conditionOf(agent, crds.ConditionReady)
			if time.Since(asked) < statusLag && (old.Status.Phase != crds.PhaseReady || agent.Status.Phase == crds.PhaseReady && ready.LastTransitionTime.Equal(&since)) {
				return "Waiting for the workload to stop.", nil
			}
			return step, err
		})
		if err != nil {
			return err
		}
	}
	a.stdout.Linef("rdeagent/%s restarted", name)
	return nil
}

func (a *app) rebuild(name string) error {
	old, err := a.client.Get(a.ctx, a.namespace, name)
	if err != nil {
		return err
	}
	if err := a.client.RunAction(a.ctx, a.namespace, name, restapi.Rebuild); err != nil {
		return err
	}
	agent, err := a.client.Get(a.ctx, a.namespace, name)
	if err != nil {
		return err
	} else if agent.Spec.Setup == nil {
		// Without a setup, nothing in the status tells the new container from the old.
		a.stdout.Linef("rdeagent/%s is being rebuilt", name)
		return nil
	}
	defer a.awaitWorkspace(agent)
	if err := (&follower{app: a, name: name, agentName: agent.Name, before: old.Annotations[rebuildAnnotation]}).run(); err != nil {
		return err
	}
	a.stdout.Linef("rdeagent/%s rebuilt", name)
	return nil
}

// awaitWorkspace lets the operation end that a rebuild starts for a failed workspace, so that the next
// command does not find it busy. It does so only as far as it can, because the rebuild's result is known.
func (a *app) awaitWorkspace(agent *crds.RDEAgent) {
	const timeout = 3 * time.Second
	t, err := a.workspaceOrAgent(agent.Name)
	for began := time.Now(); err == nil && t.Kind == resource.Workspace && time.Since(began) < timeout; time.Sleep(pollInterval) {
		var r restapi.Resource
		if r, err = a.client.GetResource(a.ctx, t.Path()); resource.Properties[restapi.Workspace](r).ProvisioningState != "Updating" {
			return
		}
	}
}
