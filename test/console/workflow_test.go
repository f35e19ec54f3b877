//go:build e2e

package console

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/browser"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

const editorTemplate = `
  description: An editor
  parameters:
    - {name: port, type: integer, minimum: 1, maximum: 65535}
  workload:
    ttl: 1h
    services:
      - {name: ssh, port: 2222, protocol: TCP, access: owner}
      - {name: coder, port: "${{ port }}", protocol: HTTP}`

// inEditor is a part of code-server's page that it draws only once its script runs.
const inEditor = ".monaco-workbench .statusbar"

func TestDevelopersDay(t *testing.T) {
	codeServer := must.Get(filepath.EvalSymlinks(rigtest.Need(t, "code-server")))(t) // It looks for its files beside itself.
	provider := must.Get(rig.StartProvider())(t)
	t.Cleanup(provider.Close)
	s := up(t, provider.Flags...)
	s.publish("editor", editorTemplate)
	openAs := func(name, url string) *browser.Browser {
		provider.SignInAs(rig.Person{Name: name})
		b := s.browse()
		b.Open(url)
		return b
	}

	alice := openAs("alice", s.url)
	alice.WaitText("You have no workspace yet")
	alice.ClickText("a", "New workspace")
	alice.ClickText("main a", "An editor")
	port := fmt.Sprint(must.Get(s.rig.Ports(1))(t))
	alice.Type("[name=name]", "studio")
	alice.Type("[name=parameter-port]", port)
	alice.ClickText("button", "Create workspace")

	// She starts the agent as the page says. The editor starts only while the file is there.
	alice.ClickText("button", "Show the command")
	alice.WaitText("shown only this once")
	const agentCommand = `[aria-label="Start its agent"] code`
	command := regexp.MustCompile(`^(WARREN_TOKEN=\S+) warren-agent --server '(\S+)'$`).FindStringSubmatch(alice.Text(agentCommand))
	if command == nil {
		t.Fatalf("the page says to run %q", alice.Text(agentCommand))
	}
	ready := filepath.Join(s.rig.Dir, "ready")
	agent := must.Get(s.rig.Start(rig.Command{Program: "warren-agent", Env: command[1:2], Args: []string{
		"--server", command[2], "--", "sh", "-c", `until [ -e "$0" ]; do sleep 0.1; done; exec "$@"`, ready,
		codeServer, "--bind-addr", "127.0.0.1:" + port, "--auth", "none", "--disable-telemetry", "--disable-update-check",
	}}))(t)
	t.Cleanup(func() {
		must.Do(t, agent.Signal(syscall.SIGTERM)) // Killing it would leave the editor writing to the directory.
		must.Get(agent.Wait())(t)
	})
	alice.Click(`[aria-label="Sleep studio"]`)
	waitPhase(alice, "Sleeping")
	alice.WaitVisible(".key.asleep")
	page, editor := alice.URL(), browser.Eval[string](alice, `document.querySelector("[data-key=coder] a").href`)

	alice.Open(editor)
	alice.WaitFor(`/waking|starting/i.test(document.title + document.body.innerText)`)
	must.Do(t, os.WriteFile(ready, nil, 0o600))
	alice.WaitVisible(inEditor)

	alice.Open(page)
	waitPhase(alice, "Ready")
	alice.Click(`[aria-label="Share coder"]`)
	alice.Type("[name=sharedWith]", "bob")
	alice.ClickText("dialog button", "Save")
	waitClosed(alice)
	rigtest.Expect(t, "whom it is shared with", alice.Text(".chip"), "bob")

	bob := openAs("bob", s.url)
	if shared := bob.Text(`[aria-label="Shared with me"]`); !strings.Contains(shared, "studio") || strings.Contains(shared, "warren ssh") {
		t.Errorf("bob, who may reach only the editor, sees %q", shared)
	}
	rigtest.Expect(t, "bob's link", browser.Eval[string](bob, `document.querySelector("a[data-key=coder]").href`), editor)
	bob.Open(editor)
	bob.WaitVisible(inEditor)
	bob.Open(s.url)

	const refused = `performance.getEntriesByType("navigation")[0].responseStatus === 403`
	carol := openAs("carol", editor)
	carol.WaitFor(refused)
	carol.Open(page)
	carol.WaitText("No such workload")
	carol.Close()

	alice.Click(`[aria-label="Share coder"]`)
	alice.ClickText("dialog button", "Stop sharing")
	waitClosed(alice)
	bob.WaitFor(`document.body.innerText.includes("You have no workspace yet") && !document.body.innerText.includes("studio")`)
	bob.Open(editor)
	bob.WaitFor(refused)

	alice.ClickText("button", "Sign out")
	alice.WaitText("You are signed out")
}
