//go:build e2e && linux

package containers

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/engine"
)

// tagDefaultImage lets the built-in template work without Docker Hub.
var tagDefaultImage = sync.OnceValues(func() (string, error) {
	return eng.Output("tag", engine.Git, "docker.io/library/buildpack-deps:bookworm")
})

// A developer is a user of a site who is no administrator.
type developer struct {
	*testing.T
	site *site
	cli  rig.CLI
}

func newDeveloper(t *testing.T, flags ...string) developer {
	t.Parallel()
	must.Get(tagDefaultImage())(t)
	s := newSite(t, flags...)
	d := developer{t, s, s.CLI}
	d.cli.Env = append(slices.Clone(d.cli.Env), "WARREN_TOKEN="+must.Get(s.CLI.Token("user", "alice@example.test"))(t), "SSH_AUTH_SOCK=")
	return d
}

// expect checks a command's output for each of want, or with a leading ! for its absence. The
// command must fail if want has "error: ", and otherwise succeed.
func (d developer) expect(command rig.Command, want ...string) string {
	d.Helper()
	result := must.Get(d.site.rig.Run(command))(d)
	out := result.Stdout + result.Stderr
	wrong := func(text string) bool {
		text, unwanted := strings.CutPrefix(text, "!")
		return strings.Contains(out, text) == unwanted
	}
	if (result.Code != 0) != slices.Contains(want, "error: ") || slices.ContainsFunc(want, wrong) {
		d.Fatalf("warren %s: exit code %d, and not all of %q in:\n%s", strings.Join(command.Args, " "), result.Code, want, out)
	}
	d.Logf("warren %s\n%s", strings.Join(command.Args, " "), out)
	return out
}

func (d developer) warren(line string, want ...string) string {
	d.Helper()
	return d.expect(d.cli.Command(strings.Fields(line)...), want...)
}

func (d developer) shell(name, script string, want ...string) {
	d.Helper()
	d.expect(d.cli.Command("ssh", name, "--", script), want...)
}

func TestCreateFromRepository(t *testing.T) {
	d := newDeveloper(t)
	repo := must.Get(eng.NewRepo("create/shop", map[string]string{
		".devcontainer/Dockerfile": "FROM " + engine.Git + "\nRUN echo building-$((40+2)) && echo one >/built\n",
		".devcontainer/devcontainer.json": `{
			// As people write it.
			"build": {"dockerfile": "Dockerfile"}, "remoteUser": "dev", "containerEnv": {"PRICE": "$(HOME)"},
			"postCreateCommand": "echo setting-up-$((40+2))", "privileged": true, "initializeCommand": "touch /tmp/on-the-host",
		}`,
	}))(t)

	d.warren("create shop --repo "+repo.URL+"-typo", "error: ", "template's own image", "has no clone yet", "!Edit the file")
	d.shell("shop", "echo in", "in")
	if out := d.warren("create shop --repo "+repo.URL, "building-42", "setting-up-42", "Left out", "privileged", "initializeCommand", "warren ssh shop"); strings.Count(out, "setting-up-42") != 1 {
		t.Error("the setup's output is shown twice")
	}
	d.shell("shop", `echo "$(id -un) $PWD $PRICE $(cat /built) $(git config user.email)"; echo mine >draft; echo mine >~/notes; touch /tmp/package`,
		"dev /workspaces/shop $(HOME) one alice@example.test")
	d.warren("describe shop", repo.URL, "Left out", "SetUp")

	// A restart returns when the shell can be used again.
	d.warren("restart shop", "restarted")
	d.warren("get shop", "Ready", "ssh=built-in")
	d.shell("shop", "cat draft", "mine")

	// Neither a repeat nor a limit costs the container.
	d.warren("create shop --repo "+repo.URL, "unchanged")
	d.warren("create shop --set memory=2", "configured")
	d.warren("create shop --ref other", "error: ", "git switch")
	d.shell("shop", "ls /tmp/package && echo 'RUN false' >>.devcontainer/Dockerfile")

	d.warren("restart shop --rebuild", "error: ", "template's own image")
	// The user may work on in that container, so a change must not cost it either.
	d.shell("shop", "touch /tmp/package")
	d.warren("create shop --dotfiles "+repo.URL, "error: ", "--rebuild")
	d.shell("shop", "cat /tmp/package draft && sed -i 's/RUN false/RUN echo two >\\/built/' .devcontainer/Dockerfile", "mine")
	d.warren("restart shop --rebuild", "setting-up-42", "rebuilt")
	d.shell("shop", "echo $(cat /built draft ~/notes); test ! -e /tmp/package", "two mine mine")

	d.warren("delete shop", "volumes are kept", "warren delete workspace/shop --volumes")
	d.warren("create shop --image " + engine.BusyBox)
	d.shell("shop", "cat /workspaces/shop/draft", "mine")
	d.warren("delete shop", "volumes are kept")
	d.warren("delete shop --volumes", "volume ", "deleted")
	d.warren("delete workspace/shop --volumes", "error: ", "not found")
}

func TestPrunedWorkspaceIsBuiltAgain(t *testing.T) {
	dockerOnly(t)
	d := newDeveloper(t)
	repo := must.Get(eng.NewRepo("create/pruned", map[string]string{
		"Dockerfile": "FROM " + engine.Git + "\nCOPY tool /\n", "tool": "one", ".devcontainer.json": `{"build": {"dockerfile": "Dockerfile"}}`,
	}))(t)
	d.warren("create pruned --repo " + repo.URL)
	d.shell("pruned", "cat /tool && echo two >tool", "one")
	w := d.site.workload(t, strings.TrimPrefix(strings.TrimSpace(d.warren("get -o name")), "rdeagent/"))
	image := w.inspect("workload", "{{.Config.Image}}")
	d.warren("stop pruned")
	w.awaitState("warren-agent", "exited")
	must.Get(eng.Output(append([]string{"rm"}, w.objects("ps", "-a")...)...))(t)
	must.Get(eng.Output("rmi", image))(t)

	d.warren("start pruned")
	d.shell("pruned", "cat /tool", "two")
}

func TestCreateWithComposeAndAFailedCommand(t *testing.T) {
	dockerOnly(t)
	d := newDeveloper(t)
	repo := must.Get(eng.NewRepo("create/compose", map[string]string{
		".devcontainer/devcontainer.json": `{"dockerComposeFile": "compose.yaml", "service": "app", "postCreateCommand": "echo no-such-$((40+2)); exit 3"}`,
		".devcontainer/compose.yaml": fmt.Sprintf(`
services:
  app: {image: %q}
  db:
    image: %q
    command: [sh, -c, "echo $$GREETING >/data/index.html && exec httpd -f -p 5432 -h /data"]
    environment: {GREETING: from-the-sidecar}
    volumes: ["data:/data"]
volumes: {data: {}}`, engine.Git, engine.BusyBox),
	}))(t)
	d.warren("create shop --repo "+repo.URL, "error: ", "no-such-42", "setup failed", "warren ssh shop")

	// The user works on in that container, so a change must not cost it.
	d.shell("shop", "touch /tmp/package")
	d.warren("create shop --ref other", "error: ", "git switch")
	d.warren("create shop --dotfiles "+repo.URL, "error: ", "--rebuild")
	d.shell("shop", "ls /tmp/package")
	d.shell("shop", "until wget -qO- http://db:5432; do sleep 0.1; done", "from-the-sidecar")
	d.warren("logs shop", "no-such-42")
	d.warren("delete shop --volumes", "home", "repo-data")
}

func TestCreateFromPrivateRepository(t *testing.T) {
	dockerOnly(t)
	d := newDeveloper(t)
	repo := must.Get(eng.NewRepo("private/create", map[string]string{".devcontainer.json": fmt.Sprintf(`{"image": %q}`, engine.NonRoot)}))(t)
	must.Do(t, repo.Git("checkout", "-b", "next"))
	must.Do(t, repo.Commit(map[string]string{"README": "on the branch"}))
	must.Do(t, repo.Git("checkout", "main"))

	line := "create shop --ref next --repo " + repo.SSH
	withImage := "create lab --image " + engine.Git + " --repo " + repo.SSH
	d.warren(line, "error: ", "ssh-add")
	d.warren(withImage, "error: ", "ssh-add")
	socket := filepath.Join(d.site.rig.Dir, "agent.sock")
	must.Get(d.site.rig.Start(rig.Command{Program: "ssh-agent", Args: []string{"-D", "-a", socket}}))(t)
	d.cli.Env = append(d.cli.Env, "SSH_AUTH_SOCK="+socket)
	eventually(t, func() error {
		_, err := d.site.rig.Output(rig.Command{Program: "ssh-add", Args: []string{eng.GitKey}, Env: d.cli.Env})
		return err
	})
	d.warren(line)
	d.shell("shop", `echo "$(cat README) as $(id -un) with [$SSH_AUTH_SOCK]"`, "on the branch as dev with []")
	d.warren(withImage)
	d.shell("lab", "git branch", "main")

	// Remembered dotfiles do not lend the agent to a repository that needs none.
	dotfiles := must.Get(eng.NewRepo("private/dotfiles", map[string]string{".vimrc": "set number"}))(t)
	stranger := must.Get(eng.NewRepo("create/stranger", map[string]string{"README": ""}))(t)
	d.warren("create lab --dotfiles " + dotfiles.SSH)
	d.warren("create try --repo "+stranger.URL, "error: ", "has not been forwarded", "!Cloning with the keys")
	d.warren("create try --dotfiles " + dotfiles.SSH)
	d.shell("try", "cat ~/.vimrc", "set number")
	d.warren("delete shop lab try --volumes")
}

func TestBuildStartsOnlyFromAllowedImages(t *testing.T) {
	dockerOnly(t)
	d := newDeveloper(t)
	must.Do(t, d.site.CLI.Apply(fmt.Sprintf(`
apiVersion: frp.byai.io/v1beta1
kind: WorkspaceTemplate
metadata: {name: default}
spec:
  allow: {repositories: ["*"], images: [%q], builds: true}
  workload:
    services: [{name: ssh, protocol: SSH}]
    setup: {}
    storage: [{name: home, size: 1Gi, mountPath: /workspaces}]
    workloadContainer: {image: %[1]q}`, engine.BusyBox)))
	repo := must.Get(eng.NewRepo("create/from", map[string]string{
		"Dockerfile": "ARG BASE=" + engine.Git + "\nFROM $BASE", ".devcontainer.json": `{"build": {"dockerfile": "Dockerfile"}}`,
	}))(t)
	d.warren("create shop --repo "+repo.URL, "error: ", "does not allow "+engine.Git)
	d.shell("shop", fmt.Sprintf(`printf 'FROM %s\nCOPY --from=%s /etc /x\n' >Dockerfile`, engine.BusyBox, engine.Git))
	d.warren("restart shop --rebuild", "error: ", "does not allow "+engine.Git)
	d.warren("get workspaces", "Failed")
	d.shell("shop", "sed -i /COPY/d Dockerfile")
	d.warren("restart shop --rebuild", "rebuilt")
	d.warren("get workspaces", "Succeeded")
	d.warren("delete shop --volumes")
}

func TestGitKnowsWhoSignedIn(t *testing.T) {
	dockerOnly(t)
	provider := must.Get(rig.StartProvider())(t)
	t.Cleanup(provider.Close)
	d := newDeveloper(t, provider.Flags...)
	provider.SignInAs(rig.Person{Name: "zoe", FullName: `Zoë "Z" O'Neil`})
	browser := http.Client{Jar: must.Get(cookiejar.New(nil))(t)}
	login := must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, fmt.Sprintf("http://localhost:%d/auth/login", d.site.HTTPPort), nil))(t)
	response, err := browser.Do(login)
	must.Do(t, err)
	response.Body.Close()

	d.cli.Env = append(d.cli.Env, "WARREN_TOKEN="+must.Get(d.site.CLI.Token("user", "zoe"))(t))
	d.warren("create lab --image " + engine.Git)
	d.shell("lab", "git var GIT_AUTHOR_IDENT", `Zoë "Z" O'Neil <zoe@example.com>`)
	d.warren("delete lab --volumes")
}

func TestCreateOutlastsACrashAndCanBeDeletedMeanwhile(t *testing.T) {
	dockerOnly(t)
	d := newDeveloper(t)
	repo := must.Get(eng.NewRepo("create/slow", map[string]string{
		"Dockerfile":         "FROM " + engine.BusyBox + "\nRUN sleep 600",
		".devcontainer.json": `{"build": {"dockerfile": "Dockerfile"}}`,
	}))(t)
	create := must.Get(d.site.rig.Start(d.cli.Command("create", "shop", "--repo", repo.URL)))(t)
	must.Do(t, create.WaitLog("container"))
	create.Kill()
	d.site.Kill()
	must.Do(t, d.site.Start())

	must.Do(t, must.Get(d.site.rig.Start(d.cli.Command("create", "shop")))(t).WaitLog("RUN sleep 600"))
	d.warren("create shop --set cpu=1", "error: ", "warren stop shop")
	d.warren("delete shop --volumes", "workspace/shop deleted")
}

func TestOnlyTheOwnerGivesSecrets(t *testing.T) {
	dockerOnly(t)
	d := newDeveloper(t)
	for _, name := range []string{"ONE", "TWO"} {
		set := d.cli.Command("secret", "set", name)
		set.Stdin = "value-of-" + name
		d.expect(set)
	}
	d.warren("create lab --secret ONE --image " + engine.BusyBox)
	d.shell("lab", "env", "value-of-ONE", "!value-of-TWO")

	name := strings.TrimSpace(must.Get(d.site.CLI.Output("get", "workspaces", "-o", "name"))(t))
	token := must.Get(d.site.CLI.Token("user", "root", "--admin"))(t)
	for body, want := range map[string]int{
		`{"secrets": ["ONE", "TWO"]}`:                      http.StatusBadRequest,
		`{"image": "` + engine.Git + `"}`:                  http.StatusBadRequest,
		`{"dotfiles": "https://git.example.test/hostile"}`: http.StatusBadRequest,
		`{"parameters": {"cpu": 1}}`:                       http.StatusOK,
	} {
		url := fmt.Sprintf("http://127.0.0.1:%d/subscriptions/default/resourceGroups/default/providers/Warren.Core/workspaces/%s?api-version=2026-12-01&dryRun=true",
			d.site.HTTPPort, strings.TrimPrefix(name, "workspace/"))
		request := must.Get(http.NewRequestWithContext(t.Context(), http.MethodPatch, url, strings.NewReader(`{"properties": `+body+`}`)))(t)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		must.Do(t, err)
		answer, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if response.StatusCode != want || strings.Contains(string(answer), "OwnerOnly") == (want == http.StatusOK) {
			t.Errorf("an administrator's %s got %s: %s", body, response.Status, answer)
		}
	}
	d.warren("delete lab --volumes")
}

func TestWorkspaceKeepsItsOutsideAgentUntilRebuilt(t *testing.T) {
	dockerOnly(t)
	d := newDeveloper(t)
	template := func(workload string) {
		must.Do(t, d.site.CLI.Apply("apiVersion: frp.byai.io/v1beta1\nkind: WorkspaceTemplate\nmetadata: {name: old}\n"+
			"spec: {workload: {services: [{name: ssh, protocol: SSH}], "+workload+"}}"))
	}
	template("")
	d.warren("create lab --template old")
	token := strings.TrimSpace(must.Get(d.cli.Output("token", "agent", "lab"))(t))
	template("ttl: 7h, setup: {}, workloadContainer: {image: '" + engine.BusyBox + "'}")
	eventually(t, func() error {
		if out, err := d.cli.Output("describe", "lab"); !strings.Contains(out, "7h") {
			return fmt.Errorf("the change has not arrived: %s (%w)", out, err)
		}
		return nil
	})
	d.warren("describe lab", "!PodReady", "!Image")
	outside := must.Get(d.site.rig.Connect(d.site.Agent(token)))(t)

	d.warren("restart lab --rebuild")
	d.shell("lab", "hostname", "lab")
	must.Do(t, outside.WaitLog("revoked"))
	d.warren("delete lab")
}

func TestTemplateWithIDEAndItsChange(t *testing.T) {
	dockerOnly(t)
	d := newDeveloper(t)
	// It stands in for code-server's image, and has its layout and user.
	const ide = engine.Registry + "/code-server:1"
	must.Do(t, eng.Build(ide, "FROM "+engine.BusyBox+"\nCOPY code-server /usr/lib/code-server/bin/\nUSER 1000",
		map[string]string{"code-server": "#!/bin/sh\necho \"ide in $PWD\" >/tmp/index.html\nexec httpd -f -p \"${1#*=}\" -h /tmp\n"}))
	template := func(colour string) string {
		return fmt.Sprintf(`{apiVersion: frp.byai.io/v1beta1, kind: WorkspaceTemplate, metadata: {name: python}, spec: {ide: true, ideImage: %q, workload: {
			services: [{name: ssh, protocol: SSH}], setup: {home: /workspaces/.home}, storage: [{name: home, size: 1Gi, mountPath: /workspaces}],
			workloadContainer: {image: %q, env: [{name: COLOUR, value: %s}]}}}}`, ide, engine.BusyBox, colour)
	}
	must.Do(t, d.site.CLI.Apply("---\n"+strings.ReplaceAll(template("red"), "\t", " ")))
	d.warren("create lab --template python --image "+engine.Git, "error: ", "allows no image")
	d.warren("create lab --template python", "ide.user-alice")
	d.shell("lab", "until wget -qO- http://127.0.0.1:13337; do sleep 0.1; done", "ide in /workspaces")

	must.Do(t, d.site.CLI.Apply("---\n"+strings.ReplaceAll(template("blue"), "\t", " ")))
	eventually(t, func() error {
		if out, err := d.cli.Output("describe", "lab"); !strings.Contains(out, "UpToDate") {
			return fmt.Errorf("no change waits: %s (%w)", out, err)
		}
		return nil
	})
	d.shell("lab", "echo $COLOUR", "red")
	d.warren("restart lab --rebuild")
	d.shell("lab", "echo $COLOUR", "blue")
	d.warren("describe lab", "!UpToDate")
	d.warren("delete lab --volumes")
}
