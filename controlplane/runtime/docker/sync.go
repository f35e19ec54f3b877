package docker

import (
	"cmp"
	"context"
	"errors"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/crds"
)

// sync brings a workload's objects in step with what is wanted. It returns a Problem if an awake
// workload is not ready. While nothing changes, it makes no call to the engine.
func (w *worker) sync(ctx context.Context, want runtime.Workload, deletions []deletion) (workloads.Finding, error) {
	freeze := manages(want.Agent) && want.Order.Freeze && !want.Barred
	if (!freeze || want.Order.Thaw) && w.leftAlone == "" {
		// A client may be waiting, so this goes by what was last seen. If it fails, it is tried again below.
		_ = w.setPaused(ctx, false)
	}
	if err := w.observe(ctx); err != nil {
		return workloads.NoFinding, err
	}
	if problem := w.notOwned(want.Agent, deletions); problem != nil {
		w.leaveAlone(problem)
		w.finishDeletions(deletions) // The volumes are in use by those containers.
		if want.Barred || want.Order.Asleep {
			return workloads.Stopped, problem // Otherwise nobody could wake it once they are gone.
		}
		return workloads.NoFinding, problem
	}
	w.leftAlone = ""
	if !manages(want.Agent) || w.containers.differ(uidLabel, string(want.Agent.UID)) {
		if err := w.removeAll(ctx); err != nil {
			return workloads.NoFinding, err
		}
	}
	if err := w.reclaimVolumes(ctx, deletions); err != nil {
		return workloads.NoFinding, err
	}
	w.finishDeletions(deletions)
	if !manages(want.Agent) {
		if want.Agent != nil {
			w.report(want.Agent, crds.ConditionUpToDate, nil)
			w.report(want.Agent, crds.ConditionIsolated, nil)
		}
		return workloads.NoFinding, nil
	}

	p, invalid := newPod(want.Agent)
	if p != nil {
		defer w.reportSpec(ctx, p)
	}
	switch {
	case freeze:
		return w.freeze(ctx, want.Order, p)
	case want.Barred || want.Order.Asleep:
		w.restarted = w.syncing.restarts
		if len(w.containers.running()) > 0 {
			w.progress("The container is stopping")
		}
		if err := w.stopAll(ctx); err != nil {
			return workloads.NoFinding, err
		}
		return workloads.Stopped, nil
	}
	if err := w.setPaused(ctx, false); err != nil {
		return workloads.NoFinding, err
	}
	if p == nil {
		return workloads.NoFinding, runtime.Problemf(runtime.ReasonRejected, "%v", invalid.ToAggregate())
	}
	return workloads.NoFinding, w.keepRunning(ctx, p)
}

// observe reads the containers again, if they may have changed.
func (w *worker) observe(ctx context.Context) error {
	if !w.stale.Swap(false) {
		return nil
	}
	all, err := w.runtime.list(ctx, w.engine, w.name)
	if err == nil {
		w.containers = all
	}
	return err
}

func (w *worker) keepRunning(ctx context.Context, p *pod) error {
	if w.restarted != w.syncing.restarts {
		w.progress("The container is restarting")
		if err := w.stopAll(ctx); err != nil {
			return err
		}
		w.restarted = w.syncing.restarts
	}
	// Until new containers can be made the old ones run on, so that the user can reach their files.
	err := w.create(ctx, p)
	if err != nil && (runtime.ProblemIn(err) == nil || w.containers.withRole(roleAgent) == nil || w.containers.withRole(roleWorkload) == nil) {
		return err
	}
	startErr := w.startAll(ctx, p)
	if runtime.ProblemIn(startErr) == nil {
		return cmp.Or(startErr, err)
	}
	return errors.Join(err, startErr)
}

func (w *worker) report(agent *crds.RDEAgent, conditionType string, problem *runtime.Problem) {
	w.term.Report(agent.UID, conditionType, problem.Condition(conditionType, agent))
}

// reportSpec applies what can change in place, and reports what cannot.
func (w *worker) reportSpec(ctx context.Context, p *pod) {
	var waiting *runtime.Problem
	switch {
	case w.mustReplace(p):
	case w.isOutdated(p):
		waiting = outOfDate(p, "The spec has changed in a way that needs a new container")
	default:
		waiting = w.updateLimits(ctx, p)
	}
	w.report(p.agent, crds.ConditionUpToDate, waiting)
	w.report(p.agent, crds.ConditionIsolated, cmp.Or(p.notIsolated(), w.containers.unlimited()))
}

func outOfDate(p *pod, why string) *runtime.Problem {
	return runtime.Problemf("RebuildNeeded", `%s. "warren restart %s -n %s --rebuild" makes a new one, and keeps only the volumes`, why, p.agent.Name, p.agent.Namespace)
}
