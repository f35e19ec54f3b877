package core

import (
	"fmt"
	"html"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/warren-rde/warren/internal/restapi"
)

// sharingTemplate takes the bounds of its parameter, and further lines of its spec.
func sharingTemplate(maximum int, more string) string {
	return manifestHead + fmt.Sprintf(`WorkspaceTemplate
metadata: {name: web}
spec:
  parameters: [{name: port, type: integer, default: 1, minimum: 1, maximum: %d}]
  workload:
    services:
      - {name: web, port: "${{ port }}", protocol: HTTP}
      - {name: ssh, port: 2, protocol: TCP}
%s
`, maximum, more)
}

// serveHost returns the port of an app that answers with the Host header.
func serveHost(t *testing.T) int {
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "host=", html.EscapeString(r.Host)) }))
	t.Cleanup(app.Close)
	return app.Listener.Addr().(*net.TCPAddr).Port
}

// awaitService waits for a service of alice's studio to answer as wanted.
func (u user) awaitService(service, want string) {
	u.Helper()
	visitor := u.forSubtest(u.T).alice
	visitor.url = fmt.Sprintf("https://%s--user-alice-studio.localhost:%d", service, u.HTTPSPort)
	u.eventually(func() error {
		r, _ := visitor.try(get, "/", "", "Warren-Token", u.token)
		return r.has(want)
	})
}

func rdeAgent(name string) string {
	return restapi.ResourcePath("default", "default", restapi.Provider+"/rdeAgents", name) + "?api-version=" + restapi.Version
}

func TestSharing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	alice, bob, eve, nobody := s.alice, s.bob, s.user("eve"), user{site: s}
	web, app := serveHost(t), serveHost(t)
	s.admin.warren("apply -f -", sharingTemplate(65535, ""), "created")
	alice.warren(fmt.Sprint("create studio -t web --set port=", web), "", "created")
	agent, err := s.rig.Connect(s.Agent(strings.TrimSpace(alice.warren("token agent studio", ""))))
	s.must(err)
	alice.awaitService("web", "200 host=web--")
	bob.awaitService("web", "403")

	alice.warren("share studio/web --with bob@example.com --with group:devs", "", "bob@example.com,group:devs", "web.user-alice-studio")
	bob.awaitService("web", "200")
	eve.awaitService("web", "403")
	s.must(s.WaitLog("shares changed", "default/studio", "owner=alice", "service=web", "access=owner", "bob@example.com", "by=alice"))
	bob.warren("share alice.studio/web --with eve", "", "error: ", "only an administrator")
	alice.warren("share studio/web --access public", "", "error: ", `studio/web.access: the template allows at most the access "shared"`)
	alice.warren("share studio/wbe --with eve", "", "error: ", "only web, ssh")
	alice.warren("unshare studio/web --with bob", "", "error: ", `not shared with "bob"`)

	// An extra port is private. Adding a list of users does not make a public port private, and
	// removing the list does not make a port public.
	alice.warren(fmt.Sprint("share studio --name app ", app), "", "app.user-alice-studio")
	alice.awaitService("app", "200 host=localhost")
	bob.awaitService("app", "403")
	alice.warren("share studio 3 --name app", "", "error: ", "another --name")
	alice.warren("share studio 3 --tcp", "", "owner", "warren connect studio/port-3")
	alice.warren("share studio/ssh --with eve", "", "public", "open to anyone")
	alice.warren("share studio/ssh --access owner", "", "eve", "warren connect studio/ssh")
	if shown := alice.warren("unshare studio/ssh --with eve", "", "warren connect studio/ssh"); strings.Contains(shown, "eve") {
		t.Errorf("eve is still there:\n%s", shown)
	}
	alice.warren("unshare studio 3 --remove", "", "studio/port-3 removed")
	alice.warren("unshare studio/web --remove", "", "error: ", "cannot be removed")

	// The rules change at once, in both directions, while the rest of the template waits.
	const docs = "      - {name: docs, port: 4, protocol: HTTP}\n"
	s.admin.warren("apply -f -", sharingTemplate(65535, docs+"  sharing: {maxAccess: public, extraPorts: 1}"), "configured")
	alice.want("202", patch, workspace("studio"), `{"properties": {"services": {"app": {"access": "public"}}}}`)
	nobody.awaitService("app", "200")
	alice.warren("share studio 5", "", "error: ", "allows 1 extra ports")
	s.admin.warren("apply -f -", sharingTemplate(65535, docs+"  sharing: {maxAccess: owner}"), "configured")
	eve.awaitService("app", "403")
	bob.awaitService("web", "403")
	alice.awaitService("app", "200")
	if shown := alice.warren("share studio", "", "app: the template no longer allows"); strings.Contains(shown, "docs") {
		t.Errorf("sharing brought in the template's change:\n%s", shown)
	}
	if shown := s.admin.warren("unshare alice.studio/app", "", "owner"); strings.Contains(shown, "app: the template no longer allows") {
		t.Errorf("the wish is still there:\n%s", shown)
	}
	s.admin.warren("apply -f -", sharingTemplate(65535, docs), "configured")
	bob.awaitService("web", "200")

	// Shares outlast a change of parameters, and the template's change that comes with it.
	alice.warren(fmt.Sprint("create studio --set port=", serveHost(t)), "", "configured", "docs.user-alice-studio", "app.user-alice-studio")
	bob.awaitService("web", "200")
	alice.warren("apply -f -", alice.warren("get workspace/studio -o yaml", ""), "unchanged")

	// Shares can be removed from a stopped workspace that no longer fits its template.
	s.admin.warren("apply -f -", sharingTemplate(9, ""), "configured")
	alice.warren("create studio", "", "error: ", "at most 9")
	alice.warren("stop studio --wait=false", "")
	s.admin.warren("unshare alice.studio/web", "")
	s.must(s.WaitLog("shares changed", "service=web", "by=root"))
	alice.want(`200 "suspended":true`, get, rdeAgent("studio"), "")
	alice.warren("start studio", "")
	alice.awaitService("web", "200")
	bob.awaitService("web", "403")
	if connections := agent.Lines("connected", "transport="); len(connections) != 1 {
		t.Errorf("the agent was disturbed: %q", connections)
	}

	s.admin.warren("apply -f -", manifestHead+"RDEAgent\nmetadata: {name: plain}\nspec: {owner: alice, localTarget: ':22'}", "created")
	alice.warren("share plain 80", "", "error: ", "plain RDEAgent")
	alice.warren("share absent", "", "error: ", "not found")
}

func TestSharesThatComeAtOnceAllCountAndOutlastARefresh(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.admin.warren("apply -f -", sharingTemplate(9, ""), "created")
	s.alice.warren("create studio -t web", "", "created")
	users := []string{"ann", "ben", "cyd", "dan", "eli"}
	var commands sync.WaitGroup
	for _, name := range users {
		commands.Go(func() {
			if _, err := s.CLI.Output("share", "studio/web", "--with", name, "--token", s.alice.token); err != nil {
				t.Error(err)
			}
		})
	}
	commands.Wait()
	s.admin.warren("apply -f -", sharingTemplate(9, "      - {name: docs, port: 4, protocol: HTTP}"), "configured")
	s.alice.await("200 docs.user-alice-studio", rdeAgent("studio"))
	s.alice.warren("share studio/web", "", users...)
}

func TestSharesOfAnSSHDDoNotOpenAShell(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	sshd := sharingTemplate(1, "  sharing: {maxAccess: public}")
	s.admin.warren("apply -f -", sshd, "created")
	s.alice.warren("create studio -t web", "", "created")
	s.alice.warren("share studio/ssh --access public --with eve", "", "public")

	s.admin.warren("apply -f -", strings.Replace(sshd, "port: 2, protocol: TCP", "protocol: SSH", 1), "configured")
	s.alice.eventually(func() error {
		if shown := s.alice.warren("share studio/ssh", ""); !strings.Contains(shown, "warren ssh studio") {
			return fmt.Errorf("the template has not changed yet:\n%s", shown)
		}
		return nil
	})
	s.alice.warren("share studio/ssh", "", "owner", "does not apply")
	if shown := s.alice.warren("share studio/ssh --with bob", "", "owner", "bob", "gives others a shell"); strings.Contains(shown, "eve") {
		t.Errorf("eve has a shell:\n%s", shown)
	}
	s.alice.warren("unshare studio/ssh --with bob", "", "owner")
}
