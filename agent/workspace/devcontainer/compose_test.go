package devcontainer

import (
	"fmt"
	"strings"
	"testing"

	"github.com/warren-rde/warren/internal/setup"
	"github.com/warren-rde/warren/test/must"
)

const (
	composeFile = ".devcontainer/compose.yml"
	composeJSON = `{"dockerComposeFile": "compose.yml", "service": "app"}`
)

func TestCompose(t *testing.T) {
	checkout := files{
		jsonFile: `{"dockerComposeFile": ["../compose.yml", "compose.yml"], "service": "app", "workspaceFolder": "/app/api", "containerEnv": {"B": "json"}}`,
		".env":   "\ufeffTAG=16\r\nFROM_ENV=yes\r\n", "Dockerfile": "", "db.env": "USER=db\nURL=${USER}:${TAG}\nPASSWORD=file",
		"compose.yml": `version: "3.8"
services:
  app:
    build: {context: ., args: [FROM_ENV], network: host}
    user: dev
    command: npm start
    environment: {A: "$$a", B: compose}
    ports: ["80:80"]
    depends_on: {migrate: {condition: service_completed_successfully}}
  db:
    image: postgres:${TAG:-latest}
    container_name: shop_db
    command: postgres -c 'a=b c'
    env_file: [db.env, missing.env, {path: optional.env, required: false}]
    environment: [PASSWORD=own]
    volumes: ["data:/data", "./init.sql:/init.sql", "/:/host"]
    privileged: true
  migrate: {image: migrate}
  worker: {build: .}
  debug: {image: debug, profiles: [debug]}
volumes: {data: {driver_opts: {device: /etc}}, plain: {driver: local}, empty: }`,
		composeFile: `services:
  app:
    command: sleep infinity
    cap_add: [SYS_PTRACE]
    network_mode: host
    volumes: [".:/app:cached", "..:/all", "data:/data:ro", "/var/run/docker.sock:/docker.sock", "/app/node_modules"]`,
	}.checkout(t)
	plan := must.Get(Inspect(checkout))(t)
	expectLeftOut(t, plan.LeftOut, ":21: volumes.data: driver_opts", "compose.yml:4: services.app.build: network", composeFile+":5: services.app.network_mode", "compose.yml:8: services.app.ports",
		"compose.yml:14: services.db.env_file: missing.env", ":16: services.db.volumes: /init.sql", ":16: services.db.volumes: /host", ":17: services.db.privileged",
		":18: services.migrate: it is meant to run once", ":19: services.worker: only", ":6: services.app.volumes: /app/node_modules")
	plan.LeftOut = nil
	same(t, plan, setup.Plan{
		File: jsonFile, User: "dev", Folder: clone + "/api", Service: "app", Hosts: []string{"app", "db", "shop_db"},
		Build:   &setup.Build{Context: checkout.Root, Dockerfile: checkout.Root + "/Dockerfile", Args: map[string]string{"FROM_ENV": "yes"}},
		Env:     map[string]string{"A": "$a", "B": "json"},
		Volumes: []setup.Mount{{Source: "data", Target: "/data", ReadOnly: true}},
		Sidecars: []setup.Sidecar{{
			Name: "db", Image: "postgres:16", Command: []string{"postgres", "-c", "a=b c"},
			Env: map[string]string{"USER": "db", "URL": "db:16", "PASSWORD": "own"}, Volumes: []setup.Mount{{Source: "data", Target: "/data"}},
		}},
		Privileges: setup.Privileges{Capabilities: []string{"SYS_PTRACE"}, HostPaths: []setup.Mount{{Source: "/var/run/docker.sock", Target: "/docker.sock"}}},
	})
	c := must.Get(Load(checkout, `{"containerUser": "image"}`, nil))(t)
	same(t, c.User, "dev")
	same(t, c.Links, []Link{{"/app", clone}, {"/all/shop", clone}})
}

func TestExtendsAndInclude(t *testing.T) {
	checkout := files{
		jsonFile: `{"dockerComposeFile": "compose.yml", "service": "app", "runServices": ["cache"]}`,
		composeFile: `include: [../infra/compose.yml]
services:
  app: {extends: {file: ../a/base.yml, service: base}, depends_on: [db]}
  cache: {extends: {file: ../a/b/root.yml, service: cache}}
  unused: {image: unused}`,
		"a/base.yml":        `services: {base: {extends: {file: b/root.yml, service: root}, environment: {A: a}}}`,
		"a/b/root.yml":      `services: {root: {build: ., env_file: env}, cache: {image: redis}}`,
		"a/b/Dockerfile":    "",
		"a/b/env":           "B=b",
		"infra/compose.yml": `services: {db: {image: "db:$TAG"}}`,
		"infra/.env":        "TAG=2",
	}.checkout(t)
	plan := must.Get(Inspect(checkout))(t)
	expectLeftOut(t, plan.LeftOut)
	same(t, plan.Build.Context, checkout.Root+"/a/b")
	same(t, plan.Env, map[string]string{"A": "a", "B": "b"})
	same(t, plan.Sidecars, []setup.Sidecar{{Name: "cache", Image: "redis"}, {Name: "db", Image: "db:2"}})
}

func TestComposeErrors(t *testing.T) {
	many, aliases := "services:\n  app: {image: a}\n", "x-0: &a0 [a]\n"
	for i := range 30 {
		many += fmt.Sprintf("  s%d: {image: a}\n", i)
		aliases += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for content, want := range map[string]string{
		"services:\n  app:\n\timage: a":                       composeFile + ":3: not valid YAML",
		"services:\n  app:\n    image: a\n    comand: b":      composeFile + ":4: services.app.comand",
		"services:\n  app:\n    image: a\n    ports: 80":      composeFile + ":4: services.app.ports: must be",
		"services:\n  app:\n    image: ${TAG:?set it}":        composeFile + ":3: services.app.image",
		"services:\n  app:\n    user: a":                      composeFile + ":2: services.app: needs an image or a build",
		"services:\n  web: {image: a}":                        jsonFile + `:1: service: the Compose file has no service "app"`,
		"services: {app: {extends: {file: 1, service: app}}}": composeFile + ": not a valid Compose file",
		"services: {app: {image: a, env_file: doubling}}":     ".devcontainer/doubling: its variables expand to more than 4 MiB",
		"include: [compose.yml]":                              composeFile + ":1: include: more than 64 files",
		"":                                                    composeFile + ": empty compose file",
		many:                                                  jsonFile + ":1: dockerComposeFile: has more than 16",
		aliases:                                               composeFile + ":",
	} {
		repository := files{jsonFile: composeJSON, composeFile: content, ".devcontainer/doubling": "A=a\n" + strings.Repeat("A=$A$A\n", 30)}
		if _, err := Inspect(repository.checkout(t)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %s", content, err, want)
		}
	}
}
