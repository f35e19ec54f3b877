package workspaces

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/setup"
)

func sameSource(a, b restapi.Source) bool { return toJSON(a) == toJSON(b) }

// checkSource says what is wrong with a workspace's source, or not allowed by its template.
func (t *template) checkSource(s restapi.Source) error {
	var problems refusals
	report := func(property string, err error) {
		if err != nil {
			problems = append(problems, invalid("properties."+property, "%v", err)...)
		}
	}
	if s.Repo != "" {
		report("repo", t.checkRepo(s.Repo))
	} else if s.Ref != "" {
		report("ref", errors.New("needs a repository"))
	}
	report("ref", checkRef(s.Ref))
	if s.Image != "" {
		_, err := t.resolveImage(s.Image)
		report("image", err)
	}
	var noSetup error
	if !t.has("setup") {
		noSetup = errors.New("the template has no setup, so nothing could put this into the workspace")
	}
	if s.Dotfiles != "" && s.Dotfiles != restapi.NoDotfiles {
		report("dotfiles", cmp.Or(checkGitURL(s.Dotfiles), noSetup))
	}
	if len(s.Secrets) > 0 {
		report("secrets", noSetup)
	}
	return problems.orNil()
}

// checkSourceChange refuses a change of source that the caller may not make, or that would have no effect.
func (c *Controller) checkSourceChange(ctx context.Context, w workspaceState, before restapi.Source) error {
	now, owner := w.Source(), w.resource.GetOwner()
	added := slices.DeleteFunc(slices.Clone(now.Secrets), func(name string) bool { return slices.Contains(before.Secrets, name) })
	sameCode := now.Repo == before.Repo && now.Ref == before.Ref && now.Image == before.Image
	switch byOwner := provider.CallerOf(ctx) == owner; {
	case !byOwner && len(added) > 0:
		return refuse(codeOwnerOnly, "properties.secrets", "only %s can give a workspace their secrets", owner)
	case !byOwner && now.Dotfiles != before.Dotfiles: // They are remembered, and so run in other workspaces too.
		return refuse(codeOwnerOnly, "properties.dotfiles", "only %s can choose their dotfiles", owner)
	case !byOwner && !sameCode && len(now.Secrets)+len(before.Secrets) > 0:
		return refuse(codeOwnerOnly, "properties", "only %s can change the repo, ref or image of a workspace that has their secrets", owner)
	case now.Repo == before.Repo && now.Ref != before.Ref && now.Ref != "" && w.old != nil && hasClone(w.old):
		return invalid("properties.ref", `the repository has been cloned, and Warren never overwrites a clone; use "git switch" in the workspace`)
	case len(added) == 0:
		return nil
	}
	err := c.CheckSecrets(ctx, owner, added)
	if refused, ok := errors.AsType[*store.Refusal](err); ok {
		return invalid("properties.secrets", "%v", refused)
	}
	return err
}

const codeOwnerOnly = "OwnerOnly"

// hasClone reports whether a workspace's repository has been cloned, as far as its status tells.
func hasClone(agent *crds.RDEAgent) bool {
	origin, _ := restapi.OriginOf(agent)
	repo, _ := unfinishedClone(agent)
	return !isInspecting(agent) && !repo && (origin.Problem == "" || hasReported(agent))
}

// unfinishedClone says at which clone a workspace's setup stands, if at any.
func unfinishedClone(agent *crds.RDEAgent) (repo, dotfiles bool) {
	setUp := meta.FindStatusCondition(agent.Status.Conditions, crds.ConditionSetUp)
	if agent.Spec.Setup == nil || setUp == nil || setUp.Status != metav1.ConditionFalse || !strings.HasPrefix(setUp.Message, setup.Cloning) {
		return false, false
	}
	dotfiles = strings.HasPrefix(setUp.Message+":", setup.Cloning+agent.Spec.Setup.Dotfiles+":")
	return !dotfiles, dotfiles
}

// personalize fills in what a workspace has from its owner's account, unless it has that already. It
// remembers the dotfiles that the owner has named, if those differ from the ones named before.
func (c *Controller) personalize(ctx context.Context, owner string, origin *restapi.Origin, namedBefore string) (err error) {
	personal := &origin.Personal
	if personal.GitName == "" || origin.Source.Dotfiles != namedBefore {
		if personal.Dotfiles, err = c.Dotfiles(ctx, owner, origin.Source.Dotfiles); err != nil {
			return err
		}
	}
	if personal.GitName != "" {
		return nil
	}
	profile, err := c.Profile(ctx, owner)
	local, _, isAddress := strings.Cut(owner, "@")
	if isAddress {
		profile.Email = cmp.Or(profile.Email, owner)
	}
	personal.GitName, personal.GitEmail = cmp.Or(oneLine(profile.Name, maxLine), local, owner), oneLine(profile.Email, maxLine)
	return err
}
