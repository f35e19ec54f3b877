package workspaces

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

// Shares, extra ports and the owner's SSH keys are laid over what a template made. They
// change in place, without rendering it again, so they neither restart a pod nor bring
// in a change of the template that is waiting.

// overlay returns a copy of a workspace's RDEAgent with them, under the rules that t now has.
func (c *Controller) overlay(ctx context.Context, t *template, base *crds.RDEAgent, wanted shares) (*crds.RDEAgent, error) {
	keys, err := c.SSHKeys(ctx, base.Spec.Owner)
	if err != nil {
		return nil, err
	}
	agent := base.DeepCopy()
	origin, _ := restapi.OriginOf(agent)
	setOwnerKeys(agent, &origin, keys)
	c.rulesOf(t).applyTo(agent, &origin, wanted)
	agent.Annotations[restapi.OriginAnnotation] = toJSON(origin)
	return agent, nil
}

// put stores a workspace's RDEAgent, and waits for gateways to know. by, if not nil, says who asked.
func (c *Controller) put(ctx context.Context, agent, old *crds.RDEAgent, by func() string) (*crds.RDEAgent, error) {
	if errs := agent.Validate(); len(errs) > 0 {
		return nil, &store.Refusal{Message: errs.ToAggregate().Error()}
	}
	stored, revision, err := c.Agents.PutRDEAgent(ctx, agent, old)
	if err == nil {
		c.auditShares(stored, old, by)
		c.Settle(ctx, revision)
	}
	return stored, err
}

// syncOverlay brings a stored RDEAgent in line with its owner's keys and its template's rules.
// It runs after every write, and checks again after its own, because the keys or the rules
// may have changed meanwhile, and whoever changed them may have found nothing to do.
func (c *Controller) syncOverlay(ctx context.Context, old *crds.RDEAgent) error {
	for {
		origin, ok := restapi.OriginOf(old)
		if !ok {
			return nil
		}
		t, err := c.template(ctx, origin.Team, old.Namespace, origin.Template)
		if _, gone := errors.AsType[refusals](err); gone {
			t = &template{Template: restapi.Template{Sharing: &restapi.Sharing{MaxAccess: crds.AccessOwner, ExtraPorts: new(0)}}}
		} else if err != nil {
			return err
		}
		agent, err := c.overlay(ctx, t, old, origin.Services)
		if same := equality.Semantic.DeepEqual; err != nil || same(agent.Spec, old.Spec) && same(agent.Annotations, old.Annotations) {
			return err
		}
		old, err = c.put(ctx, agent, old, nil)
		if errors.Is(err, store.ErrConflict) {
			old, err = c.Agents.GetRDEAgent(ctx, agent.Namespace, agent.Name)
		}
		if errors.Is(err, store.ErrNotFound) {
			return nil
		} else if refused, ok := errors.AsType[*store.Refusal](err); ok {
			c.Log.Warn("a workspace cannot take its owner's keys or shares", "rdeagent", agent.Namespace+"/"+agent.Name, "reason", refused)
			return nil
		} else if err != nil {
			return err
		}
	}
}
