//go:build e2e

package crds_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/manifest"
	"github.com/warren-rde/warren/test/must"
)

// seeds are valid, and between them have every field of the spec.
var seeds = []string{
	`owner: alice@example.com, alias: a-b, suspended: true, ephemeral: true, ttl: 1d2h30.5m, quietBelow: 4Ki, busyAbove: "1.5e3",
	 serverUrl: "wss://u@a.example:443/ws?b", authSecret: a.b-c, services: [
	   {name: ssh, port: 22, protocol: TCP, externalPort: 1, access: public, sharedWith: [bob]},
	   {name: dns, port: 53, protocol: UDP, externalPort: 1},
	   {name: a-b, port: 80, protocol: HTTP, appProtocol: h2c, rewriteHost: true}]`,
	`owner: a, services: [{name: a, port: 1, protocol: TCP,
	   allowFrom: [192.0.2.255/24, "2001:db8::1/128", "1:2:3:4:5:6:7:8", "::ffff:10.0.0.1"]}]`,
	`owner: a, localTarget: "127.0.0.1:6553", sshPublicKeys: [ssh-ed25519 AAAA], sshUser: dev_1.a-b@c, storage: [
	   {name: a, size: 20Gi, mountPath: /a/b, storageClass: fast, reclaimPolicy: Delete}, {name: b, size: 1, mountPath: /a}]`,
	`owner: a, localTarget: "[::1]:22",
	 workloadContainer: {name: a, image: a, ports: [{containerPort: 22}], resources: {limits: {cpu: 500m}}, livenessProbe: {tcpSocket: {port: 22}}},
	 podTemplate: {metadata: {labels: {a: b}}, spec: {priority: 1, hostPID: true}}`,
	`owner: a, services: [{name: a, protocol: SSH, access: owner}], sleepMode: stop, stopAfter: 3d, autoPorts: 1, workloadContainer: {image: a},
	 build: {context: /a, dockerfile: /a/b, target: a, args: {a: b}, features: {a: b}},
	 setup: {directory: /a, home: /a/b, repo: a, ref: a, dotfiles: a, gitName: a, gitEmail: a, secrets: [a], inspect: true,
	   processes: [{name: a, command: [a]}]}`,
}

// replacements are tried in every place.
var replacements = []any{
	nil, true, false, -1, 0, 1, 0.5, 65535, 65536, 1<<31 - 1, 1 << 31,
	"", " ", "a", "b", "A", "1", "xn", "tcp", "http", "é", text(63), text(64), text(254), text(255),
	[]any{}, []any{"a"}, map[string]any{}, map[string]any{"a": "b"},
}

// typo returns the text with a character or two inserted, replaced or left out.
func typo(random *rand.Rand, text string) string {
	alphabet := []rune("0001259aAdefhms.:/-+%#@[] \t\n\x00é\u00a0" + text)
	runes := []rune(text)
	for range 1 + random.IntN(2) {
		at := random.IntN(len(runes) + 1)
		with := []rune{alphabet[random.IntN(len(alphabet))]}[:min(1, random.IntN(4))]
		runes = slices.Replace(runes, at, min(len(runes), at+random.IntN(2)), with...)
	}
	return string(runes)
}

// mutate calls try with each copy of value that differs from it in one place.
func mutate(random *rand.Rand, value any, path string, try func(mutant any, change string)) {
	for _, replacement := range replacements {
		try(replacement, fmt.Sprintf("%s = %#v", path, replacement))
	}
	switch value := value.(type) {
	case string:
		for range 8 * len(value) {
			mutant := typo(random, value)
			try(mutant, fmt.Sprintf("%s = %q", path, mutant))
		}
	case []any:
		try(append(slices.Clone(value), value[0]), path+" with a repeat")
		for i, item := range value {
			mutate(random, item, fmt.Sprintf("%s[%d]", path, i), func(mutant any, change string) {
				try(slices.Replace(slices.Clone(value), i, i+1, mutant), change)
			})
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			object := maps.Clone(value)
			delete(object, key)
			try(object, path+" without "+key)
			mutate(random, value[key], path+"."+key, func(mutant any, change string) {
				object[key] = mutant
				try(object, change)
			})
		}
	}
}

func (s apiServer) testMutations(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // Every run tries the same.
	var accepted, refused, mistyped int
	for _, seed := range seeds {
		seed = named("studio", strings.Join(strings.Fields(seed), " "))
		if v := s.judge(t, seed); !v.accepted() {
			t.Fatalf("%s%s", seed, v)
		}
		object := decode[map[string]any](t, []byte(seed))
		mutate(random, object["spec"], "spec", func(spec any, change string) {
			object["spec"] = spec
			document := must.Get(json.Marshal(object))(t)
			switch v := s.judge(t, string(document)); {
			case v.accepted():
				accepted++
			case v.refused():
				refused++
			case v.kubernetes != nil && isMistyped(document, change):
				mistyped++
			default:
				t.Errorf("%.200s%s", change, v)
			}
		})
	}
	t.Logf("both accept %d and refuse %d; %d have a value of another type, which only warren reads", accepted, refused, mistyped)
}

// isMistyped reports whether the document is among the known differences.
func isMistyped(document []byte, change string) bool {
	return manifest.DecodeJSON(document, new(crds.RDEAgent)) != nil || strings.HasSuffix(change, ".size = 0.5")
}

// A field that no seed has could have a rule in Go and none in the CRD.
func TestSeedsHaveEveryField(t *testing.T) {
	for _, of := range []any{crds.RDEAgentSpec{}, crds.Service{}, crds.Storage{}} {
		for field := range reflect.TypeOf(of).Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); !strings.Contains(strings.Join(seeds, " "), name+": ") {
				t.Errorf("no seed has %s", name)
			}
		}
	}
}
