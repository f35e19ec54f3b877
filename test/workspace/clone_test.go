//go:build linux

package workspace

import (
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/warren-rde/warren/internal/setup"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestClonedOnce(t *testing.T) {
	onBothCloners(t, func(t *testing.T, b *box) {
		h := b.useRepo(map[string]string{"README": "first"})
		h.commit("lib", map[string]string{"code": "library"})
		h.addSubmodule("shop", "lib", "../lib", "lib")
		h.git("shop", "tag", "--annotate", "--message=One", "v1")
		h.commit("shop", map[string]string{"README": "second"})
		b.config.Ref = "v1"

		rigtest.Expect(t, "the message", b.start().Message, "the setup is done")
		rigtest.Expect(t, "README", b.read("shop/README"), "first")
		rigtest.Expect(t, "the submodule's file", b.read("shop/lib/code"), "library")
		rigtest.Expect(t, "what Git finds changed", b.git(b.path("shop"), "status", "--porcelain"), "")
		rigtest.Expect(t, "origin/main", b.git(b.path("shop"), "rev-parse", "origin/main"), h.git("shop", "rev-parse", "main"))
		rigtest.Expect(t, "the session's directories", b.sh(`echo $PWD $HOME`), b.path("shop")+" "+b.path(".home"))

		b.sh("echo mine >README")
		b.config.Rebuild, b.config.Ref = "1", "main"
		b.expect(b.start(), setup.Done, "")
		rigtest.Expect(t, "README after a rebuild", b.read("shop/README"), "mine")

		b.config.ID = "a new workspace on the kept volume"
		b.expect(b.start(), setup.Done, "main is not checked out")

		b.config.Repo = h.commit("fork/shop", map[string]string{"README": "fork"})
		b.expect(b.start(), setup.Done, `is a clone of "`+h.url+`/shop" already`)
		rigtest.Expect(t, "README with another repository of that name", b.read("shop/README"), "mine")

		must.Do(t, os.Rename(b.path("shop"), b.path("moved")))
		b.expect(b.start(), setup.Done, "is not made again")
		rigtest.Expect(t, "the volume", b.list("."), ".home .warren moved")
		rigtest.Expect(t, "the session's directory", b.sh("pwd"), b.path(".home"))
	})
}

func TestCloneFailures(t *testing.T) {
	onBothCloners(t, func(t *testing.T, b *box) {
		h := b.useRepo(map[string]string{"README": "hello"})
		good, planted := b.config.Repo, b.path("planted")
		for _, c := range []struct{ url, ref, want string }{
			{good, "absent", `it has no branch or tag "absent"`},
			{good, "--upload-pack=touch " + planted, "is not the name of a branch"},
			{h.url + "/absent/shop", "", "has no such repository"},
			{h.url + "/private/shop", "", "--secret GIT_TOKEN"},
			{"ext::sh -c touch% " + planted, "", "is not the URL of a repository"},
			{"--upload-pack=touch " + planted + ":x", "", "is not the URL of a repository"},
			{"file://" + h.root + "/shop", "", "is not the URL of a repository"},
		} {
			b.config.Repo, b.config.Ref = c.url, c.ref
			b.expect(b.start(), setup.Failed, c.want)
			rigtest.Expect(t, "the volume", strings.TrimSuffix(b.list("."), " .warren"), ".home")
		}
		contains(t, "the terminal", b.terminal(), "The setup of this workspace failed", b.program+" clone")

		// The user's own files are in the way, and then only a directory that an engine might have made.
		b.config.Repo, b.config.Ref = good, ""
		writeFiles(t, b.volume, map[string]string{"shop/cache/notes": "mine"})
		b.expect(b.start(), setup.Failed, "has files but is not a clone")
		if result := must.Get(b.rig.Run(b.ssh(b.program + " clone")))(t); !strings.Contains(result.Stderr, "move them away") {
			t.Errorf("clone gave %+v", result)
		}
		must.Do(t, os.Rename(b.path("shop/cache/notes"), b.path("notes")))
		b.sh(b.program + " clone")
		b.awaitDone()
		rigtest.Expect(t, "the clone", b.list("shop"), ".git README cache")
	})
}

func TestEmptyRepository(t *testing.T) {
	onBothCloners(t, func(t *testing.T, b *box) {
		h := b.newGitHost()
		h.git(".", "init", "--bare", "new.git")
		b.config.Repo = h.url + "/new.git"
		b.expect(b.start(), setup.Done, "")
		rigtest.Expect(t, "the origin", b.git(b.path("new"), "remote", "get-url", "origin"), b.config.Repo)
	})
}

func TestInterruptedClone(t *testing.T) {
	onBothCloners(t, func(t *testing.T, b *box) {
		h := b.useRepo(map[string]string{"README": "hello"})
		h.stall.Store(true)
		defer h.stall.Store(false)
		b.launch()
		must.Await(t, "the clone to begin", h.stalled.Load)
		contains(t, "the terminal", b.terminal(), "still setting up", "cloning "+b.config.Repo)
		rigtest.Expect(t, "whether the volume has the clone already", strings.Contains(b.list("."), " shop"), false)

		must.Do(t, syscall.Kill(b.server(), syscall.SIGKILL))
		h.stall.Store(false)
		b.awaitDone()
		rigtest.Expect(t, "the volume", b.list("."), ".home .warren shop")
		rigtest.Expect(t, "README", b.read("shop/README"), "hello")
	})
}

func TestToken(t *testing.T) {
	onBothCloners(t, func(t *testing.T, b *box) {
		h, other := b.newGitHost(), b.newGitHost()
		b.config.Repo = h.commit("private/shop", map[string]string{".devcontainer.json": `{
			"remoteEnv": {"GIT_TOKEN": "${localEnv:GIT_TOKEN}"}, "postCreateCommand": "echo the token is $GIT_TOKEN"}`})
		h.commit("private/lib", map[string]string{"code": "library"})
		h.addSubmodule("private/shop", "a", "../lib", "private/lib")
		h.addSubmodule("private/shop", "b", other.url+"/foreign/lib", "private/lib")
		h.git("private/shop", "config", "receive.denyCurrentBranch", "ignore")
		writeFiles(t, b.config.Home, map[string]string{".gitconfig": "[credential]\nhelper = store\n"})

		b.setSecret("GIT_TOKEN", "an-old-token")
		b.expect(b.start(), setup.Failed, "refused the token in GIT_TOKEN")
		b.setSecret("GIT_TOKEN", password+"\n")
		b.sh(b.program + " clone")
		status := b.awaitStatus(func(s setup.Status) bool { return strings.Contains(s.Message, "submodules") })
		b.expect(status, setup.Failed, "git submodule update")
		rigtest.Expect(t, "the private submodule's file", b.read("shop/a/code"), "library")
		rigtest.Expect(t, "whether another host saw the token", other.sawLogin.Load(), false)

		b.sh(rigtest.Need(t, "git") + " push origin HEAD:refs/heads/pushed")
		h.git("private/shop", "rev-parse", "pushed")

		contains(t, "the log", b.process.Log(), "the token is ***")
		rigtest.Expect(t, "whether the log has the token", strings.Contains(b.process.Log(), password), false)
		for _, dir := range []string{b.volume, b.rootFS} {
			must.Do(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
				if data, _ := os.ReadFile(path); strings.Contains(string(data), password) { //nolint:gosec // The test's own files.
					t.Errorf("%s has the token", path)
				}
				return err
			}))
		}
	})
}

func TestForwardedAgent(t *testing.T) {
	onBothCloners(t, func(t *testing.T, b *box) {
		rigtest.Need(t, "sshd")
		h := b.useRepo(map[string]string{".devcontainer.json": `{"postCreateCommand": "echo agent=$SSH_AUTH_SOCK >../agent"}`})
		h.commit("dotfiles", map[string]string{".vimrc": "set number"})
		sshd := must.Get(b.rig.NewSSHD())(t)
		must.Do(t, must.Get(b.rig.Start(sshd.Server))(t).WaitLog("listening"))
		host := fmt.Sprintf("ssh://%s@127.0.0.1:%d%s", must.Get(user.Current())(t).Username, sshd.Port, h.root)
		b.config.Repo, b.config.Dotfiles = host+"/shop", host+"/dotfiles"

		socket := filepath.Join(b.dir("agent"), "socket")
		must.Get(b.rig.Start(rig.Command{Program: "ssh-agent", Args: []string{"-D", "-a", socket}}))(t)
		rigtest.Eventually(t, func() error {
			conn, err := net.Dial("unix", socket)
			if err == nil {
				conn.Close()
			}
			return err
		})
		lend := b.ssh("-A", b.program+" clone")
		lend.Env = []string{"SSH_AUTH_SOCK=" + socket}

		b.expect(b.start(), setup.NeedsKey, "needs your ssh key")
		if _, err := b.rig.Output(lend); err == nil || !strings.Contains(err.Error(), "none of the keys in your ssh agent") {
			t.Errorf("with an empty agent, clone gave %v", err)
		}
		must.Get(b.rig.Output(rig.Command{Program: "ssh-add", Args: []string{sshd.Key}, Env: lend.Env}))(t)
		must.Get(b.rig.Output(lend))(t)
		b.awaitDone()
		rigtest.Expect(t, "what later commands got", b.read("agent"), "agent=")
		rigtest.Expect(t, ".vimrc", b.read(".home/.vimrc"), "set number")

		// The host's key has been remembered, so another one is refused.
		hostKey, userKey := strings.Fields(b.read(".home/.ssh/known_hosts")), must.Get(os.ReadFile(sshd.Key+".pub"))(t)
		writeFiles(t, b.config.Home, map[string]string{".ssh/known_hosts": hostKey[0] + " " + string(userKey)})
		b.config.Repo = host + "/other"
		b.expect(b.start(), setup.Failed, "is not the one in ~/.ssh/known_hosts")
	})
}

func TestInspect(t *testing.T) {
	onBothCloners(t, func(t *testing.T, b *box) {
		h := b.useRepo(map[string]string{".devcontainer/Dockerfile": "FROM scratch"})
		h.git("shop", "checkout", "-b", "next")
		h.commit("shop", map[string]string{".devcontainer/devcontainer.json": `{"build": {"dockerfile": "Dockerfile"}, "postCreateCommand": ">../ran"}`})
		h.git("shop", "checkout", "main")
		inspect := func(ref string) setup.Plan {
			t.Helper()
			b.config.Inspect, b.config.Ref, b.config.Rebuild = true, ref, b.config.Rebuild+"1"
			b.launch()
			must.Await(t, "the plan", func() bool { return len(b.plans) > 0 })
			plan := <-b.plans
			rigtest.Expect(t, "the plan's Rebuild", plan.Rebuild, b.config.Rebuild)
			return plan
		}

		contains(t, "the error", inspect("absent").Error, b.config.Repo, `no branch or tag "absent"`)
		h.git("shop", "tag", "--annotate", "--message=One", "v1", "next")
		rigtest.Expect(t, "the file at a tag", inspect("v1").File, ".devcontainer/devcontainer.json")
		if plan := inspect(""); plan.File != "" || plan.Error != "" {
			t.Errorf("without a file, the plan is %+v", plan)
		}
		plan := inspect("next")
		if plan.Build == nil {
			t.Fatalf("the plan is %+v", plan)
		}
		rigtest.Expect(t, "the Dockerfile", string(must.Get(os.ReadFile(plan.Build.Dockerfile))(t)), "FROM scratch")
		rigtest.Expect(t, "the context's mode", must.Get(os.Stat(plan.Build.Context))(t).Mode().Perm(), 0o777)
		rigtest.Expect(t, "the volume", b.list("."), ".warren")

		b.config.Inspect = false
		b.expect(b.start(), setup.Done, "")
		rigtest.Expect(t, "the volume", b.list("."), ".home .warren ran shop")
		rigtest.Expect(t, "Warren's own files", b.list(".warren"), "checkout state.json")
		rigtest.Expect(t, "where the checkout leads", must.Get(os.Readlink(b.path(".warren/checkout")))(t), b.path("shop"))
		rigtest.Expect(t, "the commits", b.git(b.path("shop"), "rev-list", "--count", "HEAD"), "2")

		// A rebuild sees the user's edits.
		writeFiles(t, b.path("shop"), map[string]string{".devcontainer/devcontainer.json": `{"image": "edited"}`})
		rigtest.Expect(t, "the image", inspect("next").Image, "edited")
		writeFiles(t, b.path("shop"), map[string]string{".devcontainer/devcontainer.json": `{"image": `})
		contains(t, "the error", inspect("next").Error, "devcontainer.json")
		b.config.Inspect = false
		b.expect(b.start(), setup.Failed, "devcontainer.json")
		rigtest.Expect(t, "the session's directory", b.sh("pwd"), b.path("shop"))
	})
}
