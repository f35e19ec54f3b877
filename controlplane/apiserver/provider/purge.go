package provider

import (
	"context"
	"time"

	"github.com/warren-rde/warren/internal/corepb"
)

// purgeRetry is the pause before a deletion that failed is tried again.
const purgeRetry = 10 * time.Minute

// Purge starts to delete all of a team's resources, and returns how many there still are.
func (p *Provider) Purge(ctx context.Context, team string) (left int, _ error) {
	c, err := p.awaitCatalog(ctx)
	if err != nil {
		return 0, err
	}
	for name, kind := range c.types {
		err := p.each(ctx, address{kind: name, team: team}, func(r *record) error {
			left++
			_, err := p.startDeletion(ctx, kind, kind.addressOf(p.forController(r)), "", func(r *record) (bool, error) {
				op := r.Operation
				justFailed := op != nil && op.Verb == corepb.Verb_VERB_DELETE && time.Since(op.Ended) < purgeRetry
				return admit(r) == nil && !justFailed, nil
			})
			return err
		})
		if err != nil {
			return 0, err
		}
	}
	return left, nil
}
