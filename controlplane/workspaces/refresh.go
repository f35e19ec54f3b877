package workspaces

import (
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/corepb"
)

// A template's change must not replace a pod that someone is working in. It starts
// a job, which brings each workspace up to date once that is not running. Only its
// rules for sharing hold at once.

const (
	refreshQueue   = "refresh"
	refreshSeconds = 3
	// Deliveries are used up only by failures, such as those of a store that is away.
	refreshDeliveries = 1000
	agentsPage        = 500
)

// Notify implements the contract.
func (c *Controller) Notify(ctx context.Context, request *corepb.NotifyRequest) (*corepb.NotifyResponse, error) {
	if request.GetChange() == corepb.Change_CHANGE_DELETED {
		return new(corepb.NotifyResponse), nil
	}
	body, err := proto.Marshal(request.GetResource())
	if err == nil {
		_, err = c.queue.Enqueue(ctx, &corepb.EnqueueRequest{Queue: refreshQueue, Body: body, MaxDeliveries: refreshDeliveries})
	}
	return new(corepb.NotifyResponse), err
}

// RunJob implements the contract.
func (c *Controller) RunJob(ctx context.Context, request *corepb.RunJobRequest) (*corepb.RunJobResponse, error) {
	var changed corepb.Resource
	if err := proto.Unmarshal(request.GetBody(), &changed); err != nil {
		return nil, err
	}
	answer := new(corepb.RunJobResponse)
	then, _ := parseTemplate(&changed) // It was valid when it was stored.
	t, err := c.template(ctx, changed.GetTeam(), changed.GetGroup(), changed.GetName())
	if _, gone := errors.AsType[refusals](err); gone || err == nil && t.digest != then.digest {
		return answer, nil // A later change has a job of its own.
	} else if err != nil {
		return nil, err
	}
	return answer, c.eachUser(ctx, &changed, func(agent *crds.RDEAgent, origin api.Origin) error {
		switch {
		case origin.Digest == t.digest: // It may have been changed back, so its rules still count.
		case isRunning(agent):
			answer.AgainAfterSeconds = refreshSeconds
		default:
			if fresh, err := c.refresh(ctx, t, agent, origin); errors.Is(err, store.ErrConflict) {
				answer.AgainAfterSeconds = refreshSeconds
			} else if err != nil || fresh != agent {
				return err
			}
		}
		if len(origin.Services) == 0 || toJSON(c.rulesOf(t).apply(origin.TemplateServices, origin.Services)) == toJSON(agent.Spec.Services) {
			return nil
		}
		return c.follow(ctx, agent)
	})
}

func isRunning(agent *crds.RDEAgent) bool {
	switch phase := agent.Status.Phase; {
	case phase == crds.PhaseSleeping, phase == crds.PhaseSuspended:
		return false
	case agent.Spec.WorkloadContainer != nil:
		return true // A pod that has only lost its tunnel is still at work.
	}
	return agent.Status.Agent != nil
}

// eachUser visits the RDEAgents that were made from a template.
func (c *Controller) eachUser(ctx context.Context, t *corepb.Resource, visit func(*crds.RDEAgent, api.Origin) error) error {
	return c.eachWorkspace(ctx, t.GetGroup(), func(agent *crds.RDEAgent, origin api.Origin) error {
		if origin.Team != t.GetTeam() || origin.Template != t.GetName() {
			return nil
		}
		return visit(agent, origin)
	})
}

// eachWorkspace visits the RDEAgents of a namespace's workspaces, or with "" of all.
func (c *Controller) eachWorkspace(ctx context.Context, namespace string, visit func(*crds.RDEAgent, api.Origin) error) error {
	for after := ""; ; {
		agents, next, err := c.Agents.ListRDEAgents(ctx, namespace, after, agentsPage)
		if err != nil {
			return err
		}
		for _, agent := range agents {
			if origin, ok := api.OriginOf(agent); ok {
				if err := visit(agent, origin); err != nil {
					return err
				}
			}
		}
		if after = next; after == "" {
			return nil
		}
	}
}

func (c *Controller) checkUnused(ctx context.Context, t *corepb.Resource) error {
	return c.eachUser(ctx, t, func(agent *crds.RDEAgent, _ api.Origin) error {
		return refuse("TemplateInUse", "", "the workspace %s of %s uses the template %s; delete its workspaces first", agent.Spec.Alias, agent.Spec.Owner, t.GetName())
	})
}

// Refresh returns an RDEAgent that is about to start as its template now has it.
// One that is no workspace's it leaves alone.
func (c *Controller) Refresh(ctx context.Context, agent *crds.RDEAgent) (*crds.RDEAgent, error) {
	origin, ok := api.OriginOf(agent)
	if !ok {
		return agent, nil
	}
	t, err := c.template(ctx, origin.Team, agent.Namespace, origin.Template)
	if _, gone := errors.AsType[refusals](err); gone || err == nil && t.digest == origin.Digest {
		return agent, nil
	} else if err != nil {
		return nil, err
	}
	return c.refresh(ctx, t, agent, origin)
}

// refresh leaves a workspace as it is if its parameters no longer fit.
func (c *Controller) refresh(ctx context.Context, t *template, old *crds.RDEAgent, origin api.Origin) (*crds.RDEAgent, error) {
	origin.Parameters = t.known(origin.Parameters)
	agent := newAgent(old.Namespace, old.Spec.Owner, old.Spec.Alias)
	err := c.build(t, agent, old, origin)
	if err == nil && agent.Name == old.Name {
		if agent, err = c.overlay(ctx, t, agent, origin.Services); err == nil {
			agent, err = c.put(ctx, agent, old, nil)
		}
		if err == nil {
			return agent, c.follow(ctx, agent)
		} else if !errors.As(err, new(*store.Refusal)) {
			return nil, err
		}
	}
	c.Log.Warn("a workspace keeps its template's older version", "rdeagent", old.Namespace+"/"+old.Name, "template", origin.Template, "reason", err)
	return old, nil
}
