package workspaces

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/internal/manifest"
	"github.com/warren-rde/warren/internal/restapi"
)

func parse(t *testing.T, text string) *template {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	parsed, errParse := parseTemplate(&corepb.Resource{Properties: string(data)})
	if err := errors.Join(err, errParse); err != nil {
		t.Fatal(err)
	}
	return parsed
}

// A traitsOnly is a runtime of which the controller may only ask what it can do.
type traitsOnly struct {
	runtime.External
	traits runtime.Traits
}

func (r traitsOnly) Traits(*crds.RDEAgent) runtime.Traits { return r.traits }

var (
	engine  = traitsOnly{traits: runtime.Traits{Managed: true, Builds: true, KeepsContainer: true}}
	cluster = traitsOnly{traits: runtime.Traits{Managed: true}}
)

func build(t *template, values map[string]any) (*crds.RDEAgent, error) {
	agent := newAgent("default", "alice", "studio")
	return agent, (&Controller{Config: Config{Runtime: engine}}).build(t, agent, restapi.Origin{Parameters: values})
}

const (
	services = `services: [{name: web, port: 80, protocol: HTTP}]`
	sample   = `
parameters:
  - {name: cpu, type: number, default: 1, minimum: 0.5, maximum: 8}
  - {name: port, type: integer, default: 80, minimum: 1, maximum: 99999}
  - {name: tag, type: string, default: a, pattern: "a|ab"}
  - {name: debug, type: boolean, default: false}
  - {name: text, type: string}
workload:
  services: [{name: web, port: "${{port}}", protocol: HTTP}]
  workloadContainer:
    image: "example:${{ tag }}"
    args: ["${{ debug }}"]
    env: [{name: TEXT, value: "$(HOME)/${{ text }}"}, {name: DEBUG, value: "${{ debug }}"}]
    resources: {limits: {cpu: "${{ cpu }}"}}
  podTemplate: {metadata: {annotations: {note: "${{ text }}"}}}
`
)

func TestValuesStayData(t *testing.T) {
	template := parse(t, sample)
	if err := template.check(); err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{`"}, "hostPID": true, "x": {"`, `{privileged: true}`, `${{ cpu }}`, `$(SECRET)`, `null`, `*a`} {
		agent, err := build(template, map[string]any{"text": text, "cpu": 2.5, "tag": "ab"})
		if err != nil {
			t.Fatal(err)
		}
		c, escaped := agent.Spec.WorkloadContainer, strings.ReplaceAll(text, "$", "$$")
		got := toJSON([]any{c.Image, c.Args, c.Env, c.Resources.Limits, agent.Spec.PodTemplate})
		want := toJSON([]any{
			"example:ab", []string{"false"},
			[]any{map[string]string{"name": "TEXT", "value": "$(HOME)/" + escaped}, map[string]string{"name": "DEBUG", "value": "false"}},
			map[string]string{"cpu": "2500m"}, map[string]any{"metadata": map[string]any{"annotations": map[string]string{"note": text}}},
		})
		if got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestWrongValuesNameTheirParameter(t *testing.T) {
	for want, values := range map[string]map[string]any{
		"text: is required":            {"text": nil},
		"text: must be text":           {"text": map[string]any{"a": "b"}},
		"text: must be one line":       {"text": "a\nb"},
		"text: may have at most 256":   {"text": strings.Repeat("é", 257)},
		"cpu: must be at most 8":       {"cpu": 8.5},
		"cpu: must be a number":        {"cpu": "2"},
		"port: must be a whole number": {"port": 1.5},
		"port: Invalid value: 70000":   {"port": 70000.0},
		"tag: must match":              {"tag": "abc"},
		"debug: must be true or false": {"debug": 1.0},
		"gpu: the template has no":     {"gpu": 1.0},
	} {
		if _, given := values["text"]; !given {
			values["text"] = "fine"
		}
		if _, err := build(parse(t, sample), values); err == nil || !strings.HasPrefix(err.Error(), parametersPath+want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestWrongTemplatesNameTheirField(t *testing.T) {
	for want, text := range map[string]string{
		"parameters[0]: a number needs bounds":             `parameters: [{name: n, type: integer}]`,
		"parameters[0].default: must be one of":            `parameters: [{name: s, type: string, enum: [a], default: b}]`,
		"parameters[0].pattern":                            `parameters: [{name: s, type: string, pattern: "("}]`,
		"parameters[1].name":                               `parameters: [{name: s, type: string}, {name: s, type: string}]`,
		"ide: needs workload.setup":                        `ide: true`,
		"allow.sidecars: needs the limits":                 `{allow: {images: ["*"], sidecars: {count: 1}}, workload: {workloadContainer: {}}}`,
		"workload.storage: needs a volume":                 `{allow: {repositories: ["*"]}, workload: {setup: {}, workloadContainer: {image: a}, ` + services + `}}`,
		"workload.setup.secrets":                           `workload: {setup: {secrets: [A]}, workloadContainer: {image: a}, ` + services + `}`,
		"workload.owner":                                   `workload: {owner: root}`,
		"workload.ttl: the template has no parameter":      `workload: {ttl: "${{ typo }}"}`,
		"workload.servics: unknown field":                  `workload: {servics: []}`,
		"workload.services[0].externalPort":                `workload: {services: [{name: a, port: 1, protocol: TCP, externalPort: 2222}]}`,
		"workload: a parameter cannot be a field's name":   `workload: {"${{ s }}": 1}`,
		"workload.ttl: with s = soon":                      `{parameters: [{name: s, type: string, default: soon}], workload: {ttl: "${{s}}", ` + services + `}}`,
		"workload.workloadContainer.args[1]: s could be r": `{parameters: [{name: s, type: string}], workload: {workloadContainer: {args: [-c, "${{s}}"]}}}`,
	} {
		if err := parse(t, strings.Replace(text, "name: n,", `name: "n",`, 1)).check(); err == nil || !strings.HasPrefix(err.Error(), "properties."+want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestShippedTemplatesWorkWithTheirDefaults(t *testing.T) {
	objects, err := manifest.Read([]string{filepath.Join("..", "..", "deploy", "templates")}, os.Stdin, "default")
	if err != nil {
		t.Fatal(err)
	}
	for _, object := range objects {
		template := parse(t, toJSON(object.Properties))
		agent, err := build(template, nil)
		if err := errors.Join(template.check(), err); err != nil || len(agent.Spec.SSHPublicKeys) > 0 {
			t.Errorf("%s: %v, with the keys %q", object.Name, err, agent.Spec.SSHPublicKeys)
		}
	}
}
