package signin

import (
	"context"
	"encoding/hex"
	"errors"
	"time"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/controlplane/store/queue"
)

const grantsQueue = "grants"

// A grant is a stored token that a one-time code redeems.
type grant struct {
	Token   string
	Expires time.Time
}

func (s *Server) grantKey(code string) string {
	return "grants/" + hex.EncodeToString(s.Authority.Derive("grant v1 "+code))
}

// saveGrant stores a token under a code. It fails with store.ErrConflict if the code already has
// a grant.
func (s *Server) saveGrant(ctx context.Context, code, token string, lifetime time.Duration) error {
	record := store.Record{
		Key: s.grantKey(code), Work: store.NewWork(grantsQueue),
		Value: []byte(s.Authority.Seal("grant", grant{token, time.Now().Add(lifetime)})),
	}
	record.Work.Wait = lifetime
	_, err := s.Records.Save(ctx, record)
	return err
}

// redeem deletes a code's grant and returns its token. It returns "" if the code has no valid
// grant.
func (s *Server) redeem(ctx context.Context, code string) (string, error) {
	record, err := s.Records.Get(ctx, s.grantKey(code))
	if err == nil {
		err = s.Records.Delete(ctx, record.Key, record.ETag)
	}
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrConflict) {
		return "", nil
	}
	var g grant
	if err != nil || !s.Authority.Unseal("grant", string(record.Value), &g) || time.Now().After(g.Expires) {
		return "", err
	}
	return g.Token, nil
}

func discardGrant(ctx context.Context, lease *queue.Lease) error { return lease.Finish(ctx) }
