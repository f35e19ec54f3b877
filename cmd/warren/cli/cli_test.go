package cli

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

// These tests are about what is printed for a given status. What the commands
// do is tested against the real API, in controlplane/api.

const studio = `
apiVersion: frp.byai.io/v1beta1
kind: RDEAgent
metadata: {name: studio, namespace: team-a}
spec:
  owner: alice
  services:
  - {name: ssh, port: 22, protocol: TCP}
  - {name: web, port: 3000, protocol: HTTP, access: owner, sharedWith: [bob]}
status:
  phase: Offline
  services:
  - {name: ssh, port: 2000}
  - {name: web, url: "http://web.test", httpsUrl: "https://web.test"}
  conditions:
  - {type: PortsAssigned, status: "False", reason: PortInUse, message: Port 9 is taken.}
`

// isolate hides the developer's own configuration.
func isolate(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("USERPROFILE", os.Getenv("HOME"))
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "WARREN_") {
			t.Setenv(name, "")
		}
	}
}

// serve points the commands at a server that has only studio, after change.
func serve(t *testing.T, change func(*crds.RDEAgent)) {
	agent := new(crds.RDEAgent)
	if err := yaml.Unmarshal([]byte(studio), agent); err != nil {
		t.Fatal(err)
	}
	change(agent)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body any = restapi.FromObject(agent)
		if strings.HasSuffix(r.URL.Path, "/rdeAgents") {
			body = restapi.Page[restapi.RDEAgent]{Value: []restapi.RDEAgent{restapi.FromObject(agent)}}
		}
		w.Header().Set(restapi.ChangeHeader, string(restapi.Created))
		if err := json.NewEncoder(w).Encode(body); err != nil {
			t.Error(err)
		}
	}))
	t.Cleanup(server.Close)
	isolate(t)
	t.Setenv("WARREN_SERVER", server.URL)
	t.Setenv("WARREN_TOKEN", "t")
}

// run returns both outputs, interleaved, with studio on standard input.
func run(line string) string {
	var out strings.Builder
	cmd := New()
	cmd.SetArgs(strings.Fields(line))
	cmd.SetIn(strings.NewReader(studio))
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	if err := cmd.Execute(); err != nil {
		Report(&out, err)
	}
	return out.String()
}

func TestOutput(t *testing.T) {
	serve(t, func(*crds.RDEAgent) {})
	const table = `NAME     OWNER   PHASE     AGE   ADDRESSES
studio   alice   Offline   -     ssh=127.0.0.1:2000 web=http://web.test
`
	for line, want := range map[string]string{
		"get": table, "get rdeagents": table, "get RDEAgent studio": table, "get rdeagents.frp.byai.io/studio": table,
		"get -o name": "rdeagent/studio\n",
		"get -A -o wide": `NAMESPACE   NAME     OWNER   PHASE     AGE   HOST   VERSION   TRANSPORT   GATEWAY   ADDRESSES
team-a      studio   alice   Offline   -     -      -         -           -         ssh=127.0.0.1:2000 web=http://web.test
`,
		"apply -f -": `rdeagent/studio created
  ssh   127.0.0.1:2000
  web   http://web.test   https://web.test
warning: rdeagent/studio: Port 9 is taken.

Next, start the agent on the machine where the services run. This prints its command:
  warren token agent studio --command -n team-a
`,
	} {
		if diff := cmp.Diff(want, run(line)); diff != "" {
			t.Errorf("warren %s (-want +got):\n%s", line, diff)
		}
	}
	for line, want := range map[string]string{
		"describe studio":                  "  web:\n    Address:       http://web.test\n    Address:       https://web.test\n",
		"__complete describe st":           "studio\n:4\n",
		"__complete delete rdeagent/":      "rdeagent/studio\n:4\n",
		"__complete token agent s":         "studio\n:4\n",
		"__complete token revoke --agent=": "studio\n:4\n",
		"__complete get -n t":              "team-a\n:4\n",
	} {
		if got := run(line); !strings.Contains(got, want) {
			t.Errorf("warren %s: got\n%swant %q in it", line, got, want)
		}
	}
}

func TestPrivatePortSaysWhy(t *testing.T) {
	for _, c := range []struct {
		access   crds.Access
		assigned metav1.ConditionStatus
		want     string
	}{
		{crds.AccessOwner, "False", "(no public port, as its access is owner)\n"},
		{"", "True", "(no public port, by this server's default)\n"},
		{"", "False", "Port 9 is taken."},
		{crds.AccessPublic, "False", "Port 9 is taken."},
	} {
		serve(t, func(a *crds.RDEAgent) {
			a.Spec.Services[0].Access, a.Status.Services[0].Port, a.Status.Conditions[0].Status = c.access, 0, c.assigned
		})
		for _, line := range []string{"apply -f -", "describe studio"} {
			if got := run(line); !strings.Contains(got, c.want) || strings.Contains(got, "no public port") != strings.Contains(c.want, "no public port") {
				t.Errorf("warren %s with %+v: got\n%s", line, c, got)
			}
		}
	}
}

func TestRevokingAdminPrintsLockoutAdvice(t *testing.T) {
	isolate(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }))
	defer server.Close()
	for user, want := range map[string]bool{"admin": true, "alice": false} {
		if got := run("token revoke --token t --server " + server.URL + " --user " + user); strings.Contains(got, "restarting warrend") != want {
			t.Errorf("%s: got\n%s", user, got)
		}
	}
}

func TestControlCharactersFromTheServerAreEscaped(t *testing.T) {
	const text = "mark\x1b[2J\u009b2J\x7f\r\n\t\u202e\u0085end"
	serve(t, func(a *crds.RDEAgent) {
		a.Annotations = map[string]string{"a": text}
		a.Spec.Owner, a.Status.Services[1].URL = text, text
		a.Status.Agent = &crds.AgentStatus{Host: text, Version: text}
		a.Status.Conditions = []metav1.Condition{{Type: crds.ConditionConflict, Status: "True", Message: text}}
	})
	var reported strings.Builder
	Report(&reported, &restapi.Error{Message: text})
	outputs := map[string]string{"an error": reported.String()}
	for _, line := range []string{"get", "get -o wide", "get -o json", "get -o yaml", "describe", "apply -f -"} {
		outputs[line] = run(line)
	}
	// YAML's writer leaves marks of direction, which at worst reorder their own line.
	outputs["get -o yaml"] = strings.ReplaceAll(outputs["get -o yaml"], "\u202e", "")
	for line, out := range outputs {
		if !strings.Contains(out, "mark") || strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("%s: %q", line, out)
		}
	}
	for _, format := range []string{"json", "yaml"} {
		var agent crds.RDEAgent
		if err := yaml.Unmarshal([]byte(run("get studio -o "+format)), &agent); err != nil || agent.Annotations["a"] != text {
			t.Errorf("%s changed the text to %q: %v", format, agent.Annotations["a"], err)
		}
	}
}

func TestMistakesSayWhatToDo(t *testing.T) {
	isolate(t)
	for line, want := range map[string]string{ //nolint:gosec // These are commands, not credentials.
		"get":                                  `start one with "warrend up"`,
		"get --server http://127.0.0.1":        "pass --token",
		"get --config absent":                  "Point --config or WARREN_CONFIG",
		"get --all":                            `See "warren get --help"`,
		"get -o xml":                           "json, yaml, wide, name",
		"get team-a/studio":                    "a namespace goes in -n",
		"get -n ../x":                          "namespace: Invalid value",
		"gte":                                  "Did you mean this?\n  get",
		"apply":                                "-f FILE",
		"apply -f a.yaml b.yaml":               "-f b.yaml",
		"apply -f - -n other":                  `stdin:4: metadata.namespace: is "team-a", but -n says "other"`,
		"apply -f - --dry-run=maybe":           "server, client or none",
		"apply -f - --dry-run client":          "--dry-run=client",
		"delete a --dry-run=maybe":             "server, client or none",
		"delete rdeagents":                     "either by name or with -f",
		"token studio":                         `"token agent NAME"`,
		"token agent":                          "the RDEAgent's name",
		"token user alice --expires 0":         "every user token expires",
		"token revoke --user a --agent studio": "exactly one of",
	} {
		if got := run(line); !strings.HasPrefix(got, "error: ") || !strings.Contains(got, want) {
			t.Errorf("warren %s: got\n%swant %q in it", line, got, want)
		}
	}
	if got := run("apply -f - --dry-run=client"); got != "rdeagent/studio is valid (dry run)\n" {
		t.Errorf("a dry run with no server: %s", got)
	}
}
