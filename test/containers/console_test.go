//go:build e2e && linux

package containers

import (
	"fmt"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig/browser"
	"github.com/warren-rde/warren/test/rig/engine"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// consoleDevcontainer has a command that prints markup and colours, and waits for /tmp/go-on. It fails
// unless that file is empty.
const consoleDevcontainer = `{
  "image": "` + engine.Git + `",
  "initializeCommand": "true",
  "forwardPorts": [4000],
  "portsAttributes": {"3000": {"label": "<b>Shop</b>"}, "5000": {"onAutoForward": "ignore"}},
  "postCreateCommand": "printf '\\033[31m<i>waiting</i>\\033[0m for %s\\n' ${#WORD}; until [ -e /tmp/go-on ]; do sleep 0.1; done; test ! -s /tmp/go-on"
}`

func TestConsole(t *testing.T) {
	dockerOnly(t)
	t.Parallel()
	s := newSite(t)
	must.Do(t, s.CLI.Apply(`apiVersion: frp.byai.io/v1beta1
kind: WorkspaceTemplate
metadata: {name: default}
spec:
  allow: {repositories: ["*"], images: ["`+engine.Registry+`/*"]}
  workload:
    ttl: 1h
    services: [{name: ssh, protocol: SSH}]
    setup: {home: /workspaces/.home}
    storage: [{name: home, size: 1Gi, mountPath: /workspaces}]
    workloadContainer: {image: "`+engine.Git+`"}`))
	repo := must.Get(eng.NewRepo("console", map[string]string{".devcontainer.json": consoleDevcontainer, "index.html": "The shop"}))(t)
	secret := s.CLI.Command("secret", "set", "WORD")
	secret.Stdin = "seven77"
	must.Get(s.rig.Output(secret))(t)
	shell := func(script string) { must.Get(s.CLI.Output("ssh", "shop", "--", script))(t) }

	b := browser.Start(t, browser.Options{})
	b.Open(fmt.Sprintf("http://localhost:%d/#/new", s.HTTPPort))
	b.Type("input[name=token]", must.Get(s.CLI.Token("user", "admin"))(t))
	b.Press(browser.Enter)
	b.ClickText("main a", "Repository or image")
	b.Type("[name=name]", "shop")
	b.Type("[name=repo]", repo.URL)
	b.Click("[value=WORD]")
	b.ClickText("button", "Create workspace")

	waitIn := func(section, text string) {
		t.Helper()
		b.WaitFor(fmt.Sprintf(`document.querySelector('[aria-label="%s"]')?.innerText.includes(%q)`, section, text))
	}
	waitIn("Setup", "\n<i>waiting</i> for 7")
	waitIn("Setup", "initializeCommand")
	shell("echo fail >/tmp/failure && mv /tmp/failure /tmp/go-on")
	waitIn("Setup", "You can still enter")
	rigtest.Expect(t, "the link for Zed", browser.Eval[string](b, `document.querySelector("a[href^=zed]").href`), "zed://ssh/shop.warren/workspaces/console")

	shell("busybox httpd -p 5000 && busybox httpd -p 127.0.0.1:3000")
	waitIn("Ports", "<b>Shop</b>")
	ports := browser.Eval[string](b, `[...document.querySelectorAll("[aria-label=Ports] strong")].map((e) => e.innerText).join()`)
	rigtest.Expect(t, "the ports", ports, "3000,4000")

	// The port's link thaws the workspace.
	page := b.URL()
	b.Click(`[aria-label="Sleep shop"]`)
	b.WaitText("Frozen")
	b.Open(browser.Eval[string](b, `document.querySelector("[data-key=port-3000] a").href`))
	b.WaitText("The shop")

	b.Open(page)
	b.ClickText("main button", "Rebuild")
	b.ClickText("dialog button", "Rebuild")
	waitIn("Setup", "Setting up")
	waitIn("Setup", "<i>waiting</i>")
	shell("touch /tmp/go-on")
	waitIn("Setup", "Done")

	b.ClickText("main button", "Delete")
	volume := b.Text("dialog li")
	hasVolume := func() bool { return strings.Contains(must.Get(eng.Output("volume", "ls", "--quiet"))(t), volume) }
	rigtest.Expect(t, "whether the engine has "+volume, hasVolume(), true)
	b.Click("[name=volumes]")
	b.Type("[name=confirm]", "shop")
	b.Press(browser.Enter)
	b.WaitText("You have no workspace yet")
	rigtest.Expect(t, "whether the engine still has "+volume, hasVolume(), false)
	rigtest.Expect(t, "the browser's problems", strings.Join(b.Problems(), "\n"), "")
}
