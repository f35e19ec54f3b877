package workspaces

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/internal/restapi"
)

const (
	pollInterval = 250 * time.Millisecond
	// failureGrace is how long a failure must last to count, because the next pull of an image may work.
	failureGrace = 15 * time.Second
)

func newAgent(namespace, owner, workspace string) *crds.RDEAgent {
	return &crds.RDEAgent{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: restapi.WorkspaceAgentName(owner, workspace)},
		Spec:       crds.RDEAgentSpec{Owner: owner, Alias: workspace},
	}
}

// build returns the RDEAgent that a template makes, without the overlay. It keeps what belongs
// to old, if that is not nil.
func (c *Controller) build(t *template, agent, old *crds.RDEAgent, origin restapi.Origin) error {
	values, err := t.resolve(origin.Parameters)
	if err != nil {
		return err
	}
	origin = restapi.Origin{Team: origin.Team, Template: origin.Template, Parameters: origin.Parameters, Digest: t.digest}
	agent.Annotations = map[string]string{}
	if old != nil {
		maps.Copy(agent.Annotations, old.Annotations)
		agent.Labels, agent.Spec.Suspended = old.Labels, old.Spec.Suspended
	}
	origin.OwnerPorts, err = t.render(agent, values, func(p parameter, _, reason string) refusals { return invalid(parametersPath+p.Name, "%s", reason) })
	agent.Annotations[restapi.OriginAnnotation] = toJSON(origin)
	if spec := &agent.Spec; !c.RunsContainers {
		if spec.WorkloadContainer != nil {
			spec.SSHUser = "" // It is the image's.
		}
		spec.WorkloadContainer, spec.PodTemplate, spec.Storage = nil, nil, nil
	}
	return err
}

// getAgent returns nil if a workspace has no RDEAgent, and a refusal if another has its name.
func (c *Controller) getAgent(ctx context.Context, r *corepb.Resource) (*crds.RDEAgent, error) {
	agent, err := c.Agents.GetRDEAgent(ctx, r.GetGroup(), restapi.WorkspaceAgentName(r.GetOwner(), r.GetName()))
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if origin, ok := restapi.OriginOf(agent); !ok || origin.Team != r.GetTeam() || agent.Spec.Owner != r.GetOwner() || agent.Spec.Alias != r.GetName() {
		return nil, refuse("NameTaken", "name", "the RDEAgent %s exists, and is not this workspace's; choose another name", agent.Name)
	}
	return agent, nil
}

// A workspaceState is a workspace, with its template and the RDEAgent that it has, if any.
type workspaceState struct {
	restapi.Workspace
	resource *corepb.Resource
	template *template
	old      *crds.RDEAgent
}

func (c *Controller) loadState(ctx context.Context, r *corepb.Resource) (w workspaceState, err error) {
	if err := json.Unmarshal([]byte(r.GetProperties()), &w.Workspace); err != nil {
		return w, invalid("properties", "%v", err)
	}
	if w.template, err = c.template(ctx, r.GetTeam(), r.GetGroup(), w.Template); err != nil {
		return w, err
	}
	w.resource = r
	w.old, err = c.getAgent(ctx, r)
	return w, err
}

// render returns the RDEAgent that the template now makes for a workspace.
func (c *Controller) render(w workspaceState) (*crds.RDEAgent, error) {
	r := w.resource
	agent := newAgent(r.GetGroup(), r.GetOwner(), r.GetName())
	return agent, c.build(w.template, agent, w.old, restapi.Origin{Team: r.GetTeam(), Template: w.Template, Parameters: w.Parameters})
}

// keepsParameters reports whether the RDEAgent was made with the workspace's, but for
// those that a refresh has dropped.
func (w workspaceState) keepsParameters() bool {
	if w.old == nil {
		return false
	}
	origin, _ := restapi.OriginOf(w.old)
	return maps.EqualFunc(w.template.knownValues(origin.Parameters), w.template.knownValues(w.Parameters), reflect.DeepEqual)
}

// keepsPod reports whether a template's change still waits: the user has changed nothing that calls for a new pod.
func (w workspaceState) keepsPod() bool {
	return w.keepsParameters() && w.old.Status.Phase == crds.PhaseReady
}

func (c *Controller) checkWorkspace(ctx context.Context, r, previous *corepb.Resource) error {
	var now, before restapi.Workspace
	if errors.Join(json.Unmarshal([]byte(r.GetProperties()), &now), json.Unmarshal([]byte(previous.GetProperties()), &before)) == nil && now.Template != before.Template {
		return invalid("properties.template", "cannot be changed from %s; delete the workspace and create it again", before.Template)
	}
	w, err := c.loadState(ctx, r)
	if err != nil {
		return err
	}
	base := w.old
	if sharesOnly := maps.EqualFunc(now.Parameters, before.Parameters, reflect.DeepEqual) && !sameShares(now.Services, before.Services); !sharesOnly || base == nil {
		if base, err = c.render(w); err != nil {
			return err
		} else if w.keepsPod() {
			base = w.old
		}
	}
	origin, _ := restapi.OriginOf(base)
	if err := c.rulesOf(w.template).check(origin.BaseServices(base), now.Services, before.Services); err != nil {
		return err
	}
	agent, err := c.overlay(ctx, w.template, base, now.Services)
	if err != nil {
		return err
	} else if errs := agent.Validate(); len(errs) > 0 {
		return invalid("properties.services", "with them the RDEAgent is not valid: %v", errs.ToAggregate())
	}
	return c.reserveQuota(ctx, r, false)
}

// provision makes or changes a workspace's RDEAgent. Unless only shares change, it waits for it to work.
func (c *Controller) provision(ctx context.Context, r *corepb.Resource, send func(*corepb.HandleResponse) error) error {
	if err := c.reserveQuota(ctx, r, true); err != nil {
		return err
	}
	by := sync.OnceValue(func() string { return c.Core.LastModifiedBy(ctx, r) })
	for {
		agent, next, err := c.writeAgent(ctx, r, by)
		if refused, ok := errors.AsType[*store.Refusal](err); ok {
			return refuse("RequestRefused", "", "%v", refused)
		} else if errors.Is(err, store.ErrConflict) || err == nil && next == stepAgain {
			continue
		} else if err != nil {
			return err
		}
		if err := send(&corepb.HandleResponse{Properties: toJSON(map[string]string{"rdeAgent": agent.Name})}); err != nil || next == stepDone {
			return err
		}
		return c.awaitReady(ctx, agent, send)
	}
}

// A nextStep says what provision does after a write.
type nextStep int

const (
	stepAwait nextStep = iota
	stepAgain
	stepDone
)

// writeAgent makes one write. Shares go first and by themselves, so that one is taken
// back even if the rest fails.
func (c *Controller) writeAgent(ctx context.Context, r *corepb.Resource, by func() string) (agent *crds.RDEAgent, next nextStep, err error) {
	w, err := c.loadState(ctx, r)
	if err != nil {
		return nil, next, err
	}
	origin, _ := restapi.OriginOf(cmp.Or(w.old, new(crds.RDEAgent)))
	switch reshared := w.old != nil && !sameShares(origin.Services, w.Services); {
	case reshared && w.keepsParameters():
		agent, next = w.old, stepDone
	case reshared:
		agent, next = w.old, stepAgain
	case w.keepsPod():
		agent = w.old
	default:
		agent, err = c.render(w)
	}
	if err == nil {
		agent, err = c.overlay(ctx, w.template, agent, w.Services)
	}
	if err == nil {
		agent, err = c.put(ctx, agent, w.old, by)
	}
	if err == nil {
		err = c.syncOverlay(ctx, agent)
	}
	return agent, next, err
}

func (c *Controller) awaitReady(ctx context.Context, written *crds.RDEAgent, send func(*corepb.HandleResponse) error) error {
	for lastHealthy := time.Now(); ; {
		agent, err := c.Agents.GetRDEAgent(ctx, written.Namespace, written.Name)
		if err != nil {
			return err
		}
		ready := meta.FindStatusCondition(agent.Status.Conditions, crds.ConditionReady)
		switch phase := agent.Status.Phase; {
		case ready == nil || agent.Status.ObservedGeneration < written.Generation:
			lastHealthy = time.Now()
		case phase == crds.PhaseFailed && (time.Since(lastHealthy) > failureGrace || meta.IsStatusConditionTrue(agent.Status.Conditions, crds.ConditionConflict)):
			return refuse(ready.Reason, "", "%s", ready.Message)
		case phase == crds.PhaseSleeping, phase == crds.PhaseSuspended, agent.Spec.WorkloadContainer == nil,
			phase == crds.PhaseReady && ready.ObservedGeneration >= written.Generation:
			return nil
		default:
			if phase != crds.PhaseFailed {
				lastHealthy = time.Now()
			}
			if phase != crds.PhaseReady { // That is still the old pod.
				err = send(&corepb.HandleResponse{Progress: ready.Message, PercentComplete: percentOf(agent)})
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
		agent, err := c.getAgent(ctx, r)
		if _, foreign := errors.AsType[refusals](err); foreign || err == nil && agent == nil {
			return c.releaseQuota(ctx, r)
		} else if err != nil {
			return err
		}
		revision, err := c.Agents.DeleteRDEAgent(ctx, agent)
		if err == nil {
			c.Settle(ctx, revision)
			return c.releaseQuota(ctx, r)
		} else if !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}
