package workspaces

import (
	"errors"
	"strings"
	"testing"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/setup"
	"github.com/warren-rde/warren/test/must"
)

const (
	shop         = "https://git.example.com/team/shop"
	defaultImage = "docker.io/library/buildpack-deps:bookworm"
)

func builtin(t *testing.T, name string) *template { return parse(t, string(BuiltinTemplates()[name])) }

// planned returns the RDEAgent of a workspace whose repository has sent a plan.
func planned(t *testing.T, template *template, r runtime.Runtime, plan setup.Plan) (*crds.RDEAgent, restapi.Origin) {
	t.Helper()
	agent := newAgent("default", "alice", "shop")
	agent.Annotations[restapi.PlanAnnotation] = toJSON(plan)
	must.Do(t, (&Controller{Config{Runtime: r}}).build(template, agent, restapi.Origin{Team: "default", Source: restapi.Source{Repo: shop}}))
	if errs := agent.Validate(); len(errs) > 0 || agent.Spec.Setup.Inspect {
		t.Fatalf("it is not valid, or still inspects: %v", errs)
	}
	origin, _ := restapi.OriginOf(agent)
	return agent, origin
}

func expectAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if part, unwanted := strings.CutPrefix(part, "!"); strings.Contains(text, part) == unwanted {
			t.Errorf("wrong about %s in %s", part, text)
		}
	}
}

func TestBuiltinTemplatesAreValid(t *testing.T) {
	for _, name := range []string{"default", "python", "go", "node", "expose"} {
		template := builtin(t, name)
		agent, err := build(template, nil)
		if err := errors.Join(template.check(), err); err != nil || !agent.Spec.HasSSH() {
			t.Errorf("%s: %v", name, err)
		}
		if hasPorts := agent.Spec.AutoPorts > 0; hasPorts == (name == "expose") {
			t.Errorf("%s has autoPorts %d", name, agent.Spec.AutoPorts)
		}
	}
	agent := must.Get(build(builtin(t, "go"), nil))(t)
	expectAll(t, toJSON(agent.Spec), "golang:", `"initContainers"`, "codercom/code-server", "--bind-addr=127.0.0.1:13337", `"port":13337,"protocol":"HTTP","access":"owner"`)
}

func TestPlanBecomesTheSpec(t *testing.T) {
	agent, origin := planned(t, builtin(t, "default"), engine, setup.Plan{
		File: ".devcontainer.json", Image: "node:24", Folder: "/workspaces/shop/web", Env: map[string]string{"A": "$(HOME)"},
		Needs:    setup.Resources{CPUs: 4, Memory: 1 << 20, Storage: 1 << 50},
		Volumes:  []setup.Mount{{Source: "cache", Target: "/cache"}},
		Hosts:    []string{"db", "my_db", "warren.warren-system.svc"},
		Sidecars: []setup.Sidecar{{Name: "db", Image: "postgres", Command: []string{"$(A)"}, Volumes: []setup.Mount{{Source: "data", Target: "/data"}}}},
	})
	expectAll(t, toJSON(agent.Spec), `"image":"docker.io/library/node:24"`, `"value":"$$(HOME)"`, `"limits":{"cpu":"4","memory":"4Gi"}`, `"size":"200Gi"`,
		`{"name":"repo-cache","size":"10Gi","mountPath":"/cache"`, `{"mountPath":"/data","name":"repo-data"}`, `"args":["$$(A)"]`,
		`"limits":{"cpu":"1","memory":"2Gi"}`, `"hostnames":["db"]`)
	expectAll(t, toJSON(origin), `"folder":"/workspaces/shop/web"`, "hostRequirements.storage", "my_db", `!"problem"`)

	agent, _ = planned(t, builtin(t, "default"), engine, setup.Plan{Build: &setup.Build{Context: "/workspaces/shop", Dockerfile: "/workspaces/shop/Dockerfile"}})
	expectAll(t, toJSON(agent.Spec.Build), `"allowedImages":["*"]`)
}

func TestHostilePlanGainsNothing(t *testing.T) {
	plan := setup.Plan{
		Env:        map[string]string{setup.ConfigVariable: "{}", "A=B": "c"},
		Volumes:    []setup.Mount{{Source: "a", Target: "/workspaces"}, {Source: "b", Target: "/opt"}, {Source: "c", Target: "/x/../opt/warren"}, {Source: "../d", Target: "/d"}},
		Privileges: setup.Privileges{Privileged: true, Unconfined: true, Capabilities: []string{"SYS_ADMIN", "cap_sys_ptrace"}, HostPaths: []setup.Mount{{Source: "/srv/data", Target: "/data"}, {Source: "/srv/data/link", Target: "/host"}}},
		LeftOut:    []string{"a\x1b[2J\nb" + strings.Repeat("x", 5000)},
	}
	for _, name := range []string{"warren-agent", "workload", "c", "d", "fifth"} {
		plan.Sidecars = append(plan.Sidecars, setup.Sidecar{Name: name, Image: "redis", Volumes: []setup.Mount{{Source: "warren-agent", Target: "/token"}}})
	}
	template := builtin(t, "default")
	agent, origin := planned(t, template, cluster, plan)
	expectAll(t, toJSON(agent.Spec), "!securityContext", "!hostPath", `!"env"`, `!"name":"warren-agent"`, `!"name":"workload"`, "!fifth", `!"repo-a"`, `!"repo-b"`, `!"repo-c"`, `!"/d"`, "repo-workload")
	leftOut := strings.Join(origin.LeftOut, "|")
	expectAll(t, leftOut, "privileged", "SYS_ADMIN", "unconfined", "/srv/data", "WARREN_SETUP", "fifth", "the mount at /opt", "!\x1b", "!\n", "!"+strings.Repeat("x", maxLine))

	template.Allow.Privileges = restapi.AllowedPrivileges{Capabilities: []string{"SYS_PTRACE"}, HostPaths: []string{"/srv/data"}}
	agent, _ = planned(t, template, cluster, plan)
	expectAll(t, toJSON(agent.Spec), `"add":["SYS_PTRACE"]`, `"path":"/srv/data"`, "!privileged", "!/srv/data/link")
	expectAll(t, toJSON(podOf(&agent.Spec).Containers), "!SYS_PTRACE")
}

func TestRefusedPlanLeavesTheTemplatesContainer(t *testing.T) {
	dockerfile := &setup.Build{Context: "/workspaces/shop", Dockerfile: "/workspaces/shop/Dockerfile"}
	for want, c := range map[string]struct {
		runtime runtime.Runtime
		plan    setup.Plan
	}{
		"not found":                       {engine, setup.Plan{Error: "not\nfound"}},
		"devcontainer build":              {cluster, setup.Plan{Build: dockerfile}},
		"builds nothing on Kubernetes":    {cluster, setup.Plan{Image: "debian", Features: map[string]string{"ghcr.io/a/b:1": "{}"}}},
		"is outside /workspaces":          {engine, setup.Plan{Build: &setup.Build{Context: "/workspaces/../etc", Dockerfile: dockerfile.Dockerfile}}},
		"the registry localhost:5000":     {engine, setup.Plan{Image: "localhost:5000/app"}},
		"the service db: the registry":    {engine, setup.Plan{Image: "debian", Sidecars: []setup.Sidecar{{Name: "db", Image: "127.0.0.1/db"}}}},
		"a service cannot have the name ": {engine, setup.Plan{Sidecars: []setup.Sidecar{{Name: "A/B", Image: "redis"}}}},
	} {
		agent, origin := planned(t, builtin(t, "default"), c.runtime, c.plan)
		if spec := agent.Spec; !strings.Contains(origin.Problem, want) || spec.WorkloadContainer.Image != defaultImage || spec.Build != nil || spec.PodTemplate != nil {
			t.Errorf("want the problem %q, got %q with %s", want, origin.Problem, toJSON(spec))
		}
	}

	// A template with an image of its own is a choice against the repository's.
	agent, origin := planned(t, builtin(t, "python"), engine, setup.Plan{Build: dockerfile})
	expectAll(t, toJSON([]any{agent.Spec, origin}), "library/python:", `!"build"`, `!"problem"`, "allows no image but its own")
}

func TestOlderWorkspaceKeepsItsOutsideAgent(t *testing.T) {
	c, agent := &Controller{Config{Runtime: runtime.External{}}}, newAgent("default", "alice", "shop")
	must.Do(t, c.build(builtin(t, "python"), agent, restapi.Origin{}))
	expectAll(t, toJSON(agent.Spec), "!workloadContainer", "!setup", "!storage", "!autoPorts")

	// A workspace that an engine has run loses nothing while the server has none.
	agent = blankCopy(agent)
	agent.Annotations[runtime.Annotation] = "docker"
	must.Do(t, c.build(builtin(t, "python"), agent, restapi.Origin{}))
	expectAll(t, toJSON(agent.Spec), "workloadContainer", "storage")
}
