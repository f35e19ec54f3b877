package access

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

	"github.com/warren-rde/warren/dataplane/internal/problem"
	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/usertoken"
	"github.com/warren-rde/warren/internal/weblogin"
)

// This file signs a browser in to a private service. The login is a token for the
// workload together with a key for the host. The token travels in a URL, but the key never
// does, so neither a leaked URL nor a planted one signs anyone in. See docs/reference/security.md.

const (
	// seedCookie has the secret from which the keys of one sign-in are derived.
	seedCookie   = weblogin.Cookie("seed")
	seedLifetime = time.Hour
	// loginCookie has the key, loginSeparator and the token.
	loginCookie    = weblogin.Cookie("login")
	loginSeparator = "~"
	maxLogin       = 4096

	// adoptPath takes a login from another service of the same workload.
	adoptPath = "/.warren/adopt"
)

//go:embed login.html
var loginSource string

var loginPage = template.Must(template.New("login").Parse(loginSource))

func keyFor(seed, host string) string {
	mac := hmac.New(sha256.New, []byte(seed))
	mac.Write([]byte(host))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:16])
}

func bindingOf(key, host string) string {
	sum := sha256.Sum256([]byte(host + " " + key))
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}

// identify sets the user from a login, and reports whether that is valid for this workload and host.
func (b *browserRequest) identify(login string) bool {
	key, token, _ := strings.Cut(login, loginSeparator)
	user, err := b.authorizer.users.Load().VerifyFor(token, b.policy.GetUid())
	if user == nil || !slices.Contains(user.Bindings, bindingOf(key, b.hostName)) {
		user, err = nil, usertoken.ErrInvalid
	}
	b.conn.setUser(user, err)
	return err == nil
}

// startSignIn sends the browser to the control plane for a token.
func (b *browserRequest) startSignIn() *problem.Problem {
	signInURL := b.authorizer.users.Load().signInURL
	if refused := b.authorizer.check(b.policy, b.conn); refused == problem.AddressNotAllowed || signInURL == "" {
		return cmp.Or(refused, problem.NoToken)
	}
	if !weblogin.IsSecureOrigin(b.scheme, b.hostName) {
		return problem.NoHTTPS
	}
	// An existing seed is kept, because another tab may be signing in with it.
	seed := cmp.Or(seedCookie.Get(b.Request), rand.Text())
	seedCookie.Set(b.writer, seed, time.Now().Add(seedLifetime))
	bindings := []string{bindingOf(keyFor(seed, b.hostName), b.hostName)}
	for _, other := range b.siblings() {
		bindings = append(bindings, bindingOf(keyFor(seed, other.host), other.host))
	}
	weblogin.Redirect(b.writer, signInURL+weblogin.ServicePath+"?"+url.Values{
		"workload": {b.conn.Cluster}, "return": {b.origin() + b.URL.RequestURI()}, "bindings": {strings.Join(bindings, ".")},
	}.Encode())
	return nil
}

// finishSignIn turns the token with which the browser comes back into a login.
func (b *browserRequest) finishSignIn() *problem.Problem {
	query, seed := b.URL.Query(), seedCookie.Get(b.Request)
	token, next := query.Get("token"), b.origin()+"/"+strings.TrimPrefix(query.Get("next"), "/")
	if seed == "" {
		return problem.SignInExpired
	}
	if _, err := b.authorizer.users.Load().VerifyFor(token, b.policy.GetUid()); err != nil {
		return problem.BadToken(err)
	}
	loginFor := func(host string) string { return keyFor(seed, host) + loginSeparator + token }
	if !b.identify(loginFor(b.hostName)) {
		weblogin.Redirect(b.writer, next) // Another tab has replaced the seed, so the sign-in starts again.
		return nil
	}
	loginCookie.Set(b.writer, loginFor(b.hostName), b.conn.user.Expires)

	// A front end cannot follow a redirect to sign in to its API, so a page signs in to
	// the workload's other services now.
	others := map[string]string{}
	for _, other := range b.siblings() {
		if b.authorizer.authorize(b.policy, other.service, b.conn) == nil {
			others[b.originAt(other.host)+adoptPath] = loginFor(other.host)
		}
	}
	if len(others) == 0 || b.Header.Get("Sec-Fetch-Mode") == "" {
		weblogin.Redirect(b.writer, next)
		return nil
	}
	header, nonce := b.writer.Header(), rand.Text()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", "default-src 'none'; connect-src *; frame-ancestors 'none'; script-src 'nonce-"+nonce+"'")
	header.Set("Cache-Control", "no-store")
	header.Set("Referrer-Policy", "no-referrer")
	b.writer.WriteHeader(http.StatusOK)
	_ = loginPage.Execute(b.writer, map[string]any{"Nonce": nonce, "Others": others, "Next": next}) // It fails only if the client has gone.
	return nil
}

// adoptLogin sets the cookie for a login that finishSignIn's page posts from a sibling.
func (b *browserRequest) adoptLogin() *problem.Problem {
	if b.Method != http.MethodPost || !b.isOwnOrigin(b.Header.Get("Origin")) {
		return problem.CrossSite
	}
	login, _ := io.ReadAll(io.LimitReader(b.Body, maxLogin)) // A login that is cut off does not verify.
	if !b.identify(string(login)) {
		return problem.BadToken(b.conn.tokenErr)
	}
	loginCookie.Set(b.writer, string(login), b.conn.user.Expires)
	b.allowOrigin()
	b.writer.WriteHeader(http.StatusNoContent)
	return nil
}

// A sibling is another private HTTP service of the same workload.
type sibling struct {
	service *route.Service
	host    string
}

// siblings returns as many as one token can serve, with host names of the same form as the request's.
func (b *browserRequest) siblings() (others []sibling) {
	routes, c := b.authorizer.Routes, b.conn
	form := slices.Index(routes.HostsOf(c.Cluster, c.Service), b.hostName)
	for _, spec := range b.policy.GetServices() {
		hosts := routes.HostsOf(c.Cluster, spec.GetName())
		if spec.GetName() != c.Service && spec.GetAccess() != gatewaypb.Access_ACCESS_PUBLIC && form >= 0 && form < len(hosts) {
			others = append(others, sibling{b.policy.Service(spec.GetName()), hosts[form]})
		}
	}
	return others[:min(len(others), weblogin.MaxBindings-1)]
}
