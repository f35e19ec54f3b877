package workspaces

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/setup"
)

// A workspace with a repository starts in two phases. While its RDEAgent has no plan, Warren's own image
// reads the repository. With a plan it runs the repository's container or, if its origin has a problem, the
// template's, so that the owner can always reach their files. Each step is one write of the RDEAgent,
// which has all the state, so a crash loses nothing.

const (
	// A job in startsQueue watches the repository's container until that has started or failed.
	startsQueue = "starts"
	// It looks this often, and less often at a workspace that is not meant to run.
	startSeconds, stoppedSeconds = 1, 30
)

// startOver puts a workspace back to its first phase, in a new container.
func startOver(agent *crds.RDEAgent, origin *restapi.Origin) {
	runtime.RequestRebuild(agent)
	delete(agent.Annotations, restapi.PlanAnnotation)
	origin.Problem = ""
}

// Rebuild gives a workspace a new container, made from its template and its repository as they are now. It calls
// beforeWrite once nothing else can refuse. An error that is the user's to mend is a *store.Refusal.
func (c *Controller) Rebuild(ctx context.Context, old *crds.RDEAgent, beforeWrite func() error) error {
	err := asRefusal(c.rewrite(ctx, old, func(t *template, agent *crds.RDEAgent, origin *restapi.Origin) (err error) {
		if !t.has("workloadContainer") {
			return invalid("", "its template has no container")
		}
		startOver(agent, origin)
		if err = c.adopt(ctx, agent); err == nil && t.has("setup") {
			err = c.personalize(ctx, agent.Spec.Owner, origin, origin.Source.Dotfiles)
		}
		return err
	}, beforeWrite))
	if err != nil {
		return err
	}
	// A workspace whose last start failed takes its state from this one.
	origin, _ := restapi.OriginOf(old)
	workspace := &corepb.Resource{Type: restapi.WorkspaceType, Team: origin.Team, Owner: old.Spec.Owner, Group: old.Namespace, Name: old.Spec.Alias}
	if err := c.Core.RetryFailedPut(ctx, workspace); err != nil {
		c.Log.Warn("a workspace that is being rebuilt still counts as failed", "rdeagent", old.Namespace+"/"+old.Name, "error", err)
	}
	return nil
}

// ReceivePlan ends a workspace's first phase. It ignores a plan that is not the one awaited, which
// comes from a container that is being replaced, or from code in the workspace.
func (c *Controller) ReceivePlan(ctx context.Context, agent *crds.RDEAgent, plan setup.Plan) error {
	if _, ok := restapi.OriginOf(agent); !ok {
		return &store.Refusal{Message: "only a workspace takes a plan"}
	}
	if len(toJSON(plan)) > setup.MaxPlan {
		plan = setup.Plan{Rebuild: plan.Rebuild, Error: fmt.Sprintf("the repository's devcontainer.json asks for more than %d KiB of settings", setup.MaxPlan>>10)}
	}
	for {
		// The caller's copy may be behind the store.
		old, err := c.Agents.GetRDEAgent(ctx, agent.Namespace, agent.Name)
		if err != nil || old.UID != agent.UID || !isInspecting(old) || old.Annotations[runtime.RebuildAnnotation] != plan.Rebuild {
			return err
		}
		var next start
		err = asRefusal(c.rewrite(ctx, old, func(_ *template, agent *crds.RDEAgent, _ *restapi.Origin) error {
			runtime.RequestRebuild(agent)
			agent.Annotations[restapi.PlanAnnotation] = toJSON(plan)
			next = start{Namespace: agent.Namespace, Name: agent.Name, Before: plan.Rebuild, Rebuild: agent.Annotations[runtime.RebuildAnnotation]}
			return nil
		}, func() error {
			if plan.File == "" {
				return nil // The container is the template's.
			}
			// The job comes first, so that no crash leaves the container unwatched.
			_, err := c.Core.Enqueue(ctx, &corepb.EnqueueRequest{Queue: startsQueue, Body: []byte(toJSON(next)), DelaySeconds: startSeconds, MaxDeliveries: refreshDeliveries})
			return err
		}))
		if refused, ok := errors.AsType[*store.Refusal](err); ok {
			err = asRefusal(c.fallBack(ctx, old, refused.Message))
		}
		if !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

// fallBack gives a workspace its template's container in place of its repository's.
func (c *Controller) fallBack(ctx context.Context, old *crds.RDEAgent, problem string) error {
	return c.rewrite(ctx, old, func(_ *template, agent *crds.RDEAgent, origin *restapi.Origin) error {
		runtime.RequestRebuild(agent)
		agent.Annotations[restapi.PlanAnnotation], origin.Problem = toJSON(setup.Plan{}), oneLine(problem, maxProblem)
		return nil
	}, nil)
}

// rewrite builds a workspace's RDEAgent again, with a change to its inputs, and stores it. beforeWrite may be nil.
func (c *Controller) rewrite(ctx context.Context, old *crds.RDEAgent, change func(*template, *crds.RDEAgent, *restapi.Origin) error, beforeWrite func() error) error {
	origin, _ := restapi.OriginOf(old)
	t, err := c.template(ctx, origin.Team, old.Namespace, origin.Template)
	if err != nil {
		return err
	}
	agent := blankCopy(old)
	origin.Parameters = t.knownValues(origin.Parameters)
	if err := change(t, agent, &origin); err != nil {
		return err
	}
	if err := c.build(t, agent, origin); err != nil {
		return err
	}
	if agent, err = c.overlay(ctx, t, agent, origin.Services); err == nil && beforeWrite != nil {
		err = beforeWrite()
	}
	if err == nil {
		agent, err = c.put(ctx, agent, old, nil)
	}
	if err != nil {
		return err
	}
	return c.syncOverlay(ctx, agent)
}

// asRefusal turns the controller's refusals into the error that callers outside a provider know.
func asRefusal(err error) error {
	if refused, ok := errors.AsType[refusals](err); ok {
		if refused[0].GetTarget() == "" {
			return &store.Refusal{Message: refused[0].GetMessage()}
		}
		return &store.Refusal{Message: refused.Error()}
	}
	return err
}

// A start is the body of a job that watches the container of one rebuild.
type start struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Before is the rebuild of the first phase, which the RDEAgent has until the write after the job's.
	Before  string `json:"before"`
	Rebuild string `json:"rebuild"`
}

// watchStart falls back if the repository's container fails before it has been ready. It returns
// in how many seconds to look again, or 0.
func (c *Controller) watchStart(ctx context.Context, body []byte) (uint32, error) {
	var s start
	if err := json.Unmarshal(body, &s); err != nil {
		return 0, err
	}
	for waited := false; ; waited = true {
		agent, err := c.Agents.GetRDEAgent(ctx, s.Namespace, s.Name)
		if errors.Is(err, store.ErrNotFound) {
			return 0, nil
		} else if err != nil {
			return 0, err
		}
		origin, _ := restapi.OriginOf(agent)
		pod := meta.FindStatusCondition(agent.Status.Conditions, crds.ConditionPodReady)
		switch rebuild := agent.Annotations[runtime.RebuildAnnotation]; {
		case rebuild != s.Before && rebuild != s.Rebuild, origin.Problem != "":
			return 0, nil
		case !isRunning(agent):
			return stoppedSeconds, nil
		case rebuild == s.Before, pod == nil, pod.ObservedGeneration < agent.Generation:
			return startSeconds, nil
		case hasReported(agent):
			return 0, nil
		case pod.Status == metav1.ConditionTrue, runtime.IsPending(pod.Reason):
			return startSeconds, nil
		case pod.Reason == runtime.ReasonImagePullFailed && !waited:
			if !backoff.Sleep(ctx, failureGrace) {
				return 0, ctx.Err()
			}
			continue
		}
		err = c.fallBack(ctx, agent, "the repository's container cannot start: "+pod.Message)
		if errors.Is(err, store.ErrConflict) {
			return startSeconds, nil
		} else if refused, ok := errors.AsType[*store.Refusal](asRefusal(err)); ok {
			c.Log.Warn("a workspace cannot fall back on its template's container", "rdeagent", s.Namespace+"/"+s.Name, "reason", refused)
			return 0, nil
		}
		return 0, err
	}
}

// hasReported reports whether the container of the current spec and rebuild has said how far its setup is.
func hasReported(agent *crds.RDEAgent) bool {
	setUp := meta.FindStatusCondition(agent.Status.Conditions, crds.ConditionSetUp)
	return setUp != nil && setUp.Status != metav1.ConditionUnknown && setUp.ObservedGeneration >= agent.Generation &&
		agent.Status.ObservedRebuild == agent.Annotations[runtime.RebuildAnnotation]
}
