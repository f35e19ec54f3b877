package workspaces

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"strings"
	"sync"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/setup"
)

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

// render returns the RDEAgent that the template now makes for a workspace. Only with commit
// does it use the owner's account, in which it may remember their dotfiles.
func (c *Controller) render(ctx context.Context, w workspaceState, commit bool) (*crds.RDEAgent, error) {
	r, t := w.resource, w.template
	if err := t.checkSource(w.Source()); err != nil {
		return nil, err
	}
	agent, origin := newAgent(r.GetGroup(), r.GetOwner(), r.GetName()), restapi.Origin{}
	if w.old != nil {
		agent = blankCopy(w.old)
		origin, _ = restapi.OriginOf(w.old)
	} else if t.has("workloadContainer") {
		if err := c.adopt(ctx, agent); err != nil {
			return nil, err
		}
	}
	before := origin.Source
	origin.Team, origin.Template, origin.Parameters, origin.Source = r.GetTeam(), w.Template, w.Parameters, w.Source()
	if w.needsNewContainer() {
		startOver(agent, &origin)
	}
	if commit && t.has("setup") {
		if err := c.personalize(ctx, r.GetOwner(), &origin, before.Dotfiles); err != nil {
			return nil, err
		}
	}
	return agent, c.build(t, agent, origin)
}

// needsNewContainer reports whether a write asks for other code, or tries again what has failed.
// On one machine all other changes wait for a rebuild, because that erases the installed packages.
func (w workspaceState) needsNewContainer() bool {
	if w.old == nil {
		return w.template.has("setup")
	}
	origin, _ := restapi.OriginOf(w.old)
	if sameSource(origin.Source, w.Source()) {
		return origin.Problem != "" && w.keepsInputs()
	}
	// A failed command or build is no reason, because the user may have worked in that container ever since.
	_, lacksDotfiles := unfinishedClone(w.old)
	return origin.Source.Repo != w.Repo || origin.Source.Image != w.Image || strings.HasPrefix(origin.Problem, setup.Cloning) || !hasClone(w.old) ||
		lacksDotfiles && w.Dotfiles != origin.Source.Dotfiles && w.Dotfiles != w.old.Spec.Setup.Dotfiles
}

// keepsInputs reports whether the RDEAgent was made with the workspace's source and
// parameters, but for those that a refresh has dropped.
func (w workspaceState) keepsInputs() bool {
	if w.old == nil {
		return false
	}
	origin, _ := restapi.OriginOf(w.old)
	return sameSource(origin.Source, w.Source()) &&
		maps.EqualFunc(w.template.knownValues(origin.Parameters), w.template.knownValues(w.Parameters), reflect.DeepEqual)
}

// keepsPod reports whether a template's change still waits: the user has changed nothing that calls for a new pod.
func (w workspaceState) keepsPod() bool {
	return w.keepsInputs() && w.old.Status.Phase == crds.PhaseReady && !w.needsNewContainer()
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
	if err := c.checkSourceChange(ctx, w, before.Source()); err != nil {
		return err
	}
	base := w.old
	sameInputs := maps.EqualFunc(now.Parameters, before.Parameters, reflect.DeepEqual) && sameSource(now.Source(), before.Source())
	if sharesOnly := sameInputs && !sameShares(now.Services, before.Services); !sharesOnly || base == nil {
		if base, err = c.render(ctx, w, false); err != nil {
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
	case reshared && w.keepsInputs():
		agent, next = w.old, stepDone
	case reshared:
		agent, next = w.old, stepAgain
	case w.keepsPod():
		agent = w.old
	default:
		agent, err = c.render(ctx, w, true)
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
