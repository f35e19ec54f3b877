//go:build e2e

package test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/browser"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestEnvoySignIn(t *testing.T) {
	t.Parallel()
	c := newSSOInstall(t, false, "--oidc-admin-groups", "ops")
	c.behindEnvoy()
	signIn(t, c)
}

// A permissiveApp lets any origin read it and any cache keep it. It notes the paths that it is asked for.
type permissiveApp struct {
	mu    sync.Mutex
	paths []string
}

func (a *permissiveApp) serve(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	a.paths = append(a.paths, r.URL.Path)
	a.mu.Unlock()
	if r.Header.Get("Upgrade") != "" {
		r.Header.Del("Origin")
		mirror(w, r)
		return
	}
	w.Header().Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
	w.Header().Set("Access-Control-Allow-Credentials", "true")
	w.Header().Set("Cache-Control", "max-age=600")
	if strings.HasSuffix(r.URL.Path, ".js") {
		_, _ = io.WriteString(w, "window.secret = 1")
	} else {
		w.Header().Set("Content-Type", "text/html")
		_, _ = io.WriteString(w, "<body>the app")
	}
}

func (a *permissiveApp) requestedPaths(prefix string) []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(a.paths), func(path string) bool { return !strings.HasPrefix(path, prefix) })
}

// crossOriginScript is a script that tries each way of asking for a URL, and says which ones worked.
const crossOriginScript = `(async to => {
	const done = (e, ok) => new Promise(end => { e[ok] = () => end(true); e.onerror = () => end(false); });
	const add = (tag, fields) => document.body.appendChild(Object.assign(document.createElement(tag), fields));
	const ask = options => fetch(to + "fetch", {credentials: "include", ...options}).then(r => r.ok, () => false);
	const frame = add("iframe", {name: to});
	await done(add("iframe", {src: to + "frame"}), "onload");
	add("form", {method: "POST", action: to + "form", target: to}).submit();
	await done(frame, "onload");
	await ask({method: "POST", mode: "no-cors", referrerPolicy: "no-referrer"});
	const worked = {
		get: await ask({}),
		put: await ask({method: "PUT", headers: {"Content-Type": "application/json"}}),
		script: await done(add("script", {src: to + "code.js"}), "onload"),
		socket: await done(new WebSocket(to.replace("http", "ws") + "socket"), "onopen"),
	};
	return Object.keys(worked).filter(way => worked[way]).join(" ");
})(%q)`

// The console shares a site with the workloads here, which is the riskier setup.
func TestBrowserKeepsWorkloadsApart(t *testing.T) {
	t.Parallel()
	c, app := newSSOInstallAt(t, "dev.test", false), new(permissiveApp)
	port := serveHTTP(t, app.serve)
	w := c.expose(privateHTTP("web", port), privateHTTP("api", port))
	web, api, hostile := w.url("web"), w.url("api"), c.expose(publicHTTP("web", serveHTTP(t, new(permissiveApp).serve))).url("web")
	c.provider.SignInAs(alice)
	b := browser.Start(t, browser.Options{IgnoreCertificateErrors: true})
	b.Open(web + "/page?a=b#place")
	b.WaitText("the app")
	rigtest.Expect(t, "the address after signing in", b.URL(), web+"/page?a=b#place")
	rigtest.Expect(t, "the cookies that a script sees", browser.Eval[string](b, "document.cookie"), "")
	rigtest.Expect(t, "what a front end can do to its API", browser.Eval[string](b, fmt.Sprintf(crossOriginScript, api+"/own/")), "get put script socket")
	rigtest.Expect(t, "what it can do to itself", browser.Eval[string](b, fmt.Sprintf(crossOriginScript, web+"/cached/")), "get put script socket")

	b.Open(hostile + "/#hostile")
	b.WaitFor(`location.hash == "#hostile" && document.body`)
	for _, target := range []string{web + "/foreign/", api + "/foreign/", web + "/cached/", api + "/own/"} {
		rigtest.Expect(t, "what another workload can do to "+target, browser.Eval[string](b, fmt.Sprintf(crossOriginScript, target)), "")
	}
	rigtest.Expect(t, "what it can do to the API", browser.Eval[bool](b, fmt.Sprintf(`Promise.any([{}, {"X-Warren-Console": "1"}].map(headers =>
		fetch(%q, {credentials: "include", headers}))).then(() => true, () => false)`, c.public+"/subscriptions?api-version=2026-12-01")), false)

	// The other workload sets cookies for the whole domain and posts forms. The login must be
	// unaffected.
	browser.Eval[bool](b, `["__Host-warren_login=x", "__Host-warren_session=x", "=__Host-warren_login=x", "warren_login=x"].every(
		cookie => document.cookie = cookie + "; Domain=dev.test; Path=/; Secure")`)
	for _, action := range []string{web + "/foreign/form", c.public + "/auth/logout"} {
		b.Open(hostile + "/form")
		b.WaitText("the app")
		browser.Eval[bool](b, fmt.Sprintf(`(document.body.appendChild(Object.assign(document.createElement("form"), {method: "POST", action: %q})).submit(), true)`, action))
		b.WaitText("site sent this request")
	}
	rigtest.Expect(t, "the requests that got through", fmt.Sprint(app.requestedPaths("/foreign/")), "[]")

	// A link works, and without a new sign-in, which would be someone else's.
	c.provider.SignInAs(rig.Person{Name: "carol"})
	b.Open(hostile + "/link")
	b.WaitText("the app")
	browser.Eval[bool](b, fmt.Sprintf(`(location = %q, true)`, web+"/linked"))
	rigtest.Eventually(t, func() error { return equal("the visits by the link", len(app.requestedPaths("/linked")), 1) })
}

func TestBrowserHotReloadsVite(t *testing.T) {
	t.Parallel()
	c, project := newSSOInstall(t, false), t.TempDir()
	write := func(name, content string) {
		t.Helper()
		must.Do(t, errors.Join(os.WriteFile(filepath.Join(project, "new"), []byte(content), 0o600), os.Rename(filepath.Join(project, "new"), filepath.Join(project, name))))
	}
	const script = "document.body.textContent = %q; import.meta.hot.accept()"
	write("index.html", `<!doctype html><body><script type="module" src="/main.js"></script>`)
	write("main.js", fmt.Sprintf(script, "first draft"))
	service := privateHTTP("web", c.ports(1))
	service.RewriteHost = true
	vite := c.start(rig.Command{Program: rigtest.Need(t, "vite"), Args: []string{project, "--host", "127.0.0.1", "--port", fmt.Sprint(service.Port), "--strictPort"}})
	must.Do(t, vite.WaitLog("Local"))
	w := c.expose(service)

	c.provider.SignInAs(alice)
	b := browser.Start(t, browser.Options{IgnoreCertificateErrors: true})
	b.Open(w.url("web"))
	b.WaitText("first draft")
	// That is its WebSocket, for which it would otherwise fall back to its own port.
	must.Do(t, c.entry.WaitMetric(1, "warren_gateway_connections", "protocol=http"))
	browser.Eval[bool](b, "window.notReloaded = true")
	write("main.js", fmt.Sprintf(script, "second draft"))
	b.WaitText("second draft")
	rigtest.Expect(t, "the page's state being kept", browser.Eval[bool](b, "window.notReloaded === true"), true)
}
