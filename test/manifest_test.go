package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// document returns YAML for an RDEAgent. No agent ever runs for these, so their
// ports are never dialled.
func document(name, spec string) string {
	return "apiVersion: frp.byai.io/v1beta1\nkind: RDEAgent\nmetadata:\n  name: " + name + "\nspec:\n  owner: alice\n" + spec
}

const oneService = "  services:\n    - {name: web, port: 3000, protocol: HTTP}\n"

// names returns the RDEAgents of a namespace.
func (in *install) names(namespace string) string {
	in.t.Helper()
	var names []string
	for line := range strings.Lines(in.warren("get", "-n", namespace, "-o", "name")) {
		names = append(names, filepath.Base(strings.TrimSpace(line)))
	}
	return strings.Join(names, " ")
}

func TestManifestsAsPeopleWriteThem(t *testing.T) {
	t.Parallel()
	in := up(t)
	a, b := document("a", oneService), document("b", oneService)
	jsonA, jsonB := rig.Manifest("a", "alice", privateHTTP("web", 3000)), rig.Manifest("b", "alice", privateHTTP("web", 3000))
	for name, content := range map[string]string{
		"documents": a + "---\n" + b,
		"empty":     "---\n---\n# nothing\n---\n" + a + "---\n\n---\n" + b + "---\n",
		"comments":  "# first\n" + strings.ReplaceAll(a+"---\n"+b, "\n", " # why\n"),
		"windows":   "\ufeff" + strings.ReplaceAll(a+"---\n"+b, "\n", "\r\n"),
		"json":      jsonA + "\n" + jsonB,
		"list":      `{"apiVersion": "v1", "kind": "List", "items": [` + jsonA + "," + jsonB + "]}",
		"anchors": `apiVersion: v1
kind: List
items:
  - &first
    apiVersion: frp.byai.io/v1beta1
    kind: RDEAgent
    metadata: {name: a}
    spec: {owner: alice, services: [{name: web, port: 3000, protocol: HTTP}]}
  - {<<: *first, metadata: {name: b}}
`,
	} {
		in.run(name, func(t *testing.T, in *install) {
			in.warren("apply", "-n", name, "-f", writeFile(t, in.rig, "manifest", content))
			rigtest.Expect(t, "what was applied", in.names(name), "a b")
		})
	}

	in.run("directory", func(t *testing.T, in *install) {
		dir := filepath.Dir(writeFile(t, in.rig, "a.yaml", a))
		for name, content := range map[string]string{"b.json": jsonB, "c.yml": document("c", oneService), "README.md": "# Not: a: manifest"} {
			must.Do(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		}
		in.warren("apply", "-n", "directory", "-f", dir)
		rigtest.Expect(t, "what was applied", in.names("directory"), "a b c")
	})

	in.run("values", func(t *testing.T, in *install) {
		must.Do(t, in.cli.Apply(strings.Join([]string{
			document("seconds", "  ttl: 3600\n  services:\n    - {name: ssh, port: 22, protocol: tcp}\n"),
			document("days", "  ttl: 1d\n"+oneService),
			document("older", "  localTarget: localhost:2222\n"),
		}, "---\n")))
		for name, service := range map[string]string{"seconds": "ssh", "older": "default"} {
			_, err := in.cli.Wait(name, func(a rig.RDEAgent) bool { return a.Service(service).Port != 0 })
			must.Do(t, err)
		}
		for name, ttl := range map[string]string{"seconds": "3600", "days": "1d"} {
			got, err := in.cli.Get(name)
			must.Do(t, err)
			rigtest.Expect(t, "ttl", fmt.Sprint(got.Spec.TTL), ttl)
		}

		for _, get := range [][]string{{"get", "seconds", "-o", "yaml"}, {"get", "-o", "yaml"}, {"get", "-o", "json"}} {
			out := in.warren("apply", "-f", writeFile(t, in.rig, "saved", in.warren(get...)))
			if !strings.Contains(out, "unchanged") || strings.Contains(out, "configured") {
				t.Errorf("applying the output of %q changed something:\n%s", get, out)
			}
		}
	})
}

func TestBadManifestIsRefusedWhole(t *testing.T) {
	t.Parallel()
	in := up(t)
	must.Do(t, in.cli.Apply(document("existing", oneService)))
	services := func(items ...string) string { return document("bad", "  services: ["+strings.Join(items, ", ")+"]\n") }
	var many []string
	for i := range 65 {
		many = append(many, fmt.Sprintf("{name: s%d, port: 80, protocol: HTTP}", i))
	}

	for name, c := range map[string]struct {
		content string
		says    []string
	}{
		"misspelt":  {services("{name: web, port: 80, protocol: HTTP, acess: public}"), []string{"spec.services[0].acess", "unknown"}},
		"duplicate": {services(many[0], many[0]), []string{"spec.services[1].name", "duplicate"}},
		"range":     {services("{name: web, port: 65536, protocol: HTTP}"), []string{"spec.services[0].port", "65535"}},
		"protocol":  {services("{name: web, port: 80, protocol: SCTP}"), []string{"spec.services[0].protocol", "TCP"}},
		"cidr":      {services("{name: web, port: 80, protocol: HTTP, allowFrom: [office]}"), []string{"allowFrom[0]", "CIDR"}},
		"many":      {services(many...), []string{"spec.services", "64"}},
		"huge":      {strings.Repeat("# padding\n", 1<<20), []string{"MiB"}},
		"kind":      {"apiVersion: v1\nkind: Pod\nmetadata: {name: bad}\n", []string{"kind", "RDEAgent"}},
		"syntax":    {"spec: {owner: [\n", nil},
		// Only the server can tell.
		"owner": {strings.Replace(document("existing", oneService), "alice", "bob", 1), []string{"spec.owner", "cannot be changed"}},
	} {
		in.run(name, func(t *testing.T, in *install) {
			good := writeFile(t, in.rig, "good.yaml", document("first", oneService))
			bad := writeFile(t, in.rig, "bad.yaml", document("second", oneService)+"---\n"+c.content)
			refused(t, in.rig, in.cli.Command("apply", "-f", good, "-f", bad), append(c.says, bad)...)
			rigtest.Expect(t, "what exists", in.names("default"), "existing")
		})
	}
}

func TestShellCompletion(t *testing.T) {
	t.Parallel()
	in := up(t)
	w := in.declare(echoService(t))
	mentions(t, in.warren("completion", "bash"), "__complete")
	mentions(t, in.warren("__complete", "describe", ""), w.name)
}
