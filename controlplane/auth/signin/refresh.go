package signin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/warren-rde/warren/controlplane/core/storage"
	"github.com/warren-rde/warren/internal/usertoken"
)

// Logins are refreshed here and not by their holders. A browser's WebSocket or an
// SSH session could not do it, and yet has to end when the provider says so. Such a
// connection outlasts its token, so a login that has expired is still watched.

const (
	loginsQueue = "logins"
	// maxLogins is for one person. A further one ends their oldest.
	maxLogins = 32
)

// A watch is the sealed record of one person's logins. They share the newest refresh
// token, because some providers, such as Dex, honour no other.
type watch struct {
	Tokens       []string `json:"tokens"`
	RefreshToken string   `json:"refreshToken"`
	Issuer       string   `json:"issuer"`
	// The membership that let the user in is for a provider that does not repeat it.
	membership
	// Confirmed is when the provider last stood behind them.
	Confirmed time.Time `json:"confirmed"`
}

// A login is a token that has not been revoked. It may have expired.
type login struct {
	*usertoken.Claims
	token string
}

// watchLogin has a new login refreshed from now on. Some providers, such as Google, give a
// refresh token only at a person's first sign-in.
func (s *Server) watchLogin(ctx context.Context, who person, claims usertoken.Claims) error {
	token, err := s.Authority.Sign(claims)
	if err != nil {
		return err
	}
	key := "logins/" + hex.EncodeToString(s.Authority.Derive("logins v1 "+who.subject.Issuer+" "+who.subject.ID))
	return storage.Update(ctx, s.Records, key, func(r *storage.Record) (storage.Edit, error) {
		earlier, logins, err := s.openWatch(ctx, r.Value)
		if err != nil {
			return storage.Keep, err
		}
		logins = append(slices.DeleteFunc(logins, func(l login) bool { return l.ID == claims.ID }), login{&claims, token})
		w := watch{RefreshToken: cmp.Or(who.refreshToken, earlier.RefreshToken), Issuer: who.subject.Issuer, membership: s.provider.membershipOf(who), Confirmed: time.Now()}
		if r.Work == nil {
			r.Work = storage.NewWork(loginsQueue)
			r.Work.Wait = s.Settings.Refresh
		}
		return s.settleWatch(ctx, r, w, logins, "")
	})
}

// openWatch finds no logins in a record from earlier keys, whose tokens have gone with those.
func (s *Server) openWatch(ctx context.Context, sealed []byte) (w watch, logins []login, _ error) {
	s.Authority.Unseal("logins", string(sealed), &w)
	for _, token := range w.Tokens {
		claims, err := s.Authority.VerifyUserToken(ctx, token)
		if errors.Is(err, usertoken.ErrExpired) {
			err = s.Authority.CheckRevoked(ctx, claims)
		}
		if err == nil {
			logins = append(logins, login{claims, token})
		} else if !isBadToken(err) {
			return w, nil, err
		}
	}
	return w, logins, nil
}

// settleWatch ends the logins that no longer stand, which with a verdict is all of them,
// and puts the rest into the record.
func (s *Server) settleWatch(ctx context.Context, r *storage.Record, w watch, logins []login, verdict string) (storage.Edit, error) {
	w.Tokens = nil
	for i, l := range logins {
		reason := verdict
		if reason == "" {
			reason = s.provider.lapse(l.Claims, w.membership)
		}
		if reason == "" && len(logins)-i > maxLogins {
			reason = "it was the oldest of too many"
		}
		if reason == "" {
			w.Tokens = append(w.Tokens, l.token)
		} else if err := s.endLogin(ctx, l.Claims, reason); err != nil {
			return storage.Keep, err
		}
	}
	if len(w.Tokens) == 0 {
		return storage.Remove, nil
	}
	r.Value = []byte(s.Authority.Seal("logins", w))
	return storage.Write, nil
}

// refresh asks the provider about a person.
func (s *Server) refresh(ctx context.Context, lease *storage.Lease) error {
	w, logins, err := s.openWatch(ctx, lease.Value)
	if err != nil {
		return err
	}
	var verdict string
	if len(logins) > 0 {
		verdict = s.review(ctx, &w, logins[0].User)
	}
	// The old refresh token may be spent, so the new one is saved even while stopping.
	ctx = context.WithoutCancel(ctx)
	var edit storage.Edit
	err = lease.Change(ctx, func(r *storage.Record) (_ storage.Edit, err error) {
		// If the person has signed in meanwhile, that was the later answer.
		if edit = storage.Keep; bytes.Equal(r.Value, lease.Value) {
			edit, err = s.settleWatch(ctx, r, w, logins, verdict)
		}
		return edit, err
	})
	if err != nil || edit == storage.Remove {
		return err
	}
	return lease.Postpone(ctx, s.Settings.Refresh)
}

// review updates a watch from the provider, and says why all its logins have to end, if they do.
func (s *Server) review(ctx context.Context, w *watch, user string) string {
	p := s.provider
	if p == nil || p.Issuer != w.Issuer {
		return "its identity provider is no longer this server's"
	}
	if w.RefreshToken == "" && time.Since(w.Confirmed) > blindLifetime {
		return "the identity provider gave no refresh token, and the user has not signed in again"
	} else if w.RefreshToken == "" {
		return ""
	}
	who, err := p.renew(ctx, w.RefreshToken)
	s.metrics.countRefresh(err)
	w.RefreshToken = who.refreshToken
	switch {
	case errors.Is(err, errWithdrawn):
		return err.Error()
	case err != nil && ctx.Err() == nil && time.Since(w.Confirmed) > max(blindLifetime, 2*p.Refresh):
		return "the identity provider has not answered for too long"
	case err != nil:
		s.Log.Warn("cannot refresh a user's logins; they stand for now", "user", user, "error", err)
		return ""
	case p.namedByUnverifiedEmail(who):
		return "the identity provider does not vouch for the user's address"
	case !who.partial || who.claim(p.GroupsClaim) != nil:
		w.Groups = p.groupsOf(who)
	}
	if who.claims["email"] != nil || who.claims["hd"] != nil {
		w.Domain = p.domainOf(who)
	}
	w.Confirmed = time.Now()
	return ""
}
