package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

// pollInterval is how often a verb that waits reads the status.
const pollInterval = 200 * time.Millisecond

// defaultWait is how long such a verb waits.
const defaultWait = 10 * time.Minute

// A pendingFunc returns the step that a workload is still waiting for, or "" when it is done.
type pendingFunc func(*crds.RDEAgent) (string, error)

func (a *app) wakeCommand() *cobra.Command {
	return a.actionCommand(restapi.Wake, "is awake", pendingWake, "Wake a workload, and wait until it is up", "Any connection to the workload also wakes it.")
}

func (a *app) sleepCommand() *cobra.Command {
	return a.actionCommand(restapi.Sleep, "is asleep", pendingStop, "Put a workload to sleep now, unless it is in use", "The next connection wakes it.")
}

func (a *app) stopCommand() *cobra.Command {
	return a.actionCommand(restapi.Stop, "is stopped", pendingStop, "Stop a workload until it is started again", "Open connections end, and new ones do not wake it. This sets spec.suspended.")
}

func (a *app) startCommand() *cobra.Command {
	return a.actionCommand(restapi.Start, "is started", pendingRun(), "Start a workload that was stopped, and wait until it is up", "This clears spec.suspended, and wakes a workload that is asleep.")
}

// actionCommand returns a verb that asks for an action, waits until nothing is pending, and prints done.
func (a *app) actionCommand(action restapi.Action, done string, pending pendingFunc, short, long string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     string(action) + " NAME",
		Short:   short,
		Long:    short + ".\n" + long,
		Example: "  warren " + string(action) + " studio",
	}
	wait := cmd.Flags().Bool("wait", true, "wait until the change is complete, and show its progress")
	timeout := cmd.Flags().Duration("timeout", defaultWait, "stop waiting after this time")
	return a.agentVerb(cmd, func(name string) error {
		if err := a.client.RunAction(a.ctx, a.namespace, name, action); err != nil {
			return err
		}
		if !*wait {
			a.stdout.Linef("rdeagent/%s was told to %s", name, action)
			return nil
		}
		if err := a.waitFor(name, *timeout, pending); err != nil {
			return err
		}
		a.stdout.Linef("rdeagent/%s %s", name, done)
		return nil
	})
}

// waitFor prints each new pending step, until there is none.
func (a *app) waitFor(name string, timeout time.Duration, pending pendingFunc) error {
	ctx, cancel := context.WithTimeout(a.ctx, timeout)
	defer cancel()
	for progress, last := a.stderr.Progress(), ""; ; time.Sleep(pollInterval) {
		agent, err := a.client.Get(ctx, a.namespace, name)
		switch {
		case errors.Is(ctx.Err(), context.DeadlineExceeded):
			return fmt.Errorf("gave up waiting after %v; Warren goes on, and \"warren describe %s\" shows how far it is", timeout, name)
		case err != nil:
			return err
		case agent.Status.ObservedGeneration != agent.Generation:
			continue
		}
		step, err := pending(agent)
		if step == "" {
			return err
		}
		if step != last {
			progress(step)
			last = step
		}
	}
}

// pendingWake relies on the server to answer a wake only when the phase is no longer Sleeping.
func pendingWake(agent *crds.RDEAgent) (string, error) {
	if agent.Status.Phase == crds.PhaseSleeping {
		return "", errors.New("it woke, and has gone to sleep again; its ttl may be shorter than its start")
	}
	return pendingStart(agent)
}

// pendingRun is pendingStart for a workload that may go back to sleep before it is seen to be Ready.
func pendingRun() pendingFunc {
	woke := false
	return func(agent *crds.RDEAgent) (string, error) {
		if agent.Status.Phase != crds.PhaseSleeping {
			woke = true
		} else if woke {
			return "", nil
		}
		return pendingStart(agent)
	}
}

func pendingStart(agent *crds.RDEAgent) (string, error) {
	ready := conditionOf(agent, crds.ConditionReady)
	switch phase := agent.Status.Phase; {
	case phase == crds.PhaseFailed, phase == crds.PhaseSuspended:
		return "", errors.New(ready.Message)
	case phase == crds.PhaseReady && ready.ObservedGeneration == agent.Generation:
		return "", nil
	case !hasPod(agent) && agent.Status.Agent == nil:
		return "", nil // The agent runs elsewhere, so Warren has nothing more to do.
	}
	return ready.Message, nil
}

func pendingStop(agent *crds.RDEAgent) (string, error) {
	down := agent.Status.Phase == crds.PhaseSleeping || agent.Status.Phase == crds.PhaseSuspended
	// The agent of a frozen workload stays connected.
	if down && agent.Status.Agent != nil && hasPod(agent) && !agent.Status.Frozen() {
		return "Waiting for the workload to stop.", nil
	}
	return "", nil
}
