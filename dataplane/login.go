package dataplane

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/usertoken"
	"github.com/warren-rde/warren/internal/weblogin"
)

// This file signs a browser in to a private service. The login is a token for the
// workload together with a key for the host. The token travels in a URL, but the key never
// does, so neither a leaked URL nor a planted one signs anyone in. See docs/reference/security.md.

const (
	// The keys of one sign-in follow from a seed.
	seedCookie   = weblogin.Cookie("seed")
	seedLifetime = time.Hour
	// loginCookie has the key, loginSeparator and the token.
	loginCookie    = weblogin.Cookie("login")
	loginSeparator = "~"
	maxLogin       = 4096

	// adoptPath takes a login from another service of the same workload.
	adoptPath = "/.warren/adopt"
)

var (
	errNoHTTPS = &problem{http.StatusForbidden, "no_https", "This service is private, and signing in needs HTTPS",
		"Open its https address. If it has none, an administrator must set `--public-url` to one."}
	errNoSeed = &problem{http.StatusBadRequest, "sign_in_failed", "This sign-in has expired, or began in another browser",
		"Open the service's address again, with cookies allowed."}
)

func keyFor(seed, host string) string {
	mac := hmac.New(sha256.New, []byte(seed))
	mac.Write([]byte(host))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:16])
}

func bindingOf(key, host string) string {
	sum := sha256.Sum256([]byte(host + " " + key))
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}

// verifyLogin is VerifyFor for a cookie's value, which has to be for this host.
func (w *workload) verifyLogin(login, host string) (*usertoken.Claims, error) {
	key, token, _ := strings.Cut(login, loginSeparator)
	user, err := w.gateway.table.users.Load().VerifyFor(token, w.uid)
	if user == nil || !slices.Contains(user.Bindings, bindingOf(key, host)) {
		return nil, usertoken.ErrInvalid
	}
	return user, err
}

// identifyBrowser sets the user of a request that has no token in its header. If it
// answers the request itself, or refuses it, the request goes no further.
func (w *workload) identifyBrowser(x *exchange) (answered bool, refused *problem) {
	r := x.request
	switch {
	case r.URL.Path == weblogin.CallbackPath:
		return true, w.finishSignIn(x)
	case r.URL.Path == adoptPath:
		return true, w.adoptLogin(x)
	case w.answerPreflight(x):
		return true, nil
	}
	if login := loginCookie.Get(r); login != "" {
		x.identify(w.verifyLogin(login, canonicalHost(r.Host)))
	}
	if x.byCookie = x.user != nil; x.byCookie && !w.isOwnRequest(x) {
		return true, errCrossSite
	}
	// A page load that has passed through a service worker has lost its destination.
	if x.user == nil && mannerOf(r) == pageLoad && (isTopLevel(r) || r.Header.Get("Sec-Fetch-Dest") == "empty") {
		return true, w.startSignIn(x)
	}
	return false, nil
}

func (w *workload) startSignIn(x *exchange) *problem {
	r, host := x.request, canonicalHost(x.request.Host)
	signIn := w.gateway.table.secret(proxyconfig.UserTokensSecret).UserTokens.GetSignInUrl()
	if refused := w.policy.Load().check(&x.visit, w.gateway.table.users.Load()); refused == errAddress || signIn == "" {
		return cmp.Or(refused, errNoToken)
	} else if !weblogin.Safe(x.origin.scheme, host) {
		return errNoHTTPS
	}
	// Another tab may be signing in with the one that is there.
	seed := cmp.Or(seedCookie.Get(r), rand.Text())
	seedCookie.Set(x, seed, time.Now().Add(seedLifetime))
	bindings := []string{bindingOf(keyFor(seed, host), host)}
	for _, other := range w.siblings(x) {
		bindings = append(bindings, bindingOf(keyFor(seed, other.host), other.host))
	}
	weblogin.Redirect(x, signIn+weblogin.ServicePath+"?"+url.Values{
		"workload": {w.id}, "return": {x.ownOrigin() + r.URL.RequestURI()}, "bindings": {strings.Join(bindings, ".")},
	}.Encode())
	return nil
}

func (w *workload) finishSignIn(x *exchange) *problem {
	r, host := x.request, canonicalHost(x.request.Host)
	query, seed := r.URL.Query(), seedCookie.Get(r)
	token, next := query.Get("token"), x.ownOrigin()+"/"+strings.TrimPrefix(query.Get("next"), "/")
	if seed == "" {
		return errNoSeed
	} else if _, err := w.gateway.table.users.Load().VerifyFor(token, w.uid); err != nil {
		return badToken(err)
	}
	loginFor := func(host string) string { return keyFor(seed, host) + loginSeparator + token }
	if x.identify(w.verifyLogin(loginFor(host), host)); x.user == nil {
		weblogin.Redirect(x, next) // Another tab has replaced the seed. This starts again.
		return nil
	}
	loginCookie.Set(x, loginFor(host), x.user.Expires)

	// A front end cannot follow a redirect to sign in to its API, so it is done now.
	others, policy := map[string]string{}, w.policy.Load()
	for _, other := range w.siblings(x) {
		if policy.authorize(other.service, &x.visit, w.gateway.table.users.Load()) == nil {
			others[x.originAt(other.host)+adoptPath] = loginFor(other.host)
		}
	}
	if len(others) == 0 || r.Header.Get("Sec-Fetch-Mode") == "" {
		weblogin.Redirect(x, next)
		return nil
	}
	header, nonce := x.Header(), rand.Text()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", "default-src 'none'; connect-src *; frame-ancestors 'none'; script-src 'nonce-"+nonce+"'")
	header.Set("Cache-Control", "no-store")
	header.Set("Referrer-Policy", "no-referrer")
	x.WriteHeader(http.StatusOK)
	_ = loginPage.Execute(x, map[string]any{"Nonce": nonce, "Others": others, "Next": next}) // It fails only if the client has gone.
	return nil
}

//go:embed login.html
var loginSource string

var loginPage = template.Must(template.New("login").Parse(loginSource))

func (w *workload) adoptLogin(x *exchange) *problem {
	r := x.request
	if r.Method != http.MethodPost || !w.isOwnOrigin(x, r.Header.Get("Origin")) {
		return errCrossSite
	}
	login, _ := io.ReadAll(io.LimitReader(r.Body, maxLogin)) // What is cut off does not verify.
	if x.identify(w.verifyLogin(string(login), canonicalHost(r.Host))); x.user == nil {
		return badToken(x.tokenErr)
	}
	loginCookie.Set(x, string(login), x.user.Expires)
	allowOrigin(x)
	x.WriteHeader(http.StatusNoContent)
	return nil
}

// A sibling is another private HTTP service of a workload.
type sibling struct {
	service *service
	host    string
}

// siblings returns the first few, with hosts of the same form as the request's.
func (w *workload) siblings(x *exchange) (others []sibling) {
	t, policy := w.gateway.table, w.policy.Load()
	form := slices.Index(t.hostsOf(w.id, x.service), canonicalHost(x.request.Host))
	for _, spec := range policy.GetServices() {
		hosts := t.hostsOf(w.id, spec.GetName())
		if spec.GetName() != x.service && spec.GetAccess() != gatewaypb.Access_ACCESS_PUBLIC && form >= 0 && form < len(hosts) {
			others = append(others, sibling{policy.services[spec.GetName()], hosts[form]})
		}
	}
	return others[:min(len(others), weblogin.MaxBindings-1)]
}
