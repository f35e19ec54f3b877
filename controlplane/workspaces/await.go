package workspaces

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/setup"
)

const (
	// startTimeout is enough for a large image to be pulled or built.
	startTimeout = time.Hour
	// stallTimeout bounds a wait in which nothing is pulled, built or cloned, such as one for a node.
	stallTimeout = 5 * time.Minute
	// failureGrace is how long a failure must last to count, because the next pull of an image may work.
	failureGrace = 15 * time.Second
)

// awaitReady returns when a workspace's real container can be entered, or when the next step is its
// owner's. It does not wait for the repository's own commands, which may never end.
func (c *Controller) awaitReady(ctx context.Context, written *crds.RDEAgent, send func(*corepb.HandleResponse) error) error {
	began := time.Now()
	for lastHealthy, lastWorking := began, began; ; {
		agent, err := c.Agents.GetRDEAgent(ctx, written.Namespace, written.Name)
		if err != nil {
			return err
		}
		origin, _ := restapi.OriginOf(agent)
		conditions, phase := agent.Status.Conditions, agent.Status.Phase
		ready, setUp := meta.FindStatusCondition(conditions, crds.ConditionReady), new(metav1.Condition)
		if hasReported(agent) {
			setUp = meta.FindStatusCondition(conditions, crds.ConditionSetUp)
		}
		grace := failureGrace
		if origin.File != "" {
			grace *= 2 // The workspace is about to fall back, with a message that says more.
		}
		switch {
		case origin.Problem != "":
			return refuse(restapi.CodeRepositoryProblem, "", "%s", origin.Problem)
		case ready == nil || agent.Status.ObservedGeneration < agent.Generation:
			lastHealthy = time.Now()
		case phase == crds.PhaseFailed && (time.Since(lastHealthy) > grace || meta.IsStatusConditionTrue(conditions, crds.ConditionConflict)):
			return refuse(ready.Reason, "", "%s", ready.Message)
		case isInspecting(agent) && setUp.Reason == string(setup.Failed):
			return refuse("SetupFailed", "", "%s", setUp.Message)
		case phase == crds.PhaseSleeping, phase == crds.PhaseSuspended, agent.Spec.WorkloadContainer == nil, setUp.Reason == string(setup.NeedsKey),
			phase == crds.PhaseReady && ready.ObservedGeneration >= agent.Generation && (agent.Spec.Setup == nil || hasReported(agent) && !isInspecting(agent)):
			return nil
		case ready.Reason == runtime.ReasonStarting, setUp.Reason == string(setup.Running):
			lastWorking = time.Now()
			fallthrough
		default:
			if time.Since(lastWorking) > stallTimeout {
				return refuse("OperationTimedOut", "", "the workspace has come no further for %v: %s", stallTimeout, ready.Message)
			}
			if phase != crds.PhaseFailed {
				lastHealthy = time.Now()
			}
			if phase != crds.PhaseReady || setUp.Message != "" { // Otherwise that is still the old container.
				err = send(&corepb.HandleResponse{Progress: cmp.Or(setUp.Message, ready.Message), PercentComplete: percentOf(agent)})
			}
		}
		if err != nil {
			return err
		}
		if !backoff.Sleep(ctx, restapi.PollPause(began)) {
			return ctx.Err()
		}
	}
}

func percentOf(agent *crds.RDEAgent) uint32 {
	if isInspecting(agent) {
		return 10
	}
	percent := uint32(25)
	for _, step := range []string{crds.ConditionPodReady, crds.ConditionAgentConnected} {
		if meta.IsStatusConditionTrue(agent.Status.Conditions, step) {
			percent += 25
		}
	}
	return percent
}
