package api_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warren-rde/warren/cmd/warren/cli"
	"github.com/warren-rde/warren/internal/clientconfig"
)

// The CLI is tested against the API from here, where the store can be imported.

func startWithCLI(t *testing.T) *fixture {
	f := start(t)
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "WARREN_") {
			t.Setenv(name, "")
		}
	}
	path := filepath.Join(t.TempDir(), "config")
	f.must(clientconfig.Write(path, clientconfig.Config{Server: f.url, Token: f.admin}))
	t.Setenv("WARREN_CONFIG", path)
	return f
}

// warren returns standard output, which with any error must contain want.
func (f *fixture) warren(stdin, line, want string) string {
	f.Helper()
	var stdout, stderr strings.Builder
	cmd := cli.New()
	cmd.SetArgs(strings.Fields(line))
	cmd.SetIn(strings.NewReader(stdin))
	cmd.SetOut(&stdout)
	cmd.SetErr(&stderr)
	err := cmd.Execute()
	got := stdout.String()
	if err != nil {
		cli.Report(&stderr, err)
		got = stderr.String()
	}
	if !strings.Contains(got, want) || (err != nil) != strings.HasPrefix(want, "error: ") {
		f.Fatalf("warren %s: got\n%s\nwant %q in it", line, got, want)
	}
	return stdout.String()
}

func document(name, owner, more string) string {
	return fmt.Sprintf(`---
apiVersion: frp.byai.io/v1beta1
kind: RDEAgent
metadata: {name: %s}
spec:
  owner: %s
  services: [{name: web, port: 80, protocol: http}]
  %s
`, name, owner, more)
}

func TestApplyIsAllOrNothing(t *testing.T) {
	f := startWithCLI(t)
	f.warren(document("a", "alice", ""), "apply -f -", "rdeagent/a created\n")
	revision := f.revision()

	f.warren(document("b", "alice", "")+document("c", "alice", "tll: 1"), "apply -f -", "error: nothing was applied:\nstdin:16: spec.tll: unknown field")
	f.warren(document("b", "alice", "")+document("a", "bob", ""), "apply -f -", "error: nothing was applied:\nstdin:14: spec.owner: Invalid value: \"bob\": cannot be changed")
	both := document("a", "alice", "ttl: 1d") + document("b", "alice", "")
	f.warren(both, "apply -f - --dry-run", "rdeagent/a configured (dry run)\nrdeagent/b created (dry run)\n")
	if f.revision() != revision {
		t.Error("one of those wrote")
	}

	f.warren(both, "apply -f -", "rdeagent/a configured\nrdeagent/b created\n")
	f.warren("", "delete absent rdeagent/a", `error: RDEAgent "absent" not found in namespace "default"`)
	f.warren("", "get a", `error: RDEAgent "a" not found`)
	f.warren(both, "delete -f - --ignore-not-found", "rdeagent/b deleted\n")
	f.warren("", "get -o json", `"items": []`)
}

func TestDeletingATeamNeverCreatesIt(t *testing.T) {
	f := startWithCLI(t)
	f.warren("", "delete team blue --purge", `error: Team "blue" not found`)
	f.expect(404, "GET", "/subscriptions/blue"+version, "")

	const team = "apiVersion: frp.byai.io/v1beta1\nkind: Team\nmetadata: {name: blue}\nspec:\n  members: [alice]\n  state: "
	f.warren(team+"Asleep", "apply -f -", "error: nothing was applied:\nstdin:6: spec.state: ")
	f.warren(team+"Warned", "apply -f -", "team/blue created")
	f.warren("", "delete team blue --purge --dry-run", "team/blue deleted (dry run)")
	f.warren("", "get team blue", "Warned")
	f.warren("", "delete team blue --purge", "team/blue deleted")
	f.warren("", "get team blue", "Deleted")
}

func TestOutputAppliesUnchanged(t *testing.T) {
	f := startWithCLI(t)
	f.warren(document("a, labels: {tier: 1}, annotations: {note: \"<no> \\U0001F407\\u2028\"}", "1234", `ttl: 3600
  busyAbove: 0.5
  workloadContainer: {image: i, resources: {limits: {memory: 1024Mi}}, args: [], env: [{name: N, value: off}]}
  podTemplate: {spec: {securityContext: {fsGroup: 1000}, volumes: [{name: v, emptyDir: {}}]}, metadata: {annotations: {a: "<&>"}}}
  storage: [{name: home, size: 1.5Gi, mountPath: /home}]`), "apply -n team-a -f -", "created")
	revision := f.revision()
	for _, line := range []string{"get a -n team-a -o yaml", "get a -n team-a -o json", "get -A -o yaml", "get -A -o json"} {
		f.warren(f.warren("", line, "team-a"), "apply -f -", "rdeagent/a unchanged\n")
	}
	if f.revision() != revision {
		t.Error("an unchanged manifest wrote")
	}
}

func TestGetFollowsPages(t *testing.T) {
	f := startWithCLI(t)
	const count = 205
	var manifest strings.Builder
	for i := range count {
		manifest.WriteString(document(fmt.Sprintf("a%03d", i), "alice", ""))
	}
	f.warren(manifest.String()+document("z", "bob", ""), "apply -f -", "and likewise for 201 more")
	if got := strings.Count(f.warren("", "get -o name", "rdeagent/a204\nrdeagent/z\n"), "\n"); got != count+1 {
		t.Errorf("listed %d", got)
	}
	if got := f.warren("", "get -o name --token "+f.warren("", "token user bob", "."), ""); got != "rdeagent/z\n" {
		t.Errorf("bob sees %s", got)
	}
}

func TestTokenCommands(t *testing.T) {
	f := startWithCLI(t)
	f.warren(document("a", "alice", ""), "apply -f -", "created")

	first, second := f.warren("", "token agent a", "wra_"), f.warren("", "token agent rdeagent/a", "wra_")
	if first != strings.Fields(first)[0]+"\n" || f.settled.Load() != f.revision() {
		t.Errorf("printed %q, and settled revision %d of %d", first, f.settled.Load(), f.revision())
	}
	f.warren(first, "token revoke -", "token revoked")
	f.warren("", "token revoke "+first, "error: this is not a token")
	f.warren("", "token revoke --agent a", "all tokens of rdeagent/a revoked")
	f.warren(second, "token revoke -", "error: this is not a token")
	f.warren("", "token revoke alice", `error: "alice" is not a token; for a name, use --agent alice or --user alice`)

	plain, admin := f.warren("", "token user alice --expires 1h", "."), f.warren("", "token user alice --admin", ".")
	f.warren("", "token agent a --token "+plain, "error: only an administrator")
	f.warren("", "token revoke "+plain, "token revoked")
	f.warren("", "get --token "+plain, "error: the token has been revoked")

	t.Setenv("WARREN_TOKEN", admin) // With its newline, as if pasted.
	f.warren("", "token revoke --user alice", "all tokens of user alice revoked")
	f.warren("", "get", "error: the token has been revoked\nThe token came from WARREN_TOKEN. Run \"warren login\", or use a current user token")
}

func TestConfigsTokenGoesOnlyToItsServer(t *testing.T) {
	f := startWithCLI(t)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer other" {
			t.Error("the other server got a token that is not its own")
		}
		fmt.Fprint(w, `{"value": []}`)
	}))
	defer other.Close()

	f.warren("", "get --server "+strings.Replace(f.url, "http://127.0.0.1", "ws://localhost", 1)+"/ws", "")
	f.warren("", "get --server "+other.URL, "error: --server names "+other.URL)
	f.warren("", "get --server nonsense", `error: the server "nonsense" is not a URL`)
	t.Setenv("WARREN_SERVER", other.URL)
	f.warren("", "get", "error: WARREN_SERVER names "+other.URL)
	f.warren("", "get --token other", "")
}

func TestRefusedTokenIsTracedToItsSource(t *testing.T) {
	f := startWithCLI(t)
	f.warren(document("a", "alice", ""), "apply -f -", "created")
	t.Setenv("WARREN_TOKEN", f.warren("", "token agent a", "wra_"))
	f.warren("", "get -o name", "rdeagent/a")
	f.warren("", "__complete describe a", "a\n:4")

	alice := f.warren("", "token user alice", ".")
	f.warren("", "delete a --token "+alice, `error: deleting rdeagent/a: only an administrator can do this, and the token of "alice" is not an administrator's`+"\nThe token came from --token.\n")
	f.warren("", "token revoke --user root", "revoked")
	f.warren("", "get", "error: the token has been revoked\nThe token came from "+os.Getenv("WARREN_CONFIG")+
		`. Run "warren login", or use a current user token (not an agent's); an administrator makes one with "warren token user NAME".`+
		"\nIf warrend wrote that file, restarting warrend")
}

func TestTypedBeatsTheEnvironment(t *testing.T) {
	f := startWithCLI(t)
	f.warren(document("a", "alice", ""), "apply -f -", "created")
	alice, bob := f.warren("", "token user alice", "."), f.warren("", "token user bob", ".")

	t.Setenv("WARREN_USER", "alice")
	f.warren("", "token revoke "+bob, "token revoked")
	f.warren("", "token revoke --agent a", "all tokens of rdeagent/a revoked")
	f.warren("", "get --token "+alice, "alice")

	t.Setenv("WARREN_ALL_NAMESPACES", "true")
	f.warren("", "describe a", "alice")
	f.warren("", "get -n other -o json", `"items": []`)

	t.Setenv("WARREN_FILENAME", "absent.yaml")
	t.Setenv("WARREN_SERVER", "nonsense")
	t.Setenv("WARREN_TOKEN", bob)
	f.warren("", "delete a --config "+os.Getenv("WARREN_CONFIG"), "rdeagent/a deleted\n")
}

func TestDeleteDryRun(t *testing.T) {
	f := startWithCLI(t)
	f.warren(document("a", "alice", ""), "apply -f -", "created")
	t.Setenv("WARREN_DRY_RUN", "true")
	for _, line := range []string{"delete a", "delete a --dry-run", "delete a --dry-run=client --server nonsense"} {
		f.warren("", line, "rdeagent/a deleted (dry run)\n")
	}
	f.warren("", "delete absent", `error: RDEAgent "absent" not found`)
	f.warren("", "delete a --dry-run=none", "rdeagent/a deleted\n")
}
