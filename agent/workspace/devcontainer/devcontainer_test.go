package devcontainer

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"github.com/warren-rde/warren/internal/setup"
	"github.com/warren-rde/warren/test/must"
)

const (
	jsonFile = ".devcontainer/devcontainer.json"
	clone    = "/workspaces/shop"
	// secret is in the environment, and in files beside the checkout.
	secret = "hunter2"
)

// files has contents by path. "-> TARGET" makes a symbolic link.
type files map[string]string

func (f files) checkout(t testing.TB) Checkout {
	t.Helper()
	root := filepath.Join(t.TempDir(), "checkout")
	write := func(name, content string) {
		name = filepath.Join(root, name)
		must.Do(t, os.MkdirAll(filepath.Dir(name), 0o700))
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			must.Do(t, os.Symlink(target, name))
		} else {
			must.Do(t, os.WriteFile(name, []byte(content), 0o600))
		}
	}
	write("README", "")
	write("../outside/env", "SECRET="+secret)
	write("../outside/compose.yml", "services: {app: {image: "+secret+"}}")
	write("../outside/devcontainer.json", `{"image": "`+secret+`"}`)
	for name, content := range f {
		write(name, content)
	}
	return Checkout{Root: root, Folder: clone, ID: "id"}
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// expectLeftOut checks that each line contains its part of want.
func expectLeftOut(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.EqualFunc(got, want, strings.Contains) {
		t.Errorf("left out:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func sh(line string) []string { return []string{"/bin/sh", "-c", line} }

func TestFindsTheFile(t *testing.T) {
	for _, c := range []struct {
		files files
		want  string
	}{
		{files{}, ""},
		{files{".devcontainer": "a file"}, ""},
		{files{jsonFile: "{}", ".devcontainer.json": "{}", ".devcontainer/go/devcontainer.json": "{}"}, jsonFile},
		{files{".devcontainer.json": "{}", ".devcontainer/go/devcontainer.json": "{}"}, ".devcontainer.json"},
		{files{".devcontainer/go/devcontainer.json": "{}", ".devcontainer/scripts/a": ""}, ".devcontainer/go/devcontainer.json"},
		{files{".devcontainer": "-> tools", "tools/devcontainer.json": "{}"}, jsonFile},
	} {
		same(t, must.Get(Inspect(c.files.checkout(t)))(t).File, c.want)
	}

	plan := must.Get(Inspect(files{".devcontainer/a/devcontainer.json": "{}", ".devcontainer/b/devcontainer.json": "{}"}.checkout(t)))(t)
	same(t, plan.File, "")
	expectLeftOut(t, plan.LeftOut, ".devcontainer/a/devcontainer.json, .devcontainer/b/devcontainer.json: none")
}

func TestAsPeopleWriteIt(t *testing.T) {
	const text = "// A comment\n{\n\t/* another */ \"image\": \"old\",\n\t\"image\": \"go:1\", // the last counts\n\t\"forwardPorts\": [1,],\n} // no line break"
	utf16 := "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"
	for _, content := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), utf16} {
		same(t, must.Get(Inspect(files{jsonFile: content}.checkout(t)))(t), setup.Plan{File: jsonFile, Image: "go:1", Folder: clone})
	}
}

func TestPlan(t *testing.T) {
	t.Setenv("TOKEN", secret)
	checkout := files{".devcontainer/Dockerfile": "-> ../ci/Dockerfile", "ci/Dockerfile": "", "dev.env": "# a=b\r\nRAW='a b'\r\n", jsonFile: `{
		"build": {"dockerfile": "Dockerfile", "context": "..", "target": "dev", "args": {"V": 3.10, "U": "${localEnv:TOKEN:http://a}"}, "options": ["--network=host"]},
		"features": {"ghcr.io/a/b:1": {"on": true, "v": 2}, "ghcr.io/a/c": "lts", "./local": {}, "https://localhost/f.tgz": {}},
		"containerUser": "dev",
		"containerEnv": {"A": "${localEnv:TOKEN}", "B": "${containerWorkspaceFolder} ${containerWorkspaceFolderBasename} ${localWorkspaceFolderBasename} ${HOME}", "PATH": "${containerEnv:PATH}:/a"},
		"workspaceMount": "source=${localWorkspaceFolder},target=/src,type=bind",
		"workspaceFolder": "/src/api",
		"hostRequirements": {"cpus": 2, "memory": "4gb", "storage": "32GB", "gpu": "optional"},
		"initializeCommand": "touch /tmp/a",
		"capAdd": ["SYS_PTRACE"],
		"securityOpt": ["apparmor=unconfined"],
		"runArgs": ["--privileged", "--cap-add", "cap_net_admin", "--cap-add=SYS_PTRACE", "--security-opt", "seccomp=unconfined", "--network", "host",
			"-e", "C=d=e", "-v", "/dev/kvm:/dev/kvm:ro", "--env-file", "dev.env", "--init"],
		"mounts": [
			"source=cache,target=/cache", {"source": "go_mod", "target": "/go/", "type": "volume"},
			"source=/var/run/docker.sock,target=/docker.sock,type=bind",
			"source=${localEnv:HOME}/.ssh,target=/root/.ssh,type=bind",
			"source=modules,target=/src/node_modules",
			"type=tmpfs,target=/tmp"],
		"postCreateComand": "a"
	}`}.checkout(t)
	plan := must.Get(Inspect(checkout))(t)
	expectLeftOut(t, plan.LeftOut, ":2: build.options", ":3: features../local", ":3: features.https", "${localEnv:TOKEN} is empty", ":9: initializeCommand",
		":11: securityOpt: apparmor", ":12: runArgs: --network host", "${localEnv:HOME} is empty", ":20: postCreateComand: Warren does not know",
		":17: mounts: /root/.ssh", ":18: mounts: /src/node_modules", ":19: mounts: /tmp")
	plan.LeftOut = nil
	same(t, plan, setup.Plan{
		File: jsonFile, User: "dev", Folder: clone + "/api",
		Build:    &setup.Build{Context: checkout.Root, Dockerfile: checkout.Root + "/ci/Dockerfile", Target: "dev", Args: map[string]string{"V": "3.10", "U": "http://a"}},
		Features: map[string]string{"ghcr.io/a/b:1": `{"on":true,"v":"2"}`, "ghcr.io/a/c": `{"version":"lts"}`},
		Env:      map[string]string{"A": "", "B": clone + "/api api shop ${HOME}", "C": "d=e", "RAW": "'a b'"},
		Needs:    setup.Resources{CPUs: 2, Memory: 4 << 30, Storage: 32 << 30},
		Volumes:  []setup.Mount{{Source: "cache", Target: "/cache"}, {Source: "go-mod-c4072c", Target: "/go"}},
		Privileges: setup.Privileges{
			Privileged: true, Unconfined: true, Capabilities: []string{"SYS_PTRACE", "NET_ADMIN"},
			HostPaths: []setup.Mount{{Source: "/dev/kvm", Target: "/dev/kvm", ReadOnly: true}, {Source: "/var/run/docker.sock", Target: "/docker.sock"}},
		},
	})
}

func TestMergesTheLabel(t *testing.T) {
	const label = `[
		{"id": "feature", "entrypoint": "/init.sh", "privileged": true, "capAdd": [], "postCreateCommand": "first", "containerEnv": {"A": "label", "B": "label"}},
		{"remoteUser": "vscode", "containerUser": "root", "userEnvProbe": "none", "postStartCommand": ["start"], "remoteEnv": {"GONE": "a", "R": "label"},
		 "forwardPorts": [80], "portsAttributes": {"80": {"label": "old"}, "90": {"label": "old", "onAutoForward": "ignore"}}}]`
	checkout := files{jsonFile: `{
		"image": "a", "waitFor": "postCreateCommand", "workspaceMount": "source=code,target=/code", "workspaceFolder": "/code",
		"containerEnv": {"B": "file", "PATH": "${containerEnv:PATH}:/a"},
		"remoteEnv": {"GONE": null, "PATH": "${containerEnv:PATH}:/b", "D": "${containerEnv:NONE:default}"},
		"onCreateCommand": ["echo", "${localWorkspaceFolder}", 1],
		"updateContentCommand": "",
		"postCreateCommand": {"z": "a && b", "a": ["c"]},
		"postAttachCommand": "echo ${devcontainerId}",
		"forwardPorts": [80, "db:5432", "x"], "appPort": "8000:8010",
		"portsAttributes": {"1-6000": {"label": "range"}, "90": {"label": "new"}, ".+/server.js": {}},
		"otherPortsAttributes": {"onAutoForward": "ignore"}
	}`}.checkout(t)
	c := must.Get(Load(checkout, label, []string{"PATH=/bin"}))(t)
	expectLeftOut(t, c.LeftOut, "privileged of feature", `"x" is not one TCP port`, "server.js")
	if id := c.PostAttach[0].Commands[0].Args[2]; !regexp.MustCompile(`^echo [0-9a-v]{52}$`).MatchString(id) {
		t.Errorf("devcontainerId gave %q", id)
	}
	c.LeftOut, c.PostAttach = nil, nil
	same(t, c, &Container{
		File: jsonFile, User: "vscode", EnvProbe: "none", WaitFor: "postCreateCommand", Folder: clone, Links: []Link{{"/code", clone}},
		Env:   map[string]string{"A": "label", "B": "file", "D": "default", "PATH": "/bin:/a:/b", "R": "label"},
		Unset: []string{"GONE"}, Entrypoints: []string{"/init.sh"},
		OnCreate: []Step{{"onCreateCommand", []Command{{"", []string{"echo", clone, "1"}}}}},
		PostCreate: []Step{
			{"postCreateCommand of feature", []Command{{"", sh("first")}}},
			{"postCreateCommand", []Command{{"z", sh("a && b")}, {"a", []string{"c"}}}},
		},
		PostStart: []Step{{"postStartCommand of the image", []Command{{"", []string{"start"}}}}},
		Ports: []setup.PortAttribute{
			{From: 80, To: 80, Label: "old", Forward: true}, {From: 5432, To: 5432, Label: "range", Forward: true}, {From: 8010, To: 8010, Forward: true},
			{From: 90, To: 90, Label: "new"}, {From: 1, To: 6000, Label: "range"}, {From: 1, To: 65535, Ignore: true},
		},
	})
}

func TestOneBrokenSourceLeavesTheOther(t *testing.T) {
	const label = `{"remoteUser": "image"}`
	same(t, must.Get(Load(Checkout{}, label, nil))(t).User, "image")

	c, err := Load(files{jsonFile: `{"remoteUser": "file", "postCreateCommand": 1}`}.checkout(t), label, nil)
	if err == nil || c.User != "image" {
		t.Errorf("a broken file gave the user %q and %v", c.User, err)
	}

	c = must.Get(Load(files{jsonFile: `{"remoteUser": "file"}`}.checkout(t), `[{"remoteEnv": 1}]`, nil))(t)
	same(t, c.User, "file")
	expectLeftOut(t, c.LeftOut, "remoteEnv: must be an object; the whole label is left out")
}

func TestErrorsNameFileAndLine(t *testing.T) {
	for content, want := range map[string]string{
		"":                                       ":2: not valid JSON",
		"[]":                                     ":1: must be an object",
		"{\n\"image\": \"a\"\n\"name\": \"b\"}":  ":3: not valid JSON",
		"{\n\"image\": 1}":                       ":2: image: must be a string",
		`{"image": "--privileged"}`:              `:1: image: "--privileged" is not the name of an image`,
		`{"build": {}}`:                          ":1: build: needs a dockerfile",
		`{"build": {"dockerfile": "a"}}`:         ":1: build.dockerfile: .devcontainer/a: no such file",
		`{"build": {"dockerfile": "."}}`:         ":1: build.dockerfile: .devcontainer is not a file",
		`{"containerEnv": {"a=b": "c"}}`:         `:1: containerEnv: "a=b" cannot be the name`,
		`{"remoteEnv": {"a": "\u0000"}}`:         ":1: remoteEnv.a: must be text without a NUL",
		`{"hostRequirements": {"memory": "a"}}`:  ":1: hostRequirements.memory: must be a size",
		`{"hostRequirements": {"cpus": 1e99}}`:   ":1: hostRequirements.cpus: must be a number",
		`{"postCreateCommand": {"a": {}}}`:       ":1: postCreateCommand.a: must be a command",
		`{"waitFor": "a"}`:                       ":1: waitFor: must be one of",
		`{"dockerComposeFile": "a"}`:             ":1: dockerComposeFile: needs at least one file, and the property service",
		"{" + strings.Repeat(" ", 256<<10) + "}": ": " + jsonFile + " is larger than 256 KiB",
		`{"containerEnv": {"a": "` + strings.Repeat("a", setup.MaxPlan) + `"}}`: ": its variables, commands and other settings exceed 63 KiB",
	} {
		if _, err := Inspect(files{jsonFile: content}.checkout(t)); err == nil || !strings.HasPrefix(err.Error(), jsonFile+want) {
			t.Errorf("%.60s: got %v, want %s", content, err, want)
		}
	}
}

func TestNothingOutsideIsRead(t *testing.T) {
	t.Setenv("SECRET", secret)
	t.Setenv("HOME", "/home/"+secret)
	const outside, link = "../../outside", "-> ../../outside"
	build := func(fields string) files {
		return files{".devcontainer/link": link, ".devcontainer/Dockerfile": "", jsonFile: `{"build": {` + fields + `}}`}
	}
	compose := func(text string) files {
		return files{".devcontainer/link": link, jsonFile: composeJSON, composeFile: text}
	}
	for i, c := range []struct {
		files files
		want  string
	}{
		{files{".devcontainer": "-> ../outside"}, "escapes"},
		{build(`"dockerfile": "` + outside + `/env"`), "leads out of the repository"},
		{build(`"dockerfile": "link/env"`), "escapes"},
		{build(`"dockerfile": "Dockerfile", "context": "/"`), "leads out of the repository"},
		{build(`"dockerfile": "Dockerfile", "context": "link"`), "escapes"},
		{files{jsonFile: `{"runArgs": ["--env-file", "../outside/env", "-e", "SECRET"]}`}, "must be in the repository"},
		{files{jsonFile: `{"dockerComposeFile": "` + outside + `/compose.yml", "service": "app"}`}, "leads out of the repository"},
		{compose(`include: [` + outside + `/compose.yml]`), "leads out of the repository"},
		{compose(`include: [link/compose.yml]`), "escapes"},
		{compose(`services: {app: {extends: {file: ` + outside + `/compose.yml, service: app}}}`), "leads out of the repository"},
		{compose(`services: {app: {extends: {file: link/compose.yml, service: app}}}`), "escapes"},
		{compose(`services: {app: {image: a, env_file: ` + outside + `/env}}`), "must be in the repository"},
		{compose(`services: {app: {image: a, env_file: link/env}}`), "escapes"},
		{compose(`services: {app: {build: "https://example.com/a.git"}}`), "must be files of the repository"},
		{compose(`services: {app: {build: link}}`), "escapes"},
		{compose(`services: {app: {image: a, environment: [SECRET, "A=$SECRET"]}}`), "SECRET is not set"},
		{compose(`services: {app: {image: a, volumes: ["~/.ssh:/a", "${HOME}/.aws:/b"]}}`), "/b: a workspace cannot mount"},
		{files{jsonFile: composeJSON, ".env": "-> ../outside/env", composeFile: `services: {app: {image: a, environment: ["A=$SECRET"]}}`}, "${SECRET} is empty"},
	} {
		plan, err := Inspect(c.files.checkout(t))
		if got := fmt.Sprint(string(must.Get(json.Marshal(plan))(t)), err); !strings.Contains(got, c.want) || strings.Contains(got, secret) || len(plan.Privileges.HostPaths) > 0 {
			t.Errorf("case %d: got %s, want %q", i, got, c.want)
		}
	}
}

func FuzzDevcontainer(f *testing.F) {
	f.Add(composeJSON, "services: {app: {image: a, env_file: .env, volumes: ['..:/a']}, b: {extends: app, command: $A}}", "A=b\nB=$A", `[{"id": "a"}]`)
	f.Add(composeJSON, "include: [{path: compose.yml, env_file: .env}]", "", "")
	f.Add(`{"build": {"dockerfile": "compose.yml"}, "runArgs": ["-v", "a:/b"], "mounts": ["src=a,dst=/b"], "features": {"a": {"b": 1}},
		"forwardPorts": [1], "portsAttributes": {"1-2": {"label": "\u001b"}}, "postStartCommand": {"a": "${env:A}"}, "\u001b": 1}`, "", "", `{"remoteEnv": {"a": null}}`)
	checkout := files{jsonFile: ""}.checkout(f)
	f.Fuzz(func(t *testing.T, file, compose, env, label string) {
		for name, content := range map[string]string{jsonFile: file, composeFile: compose, ".devcontainer/.env": env} {
			must.Do(t, os.WriteFile(filepath.Join(checkout.Root, name), []byte(content), 0o600))
		}
		plan, err := Inspect(checkout)
		c, _ := Load(checkout, label, nil)
		if text := fmt.Sprint(plan.LeftOut, c.LeftOut, c.Ports, err); strings.ContainsFunc(text, unicode.IsControl) {
			t.Errorf("a terminal would get %q", text)
		}
		if build := plan.Build; build != nil {
			for _, name := range []string{build.Context, build.Dockerfile} {
				if _, ok := under(checkout.Root, name); !ok {
					t.Errorf("the build reads %s", name)
				}
			}
		}
		if data := must.Get(json.Marshal(plan))(t); len(data) > setup.MaxPlan {
			t.Errorf("the plan has %d bytes", len(data))
		}
	})
}
