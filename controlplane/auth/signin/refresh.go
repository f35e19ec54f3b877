package signin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/controlplane/store/queue"
	"github.com/warren-rde/warren/internal/usertoken"
)

// The control plane refreshes logins, because a WebSocket or an SSH session cannot refresh itself
// and yet must end when the identity provider withdraws the login. Such a connection outlasts its
// token, so expired logins are tracked too.

const (
	loginsQueue = "logins"
	// maxLogins is the limit for one person. A further login ends their oldest.
	maxLogins = 32
)

// A loginRecord holds one person's logins, and is stored encrypted. The logins share the newest
// refresh token, because some providers, such as Dex, accept no older token.
type loginRecord struct {
	Tokens       []string `json:"tokens"`
	RefreshToken string   `json:"refreshToken"`
	Issuer       string   `json:"issuer"`
	// The membership is kept because some providers do not repeat it on a refresh.
	membership
	// Confirmed is when the provider last confirmed the logins.
	Confirmed time.Time `json:"confirmed"`
	// Refused says that the provider has refused the refresh token once. That ends nothing yet, because
	// a sign-in may just have replaced the token, and be about to store the new one.
	Refused bool `json:"refused,omitempty"`
}

// A login is a token that has not been revoked. It may have expired.
type login struct {
	*usertoken.Claims
	token string
}

// trackLogin adds a new login to its person's record, so that it is refreshed from now on. The old
// refresh token is kept if there is no new one: some providers, such as Google, give a refresh
// token only at the first sign-in.
func (s *Server) trackLogin(ctx context.Context, person profile, claims usertoken.Claims) error {
	token, err := s.Authority.Sign(claims)
	if err != nil {
		return err
	}
	key := "logins/" + hex.EncodeToString(s.Authority.Derive("logins v1 "+person.subject.Issuer+" "+person.subject.ID))
	return store.Update(ctx, s.Records, key, func(r *store.Record) (store.Edit, error) {
		earlier, logins, err := s.loadLogins(ctx, r.Value)
		if err != nil {
			return store.Keep, err
		}
		logins = append(slices.DeleteFunc(logins, func(l login) bool { return l.ID == claims.ID }), login{&claims, token})
		record := loginRecord{RefreshToken: cmp.Or(person.refreshToken, earlier.RefreshToken), Issuer: person.subject.Issuer, membership: s.provider.membershipOf(person), Confirmed: time.Now()}
		if r.Work == nil {
			r.Work = store.NewWork(loginsQueue)
			r.Work.Wait = s.Settings.Refresh
		}
		return s.saveLogins(ctx, r, record, logins, "")
	})
}

// loadLogins decrypts a record and returns its logins that are not revoked. A record that was
// sealed with earlier keys yields no logins, because its tokens became invalid with those keys.
func (s *Server) loadLogins(ctx context.Context, sealed []byte) (record loginRecord, logins []login, _ error) {
	s.Authority.Unseal("logins", string(sealed), &record)
	for _, token := range record.Tokens {
		claims, err := s.Authority.VerifyUserToken(ctx, token)
		if errors.Is(err, usertoken.ErrExpired) {
			err = s.Authority.CheckRevoked(ctx, claims)
		}
		if err == nil {
			logins = append(logins, login{claims, token})
		} else if !isBadToken(err) {
			return record, nil, err
		}
	}
	return record, logins, nil
}

// saveLogins ends the logins that are no longer allowed, and puts the others into r. If endReason
// is set, it ends all of them.
func (s *Server) saveLogins(ctx context.Context, r *store.Record, record loginRecord, logins []login, endReason string) (store.Edit, error) {
	record.Tokens = nil
	for i, l := range logins {
		reason := endReason
		if reason == "" {
			reason = s.provider.reasonToEnd(l.Claims, record.membership)
		}
		if reason == "" && len(logins)-i > maxLogins {
			reason = "it was the oldest of too many"
		}
		if reason == "" {
			record.Tokens = append(record.Tokens, l.token)
		} else if err := s.endLogin(ctx, l.Claims, reason); err != nil {
			return store.Keep, err
		}
	}
	if len(record.Tokens) == 0 {
		return store.Remove, nil
	}
	r.Value = []byte(s.Authority.Seal("logins", record))
	return store.Write, nil
}

// refresh confirms one person's logins with the provider, and schedules the next refresh.
func (s *Server) refresh(ctx context.Context, lease *queue.Lease) error {
	record, logins, err := s.loadLogins(ctx, lease.Value)
	if err != nil {
		return err
	}
	var endReason string
	if len(logins) > 0 {
		endReason = s.confirmWithProvider(ctx, &record, logins[0].User)
	}
	// The old refresh token may be spent, so the new one is saved even while stopping.
	ctx = context.WithoutCancel(ctx)
	var edit store.Edit
	err = lease.Change(ctx, func(r *store.Record) (_ store.Edit, err error) {
		// If the person has signed in meanwhile, the stored record is newer and is kept.
		edit = store.Keep
		if bytes.Equal(r.Value, lease.Value) {
			edit, err = s.saveLogins(ctx, r, record, logins, endReason)
		}
		return edit, err
	})
	if err != nil || edit == store.Remove {
		return err
	}
	if record.Refused {
		return lease.Postpone(ctx, min(s.Settings.Refresh, providerTimeout))
	}
	return lease.Postpone(ctx, s.Settings.Refresh)
}

// confirmWithProvider updates a record from the provider. It returns the reason to end all of the
// record's logins, or "" if they may continue.
func (s *Server) confirmWithProvider(ctx context.Context, record *loginRecord, user string) string {
	p := s.provider
	if p == nil || p.Issuer != record.Issuer {
		return "its identity provider is no longer this server's"
	}
	if record.RefreshToken == "" && time.Since(record.Confirmed) > unconfirmedLifetime {
		return "the identity provider gave no refresh token, and the user has not signed in again"
	} else if record.RefreshToken == "" {
		return ""
	}
	person, err := p.renew(ctx, record.RefreshToken)
	s.metrics.countRefresh(err)
	refusedBefore := record.Refused
	record.RefreshToken, record.Refused = person.refreshToken, errors.Is(err, errWithdrawn)
	switch {
	case record.Refused && !refusedBefore:
		return ""
	case record.Refused:
		return err.Error()
	case err != nil && ctx.Err() == nil && time.Since(record.Confirmed) > max(unconfirmedLifetime, 2*p.Refresh):
		return "the identity provider has not answered for too long"
	case err != nil:
		s.Log.Warn("cannot refresh a user's logins; they stay valid for now", "user", user, "error", err)
		return ""
	case p.namedByUnverifiedEmail(person):
		return "the identity provider does not vouch for the user's address"
	case !person.partial || person.claim(p.GroupsClaim) != nil:
		record.Groups = p.groupsOf(person)
	}
	if person.claims["email"] != nil || person.claims["hd"] != nil {
		record.Domain = p.domainOf(person)
	}
	record.Confirmed = time.Now()
	return ""
}
