package signin

import (
	"context"
	"crypto/rand"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/warren-rde/warren/internal/usertoken"
	"github.com/warren-rde/warren/internal/weblogin"
)

const (
	// LinkLifetime is how long a one-time link works.
	LinkLifetime = 15 * time.Minute
	// maxParents bounds the length of a chain of token exchanges.
	maxParents = 4
)

// nextPath returns where to go after signing in, which is always a path on this host.
func nextPath(r *http.Request) string {
	next := r.FormValue("next")
	// Browsers read a backslash as a slash, and skip tabs and line breaks.
	if !strings.HasPrefix(next, "/") || strings.HasPrefix(next, "//") || strings.ContainsFunc(next, func(c rune) bool { return c == '\\' || c < ' ' }) {
		return "/"
	}
	return next
}

func signInURL(next string) string { return loginPath + "?next=" + url.QueryEscape(next) }

func (s *Server) showSignIn(w http.ResponseWriter, r *http.Request) error {
	if s.provider != nil && r.FormValue("with") != "token" {
		// The provider returns to the public host, so the flow's cookie must be there.
		if !s.onPublicHost(r) {
			weblogin.Redirect(w, s.PublicURL.String()+signInURL(nextPath(r)))
			return nil
		}
		return s.startFlow(w, r, flow{Next: nextPath(r)})
	}
	tokenPage(r, "").write(w)
	return nil
}

func (s *Server) onPublicHost(r *http.Request) bool {
	return strings.EqualFold((&url.URL{Host: r.Host}).Hostname(), s.PublicURL.Hostname())
}

func tokenPage(r *http.Request, problem string) page {
	return page{
		Title: "Sign in", Text: "Paste a user token. An administrator makes one with `warren token user NAME`.",
		Problem: problem, AskToken: true, Next: nextPath(r),
	}
}

func (s *Server) signInWithToken(w http.ResponseWriter, r *http.Request) error {
	err := s.exchangeToken(w, r, strings.TrimSpace(r.PostFormValue("token")), "token")
	if !isBadToken(err) {
		return err
	}
	s.auditRefusal(r, "", err.Error())
	retry := tokenPage(r, "That did not work: "+err.Error()+".")
	retry.status = http.StatusUnauthorized
	s.metrics.countFailure(retry.status)
	retry.write(w)
	return nil
}

// exchangeToken starts a browser session from a token. The session has its own ID, so signing out
// leaves the token valid.
func (s *Server) exchangeToken(w http.ResponseWriter, r *http.Request, token, method string) error {
	parent, err := s.Authority.VerifyUserToken(r.Context(), token)
	if err != nil {
		return err
	}
	claims := *parent
	claims.ID, claims.Parents = rand.Text(), append(slices.Clone(parent.Parents), parent.ID)
	if len(claims.Parents) > maxParents {
		return errorPage(http.StatusBadRequest, "This token has been traded for another too often", "Sign in with the one that an administrator made.")
	}
	if latest := time.Now().Add(s.Settings.Lifetime).Truncate(time.Second); latest.Before(claims.Expires) {
		claims.Expires = latest
	}
	if err := s.replaceSession(r, &claims); err != nil {
		return err
	}
	return s.startSession(w, r, claims, method, nextPath(r))
}

func (s *Server) startSession(w http.ResponseWriter, r *http.Request, claims usertoken.Claims, method, next string) error {
	token, err := s.Authority.Sign(claims)
	if err != nil {
		return err
	}
	s.recordSignIn(r, claims, method)
	sessionCookie.Set(w, token, claims.Expires)
	weblogin.Redirect(w, next)
	return nil
}

// Link returns a URL that signs one browser in as an administrator.
func (s *Server) Link(ctx context.Context, user string) (string, error) {
	token, _, err := s.Authority.IssueUserToken(ctx, user, true, s.Settings.Lifetime)
	if err != nil {
		return "", err
	}
	code := rand.Text()
	return s.PublicURL.String() + linkPath + "?code=" + code, s.saveGrant(ctx, "link "+code, token, LinkLifetime)
}

func (s *Server) signInWithLink(w http.ResponseWriter, r *http.Request) error {
	if r.Method == http.MethodHead { // A link preview must not use up the link.
		return nil
	}
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" && site != "none" {
		return errorPage(http.StatusForbidden, "Another page cannot sign you in", "Paste the link into the address bar.")
	}
	token, err := s.redeem(r.Context(), "link "+r.FormValue("code"))
	if err != nil {
		return err
	}
	err = s.exchangeToken(w, r, token, "link")
	if isBadToken(err) {
		return signInAgainPage(http.StatusUnauthorized, "This link has been used, or has expired", "Sign in with a token from `warren token user admin --admin`.")
	}
	return err
}

func (s *Server) signOut(w http.ResponseWriter, r *http.Request) error {
	claims, err := s.session(r)
	if err != nil {
		return err
	}
	if claims != nil {
		revision, err := s.Authority.EndLogin(r.Context(), claims)
		if err != nil {
			return err
		}
		s.Audit.Info("signed out", "id", claims.ID, "by", claims.User, "client", clientAddress(r))
		s.WaitForGateways(r.Context(), revision)
	}
	sessionCookie.Set(w, "", time.Time{})
	page{Title: "You are signed out", Text: "This browser's logins to your workspaces have ended too.", SignIn: true}.write(w)
	return nil
}
