package test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

var alice = rig.Person{Name: "alice", Groups: []string{"staff"}}

func TestSignIn(t *testing.T) {
	t.Parallel()
	signIn(t, newSSOInstall(t, true, "--oidc-admin-groups", "ops"))
}

func signIn(t *testing.T, c ssoInstall) {
	service := privateHTTP("web", serveHTTP(t, mirror))
	service.SharedWith = []string{"bob", "group:Design Team"}
	w := c.expose(service)
	const target = "/a%2Fb/c?d=e&f=%23"
	page := w.url("web") + target

	owner := c.userAgent()
	c.provider.SignInAs(alice)
	saw := owner.open(page).mirroredRequest(t)
	rigtest.Expect(t, "the target after signing in", saw.Target, target)
	rigtest.Expect(t, "the cookies that the app got", saw.Header.Get("Cookie"), "")
	mentions(t, owner.whoAmI(c.public).body, `"user":"alice"`, `"admin":false`, "staff")

	for _, guest := range []struct {
		rig.Person
		want int
	}{
		{rig.Person{Name: "bob"}, http.StatusOK},
		{rig.Person{Name: "dora", Groups: []string{"Design Team"}}, http.StatusOK},
		{rig.Person{Name: "root", Groups: []string{"ops"}}, http.StatusOK},
		{rig.Person{Name: "carol", Groups: []string{"bob", "staff"}}, http.StatusForbidden},
	} {
		if err := c.as(guest.Person).open(page).hasStatus(guest.want); err != nil {
			t.Errorf("%s: %v", guest.Name, err)
		}
	}

	// Signing out ends this browser's logins, open connections included, and no other's.
	other := c.as(alice)
	must.Do(t, other.open(page).hasStatus(http.StatusOK))
	session, login := owner.cookies(c.public), owner.cookies(page)
	socket := c.webSocket(w.url("web"), "Cookie", login)
	must.Do(t, owner.open(c.public+"/auth/login").hasStatus(http.StatusOK)) // As a second tab would.
	must.Do(t, owner.get(page).hasStatus(http.StatusOK))
	mentions(t, owner.submit(c.public+"/auth/logout", nil).body, "signed out")
	must.Do(t, checkAborted("a WebSocket of the login", socket))
	for _, gateway := range c.gateways() {
		client := c.client()
		transportOf(client).DialContext = gateway.DialContext
		rigtest.Eventually(t, func() error {
			return fetch(t.Context(), client, page, "Cookie", login).hasStatus(http.StatusUnauthorized)
		})
	}
	// A reload signs in again, also through an app's service worker.
	mentions(t, c.get(page, "Cookie", login, "Sec-Fetch-Mode", "navigate", "Sec-Fetch-Dest", "empty").Header.Get("Location"), "/auth/service")
	must.Do(t, c.get(c.public+"/subscriptions?api-version=2026-12-01", "Cookie", session, "X-Warren-Console", "1").hasStatus(http.StatusUnauthorized))
	must.Do(t, other.get(page).hasStatus(http.StatusOK))
}

func TestLoginsStayWhereTheyBelong(t *testing.T) {
	t.Parallel()
	c := newSSOInstall(t, false)
	port := serveHTTP(t, mirror)
	w, neighbour := c.expose(privateHTTP("web", port), privateHTTP("api", port), publicHTTP("hook", port), echoService(t)), c.expose(privateHTTP("web", port))
	web, owner := w.url("web"), c.as(alice)
	must.Do(t, owner.open(web).hasStatus(http.StatusOK))
	login, callback := owner.cookies(web), owner.lastRedirect("/.warren/callback")
	token := regexp.MustCompile(`token=([^&]+)`).FindStringSubmatch(callback)[1]
	me := c.public + "/providers/Warren.Core/me?api-version=2026-12-01"

	must.Do(t, c.get(web, "Cookie", login).hasStatus(http.StatusOK))
	for what, got := range map[string]reply{
		"its cookie at another service":  c.get(w.url("api"), "Cookie", login),
		"its cookie at another workload": c.get(neighbour.url("web"), "Cookie", login),
		"its cookie twice":               c.get(web, "Cookie", login+"; "+login),
		"its token as a header":          c.get(web, "Warren-Token", token),
		"its token at the API":           c.get(me, "Authorization", "Bearer "+token),
		"its token with another key":     c.get(web, "Cookie", "__Host-warren_login=key~"+token),
		"the console's cookie there":     c.get(web, "Cookie", strings.Replace(owner.cookies(c.public), "warren_session=", "warren_login=key~", 1)),
		"the console's cookie alone":     owner.get(me),
	} {
		if err := got.hasStatus(http.StatusUnauthorized); err != nil {
			t.Errorf("%s: %v", what, err)
		}
	}

	// The callback's URL signs no other browser in, whether or not that is signing in itself.
	carol := c.as(rig.Person{Name: "carol"})
	must.Do(t, carol.open(callback).hasStatus(http.StatusBadRequest))
	must.Do(t, carol.open(web).hasStatus(http.StatusForbidden))
	must.Do(t, carol.open(callback).hasStatus(http.StatusForbidden))

	// A public TCP port has the same host names, and someone else's program.
	host, tcpPort := w.host("web"), w.status.Service("echo").Port
	host, _, _ = strings.Cut(host, ":")
	start, err := url.Parse(c.get(web, "Upgrade-Insecure-Requests", "1").Header.Get("Location"))
	must.Do(t, err)
	for _, back := range []string{
		"https://elsewhere.test/", web + ".elsewhere.test/", web + "@elsewhere.test/", neighbour.url("web"), w.url("hook"), strings.Replace(web, "web--", "wiki--", 1),
		fmt.Sprintf("https://%s:%d/", host, tcpPort), fmt.Sprintf("http://%s:%d/", host, c.entry.HTTPPort), "javascript:1", "",
	} {
		query := start.Query()
		query.Set("return", back)
		if err := c.get(c.public+start.Path+"?"+query.Encode(), "Cookie", owner.cookies(c.public)).hasStatus(http.StatusBadRequest); err != nil {
			t.Errorf("returning to %q: %v", back, err)
		}
	}
	c.provider.SignInAs(alice)
	for _, next := range []string{"https://elsewhere.test", "//elsewhere.test", `/\elsewhere.test`, "/\t/elsewhere.test"} {
		s := c.userAgent()
		must.Do(t, s.open(c.public+"/auth/login?next="+url.QueryEscape(next)).hasStatus(http.StatusOK))
		rigtest.Expect(t, "the end of a sign-in with "+next, s.redirects[len(s.redirects)-1], c.public+"/")
	}
	must.Do(t, c.userAgent().open(owner.lastRedirect("/auth/callback")).hasStatus(http.StatusBadRequest))
	mentions(t, c.userAgent().open(fmt.Sprintf("http://%s:%d/", host, c.entry.HTTPPort)).body, "needs HTTPS")
	mentions(t, c.userAgent().open(fmt.Sprintf("http://dev.test:%d/auth/login", c.entry.HTTPPort)).body, "needs HTTPS")
}

func TestAccounts(t *testing.T) {
	t.Parallel()
	audit := filepath.Join(t.TempDir(), "audit")
	c := newSSOInstall(t, false, "--oidc-allowed-groups", "staff", "--audit-log", audit, "--log-level", "debug", "--access-log", "-")
	w := c.expose(privateHTTP("web", serveHTTP(t, mirror)), echoService(t))
	turnedDown := func(person rig.Person, words ...string) {
		t.Helper()
		c.provider.SignInAs(person)
		got := c.userAgent().open(c.public + "/auth/login")
		must.Do(t, got.hasStatus(http.StatusForbidden))
		mentions(t, got.body, words...)
	}
	turnedDown(rig.Person{Name: "alice", Subject: "outsider"}, "no group")
	owner := c.as(alice)
	turnedDown(rig.Person{Name: "alice", Subject: "impostor", Groups: alice.Groups}, "another account")
	turnedDown(rig.Person{Name: "admin", Groups: alice.Groups}, "reserved")
	turnedDown(rig.Person{Name: "group:<b>", Groups: alice.Groups}, "group:&lt;b&gt;")
	mentions(t, c.as(rig.Person{Name: "renamed", Subject: "alice", Groups: alice.Groups}).whoAmI(c.public).body, `"user":"alice"`)
	must.Do(t, c.as(rig.Person{Name: "carol", Groups: alice.Groups}).open(w.url("web")).hasStatus(http.StatusForbidden))

	must.Do(t, owner.open(w.url("web")).hasStatus(http.StatusOK))
	token, shell := c.token("user", "alice"), dialEcho(t, w.addr("echo"))
	mentions(t, c.warren("offboard", "alice"), w.name+" is stopped")
	must.Do(t, checkAborted("a connection to the user's public port", shell))
	must.Do(t, owner.whoAmI(c.public).hasStatus(http.StatusUnauthorized))
	must.Do(t, c.get(w.url("web"), "Warren-Token", token).hasStatus(http.StatusUnauthorized))
	must.Do(t, w.agent.WaitLog("revoked"))
	turnedDown(alice, "closed")
	refused(t, c.rig, c.cli.Command("token", "user", "alice"), "offboarded", "reinstate")
	refused(t, c.rig, c.cli.Command("offboard", "admin"), "own administrator")

	c.warren("reinstate", "alice")
	returned := c.as(alice)
	c.warren("reinstate", "alice", "--rebind")
	must.Do(t, returned.whoAmI(c.public).hasStatus(http.StatusUnauthorized))
	c.as(alice)
	c.warren("offboard", "alice")
	c.warren("reinstate", "alice", "--rebind")
	turnedDown(alice, "another account")
	c.as(rig.Person{Name: "alice", Subject: "successor", Groups: alice.Groups})
	turnedDown(alice, "another account")

	lines, err := os.ReadFile(audit)
	must.Do(t, err)
	events := map[string]bool{}
	for line := range strings.Lines(string(lines)) {
		var event struct{ Msg, User, By string }
		must.Do(t, json.Unmarshal([]byte(line), &event))
		events[strings.Join(strings.Fields(event.Msg+" "+event.User+" "+event.By), " ")] = true
	}
	for _, want := range []string{
		"signed in alice", "sign-in refused alice", "connected alice", "connection refused carol",
		"RDEAgent created admin", "user offboarded alice admin", "API request refused alice", "connection refused alice",
	} {
		rigtest.Expect(t, "the audit log's having "+want, events[want], true)
	}
	secrets := append([]string{c.provider.ClientSecret, w.agentToken, "eyJ"}, regexp.MustCompile(`code=([^&]+)`).FindStringSubmatch(owner.lastRedirect("/auth/callback"))[1])
	for _, secret := range secrets {
		rigtest.Expect(t, "a log's having "+secret, strings.Contains(string(lines)+c.entry.Log(), secret), false)
	}
}

func TestRefresh(t *testing.T) {
	t.Parallel()
	c := newSSOInstall(t, false, "--oidc-refresh", "1s", "--oidc-allowed-groups", "staff", "--oidc-admin-groups", "ops", "--oidc-group-pattern", "^design$")
	w := c.expose(privateHTTP("web", serveHTTP(t, mirror)))
	owner := c.as(alice)
	must.Do(t, owner.open(w.url("web")).hasStatus(http.StatusOK))
	socket := c.webSocket(w.url("web"), "Cookie", owner.cookies(w.url("web")))

	// No login is ended by a later one, by a refresh, or by a provider that fails.
	c.as(alice)
	for _, failure := range []string{"", "temporarily_unavailable"} {
		c.provider.Fail(failure)
		enough := c.provider.Refreshes() + 2
		rigtest.Eventually(t, func() error { return equal("the number of refreshes", min(c.provider.Refreshes(), enough), enough) })
		must.Do(t, echo(socket))
	}
	c.provider.Fail("")

	for before, after := range map[string]string{"staff": "", "staff ops": "staff", "staff design": "staff"} {
		s := c.as(rig.Person{Name: "bob", Subject: "bob", Groups: strings.Fields(before)})
		must.Do(t, s.whoAmI(c.public).hasStatus(http.StatusOK))
		c.provider.SignInAs(rig.Person{Name: "bob", Groups: strings.Fields(after)})
		rigtest.Eventually(t, func() error { return s.whoAmI(c.public).hasStatus(http.StatusUnauthorized) })
	}
	must.Do(t, echo(socket))
	c.provider.Fail("invalid_grant")
	must.Do(t, checkAborted("a WebSocket of a login that the provider has ended", socket))
}

func TestUsersNamedByAddress(t *testing.T) {
	t.Parallel()
	c := newSSOInstall(t, false, "--oidc-owner-claim", "email", "--oidc-admin-users", "Alice@Example.com")
	mentions(t, c.as(rig.Person{Name: "ALICE"}).whoAmI(c.public).body, `"user":"alice@example.com"`, `"admin":true`)
	mentions(t, c.as(rig.Person{Name: "bob"}).whoAmI(c.public).body, `"admin":false`)
}

func TestLoginsAreBounded(t *testing.T) {
	t.Parallel()
	c := newSSOInstall(t, false)
	first, second := c.as(alice), c.as(alice)
	for range 31 {
		c.as(alice)
	}
	must.Do(t, first.whoAmI(c.public).hasStatus(http.StatusUnauthorized))
	must.Do(t, second.whoAmI(c.public).hasStatus(http.StatusOK))

	// Another user in the same browser ends the first one's login.
	session := second.cookies(c.public)
	c.provider.SignInAs(rig.Person{Name: "bob"})
	must.Do(t, second.open(c.public+"/auth/login").hasStatus(http.StatusOK))
	must.Do(t, c.get(c.public+"/subscriptions?api-version=2026-12-01", "Cookie", session, "X-Warren-Console", "1").hasStatus(http.StatusUnauthorized))
}

func TestLoginsExpire(t *testing.T) {
	t.Parallel()
	c := newSSOInstall(t, false, "--login-lifetime", "2s")
	s := c.userAgent()
	var session string
	s.CheckRedirect = func(r *http.Request, _ []*http.Request) error {
		for _, cookie := range r.Response.Cookies() {
			if strings.HasSuffix(cookie.Name, "session") {
				session = cookie.Value
			}
		}
		return nil
	}
	c.provider.SignInAs(alice)
	// On a slow machine it can have expired by the time that it is handed out.
	rigtest.Eventually(t, func() error {
		s.open(c.public + "/auth/login")
		return equal("having a session", session != "", true)
	})
	rigtest.Eventually(t, func() error {
		got := c.get(c.public+"/subscriptions?api-version=2026-12-01", "Authorization", "Bearer "+session)
		return equal("its having expired", strings.Contains(got.body, "ExpiredAuthenticationToken"), true)
	})
}

// login runs `warren login`, and has a browser confirm its code.
func (in *install) login(browser *userAgent, public string) rig.CLI {
	t := in.t
	t.Helper()
	cli := in.rig.CLI(rig.Host{}, filepath.Join(t.TempDir(), "new", "config"))
	login := in.start(cli.Command("login", public, "--no-browser", "--ca-file", in.entry.CAFile))
	must.Do(t, login.WaitLog("/auth/device?code="))
	link := regexp.MustCompile(`http\S+code=(\S+)`).FindStringSubmatch(login.Log())
	mentions(t, browser.open(link[0]).body, link[1])
	confirm := public + "/auth/device"
	must.Do(t, browser.submit(confirm, url.Values{"code": {link[1]}}, "Sec-Fetch-Site", "same-site").hasStatus(http.StatusForbidden))
	must.Do(t, browser.submit(confirm, url.Values{"code": {link[1][:13] + "A"}}).hasStatus(http.StatusBadRequest))
	mentions(t, browser.submit(confirm, url.Values{"code": {strings.ToLower(link[1])}}).body, "is signed in")
	exitsCleanly(t, login)
	return cli
}

func TestLoginCommand(t *testing.T) {
	t.Parallel()
	c := newSSOInstall(t, true)
	w, browser := c.declare(echoService(t)), c.as(alice)
	cli := c.login(browser, c.public)
	must.Do(t, browser.submit(c.public+"/auth/logout", nil).hasStatus(http.StatusOK))
	_, err := cli.Get(w.name)
	must.Do(t, err)

	config, err := os.ReadFile(strings.TrimPrefix(cli.Env[0], "WARREN_CONFIG="))
	must.Do(t, err)
	_, err = cli.Output("logout")
	must.Do(t, err)
	refused(t, c.rig, cli.Command("get"), "warren login")
	refused(t, c.rig, c.rig.CLI(rig.Host{}, writeFile(t, c.rig, "copy", string(config))).Command("get"), "revoked")
}

func TestSignInWithoutProvider(t *testing.T) {
	t.Parallel()
	in := up(t)
	public, w := fmt.Sprint("http://localhost:", in.entry.HTTPPort), in.expose(privateHTTP("web", serveText(t, "web")))
	must.Do(t, in.entry.WaitLog("/auth/link?code="))
	link := regexp.MustCompile(`http\S+code=\S+`).FindString(in.entry.Log())
	admin := in.userAgent()
	must.Do(t, admin.open(link, "Sec-Fetch-Site", "same-site").hasStatus(http.StatusForbidden))
	must.Do(t, admin.open(link).hasStatus(http.StatusOK))
	mentions(t, admin.whoAmI(public).body, `"admin":true`)
	must.Do(t, in.userAgent().open(link).hasStatus(http.StatusUnauthorized))

	token, owner := in.token("user", "alice"), in.userAgent()
	form := owner.open(w.url("web"))
	mentions(t, form.body, `name="token"`)
	next := form.Request.URL.Query().Get("next")
	must.Do(t, owner.submit(public+"/auth/login", url.Values{"token": {w.agentToken}}).hasStatus(http.StatusUnauthorized))
	must.Do(t, owner.submit(public+"/auth/login", url.Values{"token": {token}, "next": {next}}).hasBody("web"))
	cli := in.login(owner, public)

	// Signing out leaves the token valid. Revoking the token ends every login that was made with
	// it.
	brief := in.userAgent()
	must.Do(t, brief.submit(public+"/auth/login", url.Values{"token": {token}}).hasStatus(http.StatusOK))
	must.Do(t, brief.submit(public+"/auth/logout", nil).hasStatus(http.StatusOK))
	must.Do(t, owner.get(w.url("web")).hasBody("web"))
	in.warren("token", "revoke", token)
	must.Do(t, owner.get(w.url("web")).hasStatus(http.StatusUnauthorized))
	must.Do(t, owner.whoAmI(public).hasStatus(http.StatusUnauthorized))
	refused(t, in.rig, cli.Command("get"), "revoked")
	refused(t, in.rig, in.cli.Command("login"), "warrend's own")
}

func TestProviderNeedsARuleForWhoMaySignIn(t *testing.T) {
	t.Parallel()
	r := rigtest.New(t)
	args := []string{"up", "--data-dir", r.Dir + "/data", "--oidc-issuer", "http://localhost:1", "--oidc-client-id", "warren", "--oidc-admin-users", "alice"}
	refused(t, r, rig.Command{Program: "warrend", Args: args}, "--oidc-allowed-groups", "--oidc-allowed-domains", "--oidc-allow-everyone")
}

func TestAddressCountsOnlyIfVouchedFor(t *testing.T) {
	t.Parallel()
	for trusted, unverified := range map[bool]int{false: http.StatusForbidden, true: http.StatusOK} {
		c := newSSOInstall(t, false, "--oidc-owner-claim", "email", "--oidc-allowed-domains", "example.com",
			"--oidc-admin-users", "root@example.com", fmt.Sprint("--oidc-trust-email=", trusted))
		for _, p := range []struct {
			rig.Person
			status int
		}{
			{rig.Person{Name: "alice"}, http.StatusOK},
			{rig.Person{Name: "eve", Domain: "example.org"}, http.StatusForbidden},
			{rig.Person{Name: "root", Unverified: true}, unverified},
		} {
			c.provider.SignInAs(p.Person)
			must.Do(t, c.userAgent().open(c.public+"/auth/login").hasStatus(p.status))
		}
	}
}

func TestExpiredLoginIsStillWatched(t *testing.T) {
	t.Parallel()
	c := newSSOInstall(t, false, "--oidc-refresh", "1s", "--login-lifetime", "5s")
	w := c.expose(privateHTTP("web", serveHTTP(t, mirror)))
	c.provider.SignInAs(alice)
	var owner *userAgent
	var socket net.Conn
	// On a slow machine a login can expire before it has been used.
	rigtest.Eventually(t, func() error {
		owner = c.userAgent()
		if err := owner.open(w.url("web")).hasStatus(http.StatusOK); err != nil {
			return err
		}
		var err error
		socket, err = c.tryWebSocket(w.url("web"), "Cookie", owner.cookies(w.url("web")))
		return err
	})
	rigtest.Eventually(t, func() error { return owner.whoAmI(c.public).hasStatus(http.StatusUnauthorized) })
	enough := c.provider.Refreshes() + 2
	rigtest.Eventually(t, func() error { return equal("the number of refreshes", min(c.provider.Refreshes(), enough), enough) })
	must.Do(t, socket.SetDeadline(time.Now().Add(rig.Timeout)))
	must.Do(t, echo(socket))
	c.provider.Fail("invalid_grant")
	must.Do(t, checkAborted("a WebSocket of an expired login that the provider has ended", socket))
}
