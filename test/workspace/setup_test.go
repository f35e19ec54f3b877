//go:build linux

package workspace

import (
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/warren-rde/warren/internal/setup"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestLifecycle(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.useRepo(map[string]string{"app/main": "", ".devcontainer.json": `{
		"workspaceFolder": "` + b.path("shop/app") + `",
		"remoteEnv": {"BOTH": "${containerEnv:FROM_IMAGE}+file", "DROPPED": null},
		"onCreateCommand": ["sh", "-c", "echo \"$0\" >>~/order", "$literal"],
		"updateContentCommand": {
			// Each waits for the other, so they must run at the same time.
			"a": ">~/a; until [ -e ~/b ]; do sleep 0.01; done",
			"b": ">~/b; until [ -e ~/a ]; do sleep 0.01; done; echo update >>~/order; echo said",
		},
		"postCreateCommand": "echo create:${PWD##*/}:$FROM_PROFILE:$BOTH >>~/order",
		"postStartCommand": "echo start >>~/order; sleep 600 &",
		"postAttachCommand": "echo attach >>~/attached",
		"portsAttributes": {"3000": {"label": "Shop"}},
	}`})
	b.env = []string{"FROM_IMAGE=image", "DROPPED=here", setup.MetadataVariable + `=[{"onCreateCommand": "echo label >>~/order"}]`}
	writeFiles(t, b.config.Home, map[string]string{".profile": "echo noise; export FROM_PROFILE=profile"})
	const created = "label $literal update create:app:profile:image+file start"

	rigtest.Expect(t, "the message", b.start().Message, "the setup is done")
	rigtest.Expect(t, "the commands", b.read(".home/order"), created)
	rigtest.Expect(t, "the ports", fmt.Sprint(b.state().Ports), fmt.Sprint([]setup.PortAttribute{{From: 3000, To: 3000, Label: "Shop"}}))
	contains(t, "the log", b.process.Log(), "running onCreateCommand of the image", "[b] said")
	rigtest.Expect(t, "postAttachCommand before a session", b.read(".home/attached"), "missing")
	rigtest.Expect(t, "the session", b.sh(`echo ${PWD##*/} $BOTH ${DROPPED-unset} ${WARREN_SETUP-unset}`), "app image+file unset unset")
	b.awaitFile(".home/attached", "attach")

	b.expect(b.start(), setup.Done, "")
	rigtest.Expect(t, "the commands after a restart", b.read(".home/order"), created+" start")

	// A pod is new at each wake, and the create commands could overwrite the user's edits.
	b.newContainer()
	b.expect(b.start(), setup.Done, "postCreateCommand ran in an earlier container")
	rigtest.Expect(t, "the commands in a new pod", b.read(".home/order"), created+" start start")

	must.Do(t, os.Remove(b.path(".home/order")))
	b.config.Rebuild = "1"
	rigtest.Expect(t, "the message after a rebuild", b.start().Message, "the setup is done")
	rigtest.Expect(t, "the commands after a rebuild", b.read(".home/order"), created)
}

func TestFailedCommand(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.useRepo(map[string]string{".devcontainer.json": `{
		"remoteUser": "absent",
		"onCreateCommand": "echo on >>~/order",
		"postCreateCommand": {"deps": "echo example >.env; printf '\\033[31mno luck\\033]0;title\\007'; [ -e ~/mended ] || exit 7"},
		"postStartCommand": "echo start >>~/order",
	}`})
	b.expect(b.start(), setup.Failed, "postCreateCommand (deps) ended with status 7")
	contains(t, "the log", b.process.Log(), "[deps] no luck\n")
	contains(t, "the terminal", b.terminal(), "ended with status 7", "warren logs")
	rigtest.Expect(t, "the commands", b.read(".home/order"), "on")

	b.sh(">~/mended; echo mine >.env")
	for _, change := range []func(){func() {}, b.newContainer} {
		change()
		b.expect(b.start(), setup.Failed, "postCreateCommand has failed before")
		rigtest.Expect(t, "the user's file after a start", b.read("shop/.env"), "mine")
	}
	contains(t, "the terminal", b.terminal(), b.program+" retry")
	b.sh(b.program + " retry")
	b.awaitDone()
	b.expect(b.settled(), setup.Done, `the image has no user "absent"`)
	rigtest.Expect(t, "the commands after a retry", b.read(".home/order"), "on start")
	if _, err := b.rig.Output(b.ssh(b.program + " retry")); err == nil {
		t.Error("retry succeeds although nothing has failed")
	}
	if screen := b.terminal(); strings.Contains(screen, "warren logs") {
		t.Errorf("the terminal still shows:\n%s", screen)
	}
}

func TestDotfilesAndIdentity(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	h := b.newGitHost()
	b.config.GitName, b.config.GitEmail = `Ann "#1" O'Neil; \`, "ann@example.test"
	b.config.Dotfiles = h.commit("links", map[string]string{
		".vimrc": "new", ".config/tool": "theirs", ".gitconfig": "[user]\nemail = own@example.test\n", "README": "",
	})
	writeFiles(t, b.config.Home, map[string]string{".vimrc": "old", ".vimrc.backup": "older", ".config/other": "mine"})
	b.expect(b.start(), setup.Done, "")
	for name, want := range map[string]string{
		".vimrc": "new", ".vimrc.backup": "older", ".vimrc.backup.2": "old", ".config/tool": "theirs", ".config/other": "mine", "README": "missing", ".git/HEAD": "missing",
	} {
		rigtest.Expect(t, name, b.read(".home/"+name), want)
	}
	rigtest.Expect(t, "Git's identity", b.sh("git config user.name; git config user.email"), b.config.GitName+"\nown@example.test")

	b.sh("rm ~/.vimrc; echo later >~/.vimrc")
	b.newContainer()
	b.expect(b.start(), setup.Done, "")
	rigtest.Expect(t, ".vimrc in a new container", b.read(".home/.vimrc"), "later")
}

func TestDotfilesScript(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.config.Dotfiles = b.newGitHost().commit("scripted", map[string]string{
		"bootstrap": "echo ${PWD##*/} >>~/ran; [ -e ~/mended ]", "setup.sh": "echo wrong >>~/ran", ".vimrc": "",
	})
	b.expect(b.start(), setup.Failed, "bootstrap ended with status 1")
	b.sh(">~/mended; " + b.program + " retry")
	b.awaitDone()
	b.newContainer()
	b.expect(b.start(), setup.Done, "")
	rigtest.Expect(t, "the script's runs", b.read(".home/ran"), "dotfiles dotfiles")
	rigtest.Expect(t, ".vimrc", b.read(".home/.vimrc"), "missing")

	// A home that went with its container needs the script again.
	b.stop()
	must.Do(t, os.RemoveAll(b.config.Home))
	writeFiles(t, b.config.Home, map[string]string{"mended": ""})
	b.newContainer()
	b.expect(b.start(), setup.Done, "")
	rigtest.Expect(t, "the script's runs in a new home", b.read(".home/ran"), "dotfiles")

	b.config.Dotfiles += "-other"
	b.expect(b.start(), setup.Done, "already, and stays as it is")
}

func TestLabelFromRegistry(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	b.config.Image = server.Listener.Addr().String() + "/tools:1"
	image := must.Get(mutate.Config(empty.Image, v1.Config{Labels: map[string]string{"devcontainer.metadata": `[{"remoteEnv": {"FROM": "label"}}]`}}))(t)
	must.Do(t, remote.Write(must.Get(name.ParseReference(b.config.Image))(t), image))

	rigtest.Expect(t, "the message", b.start().Message, "the setup is done")
	rigtest.Expect(t, "the variable", b.sh("echo $FROM"), "label")
	b.config.Image += "-absent"
	b.newContainer()
	b.expect(b.start(), setup.Done, "")
	rigtest.Expect(t, "the variable when the registry is not asked again", b.sh("echo $FROM"), "label")
	b.config.Rebuild = "1"
	b.expect(b.start(), setup.Done, "its registry did not give them")
}
