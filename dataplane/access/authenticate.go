package access

import (
	"net/http"
	"strings"

	"github.com/warren-rde/warren/dataplane/internal/problem"
	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/weblogin"
)

// TokenHeader carries a user token, because Authorization belongs to the app.
const TokenHeader = "Warren-Token"

// A browserRequest is a request to a private service that has no token in its header.
type browserRequest struct {
	*http.Request
	writer http.ResponseWriter
	// scheme is the one that the browser used, and hostName is the canonical form of Host.
	scheme, hostName string

	conn       *Connection
	authorizer *Authorizer
	policy     *route.Policy
}

// Authenticate sets the user of an HTTP request for a service, from its token or from a
// browser's login. With done, the request goes no further: either it is refused, or it was
// a step of signing in and has been answered.
func (w *Workload) Authenticate(rw http.ResponseWriter, r *http.Request, scheme string, service *route.Service, c *Connection) (done bool, _ *problem.Problem) {
	if token := strings.TrimSpace(r.Header.Get(TokenHeader)); token != "" {
		w.authorizer.Identify(c, token)
		return false, nil
	}
	if service.GetAccess() == gatewaypb.Access_ACCESS_PUBLIC {
		return false, nil
	}

	b := browserRequest{
		Request: r, writer: rw, scheme: scheme, hostName: route.CanonicalHost(r.Host),
		conn: c, authorizer: w.authorizer, policy: w.Policy(),
	}
	switch {
	case r.URL.Path == weblogin.CallbackPath:
		return true, b.finishSignIn()
	case r.URL.Path == adoptPath:
		return true, b.adoptLogin()
	case b.isOwnPreflight():
		b.answerPreflight()
		return true, nil
	}
	if login := loginCookie.Get(r); login != "" {
		c.ByCookie = b.identify(login)
	}
	switch {
	case c.ByCookie && !b.isOwnRequest():
		return true, problem.CrossSite
	// A page load that has passed through a service worker has the destination "empty".
	case !c.ByCookie && route.KindOf(r) == route.PageLoad && (b.isTopLevel() || r.Header.Get("Sec-Fetch-Dest") == "empty"):
		return true, b.startSignIn()
	}
	return false, nil
}
