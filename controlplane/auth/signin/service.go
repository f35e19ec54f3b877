package signin

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/warren-rde/warren/internal/weblogin"
)

// maxBinding is above the length of a gateway's.
const maxBinding = 24

// admitToService sends the browser back to a private service with a token for its
// workload. That says only who the user is: the gateway decides what they may reach.
func (s *Server) admitToService(w http.ResponseWriter, r *http.Request) error {
	bindings, uid := strings.Split(r.FormValue("bindings"), "."), ""
	back, err := url.Parse(r.FormValue("return"))
	if err == nil && back.User == nil && isWeb(back) && weblogin.Safe(back.Scheme, back.Host) {
		uid = s.Serving(r.FormValue("workload"), back)
	}
	if uid == "" || len(bindings) > weblogin.MaxBindings || slices.ContainsFunc(bindings, func(b string) bool { return b == "" || len(b) > maxBinding }) {
		return refuse(http.StatusBadRequest, "This link does not lead back to a service here",
			"Open the service at the address that the console or `warren get` shows.")
	}

	session, err := s.session(r)
	if err != nil {
		return err
	} else if session == nil {
		weblogin.Redirect(w, signInURL(r.URL.RequestURI()))
		return nil
	}
	// It keeps the session's ID, so that signing out ends it.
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
