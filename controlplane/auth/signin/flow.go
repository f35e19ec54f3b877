package signin

import (
	"cmp"
	"crypto/rand"
	"errors"
	"net/http"
	"time"

	"golang.org/x/oauth2"

	"github.com/warren-rde/warren/controlplane/auth/accounts"
	"github.com/warren-rde/warren/internal/weblogin"
)

const (
	flowLifetime = 30 * time.Minute
	// maxFlowBytes keeps a sealed flow small enough for a cookie.
	maxFlowBytes = 3900
)

// A flow is the state of one authorization code flow. It is kept in a cookie, so any replica can
// finish it.
type flow struct {
	Nonce, Verifier string
	Expires         time.Time
	// A flow ends by redirecting to the path Next, or by approving the user code Device.
	Next, Device string
}

// flowCookie returns a different cookie for each flow, because several tabs may sign in at once.
func flowCookie(state string) weblogin.Cookie { return weblogin.Cookie("flow_" + state) }

func (s *Server) startFlow(w http.ResponseWriter, r *http.Request, f flow) error {
	state := rand.Text()
	f.Nonce, f.Verifier, f.Expires = rand.Text(), oauth2.GenerateVerifier(), time.Now().Add(flowLifetime)
	to, err := s.provider.authURL(r.Context(), state, f)
	if err != nil {
		return s.providerFailed(err)
	}
	sealed := s.Authority.Seal("flow "+state, f)
	if len(sealed) > maxFlowBytes {
		f.Next = "/"
		sealed = s.Authority.Seal("flow "+state, f)
	}
	flowCookie(state).Set(w, sealed, f.Expires)
	weblogin.Redirect(w, to)
	return nil
}

func (s *Server) finishFlow(w http.ResponseWriter, r *http.Request) error {
	var f flow
	ctx, state := r.Context(), r.FormValue("state")
	if !s.Authority.Unseal("flow "+state, flowCookie(state).Get(r), &f) || time.Now().After(f.Expires) {
		return signInAgainPage(http.StatusBadRequest, "This sign-in has expired, or began in another browser", "Start again, with cookies allowed.")
	}
	flowCookie(state).Set(w, "", time.Time{})
	if code := r.FormValue("error"); code != "" {
		refused := errorPage(http.StatusForbidden, "The identity provider did not sign you in", "Its administrator can say why.")
		refused.Problem = cmp.Or(r.FormValue("error_description"), code)
		return refused
	}
	person, err := s.provider.exchange(ctx, r.FormValue("code"), f)
	if err != nil {
		return s.providerFailed(err)
	}
	claims, err := s.newLogin(ctx, person)
	if err == nil && f.Device == "" {
		err = s.replaceSession(r, &claims)
	}
	if err == nil {
		err = s.trackLogin(ctx, person, claims)
	}
	switch {
	case errors.Is(err, accounts.ErrOffboarded):
		return forbiddenPage(claims.User, "Your account has been closed", "An administrator can open it again with `warren reinstate NAME`.")
	case errors.Is(err, accounts.ErrTaken):
		return forbiddenPage(claims.User, "Your user name belongs to another account", "If that was yours too, an administrator can hand it over with `warren reinstate NAME --rebind`.")
	case err != nil:
		return err
	case f.Device != "":
		return s.approveDevice(w, r, f.Device, claims)
	}
	return s.startSession(w, r, claims, "provider", f.Next)
}

func (s *Server) providerFailed(err error) error {
	s.Log.Warn("the identity provider failed", "error", err)
	return signInAgainPage(http.StatusBadGateway, "The identity provider gave no valid answer", "Try again. The control plane's log has the cause.")
}
