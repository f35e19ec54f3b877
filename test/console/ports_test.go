//go:build e2e

package console

import (
	"fmt"
	"html"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/browser"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

const machineTemplate = `
  sharing: {maxAccess: public}
  workload:
    autoPorts: 2
    services: [{name: ssh, protocol: SSH}]`

func TestFoundPortsAndShells(t *testing.T) {
	s := up(t)
	s.publish("machine", machineTemplate)
	token := s.warren("token", "user", "alice")
	s.warren("create", "box", "--template", "machine", "--token", token)
	port := must.Get(s.rig.Ports(1))(t)
	agent := s.Agent(s.warren("token", "agent", "box", "--token", token))
	agent.Flags = []string{"--allow-ports", fmt.Sprint(port)}
	must.Get(s.rig.Connect(agent))(t)
	b := s.signIn("#/workloads/default/ws-alice-box", "alice")
	page := b.URL()
	waitPhase(b, "Ready")

	app := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "served for ", html.EscapeString(r.Host)) }))
	app.Listener.Close()
	app.Listener = must.Get(net.Listen("tcp", rig.Loopback(port)))(t)
	app.Start()
	defer app.Close()
	name := fmt.Sprint("port-", port)
	linkIn := func(section string) string {
		selector := fmt.Sprintf(`[aria-label=%s] [data-key=%s] a`, section, name)
		b.WaitVisible(selector)
		return browser.Eval[string](b, fmt.Sprintf("document.querySelector(%q).href", selector))
	}
	link := linkIn("Ports")
	b.Open(link)
	b.WaitText("served for localhost")

	b.Open(page)
	b.Click(fmt.Sprintf(`[aria-label="Share %s"]`, name))
	b.Type("[name=sharedWith]", "bob")
	b.ClickText("dialog button", "Save")
	rigtest.Expect(t, "the link once it is shared", linkIn("Services"), link)
	b.WaitFor(`!document.querySelector("[aria-label=Ports], dialog")`)
	rigtest.Expect(t, "whom it is shared with", b.Text(".chip"), "bob")

	b.Click(`[aria-label="Share ssh"]`)
	b.WaitText("exposes the workspace's secrets")
	if choices := b.Text("[name=access]"); strings.Contains(choices, "Public") || !strings.Contains(choices, "Anyone signed in") {
		t.Errorf("a shell can be shared as %q", choices)
	}
	b.Type("[name=sharedWith]", "dan")
	b.ClickText("dialog button", "Save")
	b.WaitFor(`document.querySelector("[data-key=ssh] .chip")?.textContent === "dan"`)
}

func TestEditorLinks(t *testing.T) {
	b := up(t).signIn("#/", "alice")
	links := func(workload string) string {
		return browser.Eval[string](b, `import("/console/editors.js").then(({editorLinks}) => [...editorLinks(`+workload+`).querySelectorAll("a")].map((a) => a.href).join("\n"))`)
	}
	rigtest.Expect(t, "the links", links(`{name: "shop", mine: true, folder: "/workspaces/my shop#1&a=b", services: [{name: "shell", protocol: "SSH"}]}`),
		`vscode://vscode-remote/ssh-remote+shop.warren/workspaces/my%20shop%231%26a%3Db
cursor://vscode-remote/ssh-remote+shop.warren/workspaces/my%20shop%231%26a%3Db
jetbrains-gateway://connect#type=ssh&deploy=true&host=shop.warren&port=22&user=warren&projectPath=%2Fworkspaces%2Fmy%20shop%231%26a%3Db
zed://ssh/shop.warren/workspaces/my%20shop%231%26a%3Db`)
	rigtest.Expect(t, "the links with a folder that names a host", links(`{name: "shop", ownerSlug: "bob", folder: "../other", services: [{name: "ssh", protocol: "TCP"}]}`),
		`vscode://vscode-remote/ssh-remote+bob.shop.warren/other
cursor://vscode-remote/ssh-remote+bob.shop.warren/other
jetbrains-gateway://connect#type=ssh&deploy=true&host=bob.shop.warren&port=22&projectPath=%2Fother
zed://ssh/bob.shop.warren/other`)
}
