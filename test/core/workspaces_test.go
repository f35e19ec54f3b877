package core

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

const manifestHead = "apiVersion: frp.byai.io/v1beta1\nkind: "

func webTemplate(service string) string {
	return manifestHead + `WorkspaceTemplate
metadata: {name: web}
spec:
  parameters:
    - {name: port, type: integer, default: 3000, minimum: 1024, maximum: 65535}
    - {name: python, type: string, default: 3.10, enum: [3.10, "3.13"]}
  workload:
    services:
      - name: ` + service + `
        port: ${{ port }}
        protocol: HTTP
`
}

func workspace(name string) string {
	return restapi.ResourcePath("default", "default", restapi.WorkspaceType, name) + "?api-version=" + restapi.Version
}

func TestWorkspaceOnOneMachine(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	root, err := rigtest.Root()
	s.must(err)
	s.alice.warren("apply -f -", webTemplate("web"), "error: ", "administrator")
	s.admin.warren("apply -f -", strings.Replace(webTemplate("web"), "maximum", "maximun", 1), "error: ", "stdin:6: spec.parameters[0].maximun")
	s.admin.warren("apply -f - -f "+filepath.Join(root, "deploy/templates"), webTemplate("web"), "template/web created", "template/machine created")
	s.alice.warren("get templates", "", "port=3000 python=3.10", "cpu=2", "(built in)")
	s.alice.warren("create studio", "", "error: ", "--template")
	s.alice.warren("create studio -t ruby", "", "error: ", `no template "ruby"`)
	s.alice.warren("create studio -t web --set port=80 --set prot=1", "", "error: ", "--set port: must be at least 1024", "--set prot")
	s.bob.warren("create studio --template machine --set webPort=2", "", "workspace/studio created", "web.user-bobexample")

	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
	defer app.Close()
	s.alice.warren("create studio -t web --set python=3.13", "", "http://web.user-alice-studio.localhost", "token agent ws-alice-studio --command")
	s.alice.warren(fmt.Sprint("create studio --set port=", app.Listener.Addr().(*net.TCPAddr).Port), "", "workspace/studio configured")
	s.alice.warren("get workspaces", "", "python=3.13", "Succeeded")
	s.alice.warren("apply -f -", s.alice.warren("get workspace/studio -o yaml", ""), "workspace/studio unchanged")
	s.bob.warren("token agent ws-alice-studio", "", "error: ")
	agent, err := s.rig.Connect(s.Agent(strings.TrimSpace(s.alice.warren("token agent studio", ""))))
	s.must(err)
	page := func(service string) user {
		u := s.forSubtest(t).alice
		u.url = fmt.Sprintf("https://%s--user-alice-studio.localhost:%d", service, s.HTTPSPort)
		return u
	}
	serves := func(service string) {
		s.Helper()
		s.eventually(func() error {
			r, _ := page(service).try(get, "/", "", "Warren-Token", s.alice.token)
			return r.has("200 hello")
		})
	}
	serves("web")

	// A change to the template is deferred for a running workspace, and applies immediately to a
	// stopped one.
	s.bob.warren("create other -t web", "", "created")
	s.admin.warren("apply -f -", webTemplate("site"), "template/web configured")
	s.bob.await("200 site.user-bob", restapi.ResourcePath("default", "default", restapi.Provider+"/rdeAgents", "other")+"?api-version="+restapi.Version)
	s.alice.warren("create studio", "", "unchanged")
	s.alice.warren("get studio", "", "web.user-alice-studio")
	s.alice.warren("stop studio --wait=false", "")
	team := func(state string) {
		s.admin.want("200", put, "/subscriptions/default?api-version=2.0", `{"state": "`+state+`"}`)
	}
	team("Suspended")
	s.alice.warren("start studio", "", "error: ", "is Suspended")
	team("Registered")
	s.alice.warren("start studio", "")
	serves("site")
	agent.Kill()

	s.admin.warren("delete template web", "", "error: ", "delete its workspaces first")
	s.alice.want("400 properties.template", patch, workspace("studio"), `{"properties": {"template": "machine"}}`)
	s.admin.warren("delete rdeagent/ws-alice-studio", "", "rdeagent/ws-alice-studio deleted")
	s.alice.warren("create studio", "", "site.user-alice-studio")
	s.alice.warren("delete studio --team red", "", "error: ", "in the team default")
	s.alice.warren("delete studio", "", "workspace/studio deleted")
	s.alice.warren("get studio", "", "error: ", "not found")
	s.bob.warren("get workspace studio", "", "webPort=2")
	s.admin.warren("delete "+restapi.WorkspaceAgentName("bob@example.com", "other"), "", "workspace/", "deleted")
	s.admin.warren("delete template web", "", "template/web deleted")
}

func TestQuotaHoldsAgainstRequestsThatComeAtOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.admin.warren("apply -f -", webTemplate("web")+"---\n"+manifestHead+"Team\nmetadata: {name: default}\nspec: {members: [alice], namespaces: [default], workspacesPerUser: 2}",
		"team/default configured", "template/web created")
	s.bob.warren("create a -t web", "", "error: ", "not in it")
	var requests sync.WaitGroup
	for i := range 12 {
		requests.Go(func() {
			if r, err := s.alice.try(put, workspace(fmt.Sprint("w", i)), `{"properties": {"template": "web"}}`); r.status != 201 && r.has("400 QuotaExceeded") != nil {
				t.Error(r, err)
			}
		})
	}
	requests.Wait()
	// Whatever was accepted goes on after a crash.
	s.Kill()
	s.must(s.Start())
	s.eventually(func() error {
		if r, _ := s.alice.try(get, workspace(""), ""); r.status != 200 || strings.Contains(r.text, "Creating") {
			return fmt.Errorf("not all have ended: %s", r.text)
		}
		return nil
	})
	agents := strings.Fields(s.alice.warren("get -o name", ""))
	if made := strings.Count(s.alice.warren("get workspaces", ""), "Succeeded"); made != 2 || len(agents) != 2 {
		t.Fatalf("%d succeeded, with the RDEAgents %q", made, agents)
	}
	s.alice.warren("create more -t web", "", "error: ", "may have 2 workspaces")
	s.alice.warren("delete "+strings.TrimPrefix(agents[0], "rdeagent/"), "", "workspace/w")
	s.alice.warren("create more -t web", "", "created")
}
