package workspaces

import (
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/internal/restapi"
)

// A template's change must not replace a pod that someone is working in. It starts
// a job, which brings each workspace up to date once that is not running. Only changes
// to its rules for sharing apply immediately. A runtime that keeps its containers gets
// the change at once, because it holds back by itself whatever needs a new one.

const (
	refreshQueue   = "refresh"
	refreshSeconds = 3
	// Deliveries are used up only by failures, such as those of a store that is away.
	refreshDeliveries = 1000
)

// Notify implements provider.Controller.
func (c *Controller) Notify(ctx context.Context, request *corepb.NotifyRequest) error {
	if request.GetChange() == corepb.Change_CHANGE_DELETED {
		return nil
	}
	body, err := proto.Marshal(request.GetResource())
	if err == nil {
		_, err = c.Core.Enqueue(ctx, &corepb.EnqueueRequest{Queue: refreshQueue, Body: body, MaxDeliveries: refreshDeliveries})
	}
	return err
}

// RunJob implements provider.Controller.
func (c *Controller) RunJob(ctx context.Context, request *corepb.RunJobRequest) (*corepb.RunJobResponse, error) {
	if request.GetQueue() == startsQueue {
		again, err := c.watchStart(ctx, request.GetBody())
		return &corepb.RunJobResponse{AgainAfterSeconds: again}, err
	}
	var changed corepb.Resource
	if err := proto.Unmarshal(request.GetBody(), &changed); err != nil {
		return nil, err
	}
	answer := new(corepb.RunJobResponse)
	changedTemplate, _ := parseTemplate(&changed) // It was valid when it was stored.
	t, err := c.template(ctx, changed.GetTeam(), changed.GetGroup(), changed.GetName())
	if _, gone := errors.AsType[refusals](err); gone || err == nil && t.digest != changedTemplate.digest {
		return answer, nil // A later change has a job of its own.
	} else if err != nil {
		return nil, err
	}
	return answer, c.eachMadeFrom(ctx, &changed, func(agent *crds.RDEAgent, origin restapi.Origin) error {
		switch {
		case origin.Digest == t.digest: // It may have been changed back, so its rules still count.
		case isRunning(agent) && !c.keepsContainer(agent):
			answer.AgainAfterSeconds = refreshSeconds
		default:
			if fresh, err := c.refresh(ctx, t, agent, origin); errors.Is(err, store.ErrConflict) {
				answer.AgainAfterSeconds = refreshSeconds
			} else if err != nil || fresh != agent {
				return err
			}
		}
		r := c.rulesOf(t)
		sameServices := len(origin.Services) == 0 || toJSON(r.apply(origin.TemplateServices, origin.Services)) == toJSON(agent.Spec.Services)
		if sameServices && int(agent.Spec.AutoPorts) <= r.extraPorts {
			return nil
		}
		return c.syncOverlay(ctx, agent)
	})
}

func (c *Controller) keepsContainer(agent *crds.RDEAgent) bool {
	traits := c.Runtime.Traits(agent)
	return traits.Managed && traits.KeepsContainer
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

// eachMadeFrom calls do with the RDEAgents that were made from a template.
func (c *Controller) eachMadeFrom(ctx context.Context, t *corepb.Resource, do func(*crds.RDEAgent, restapi.Origin) error) error {
	return c.eachWorkspace(ctx, t.GetGroup(), func(agent *crds.RDEAgent, origin restapi.Origin) error {
		if origin.Team != t.GetTeam() || origin.Template != t.GetName() {
			return nil
		}
		return do(agent, origin)
	})
}

// eachWorkspace calls do with the RDEAgents of a namespace's workspaces, or with "" of all.
func (c *Controller) eachWorkspace(ctx context.Context, namespace string, do func(*crds.RDEAgent, restapi.Origin) error) error {
	return store.EachRDEAgent(ctx, c.Agents, namespace, func(agent *crds.RDEAgent) error {
		if origin, ok := restapi.OriginOf(agent); ok {
			return do(agent, origin)
		}
		return nil
	})
}

func (c *Controller) checkUnused(ctx context.Context, t *corepb.Resource) error {
	return c.eachMadeFrom(ctx, t, func(agent *crds.RDEAgent, _ restapi.Origin) error {
		return refuse("TemplateInUse", "", "the workspace %s of %s uses the template %s; delete its workspaces first", agent.Spec.Alias, agent.Spec.Owner, t.GetName())
	})
}

// Refresh returns an RDEAgent that is about to start as its template now has it.
// It leaves an RDEAgent unchanged if that belongs to no workspace.
func (c *Controller) Refresh(ctx context.Context, agent *crds.RDEAgent) (*crds.RDEAgent, error) {
	origin, ok := restapi.OriginOf(agent)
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

// refresh leaves a workspace as it is if its parameters or its repository no longer fit.
func (c *Controller) refresh(ctx context.Context, t *template, old *crds.RDEAgent, origin restapi.Origin) (*crds.RDEAgent, error) {
	origin.Parameters = t.knownValues(origin.Parameters)
	agent := blankCopy(old)
	err := c.build(t, agent, origin)
	if fresh, _ := restapi.OriginOf(agent); err == nil && fresh.Problem != origin.Problem {
		err = errors.New(fresh.Problem)
	}
	if err == nil && agent.Name == old.Name {
		if agent, err = c.overlay(ctx, t, agent, origin.Services); err == nil {
			agent, err = c.put(ctx, agent, old, nil)
		}
		if err == nil {
			return agent, c.syncOverlay(ctx, agent)
		} else if !errors.As(err, new(*store.Refusal)) {
			return nil, err
		}
	}
	c.Log.Warn("a workspace keeps its template's older version", "rdeagent", old.Namespace+"/"+old.Name, "template", origin.Template, "reason", err)
	return old, nil
}
