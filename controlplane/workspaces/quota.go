package workspaces

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/corepb"
)

// Each user of a team has a record that lists their workspaces, one on each line. Counting
// resources instead would let requests that come at once all pass.

// updateUsage stores the list that change returns, unless that is the same.
// It passes change the workspace's name in the form that the list has.
func (c *Controller) updateUsage(ctx context.Context, r *corepb.Resource, change func(names []string, name string) ([]string, error)) error {
	key := fmt.Sprintf("%sledgers/%s/%x", provider.DataPrefix, r.GetTeam(), sha256.Sum256([]byte(r.GetOwner())))
	return store.Update(ctx, c.Core.Store, key, func(usage *store.Record) (store.Edit, error) {
		names, err := change(strings.Fields(string(usage.Value)), r.GetGroup()+"/"+r.GetName())
		text := strings.Join(names, "\n")
		switch {
		case err != nil || text == string(usage.Value):
			return store.Keep, err
		case text == "":
			return store.Remove, nil
		}
		usage.Value = []byte(text)
		return store.Write, nil
	})
}

// reserveQuota refuses a workspace that would exceed its owner's quota. With commit, it adds it to the list.
func (c *Controller) reserveQuota(ctx context.Context, r *corepb.Resource, commit bool) error {
	quota, err := c.Quota(ctx, r.GetTeam())
	if err != nil {
		return err
	}
	return c.updateUsage(ctx, r, func(names []string, name string) ([]string, error) {
		switch {
		case slices.Contains(names, name):
		case len(names) >= quota:
			return nil, refuse("QuotaExceeded", "", "each user of team %s may have %d workspaces, and %s has %d; delete one, or ask an administrator",
				r.GetTeam(), quota, r.GetOwner(), len(names))
		case commit:
			names = append(names, name)
		}
		return names, nil
	})
}

func (c *Controller) releaseQuota(ctx context.Context, r *corepb.Resource) error {
	return c.updateUsage(ctx, r, func(names []string, name string) ([]string, error) {
		return slices.DeleteFunc(names, func(other string) bool { return other == name }), nil
	})
}
