package signin

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/warren-rde/warren/internal/weblogin"
)

// maxBindingLength is longer than any binding that a gateway makes.
const maxBindingLength = 24

// signInToService redirects the browser back to a private service, with a token for the service's
// workload. The token says only who the user is. The gateway decides what they may reach.
func (s *Server) signInToService(w http.ResponseWriter, r *http.Request) error {
	bindings, uid := strings.Split(r.FormValue("bindings"), "."), ""
	back, err := url.Parse(r.FormValue("return"))
	if err == nil && back.User == nil && isHTTP(back) && weblogin.IsSecureOrigin(back.Scheme, back.Host) {
		uid = s.WorkloadUID(r.FormValue("workload"), back)
	}
	if uid == "" || len(bindings) > weblogin.MaxBindings || slices.ContainsFunc(bindings, func(b string) bool { return b == "" || len(b) > maxBindingLength }) {
		return errorPage(http.StatusBadRequest, "This link does not lead back to a service here",
			"Open the service at the address that the console or `warren get` shows.")
	}

	session, err := s.sessionOrRedirect(w, r, r.URL.RequestURI())
	if session == nil {
		return err
	}
	// The token keeps the session's ID, so that signing out revokes it.
	claims := *session
	claims.Workload, claims.Bindings = uid, bindings
	token, err := s.Authority.Sign(claims)
	if err != nil {
		return err
	}
	origin := back.Scheme + "://" + back.Host
	weblogin.Redirect(w, origin+weblogin.CallbackPath+"?"+url.Values{"token": {token}, "next": {strings.TrimPrefix(r.FormValue("return"), origin)}}.Encode())
	return nil
}
