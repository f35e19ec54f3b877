package workspaces

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warren-rde/warren/internal/corepb"
)

// Each user of a team has a ledger, with a line for each workspace. Counting
// resources instead would let requests that come at once all pass.

// changeLedger stores what change returns, unless that is the same.
func (c *Controller) changeLedger(ctx context.Context, r *corepb.Resource, change func(lines []string, own string) ([]string, error)) error {
	key := fmt.Sprintf("ledgers/%s/%x", r.GetTeam(), sha256.Sum256([]byte(r.GetOwner())))
	for {
		found, err := c.store.Get(ctx, &corepb.GetRequest{Key: key})
		if err != nil && status.Code(err) != codes.NotFound {
			return err
		}
		old := found.GetEntry()
		lines, err := change(strings.Fields(string(old.GetValue())), r.GetGroup()+"/"+r.GetName())
		switch text := strings.Join(lines, "\n"); {
		case err != nil || text == string(old.GetValue()):
			return err
		case text == "":
			_, err = c.store.Delete(ctx, &corepb.DeleteRequest{Key: key, Etag: old.GetEtag()})
		default:
			_, err = c.store.Save(ctx, &corepb.SaveRequest{Key: key, Value: []byte(text), Etag: old.GetEtag(), CreateOnly: old == nil})
		}
		if status.Code(err) != codes.Aborted {
			return err
		}
	}
}

// claim refuses a workspace that would be one too many. With keep, it counts it.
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
