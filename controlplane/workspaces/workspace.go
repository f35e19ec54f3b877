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

// build returns the RDEAgent that a template makes, without the overlay. It keeps what belongs
// to old, if that is not nil.
func (c *Controller) build(t *template, agent, old *crds.RDEAgent, origin api.Origin) error {
	values, err := t.resolve(origin.Parameters)
	if err != nil {
		return err
	}
	origin = api.Origin{Team: origin.Team, Template: origin.Template, Parameters: origin.Parameters, Digest: t.digest}
	agent.Annotations = map[string]string{}
	if old != nil {
		maps.Copy(agent.Annotations, old.Annotations)
		agent.Labels, agent.Spec.Suspended = old.Labels, old.Spec.Suspended
	}
	origin.OwnerPorts, err = t.render(agent, values, func(p parameter, _, reason string) refusals { return invalid(parametersPath+p.Name, "%s", reason) })
	agent.Annotations[api.OriginAnnotation] = toJSON(origin)
	if spec := &agent.Spec; !c.RunsContainers {
		if spec.WorkloadContainer != nil {
			spec.SSHUser = "" // It is the image's.
		}
		spec.WorkloadContainer, spec.PodTemplate, spec.Storage = nil, nil, nil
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

// An order is a workspace, with its template and the RDEAgent that it has, if any.
type order struct {
	api.Workspace
	resource *corepb.Resource
	template *template
	old      *crds.RDEAgent
}

func (c *Controller) readOrder(ctx context.Context, r *corepb.Resource) (o order, err error) {
	if err := json.Unmarshal([]byte(r.GetProperties()), &o.Workspace); err != nil {
		return o, invalid("properties", "%v", err)
	}
	if o.template, err = c.template(ctx, r.GetTeam(), r.GetGroup(), o.Template); err != nil {
		return o, err
	}
	o.resource = r
	o.old, err = c.current(ctx, r)
	return o, err
}

// render returns the RDEAgent that the template now makes for a workspace.
func (c *Controller) render(o order) (*crds.RDEAgent, error) {
	r := o.resource
	agent := newAgent(r.GetGroup(), r.GetOwner(), r.GetName())
	return agent, c.build(o.template, agent, o.old, api.Origin{Team: r.GetTeam(), Template: o.Template, Parameters: o.Parameters})
}

// keepsParameters reports whether the RDEAgent was made with the workspace's, but for
// those that a refresh has dropped.
func (o order) keepsParameters() bool {
	if o.old == nil {
		return false
	}
	origin, _ := api.OriginOf(o.old)
	return maps.EqualFunc(o.template.known(origin.Parameters), o.template.known(o.Parameters), reflect.DeepEqual)
}

// keepsPod reports whether a template's change still waits: the user has changed nothing that calls for a new pod.
func (o order) keepsPod() bool { return o.keepsParameters() && o.old.Status.Phase == crds.PhaseReady }

func (c *Controller) checkWorkspace(ctx context.Context, r, previous *corepb.Resource) error {
	var now, before api.Workspace
	if errors.Join(json.Unmarshal([]byte(r.GetProperties()), &now), json.Unmarshal([]byte(previous.GetProperties()), &before)) == nil && now.Template != before.Template {
		return invalid("properties.template", "cannot be changed from %s; delete the workspace and create it again", before.Template)
	}
	o, err := c.readOrder(ctx, r)
	if err != nil {
		return err
	}
	base := o.old
	if sharesOnly := maps.EqualFunc(now.Parameters, before.Parameters, reflect.DeepEqual) && !sameWishes(now.Services, before.Services); !sharesOnly || base == nil {
		if base, err = c.render(o); err != nil {
			return err
		} else if o.keepsPod() {
			base = o.old
		}
	}
	origin, _ := api.OriginOf(base)
	if err := c.rulesOf(o.template).check(ownServices(base, origin), now.Services, before.Services); err != nil {
		return err
	}
	agent, err := c.overlay(ctx, o.template, base, now.Services)
	if err != nil {
		return err
	} else if errs := agent.Validate(); len(errs) > 0 {
		return invalid("properties.services", "with them the RDEAgent is not valid: %v", errs.ToAggregate())
	}
	return c.claim(ctx, r, false)
}

// provide makes or changes a workspace's RDEAgent. Unless only shares change, it waits for it to work.
func (c *Controller) provide(ctx context.Context, r *corepb.Resource, say func(*corepb.HandleResponse) error) error {
	if err := c.claim(ctx, r, true); err != nil {
		return err
	}
	by := sync.OnceValue(func() string { return c.Core.LastModifiedBy(ctx, r) })
	for {
		agent, next, err := c.step(ctx, r, by)
		if refused, ok := errors.AsType[*store.Refusal](err); ok {
			return refuse("RequestRefused", "", "%v", refused)
		} else if errors.Is(err, store.ErrConflict) || err == nil && next == stepAgain {
			continue
		} else if err != nil {
			return err
		}
		if err := say(&corepb.HandleResponse{Properties: toJSON(map[string]string{"rdeAgent": agent.Name})}); err != nil || next == stepDone {
			return err
		}
		return c.await(ctx, agent, say)
	}
}

// A sequel is what follows a step.
type sequel int

const (
	stepAwait sequel = iota
	stepAgain
	stepDone
)

// step makes one write. Shares go first and by themselves, so that one is taken
// back even if the rest fails.
func (c *Controller) step(ctx context.Context, r *corepb.Resource, by func() string) (agent *crds.RDEAgent, next sequel, err error) {
	o, err := c.readOrder(ctx, r)
	if err != nil {
		return nil, next, err
	}
	origin, _ := api.OriginOf(cmp.Or(o.old, new(crds.RDEAgent)))
	switch reshared := o.old != nil && !sameWishes(origin.Services, o.Services); {
	case reshared && o.keepsParameters():
		agent, next = o.old, stepDone
	case reshared:
		agent, next = o.old, stepAgain
	case o.keepsPod():
		agent = o.old
	default:
		agent, err = c.render(o)
	}
	if err == nil {
		agent, err = c.overlay(ctx, o.template, agent, o.Services)
	}
	if err == nil {
		agent, err = c.put(ctx, agent, o.old, by)
	}
	if err == nil {
		err = c.follow(ctx, agent)
	}
	return agent, next, err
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
