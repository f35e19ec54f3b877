package identity

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/usertoken"
)

// maxSignOuts is the limit for one user on one replica in a day. It bounds the revocations that a
// user can make every gateway keep.
const maxSignOuts = 100

// EndLogin revokes the tokens that have the ID in claims. If the user is over maxSignOuts or the
// store is full, it revokes all of the user's tokens instead, which needs no new entry.
func (a *Authority) EndLogin(ctx context.Context, claims *usertoken.Claims) (revision int64, err error) {
	if a.signOuts.add(claims.User) <= maxSignOuts {
		revision, err = a.store.RevokeUserToken(ctx, claims.ID, revokedUntil(claims))
		if !errors.As(err, new(*store.Refusal)) {
			return revision, err
		}
	}
	return a.RevokeUserTokens(ctx, claims.User)
}

// A dailyCounter counts events by user, and starts again from zero each day.
type dailyCounter struct {
	mu     sync.Mutex
	since  time.Time
	counts map[string]int
}

func (d *dailyCounter) add(user string) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.since) > 24*time.Hour {
		d.since, d.counts = time.Now(), map[string]int{}
	}
	d.counts[user]++
	return d.counts[user]
}
