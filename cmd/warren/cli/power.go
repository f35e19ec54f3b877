package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
)

// progressInterval is how often the status is read while a command waits.
const progressInterval = 200 * time.Millisecond

// A powerCommand is an action on a workload, and how to tell that it is complete.
type powerCommand struct {
	action      api.Action
	short, long string
	done        string
	// progress returns what the workload is still waiting for, or "".
	progress func(*crds.RDEAgent) (string, error)
}

var powerCommands = []powerCommand{
	{api.Wake, "Wake a workload, and wait until it is up", "Any connection does the same.", "is awake", progressWake},
	{api.Sleep, "Put a workload to sleep now, unless it is in use", "The next connection wakes it.", "is asleep", progressDown},
	{api.Stop, "Stop a workload until it is started again", `Open connections end, and new ones do not wake it. This sets spec.suspended, which applying a manifest without that clears.`, "is stopped", progressDown},
	{api.Start, "Start a workload that was stopped, and wait until it is up", "This clears spec.suspended.", "is started", progressUp},
}

func (o *options) powerCommand(p powerCommand) *cobra.Command {
	var wait bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:               string(p.action) + " NAME",
		Short:             p.short,
		Long:              p.short + ".\n" + p.long,
		Example:           "  warren " + string(p.action) + " studio",
		Args:              oneArgument("the RDEAgent's name"),
		ValidArgsFunction: o.completeOneName,
		RunE: o.withName(func(cmd *cobra.Command, client *api.Client, name string) error {
			if err := client.Act(cmd.Context(), o.namespace, name, p.action); err != nil {
				return err
			}
			if !wait {
				say(cmd.OutOrStdout(), "%s was told to %s", reference(name), p.action)
				return nil
			}
			if err := o.follow(cmd, client, name, timeout, p.progress); err != nil {
				return err
			}
			say(cmd.OutOrStdout(), "%s %s", reference(name), p.done)
			return nil
		}),
	}
	cmd.Flags().BoolVar(&wait, "wait", true, "show progress until it is done")
	cmd.Flags().DurationVar(&timeout, "timeout", 10*time.Minute, "how long to wait")
	return cmd
}

// follow prints each new step of progress, until there is none.
func (o *options) follow(cmd *cobra.Command, client *api.Client, name string, timeout time.Duration, progress func(*crds.RDEAgent) (string, error)) error {
	ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
	defer cancel()
	for began, last := time.Now(), ""; ; time.Sleep(progressInterval) {
		agent, err := client.Get(ctx, o.namespace, name)
		switch {
		case errors.Is(ctx.Err(), context.DeadlineExceeded):
			return fmt.Errorf("gave up waiting after %v; Warren goes on, and \"warren describe %s\" shows how far it is", timeout, name)
		case err != nil:
			return err
		case agent.Status.ObservedGeneration != agent.Generation:
			continue
		}
		step, err := progress(agent)
		if step == "" {
			return err
		}
		if step != last {
			say(cmd.ErrOrStderr(), "%5.1fs  %s", time.Since(began).Seconds(), step)
			last = step
		}
	}
}

func conditionOf(agent *crds.RDEAgent, kind string) metav1.Condition {
	if c := meta.FindStatusCondition(agent.Status.Conditions, kind); c != nil {
		return *c
	}
	return metav1.Condition{}
}

// progressWake begins when the status has stopped saying Sleeping.
func progressWake(agent *crds.RDEAgent) (string, error) {
	if agent.Status.Phase == crds.PhaseSleeping {
		return "", errors.New("it woke, and has gone to sleep again; its ttl may be shorter than its start")
	}
	return progressUp(agent)
}

func progressUp(agent *crds.RDEAgent) (string, error) {
	ready, hasPod := conditionOf(agent, crds.ConditionReady), conditionOf(agent, crds.ConditionPodReady).Type != ""
	switch phase := agent.Status.Phase; {
	case phase == crds.PhaseFailed, phase == crds.PhaseSuspended:
		return "", errors.New(ready.Message)
	case phase == crds.PhaseReady && ready.ObservedGeneration == agent.Generation:
		return "", nil
	case !hasPod && agent.Status.Agent == nil:
		return "", nil // Warren has done its part; the agent runs elsewhere.
	}
	return ready.Message, nil
}

func progressDown(agent *crds.RDEAgent) (string, error) {
	down := agent.Status.Phase == crds.PhaseSleeping || agent.Status.Phase == crds.PhaseSuspended
	if down && agent.Status.Agent != nil && conditionOf(agent, crds.ConditionPodReady).Type != "" {
		return "Waiting for the pod to stop.", nil
	}
	return "", nil
}
