//go:build e2e && linux

package containers

import (
	"fmt"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig/engine"
)

func TestHomeSurvivesAnotherUser(t *testing.T) {
	d := newDeveloper(t)
	const first, second = engine.Registry + "/home-root:1", engine.Registry + "/home-dev:1"
	tool := map[string]string{"tool": "#!/bin/sh\necho tool-works\n"}
	must.Do(t, eng.Build(first, "FROM "+engine.Git+"\nCOPY tool /root/.local/bin/\nENV PATH=/root/.local/bin:$PATH", tool))
	must.Do(t, eng.Build(second, "FROM "+engine.Git+`
COPY tool /home/dev/bin/other
RUN echo from-the-image >/home/dev/.profile && echo docker:x:999:dev >>/etc/group && mkdir /etc/profile.d && \
	printf 'PATH=/bin\nfor f in /etc/profile.d/*.sh; do . $f; done\n' >/etc/profile
ENV PATH=/home/dev/bin:$PATH
USER dev`, tool))
	repo := must.Get(eng.NewRepo("inside/home", map[string]string{".devcontainer.json": fmt.Sprintf(`{"image": %q}`, first)}))(t)

	d.warren("create shop --repo " + repo.URL)
	d.shell("shop", `tool; echo $HOME $(readlink /root) $(readlink /workspaces/.warren/checkout)
		echo '# mine' >~/.profile; mkdir -m 700 ~/private /workspaces/second; echo kept >~/private/key; ln -s /etc/passwd ~/link
		echo '{"image": "`+second+`", "workspaceFolder": "/src", "workspaceMount": "source=${localWorkspaceFolder},target=/src,type=bind"}' >.devcontainer.json`,
		"tool-works", "/workspaces/.home /workspaces/.home /workspaces/home")

	d.warren("restart shop --rebuild")
	d.shell("shop", `set -e; echo $(id -un) $(id -Gn) $USER; echo $(cat ~/.profile /home/dev/private/key /home/dev.image/.profile 2>&1)
		bash -lc other; git status --short; touch /src/new /workspaces/second/new /workspaces/new; ls /workspaces/home/new; stat -c passwd-of-%U /etc/passwd`,
		"dev dev docker dev", "# mine kept from-the-image", "tool-works", "M .devcontainer.json", "passwd-of-root")
	d.warren("delete shop --volumes")
}

// With --image nothing is inspected, so the user is known only after the clone. BusyBox has no Git.
func TestUserFromTheClone(t *testing.T) {
	dockerOnly(t)
	d := newDeveloper(t)
	const image = engine.Registry + "/labelled:1"
	must.Do(t, eng.Build(image, "FROM "+engine.BusyBox+`
LABEL devcontainer.metadata='[{"id": "feature", "entrypoint": "id -un >>/tmp/entrypoint", "postCreateCommand": "id -un >>/tmp/created"}]'`, nil))
	repo := must.Get(eng.NewRepo("inside/user", map[string]string{".devcontainer.json": `{"image": "unused", "remoteUser": "dev"}`}))(t)
	d.warren("create shop --image " + image + " --repo " + repo.URL)
	d.shell("shop", `echo "[$(echo $(id -un; cat /tmp/entrypoint /tmp/created; stat -c %U .git/HEAD ~ ~/.config/git/config))]"`, "[dev root dev dev dev dev]")

	// The built-in template shares process IDs, so here this ends the container.
	d.warren("create lab --image " + engine.BusyBox)
	must.Get(d.cli.Run("ssh", "lab", "--", "kill -9 -1"))(t)
	eventually(t, func() error {
		_, err := d.cli.Output("ssh", "lab", "--", "true")
		return err
	})
	d.warren("delete lab --volumes")
	d.warren("delete shop --volumes")
}

func TestContainerThatIsNeverRoot(t *testing.T) {
	dockerOnly(t)
	d := newDeveloper(t)
	setUser := func(uid int) {
		must.Do(t, d.site.CLI.Apply(fmt.Sprintf(`
apiVersion: frp.byai.io/v1beta1
kind: WorkspaceTemplate
metadata: {name: strict}
spec:
  allow: {repositories: ["*"]}
  workload:
    services: [{name: ssh, protocol: SSH}]
    setup: {home: /workspaces/.home}
    storage: [{name: home, size: 1Gi, mountPath: /workspaces}]
    workloadContainer: {image: %q, securityContext: {runAsUser: %d}}`, engine.Git, uid)))
	}
	repo := must.Get(eng.NewRepo("inside/strict", map[string]string{".devcontainer.json": `{"image": "` + engine.Git + `", "remoteUser": "root"}`}))(t)
	setUser(1000)
	d.warren("create shop --template strict --repo "+repo.URL, "the user is dev and not root")
	d.shell("shop", "echo $(id -u) $HOME $PWD; ls ~/.profile; echo mine >~/notes", "1000 /workspaces/.home /workspaces/strict")

	setUser(1234)
	d.warren("restart shop --rebuild", "cannot write to /workspaces/.home,")
	d.shell("shop", "echo $(id -u) $HOME $(cat /workspaces/.home/notes); touch ~/new && git status", "1234 /workspaces/.home-1234 mine")
	d.warren("delete shop --volumes")
}

func TestContainerOutlivesItsProcesses(t *testing.T) {
	d := newDeveloper(t)
	must.Do(t, d.site.CLI.Apply(fmt.Sprintf(`
apiVersion: frp.byai.io/v1beta1
kind: WorkspaceTemplate
metadata: {name: plain}
spec:
  workload:
    services: [{name: ssh, protocol: SSH}]
    setup: {}
    workloadContainer: {image: %q, resources: {limits: {memory: 64Mi}}}`, engine.BusyBox)))
	d.warren("create lab --template plain")
	const identity = `cut -d ' ' -f 2,22 /proc/1/stat` // The name and the time of the start.
	first := d.expect(d.cli.Command("ssh", "lab", "--", identity), "(warren-workspac)")

	for _, script := range []string{"kill -9 -1", "kill -STOP $PPID", "tail /dev/zero"} {
		must.Get(d.cli.Run("ssh", "lab", "--", script))(t)
		var now string
		eventually(t, func() (err error) {
			now, err = d.cli.Output("ssh", "lab", "--", identity)
			return err
		})
		if !strings.Contains(first, now) {
			t.Errorf("after %q the first process is %s, and it was %s", script, now, first)
		}
	}
	// A zombie would keep its entry.
	d.shell("lab", `orphan=$(sh -c 'sleep 0.1 >/dev/null & echo $!'); while [ -e /proc/$orphan ]; do sleep 0.05; done`)
	d.warren("delete lab --volumes")
}
