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
	// maxFlow keeps a flow within a cookie.
	maxFlow = 3900
)

// A flow is one visit to the provider. It is kept in the browser, so any replica can finish it.
type flow struct {
	Nonce, Verifier string
	Expires         time.Time
	// It ends either at the path Next, or by signing in the Device with this code.
	Next, Device string
}

// flowCookie differs for each flow, as several tabs may sign in at once.
func flowCookie(state string) weblogin.Cookie { return weblogin.Cookie("flow_" + state) }

func (s *Server) startFlow(w http.ResponseWriter, r *http.Request, f flow) error {
	state := rand.Text()
	f.Nonce, f.Verifier, f.Expires = rand.Text(), oauth2.GenerateVerifier(), time.Now().Add(flowLifetime)
	to, err := s.provider.authURL(r.Context(), state, f)
	if err != nil {
		return s.providerFailed(err)
	}
	sealed := s.Authority.Seal("flow "+state, f)
	if len(sealed) > maxFlow {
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
		refused := refuse(http.StatusBadRequest, "This sign-in has expired, or began in another browser", "Start again, with cookies allowed.")
		refused.SignIn = true
		return refused
	}
	flowCookie(state).Set(w, "", time.Time{})
	if code := r.FormValue("error"); code != "" {
		refused := refuse(http.StatusForbidden, "The identity provider did not sign you in", "Its administrator can say why.")
		refused.Problem = cmp.Or(r.FormValue("error_description"), code)
		return refused
	}
	who, err := s.provider.exchange(ctx, r.FormValue("code"), f)
	if err != nil {
		return s.providerFailed(err)
	}
	claims, err := s.newLogin(ctx, who)
	if err == nil && f.Device == "" {
		err = s.succeedSession(r, &claims)
	}
	if err == nil {
		err = s.watchLogin(ctx, who, claims)
	}
	switch {
	case errors.Is(err, accounts.ErrOffboarded):
		return refuseUser(claims.User, "Your account has been closed", "An administrator can open it again with `warren reinstate NAME`.")
	case errors.Is(err, accounts.ErrTaken):
		return refuseUser(claims.User, "Your user name belongs to another account", "If that was yours too, an administrator can hand it over with `warren reinstate NAME --rebind`.")
	case err != nil:
		return err
	case f.Device != "":
		return s.admitDevice(w, r, f.Device, claims)
	}
	return s.startSession(w, r, claims, "provider", f.Next)
}

func (s *Server) providerFailed(err error) error {
	s.Log.Warn("the identity provider failed", "error", err)
	refused := refuse(http.StatusBadGateway, "The identity provider gave no valid answer", "Try again. The control plane's log has the cause.")
	refused.SignIn = true
	return refused
}
