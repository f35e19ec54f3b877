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

// Each user of a team has a ledger, with a line for each workspace. Counting
// resources instead would let requests that come at once all pass.

// changeLedger stores what change returns, unless that is the same.
func (c *Controller) changeLedger(ctx context.Context, r *corepb.Resource, change func(lines []string, own string) ([]string, error)) error {
	key := fmt.Sprintf("%sledgers/%s/%x", provider.DataPrefix, r.GetTeam(), sha256.Sum256([]byte(r.GetOwner())))
	return store.Update(ctx, c.Core.Store, key, func(ledger *store.Record) (store.Edit, error) {
		lines, err := change(strings.Fields(string(ledger.Value)), r.GetGroup()+"/"+r.GetName())
		text := strings.Join(lines, "\n")
		switch {
		case err != nil || text == string(ledger.Value):
			return store.Keep, err
		case text == "":
			return store.Remove, nil
		}
		ledger.Value = []byte(text)
		return store.Write, nil
	})
}

// claim refuses a workspace that would exceed its owner's quota. With keep, it adds it to the ledger.
func (c *Controller) claim(ctx context.Context, r *corepb.Resource, keep bool) error {
	quota, err := c.Quota(ctx, r.GetTeam())
	if err != nil {
		return err
	}
	return c.changeLedger(ctx, r, func(lines []string, own string) ([]string, error) {
		switch {
		case slices.Contains(lines, own):
		case len(lines) >= quota:
			return nil, refuse("QuotaExceeded", "", "each user of team %s may have %d workspaces, and %s has %d; delete one, or ask an administrator",
				r.GetTeam(), quota, r.GetOwner(), len(lines))
		case keep:
			lines = append(lines, own)
		}
		return lines, nil
	})
}

func (c *Controller) release(ctx context.Context, r *corepb.Resource) error {
	return c.changeLedger(ctx, r, func(lines []string, own string) ([]string, error) {
		return slices.DeleteFunc(lines, func(line string) bool { return line == own }), nil
	})
}
