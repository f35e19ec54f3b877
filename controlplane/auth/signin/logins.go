package signin

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/warren-rde/warren/controlplane/auth/accounts"
	"github.com/warren-rde/warren/internal/usertoken"
)

// unconfirmedLifetime bounds a login that cannot be confirmed with the identity provider.
const unconfirmedLifetime = 12 * time.Hour

// newLogin returns the claims of a new login. If the account is refused, the claims still name the
// user.
func (s *Server) newLogin(ctx context.Context, person profile) (usertoken.Claims, error) {
	p := s.provider
	name, err := p.userName(person)
	if err != nil {
		return usertoken.Claims{}, err
	}
	// The claimed name is checked before it is bound, so that an outsider cannot take a name.
	member := p.membershipOf(person)
	if err := p.checkAllowed(name, member); err != nil {
		return usertoken.Claims{}, err
	}
	name, err = accounts.Bind(ctx, s.Records, person.subject, name)
	if err != nil {
		return usertoken.Claims{User: name}, err
	}
	if err := p.checkAllowed(name, member); err != nil {
		return usertoken.Claims{}, err
	}

	lifetime := s.Settings.Lifetime
	if person.refreshToken == "" {
		lifetime = min(lifetime, unconfirmedLifetime)
	}
	claims, err := s.Authority.NewClaims(ctx, name, lifetime)
	if err == nil {
		err = accounts.Check(ctx, s.Records, name)
	}
	if err == nil {
		fullName, _ := person.claims["name"].(string)
		email, _ := person.claims["email"].(string)
		err = accounts.SetProfile(ctx, s.Records, name, accounts.Profile{Name: fmt.Sprintf("%.254s", fullName), Email: fmt.Sprintf("%.254s", email)})
	}
	if err != nil {
		return claims, err
	}
	groups, dropped := p.tokenGroups(member.Groups)
	claims.Groups, claims.Admin = groups, p.isAdmin(name, member.Groups)
	if dropped > 0 {
		s.Log.Warn("a user has more groups than a login can carry; choose among them with --oidc-group-pattern", "user", name, "dropped", dropped)
	}
	return claims, nil
}

// replaceSession handles a browser that signs in while it has a session, as when two tabs sign in
// at once. The browser's cookies for services carry the old session's ID, and signing out must
// revoke them too. So the new login takes over the old ID if it grants at least as much, and
// otherwise the old login is ended.
func (s *Server) replaceSession(r *http.Request, claims *usertoken.Claims) error {
	old, err := s.session(r)
	if old == nil {
		return err
	}
	if old.User != claims.User || old.Admin && !claims.Admin || old.Expires.After(claims.Expires) || leftGroup(old.Groups, claims.Groups) {
		return s.endLogin(r.Context(), old, "its browser has signed in again")
	}
	claims.ID = old.ID
	return nil
}

func (s *Server) endLogin(ctx context.Context, claims *usertoken.Claims, reason string) error {
	_, err := s.Authority.EndLogin(ctx, claims)
	if err == nil {
		s.Audit.Info("login ended", "user", claims.User, "id", claims.ID, "reason", reason)
	}
	return err
}
