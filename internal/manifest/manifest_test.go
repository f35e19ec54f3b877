package manifest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/warren-rde/warren/crds"
)

const (
	head   = "apiVersion: frp.byai.io/v1beta1\nkind: RDEAgent\n"
	sshTCP = "{name: ssh, port: 22, protocol: TCP}"
)

// doc returns a manifest in which spec starts on line 6.
func doc(name, spec string) string {
	return head + "metadata: {name: " + name + "}\nspec:\n  owner: alice\n" + spec
}

func plain(name string) string { return doc(name, "  services: ["+sshTCP+"]\n") }

func asJSON(name string) string {
	return `{
	"apiVersion": "frp.byai.io\/v1beta1", "kind": "RDEAgent",
	"metadata": {"name": "` + name + `", "annotations": {"a": "\u00e9🐇"}},
	"spec": {"owner": "alice", "services": [{"name": "ssh", "port": 22, "protocol": "TCP"}]}
}`
}

func utf16(order unicode.Endianness, text string) string {
	encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

func read(text string) ([]Object, error) {
	return Read([]string{"-"}, strings.NewReader(text), "default")
}

func specJSON(object Object) string {
	data, _ := json.Marshal(object.Spec) //nolint:gosec // AuthSecret is only a name.
	return string(data)
}

// Each of the forms declares the RDEAgents a and b, each with the service sshTCP.
var forms = map[string]string{
	"documents":         "# Two.\n---\n---\n" + plain("a") + "---\n# Nothing.\n---\n" + plain("b") + "...\n---\n",
	"CRLF and BOMs":     strings.ReplaceAll("\ufeff"+plain("a")+"---\n\ufeff"+plain("b"), "\n", "\r\n"),
	"UTF-16LE":          utf16(unicode.LittleEndian, plain("a")+"---\n"+plain("b")),
	"UTF-16BE JSON":     utf16(unicode.BigEndian, asJSON("a")+"\r\n"+asJSON("b")),
	"concatenated JSON": asJSON("a") + "\n" + asJSON("b") + "\n",
	"indented JSON":     "\t[" + asJSON("a") + ",\n\t" + asJSON("b") + "\n\t]\n\t\n",
	"JSON array":        "[" + asJSON("a") + "," + asJSON("b") + "]",
	"JSON List":         `{"apiVersion": "v1", "kind": "List", "metadata": {"resourceVersion": ""}, "items": [` + asJSON("a") + "," + asJSON("b") + "]}",
	"JSON then YAML":    `{"apiVersion": "frp.byai.io/v1beta1", kind: RDEAgent, metadata: {name: a}, spec: {owner: alice, services: [` + sshTCP + "]}}\n---\n" + plain("b"),
	"shared anchors":    doc("a", "  services: &s ["+sshTCP+"]\n---\n") + doc("b", "  services: *s"),
	"loose scalars":     doc("a", "  services: [{name: ssh, port: 0022, protocol: tcp}]\n---\n") + doc("b", "  services: [{name: ssh, port: '22', protocol: Tcp, rewriteHost: no, access: }]"),
	"server's fields":   plain("a") + "status: {phase: Ready, fromTheFuture: [1]}\n---\n" + plain("b, uid: x, generation: 3, creationTimestamp: 2026-01-02T03:04:05Z, managedFields: [{fieldsV1: {f: {}}}]"),
	"anchors and merges": `kind: RDEAgentList
items:
- &a
  apiVersion: frp.byai.io/v1beta1
  kind: RDEAgent
  metadata: {name: a}
  spec: {owner: &owner alice, services: [&ssh ` + sshTCP + `]}
- metadata: {name: b}
  <<: *a
  spec: {owner: *owner, services: [{<<: [*ssh, {port: 1}]}]}
`,
}

func TestForms(t *testing.T) {
	for name, text := range forms {
		t.Run(name, func(t *testing.T) {
			objects, err := read(text)
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, object := range objects {
				got = append(got, object.Namespace+"/"+object.Name+" "+specJSON(object))
			}
			const spec = ` {"owner":"alice","services":[{"name":"ssh","port":22,"protocol":"TCP"}]}`
			if diff := cmp.Diff([]string{"default/a" + spec, "default/b" + spec}, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestSurrogatePairs(t *testing.T) {
	for text, want := range map[string]string{
		strings.Replace(asJSON("a"), "🐇", `\uD83D\udc07`, 1):   "é🐇",
		strings.Replace(asJSON("a"), "🐇", `\\\ud83d\udc07`, 1): `é\🐇`,
		strings.Replace(asJSON("a"), "🐇", `\\ud83d\\udc07`, 1): `é\ud83d\udc07`,
		plain(`a, annotations: {a: '"\ud83d\udc07"'}`):         `"\ud83d\udc07"`,
	} {
		objects, err := read(text)
		if err != nil {
			t.Fatal(err)
		}
		if got := objects[0].Annotations["a"]; got != want {
			t.Errorf("got %q, want %q, from %s", got, want, text)
		}
	}
}

// JSON lets these characters stand in a string as they are, but they are special in YAML.
func TestJSONKeepsCharactersThatYAMLReserves(t *testing.T) {
	for _, want := range []string{"a\x7fb", "a\u0085b", "a\u009fb", "a \u2028 b", "a \u2029 b", "a\ufeffb", "a\uffffb"} {
		objects, err := read(strings.Replace(asJSON("a"), `\u00e9🐇`, want, 1))
		if err != nil {
			t.Errorf("%+q: %v", want, err)
		} else if got := objects[0].Annotations["a"]; got != want {
			t.Errorf("got %+q, want %+q", got, want)
		}
	}
}

func TestValuesFollowTheirFields(t *testing.T) {
	for fields, want := range map[string]string{
		"owner: 1234":               `"owner":"1234"`,
		"owner: 007":                `"owner":"007"`,
		"owner: no":                 `"owner":"no"`,
		"owner: a, ttl: 3600":       `"ttl":3600`,
		"owner: a, ttl: '0'":        `"ttl":"0"`,
		"owner: a, ttl: 1d":         `"ttl":"1d"`,
		"owner: a, busyAbove: 0.5":  `"busyAbove":"500m"`,
		"owner: a, suspended: 'on'": `"suspended":true`,
		"owner: a, workloadContainer: {image: i, env: [{name: A, value: 1.10}]}":                  `"value":"1.10"`,
		"owner: a, podTemplate: {spec: {volumes: [{name: v, configMap: {defaultMode: 0644}}]}}":   `"podTemplate":{"spec":{"volumes":[{"configMap":{"defaultMode":420},"name":"v"}]}}`,
		"owner: a, workloadContainer: {image: i, readinessProbe: {tcpSocket: {port: ssh}}}":       `"tcpSocket":{"port":"ssh"}`,
		"owner: a, podTemplate: {metadata: {annotations: {a: true}}, spec: {nodeSelector: null}}": `"podTemplate":{"metadata":{"annotations":{"a":"true"}},"spec":{"nodeSelector":null}}`,
	} {
		objects, err := read(head + "metadata: {name: a}\nspec: {localTarget: 'localhost:22', " + fields + "}")
		if err != nil {
			t.Errorf("%s: %v", fields, err)
		} else if spec := specJSON(objects[0]); !strings.Contains(spec, want) {
			t.Errorf("%s: got %s, want %s in it", fields, spec, want)
		}
	}
}

func TestResourceValues(t *testing.T) {
	objects, err := read(`apiVersion: frp.byai.io/v1beta1
kind: Workspace
metadata: {name: studio}
spec:
  template:
  parameters:
    cpu: 2
    python: 3.10
    disk: # 20
`)
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]any{"parameters": map[string]any{"cpu": 2.0, "python": "3.10"}}
	if diff := cmp.Diff(want, objects[0].Properties); diff != "" {
		t.Error(diff)
	}
}

func mergeBomb() string {
	text := "&m0 {a: b}"
	for i := 1; i < 40; i++ {
		text = fmt.Sprintf("&m%d {<<: [%s, *m%d, *m%[3]d]}", i, text, i-1)
	}
	return plain("a, labels: " + text)
}

func TestProblems(t *testing.T) {
	services := func(second string) string { return doc("a", "  services:\n  - "+sshTCP+"\n  - "+second+"\n") }
	for _, c := range []struct{ text, want string }{
		{services("name: web\n    prot: 80\n    protocol: HTTP"), `:9: spec.services[1].prot: unknown field; did you mean "port"?`},
		{services("{name: web, port: 80, protocol: HTTP, shared_with: [b]}"), `:8: spec.services[1].shared_with: unknown field; did you mean "sharedWith"?`},
		{services(sshTCP), `:8: spec.services[1].name: Duplicate value: "ssh"`},
		{services("name: web\n    port: 70000\n    protocol: HTTP"), `:9: spec.services[1].port: Invalid value: 70000: must be between 1 and 65535`},
		{services("{name: web, port: 4294967376, protocol: HTTP}"), `:8: spec.services[1].port: 4294967376 is out of range`},
		{services("{name: web, port: http, protocol: HTTP}"), `:8: spec.services[1].port: must be a whole number, not "http"`},
		{services("{name: web, port: 80}"), `:8: spec.services[1].protocol: Required value: say TCP, UDP, HTTP or SSH`},
		{services("{name: web, port: 80, protocol: HTTP, allowFrom: 10.0.0.0/8}"), `:8: spec.services[1].allowFrom: must be a list, not "10.0.0.0/8"`},
		{services(""), `:8: spec.services[1]: is empty`},
		{plain("a") + "  owner: bob", `:7: spec.owner: duplicate field; the first is on line 5`},
		{plain("a") + "  colour: red", `:7: spec.colour: unknown field`},
		{plain("a") + "  ttl: soon", `:7: spec.ttl: Invalid value: "soon": must be a number of seconds, or a duration such as 30m, 1h30m or 1d`},
		{plain("a") + "  busyAbove: 1e-999999999", `:7: spec.busyAbove: must be a quantity such as 500m, 2 or 20Gi, not 1e-999999999`},
		{plain("a") + "  authSecret: !Ref s", `:7: spec.authSecret: the YAML tag "!Ref" is not supported; if it is text, put it in quotes`},
		{plain("a") + "  podTemplate: {spec: {nodeselector: {}}}", `:7: spec.podTemplate.spec.nodeselector: unknown field; did you mean "nodeSelector"?`},
		{plain("a") + "---\n" + plain("a, namespace: default"), `:10: metadata.name: duplicate RDEAgent default/a; the first is at stdin:1`},
		{strings.Replace(plain("a"), "v1beta1", "v1", 1), `:1: apiVersion: must be frp.byai.io/v1beta1`},
		{"apiVersion: v1\nkind: Secret\ndata: {}", `:2: kind: "Secret" is not supported; must be RDEAgent, or one of Team, ResourceProvider, WorkspaceTemplate, Workspace`},
		{"kind: List\nitem: []", `:2: item: unknown field; did you mean "items"?`},
		{strings.Replace(plain("a"), "RDEAgent", "null", 1), `:2: kind: must be RDEAgent`},
		{"hello", `:1: expected an RDEAgent, with apiVersion, kind, metadata and spec`},
		{"# Nothing.\n", `: holds no manifests`},
		{"", `: holds no manifests`},
		{"\x7fELF\x00", `: is not text in UTF-8, or in UTF-16 with a byte-order mark: control characters are not allowed (value: 0)`},
		{"spec:\n\towner: a", ":2: invalid YAML or JSON: found character that cannot start any token; indent with spaces, not tabs, and put text that starts with @ or ` in quotes"},
		{asJSON("a") + asJSON("b"), `:5: invalid YAML or JSON: did not find expected <document start>; put a line "---" between two documents`},
		{`a: "\ud83d\udc07"`, `:1: invalid YAML or JSON: found invalid Unicode character escape code; write the character itself, or as one escape such as \U0001F407`},
		{plain("a") + "kind: RDEAgent", `:7: kind: duplicate field; the first is on line 2`},
		{strings.Replace(asJSON("a"), `"port"`, `"Port"`, 1), `:4: spec.services[0].Port: unknown field; did you mean "port"?`},
		{strings.TrimSuffix(asJSON("a"), "\n}"), `:5: invalid YAML or JSON: did not find expected ',' or '}' while parsing a flow mapping that starts on line 1`},
		{strings.Repeat("#", maxFileSize+1), `: is larger than the limit of 4 MiB; split it into several files`},
		{plain("a, labels: &self {<<: *self}"), `:3: metadata.labels.<<: merges itself, or is nested more than 64 deep`},
		{mergeBomb(), `:3: with its aliases the file expands past the limit of 32 MiB`},
		{plain("a") + "  sshPublicKeys: [&k " + strings.Repeat("k", 1<<20) + strings.Repeat(", *k", 10000) + "]", `:7: with its aliases the file expands past the limit of 32 MiB`},
	} {
		if objects, err := read(c.text); objects != nil || err == nil || err.Error() != "stdin"+c.want {
			t.Errorf("%.300s\n got %v\nwant stdin%s", c.text, err, c.want)
		}
	}

	_, err := read(strings.Repeat("- 1\n", 10000))
	if lines := strings.Split(fmt.Sprint(err), "\n"); len(lines) != maxProblems+1 || lines[maxProblems] != "stdin:101: stopped after 100 problems" {
		t.Errorf("got %d lines, ending in %s", len(lines), lines[len(lines)-1])
	}
}

func TestFilesAndDirectories(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"good/b.yml": plain("b"), "good/a.JSON": asJSON("a"), "good/README.md": "?", "good/.#a.yaml": "?", "good/old.yaml/c.yaml": "?",
		"bad/1.yaml": plain("A") + "  tll: 1", "bad/2.yaml": plain("b"), "none/notes.txt": "?",
	} {
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}

	objects, err := Read([]string{"good"}, nil, "team")
	if err != nil || len(objects) != 2 || objects[0].Name != "a" || objects[1].Namespace != "team" {
		t.Errorf("got %v, %v", objects, err)
	}

	objects, err = Read([]string{"good", "bad", "none", "absent.yaml"}, nil, "default")
	want := `bad/1.yaml:3: metadata.name: Invalid value: "A": must be lower-case letters, digits and hyphens, with no hyphen at either end
bad/1.yaml:7: spec.tll: unknown field; did you mean "ttl"?
none: has no .yaml, .yml or .json files; subdirectories are not read
absent.yaml: no such file or directory
bad/2.yaml:3: metadata.name: duplicate RDEAgent default/b; the first is at good/b.yml:1`
	if diff := cmp.Diff(want, fmt.Sprint(err)); diff != "" || objects != nil {
		t.Errorf("got %d objects and (-want +got):\n%s", len(objects), diff)
	}
}

func TestDecodeJSON(t *testing.T) {
	for body, want := range map[string]string{
		`{"owner": "\ud83d\udc07\/"}`:  "",
		`{"owner": 1}`:                 "must be text, not 1",
		`{"owner": "a", "owner": "b"}`: "duplicate field",
		`{"owner": "a"`:                "invalid JSON: it ends too early",
		`{} {}`:                        "must be one JSON object, in UTF-8",
		`[]`:                           "must be one JSON object, in UTF-8",
		`{owner: a}`:                   "invalid JSON: invalid character 'o'",
		strings.Repeat("[", 100):       "invalid JSON: it is nested more than 64 deep",
	} {
		var spec crds.RDEAgentSpec
		problems := DecodeJSON([]byte(body), &spec)
		if want == "" && (problems != nil || spec.Owner != "🐇/") || want != "" && (len(problems) != 1 || problems[0].Reason != want) {
			t.Errorf("%s: got the owner %q and %v, want %q", body, spec.Owner, problems, want)
		}
	}
}

func TestSuspendedIsSetOnlyIfWritten(t *testing.T) {
	for field, want := range map[string]*bool{"": nil, "  suspended:": nil, "  suspended: no": new(false), "  <<: {suspended: true}": new(true)} {
		if objects, err := read(plain("a") + field); err != nil || !cmp.Equal(objects[0].Suspended, want) {
			t.Errorf("%q: got %+v, %v", field, objects, err)
		}
	}
}

// Everything that Read accepts must come through the API's stricter decoding unchanged.
func FuzzRead(f *testing.F) {
	for _, text := range forms {
		f.Add(text)
	}
	f.Add(plain("a") + "  ttl: 1d\n  storage: [{name: s, size: 1Gi, mountPath: /s}]\n  podTemplate: {spec: {hostPID: yes}}")
	f.Fuzz(func(t *testing.T, text string) {
		objects, err := read(text)
		if (err == nil) == (objects == nil) {
			t.Fatalf("got %d objects and the error %v", len(objects), err)
		}
		for _, object := range objects {
			data := []byte(specJSON(object))
			var spec crds.RDEAgentSpec
			if problems := DecodeJSON(data, &spec); problems != nil || !equality.Semantic.DeepEqual(spec, object.Spec) {
				t.Fatalf("%s came back as %+v: %v", data, spec, problems)
			}
		}
	})
}

func FuzzDecodeJSON(f *testing.F) {
	f.Add([]byte(asJSON("a")))
	f.Add([]byte(`{"spec": {"ttl": 1, "quietBelow": 1e3, "podTemplate": {"spec": {"hostPID": true}}}, "status": [{}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if DecodeJSON(data, new(crds.RDEAgent)) == nil && !json.Valid(data) {
			t.Fatalf("accepted %q", data)
		}
	})
}
