package workspaces

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/controlplane/internal/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/corepb"
)

const (
	pollInterval = 250 * time.Millisecond
	// failedPatience lets a failure pass that may, such as one pull of an image.
	failedPatience = 15 * time.Second
)

func newAgent(namespace, owner, workspace string) *crds.RDEAgent {
	return &crds.RDEAgent{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: api.WorkspaceAgentName(owner, workspace)},
		Spec:       crds.RDEAgentSpec{Owner: owner, Alias: workspace},
	}
}

// build returns the RDEAgent that a template makes. It keeps what belongs to old, if that is not nil.
func (c *Controller) build(t *template, agent, old *crds.RDEAgent, origin api.Origin) error {
	values, err := t.resolve(origin.Parameters)
	if err != nil {
		return err
	}
	origin.Digest = t.digest
	agent.Annotations = map[string]string{}
	if old != nil {
		maps.Copy(agent.Annotations, old.Annotations)
		agent.Labels, agent.Spec.Suspended = old.Labels, old.Spec.Suspended
	}
	agent.Annotations[api.OriginAnnotation] = toJSON(origin)
	err = t.render(agent, values, func(p parameter, _, reason string) refusals { return invalid(parametersPath+p.Name, "%s", reason) })
	if spec := &agent.Spec; !c.Pods {
		spec.WorkloadContainer, spec.PodTemplate, spec.Storage, spec.SSHPublicKeys = nil, nil, nil, nil
	}
	return err
}

// current returns nil if a workspace has no RDEAgent, and a refusal if another has its name.
func (c *Controller) current(ctx context.Context, r *corepb.Resource) (*crds.RDEAgent, error) {
	agent, err := c.Agents.GetRDEAgent(ctx, r.GetGroup(), api.WorkspaceAgentName(r.GetOwner(), r.GetName()))
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if origin, ok := api.OriginOf(agent); !ok || origin.Team != r.GetTeam() || agent.Spec.Owner != r.GetOwner() || agent.Spec.Alias != r.GetName() {
		return nil, refuse("NameTaken", "name", "the RDEAgent %s exists, and is not this workspace's; choose another name", agent.Name)
	}
	return agent, nil
}

// plan returns the RDEAgent that a workspace should have, and the one that it has.
func (c *Controller) plan(ctx context.Context, r *corepb.Resource) (agent, old *crds.RDEAgent, err error) {
	var w api.Workspace
	if err := json.Unmarshal([]byte(r.GetProperties()), &w); err != nil {
		return nil, nil, invalid("properties", "%v", err)
	}
	t, err := c.template(ctx, r.GetTeam(), r.GetGroup(), w.Template)
	if err != nil {
		return nil, nil, err
	}
	if old, err = c.current(ctx, r); err != nil {
		return nil, nil, err
	}
	agent = newAgent(r.GetGroup(), r.GetOwner(), r.GetName())
	return agent, old, c.build(t, agent, old, api.Origin{Team: r.GetTeam(), Template: w.Template, Parameters: w.Parameters})
}

func (c *Controller) checkWorkspace(ctx context.Context, r, previous *corepb.Resource) error {
	var now, before api.Workspace
	if errors.Join(json.Unmarshal([]byte(r.GetProperties()), &now), json.Unmarshal([]byte(previous.GetProperties()), &before)) == nil && now.Template != before.Template {
		return invalid("properties.template", "cannot be changed from %s; delete the workspace and create it again", before.Template)
	}
	if _, _, err := c.plan(ctx, r); err != nil {
		return err
	}
	return c.claim(ctx, r, false)
}

// provide makes or changes a workspace's RDEAgent, and waits for it to work.
func (c *Controller) provide(ctx context.Context, r *corepb.Resource, say func(*corepb.HandleResponse) error) error {
	if err := c.claim(ctx, r, true); err != nil {
		return err
	}
	for {
		agent, old, err := c.plan(ctx, r)
		if err != nil {
			return err
		}
		if old != nil && old.Status.Phase == crds.PhaseReady && parametersOf(old) == parametersOf(agent) {
			agent = old // Its user has changed nothing, so its template's change still waits.
		}
		agent, revision, err := c.Agents.PutRDEAgent(ctx, agent, old)
		if refused, ok := errors.AsType[*store.Refusal](err); ok {
			return refuse("RequestRefused", "", "%v", refused)
		} else if errors.Is(err, store.ErrConflict) {
			continue
		} else if err != nil {
			return err
		}
		c.Settle(ctx, revision)
		if err := say(&corepb.HandleResponse{Properties: toJSON(map[string]string{"rdeAgent": agent.Name})}); err != nil {
			return err
		}
		return c.await(ctx, agent, say)
	}
}

func parametersOf(agent *crds.RDEAgent) string {
	origin, _ := api.OriginOf(agent)
	return toJSON(origin.Parameters)
}

func (c *Controller) await(ctx context.Context, put *crds.RDEAgent, say func(*corepb.HandleResponse) error) error {
	for sound := time.Now(); ; {
		agent, err := c.Agents.GetRDEAgent(ctx, put.Namespace, put.Name)
		if err != nil {
			return err
		}
		ready := meta.FindStatusCondition(agent.Status.Conditions, crds.ConditionReady)
		switch phase := agent.Status.Phase; {
		case ready == nil || agent.Status.ObservedGeneration < put.Generation:
			sound = time.Now()
		case phase == crds.PhaseFailed && (time.Since(sound) > failedPatience || meta.IsStatusConditionTrue(agent.Status.Conditions, crds.ConditionConflict)):
			return refuse(ready.Reason, "", "%s", ready.Message)
		case phase == crds.PhaseSleeping, phase == crds.PhaseSuspended, agent.Spec.WorkloadContainer == nil,
			phase == crds.PhaseReady && ready.ObservedGeneration >= put.Generation:
			return nil
		default:
			if phase != crds.PhaseFailed {
				sound = time.Now()
			}
			if phase != crds.PhaseReady { // That is still the old pod.
				err = say(&corepb.HandleResponse{Progress: ready.Message, PercentComplete: percentOf(agent)})
			}
		}
		if err != nil {
			return err
		}
		if !backoff.Sleep(ctx, pollInterval) {
			return ctx.Err()
		}
	}
}

func percentOf(agent *crds.RDEAgent) uint32 {
	percent := uint32(25)
	for _, step := range []string{crds.ConditionPodReady, crds.ConditionAgentConnected} {
		if meta.IsStatusConditionTrue(agent.Status.Conditions, step) {
			percent += 25
		}
	}
	return percent
}

func (c *Controller) remove(ctx context.Context, r *corepb.Resource) error {
	for {
		agent, err := c.current(ctx, r)
		if _, foreign := errors.AsType[refusals](err); foreign || err == nil && agent == nil {
			return c.release(ctx, r)
		} else if err != nil {
			return err
		}
		revision, err := c.Agents.DeleteRDEAgent(ctx, agent)
		if err == nil {
			c.Settle(ctx, revision)
			return c.release(ctx, r)
		} else if !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}
