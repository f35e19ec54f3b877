package signin

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/warren-rde/warren/controlplane/auth/accounts"
	"github.com/warren-rde/warren/internal/usertoken"
)

// blindLifetime bounds a login that the provider cannot be asked about.
const blindLifetime = 12 * time.Hour

// newLogin returns the claims of a new login. With an error they have the user.
func (s *Server) newLogin(ctx context.Context, who person) (usertoken.Claims, error) {
	p := s.provider
	name, err := p.nameOf(who)
	if err != nil {
		return usertoken.Claims{}, err
	}
	// Asked first with the claimed name, so that an outsider cannot take one.
	member := p.membershipOf(who)
	if err := p.admit(name, member); err != nil {
		return usertoken.Claims{}, err
	}
	if name, err = accounts.Bind(ctx, s.Records, who.subject, name); err != nil {
		return usertoken.Claims{User: name}, err
	} else if err := p.admit(name, member); err != nil {
		return usertoken.Claims{}, err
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
	claims.Admin = p.isAdmin(name, member.Groups)
	if claims.Groups, dropped = p.carried(member.Groups); dropped > 0 {
		s.Log.Warn("a user has more groups than a login can carry; choose among them with --oidc-group-pattern", "user", name, "dropped", dropped)
	}
	return claims, nil
}

// succeedSession deals with the login that a browser has when it signs in again, as when
// two tabs do at once. Its services' cookies have that one's ID, and must not outlast
// signing out. So the new login takes the ID over, or else ends the old.
func (s *Server) succeedSession(r *http.Request, claims *usertoken.Claims) error {
	old, err := s.session(r)
	if old == nil {
		return err
	}
	lost := func(group string) bool { return !slices.Contains(claims.Groups, group) }
	if old.User != claims.User || old.Admin && !claims.Admin || old.Expires.After(claims.Expires) || slices.ContainsFunc(old.Groups, lost) {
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
