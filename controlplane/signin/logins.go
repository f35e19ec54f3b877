package signin

import (
	"context"
	"errors"
	"time"

	"github.com/warren-rde/warren/controlplane/core/storage"
	"github.com/warren-rde/warren/controlplane/internal/accounts"
	"github.com/warren-rde/warren/internal/usertoken"
)

// Logins are refreshed here and not by their holders. A browser's WebSocket or an
// SSH session could not do it, and yet has to end when the provider says so.

const (
	loginsQueue = "logins"
	// blindLifetime bounds a login that the provider cannot be asked about.
	blindLifetime = 12 * time.Hour
)

// A login is the record of one that can be refreshed. It is stored sealed.
type login struct {
	Token        string `json:"token"`
	RefreshToken string `json:"refreshToken"`
	Issuer       string `json:"issuer"`
	// Groups are those that let the user in, for a provider that does not repeat them.
	Groups []string `json:"groups"`
	// Confirmed is when the provider last stood behind it.
	Confirmed time.Time `json:"confirmed"`
}

// startLogin returns the claims of a new login. With an error they have the user.
func (s *Server) startLogin(ctx context.Context, who person) (usertoken.Claims, error) {
	p := s.provider
	name, err := p.nameOf(who)
	if err != nil {
		return usertoken.Claims{}, err
	}
	// Asked first with the claimed name, so that an outsider cannot take one.
	groups, outsider := p.groupsOf(who), refuseUser(name, "You are in no group that may use this server", "Ask an administrator to add you to one.")
	if !p.allows(name, groups) {
		return usertoken.Claims{}, outsider
	}
	if name, err = accounts.Bind(ctx, s.Records, who.subject, name); err != nil {
		return usertoken.Claims{User: name}, err
	} else if !p.allows(name, groups) {
		return usertoken.Claims{}, outsider
	}

	lifetime := s.Settings.Lifetime
	if who.refreshToken == "" {
		lifetime = min(lifetime, blindLifetime)
	}
	claims, err := s.Authority.NewClaims(ctx, name, lifetime)
	if err == nil {
		err = accounts.Check(ctx, s.Records, name)
	}
	if err != nil {
		return claims, err
	}
	var dropped int
	claims.Admin = p.isAdmin(name, groups)
	if claims.Groups, dropped = p.carried(groups); dropped > 0 {
		s.Log.Warn("a user has more groups than a login can carry; choose among them with --oidc-group-pattern", "user", name, "dropped", dropped)
	}
	if who.refreshToken == "" {
		return claims, nil
	}

	token, err := s.Authority.Sign(claims)
	if err != nil {
		return claims, err
	}
	record := storage.Record{Key: "logins/" + claims.ID, Work: storage.NewWork(loginsQueue)}
	record.Value = []byte(s.Authority.Seal("login", login{token, who.refreshToken, p.Issuer, groups, time.Now()}))
	record.Work.Wait = p.Refresh
	_, err = s.Records.Save(ctx, record)
	return claims, err
}

// refresh asks the provider about a login, and ends that if it no longer stands.
func (s *Server) refresh(ctx context.Context, lease *storage.Lease) error {
	var l login
	if !s.Authority.Unseal("login", string(lease.Value), &l) { // It is from earlier keys, and its token with it.
		return lease.Finish(ctx)
	}
	claims, err := s.Authority.VerifyUserToken(ctx, l.Token)
	if isBadToken(err) {
		return lease.Finish(ctx)
	} else if err != nil {
		return err
	}

	if reason := s.review(ctx, &l, claims); reason != "" {
		if _, err := s.Authority.EndLogin(ctx, claims); err != nil {
			return err
		}
		s.Audit.Info("login ended", "user", claims.User, "id", claims.ID, "reason", reason)
		return lease.Finish(ctx)
	}
	// The old refresh token may be spent, so the new one is saved even while stopping.
	ctx = context.WithoutCancel(ctx)
	if err := lease.Change(ctx, func(r *storage.Record) (storage.Edit, error) {
		r.Value = []byte(s.Authority.Seal("login", l))
		return storage.Write, nil
	}); err != nil {
		return err
	}
	return lease.Postpone(ctx, s.Settings.Refresh)
}

// review updates a login from the provider, and says why it has to end, if it does.
func (s *Server) review(ctx context.Context, l *login, claims *usertoken.Claims) string {
	p := s.provider
	if p == nil || p.Issuer != l.Issuer {
		return "its identity provider is no longer this server's"
	}
	who, err := p.renew(ctx, l.RefreshToken)
	l.RefreshToken = who.refreshToken
	switch {
	case errors.Is(err, errWithdrawn):
		return err.Error()
	case err != nil && ctx.Err() == nil && time.Since(l.Confirmed) > max(blindLifetime, 2*p.Refresh):
		return "the identity provider has not answered for too long"
	case err != nil:
		s.Log.Warn("cannot refresh a login; it stands for now", "user", claims.User, "error", err)
		return ""
	case !who.partial || who.claim(p.GroupsClaim) != nil:
		l.Groups = p.groupsOf(who)
	}
	l.Confirmed = time.Now()
	return p.lapse(claims, l.Groups)
}
