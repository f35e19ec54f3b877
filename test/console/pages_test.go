//go:build e2e

package console

import (
	"fmt"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/browser"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

const typedTemplate = `
  parameters:
    - {name: port, type: integer, default: 3000, minimum: 1, maximum: 65535}
    - {name: cpu, type: number, default: 1, enum: [0.5, 1, 2]}
    - {name: rewrite, type: boolean, default: false}
    - {name: login, type: string, pattern: "^[a-z]+$"}
  workload:
    sshUser: ${{ login }}
    services:
      - {name: ssh, port: 22, protocol: TCP}
      - {name: web, port: "${{ port }}", protocol: HTTP, rewriteHost: "${{ rewrite }}"}`

const focused = `(e => e.ariaLabel ?? (e.name || e.innerText))(document.activeElement)`

// tabTo presses Tab until the focused element's label, name or text ends with label.
func tabTo(t *testing.T, b *browser.Browser, label string) {
	t.Helper()
	for range 40 {
		b.Press(browser.Tab)
		if strings.HasSuffix(strings.TrimSpace(browser.Eval[string](b, focused)), label) {
			return
		}
	}
	t.Fatalf("Tab never reaches %q", label)
}

func TestKeyboardAlone(t *testing.T) {
	s := up(t)
	s.publish("typed", typedTemplate)
	b := s.signIn("#/new", "alice")
	use := func(label, keys string) {
		t.Helper()
		tabTo(t, b, label)
		b.Press(keys)
	}

	b.WaitText("typed")
	use("typed", browser.Enter)
	b.WaitFor(focused + ` === "name"`)
	b.Press("studio")
	use("parameter-port", "4000")
	use("parameter-cpu", "2")
	use("parameter-rewrite", " ")
	use("parameter-login", "Dev"+browser.Enter)
	if refusal := b.Text("[role=alert]"); !strings.Contains(refusal, "login") {
		t.Errorf("a value that does not match is refused with %q", refusal)
	}
	use("parameter-login", "dev"+browser.Enter)
	waitPhase(b, "Pending")
	stored := strings.Join(strings.Fields(s.warren("get", "workspaces", "-o", "json")), "")
	for _, want := range []string{`"port":4000`, `"cpu":2`, `"rewrite":true`, `"login":"dev"`} {
		if !strings.Contains(stored, want) {
			t.Errorf("%s is not in %s", want, stored)
		}
	}

	use("Stop studio", browser.Enter)
	waitPhase(b, "Suspended")
	b.Press(browser.Enter)
	waitPhase(b, "Pending")

	// The focus stays while the page changes around it, and returns after a dialog.
	tabTo(t, b, "Share web")
	s.warren("stop", "ws-alice-studio")
	waitPhase(b, "Suspended")
	b.Press(browser.Enter)
	b.WaitFor(focused + ` === "sharedWith"`)
	rigtest.Expect(t, "the choice of access", b.Text("[name=access]"), "Private")
	b.Press(browser.Escape)
	waitClosed(b)
	rigtest.Expect(t, "the focus", browser.Eval[string](b, focused), "Share web")

	use("Add a port", browser.Enter)
	b.WaitFor(focused + ` === "name"`)
	b.Press("preview" + browser.Tab + "5173" + browser.Enter)
	waitClosed(b)
	b.WaitText("HTTP 5173")
	use("Share preview", browser.Enter)
	b.WaitVisible("dialog")
	use("Remove port", browser.Enter)
	waitClosed(b)
	b.WaitFor(`!document.querySelector("[data-key=preview]")`)

	const background = "getComputedStyle(document.body).backgroundColor"
	light := browser.Eval[string](b, background)
	use("light and dark", browser.Enter)
	b.WaitFor(fmt.Sprintf("%s !== %q", background, light))

	use("Delete", browser.Enter)
	b.WaitFor(focused + ` === "confirm"`)
	b.Press("stud" + browser.Enter)
	b.WaitText("That is not its name")
	b.Press("io" + browser.Enter)
	b.WaitText("You have no workspace yet")
}

func TestNamesStayText(t *testing.T) {
	const (
		markup = `<img src=x onerror=alert(1)>`
		owner  = `<img/src=x>`
	)
	s := up(t)
	s.publish("odd", fmt.Sprintf(`
  description: %[1]q
  parameters: [{name: word, type: string, default: %[1]q, enum: [%[1]q], description: %[1]q}]
  workload: {services: [{name: web, port: 3000, protocol: HTTP, sharedWith: [%[2]q]}]}`, markup, owner))
	b := s.signIn("#/new", owner, "--admin")
	shows := func(selector, text string) {
		t.Helper()
		b.WaitFor(fmt.Sprintf("document.querySelector(%q).innerText.includes(%q)", selector, text))
		rigtest.Expect(t, "the number of images in "+selector, browser.Eval[int](b, `document.querySelectorAll("img:not(.brand img)").length`), 0)
	}
	shows("#top", owner)
	shows(".templates", markup)
	b.Click(`.templates a[href$="/odd"]`)
	shows("select", markup)
	b.Type("[name=name]", markup)
	b.Press(browser.Enter)
	shows("[role=alert]", "<img")
	b.Type("[name=name]", "studio")
	b.Press(browser.Enter)
	shows(".chip", owner)
	b.ClickText("nav a", "All workloads")
	shows("tbody", owner)

	const link = `import("/console/dom.js").then(({h}) => h("a", {href: %q}).href)`
	rigtest.Expect(t, "a link to a script", browser.Eval[string](b, fmt.Sprintf(link, "javascript:alert(1)")), "")
	rigtest.Expect(t, "a link to a page", browser.Eval[string](b, fmt.Sprintf(link, "https://a.test/")), "https://a.test/")
}

func TestAdministrator(t *testing.T) {
	s := up(t)
	var manifests []string
	for i := range 60 {
		manifests = append(manifests, rig.Manifest(fmt.Sprintf("box%02d", i), "alice", rig.Service{Name: "ssh", Port: 22, Protocol: "TCP", Access: "owner"}))
	}
	must.Do(t, s.CLI.Apply(strings.Join(manifests, "\n---\n")))

	b := s.signIn("#/all", "root", "--admin")
	b.WaitText("1–50 of 60")
	b.ClickText("button", "Next")
	b.WaitText("51–60 of 60")
	rigtest.Expect(t, "the second page's first", b.Text("tbody a"), "box50")
	b.Type("[name=search]", "nobody")
	b.WaitText("Nothing matches")
	b.Type("[name=search]", "alice box07")
	b.ClickText("tbody a", "box07")
	b.WaitText("warren ssh alice.box07")

	b.ClickText("nav a", "Services")
	b.WaitText("puts no Service to sleep")
	b.ClickText("nav a", "System")
	b.WaitText("Leading")
	b.WaitText("In sync")

	// The console shows an outage, and recovers from it, without a reload.
	s.Kill()
	b.WaitText("Warren does not answer")
	must.Do(t, s.Start())
	b.WaitFor(`!document.querySelector("[role=alert]")`)

	s.warren("token", "revoke", "--user", "root")
	b.WaitVisible("input[name=token]")
}
