package api_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/controlplane/api"
	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/controlplane/runtime"
	etcdstore "github.com/warren-rde/warren/controlplane/store/etcd"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/test/etcdtest"
)

const (
	version   = "?api-version=2026-12-01"
	all       = "/subscriptions/default/providers/Warren.Core/rdeAgents"
	actions   = "/providers/Warren.Core/"
	studio    = "/subscriptions/default/resourceGroups/team-a/providers/Warren.Core/rdeAgents/studio"
	studioURL = studio + version
)

// fixture is the API on a real etcd.
type fixture struct {
	*testing.T
	url       string
	etcd      *clientv3.Client
	authority *identity.Authority
	admin     string
	// settled is the revision of the last call of Settle.
	settled atomic.Int64
}

func start(t *testing.T) *fixture {
	f := &fixture{T: t, etcd: etcdtest.New(t)}
	s, err := etcdstore.Open(t.Context(), f.etcd)
	f.must(err)
	f.authority, err = identity.Load(t.Context(), s)
	f.must(err)
	handler := api.New(api.Config{
		Runtime: runtime.External{}, AgentCommand: func(token string) string { return token },
		Store: s, Records: etcdstore.NewRecords(f.etcd, restapi.Provider), Authority: f.authority, Log: slog.New(slog.DiscardHandler),
		Settle: func(_ context.Context, revision int64) { f.settled.Store(revision) },
	})
	var running sync.WaitGroup
	running.Go(func() { handler.Run(t.Context()) })
	t.Cleanup(running.Wait)
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	f.url, f.admin = server.URL, f.token("root", true, time.Hour)
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) token(user string, admin bool, lifetime time.Duration) string {
	token, _, err := f.authority.IssueUserToken(f.Context(), user, admin, lifetime)
	f.must(err)
	return token
}

func (f *fixture) revision() int64 {
	response, err := f.etcd.Get(f.Context(), "/")
	f.must(err)
	return response.Header.Revision
}

// reply has room for every kind of body.
type reply struct {
	status int
	header http.Header
	text   string
	restapi.RDEAgent
	restapi.Page[restapi.RDEAgent]
	restapi.Token
	Error restapi.Error `json:"error"`
}

// send makes a request as an administrator, unless header says otherwise.
func (f *fixture) send(method, path, body string, header ...string) (r reply, err error) {
	// MultiReader hides the length, so that the server has to count.
	request, err := http.NewRequestWithContext(f.Context(), method, f.url+path, io.MultiReader(strings.NewReader(body)))
	if err != nil {
		return r, err
	}
	request.Header.Set("Authorization", "Bearer "+f.admin)
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return r, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	r.status, r.header, r.text = response.StatusCode, response.Header, string(data)
	if err == nil && len(data) > 0 && response.Header.Get("Content-Type") == "application/json" {
		err = json.Unmarshal(data, &r)
	}
	return r, err
}

func (f *fixture) expect(status int, method, path, body string, header ...string) reply {
	f.Helper()
	r, err := f.send(method, path, body, header...)
	f.must(err)
	if r.status != status || (status >= 400 && method != "HEAD" && (r.Error.Code == "" || r.Error.Message == "")) {
		f.Fatalf("%s %s %.200s: got %d %s, want %d", method, path, body, r.status, r.text, status)
	}
	return r
}

func as(token string) []string { return []string{"Authorization", "Bearer " + token} }

func resource(owner string, port int) string {
	return fmt.Sprintf(`{"properties": {"spec": {"owner": %q, "services": [{"name": "ssh", "port": %d, "protocol": "tcp"}]}}}`, owner, port)
}

func TestLifeCycle(t *testing.T) {
	f := start(t)
	f.expect(404, "GET", studioURL, "")
	f.expect(412, "PUT", studioURL, resource("alice", 22), "If-Match", "*")
	f.expect(204, "DELETE", studioURL, "", "If-Match", `"1"`)

	created := f.expect(201, "PUT", strings.ToUpper(studio)+version, resource("alice", 22), "If-None-Match", "*")
	if p := created.Properties; created.ID != studio || created.Type != "Warren.Core/rdeAgents" || created.ETag == "" ||
		created.ETag != created.header.Get("ETag") || p.Spec.Services[0].Protocol != "TCP" || p.ProvisioningState != "Succeeded" {
		t.Errorf("created %s", created.text)
	}
	revision := f.revision()
	if f.settled.Load() != revision {
		t.Errorf("settled revision %d, not %d", f.settled.Load(), revision)
	}

	if same := f.expect(200, "PUT", studioURL, created.text); same.header.Get("Warren-Change") != "unchanged" || same.ETag != created.ETag {
		t.Errorf("putting back what was read: %v", same.header)
	}
	if dry := f.expect(200, "PUT", studioURL+"&dryRun=true", resource("alice", 23)); dry.header.Get("Warren-Change") != "configured" {
		t.Errorf("a dry run: %v", dry.header)
	}
	f.expect(201, "PUT", studio+"2"+version+"&DRYRUN=true", resource("alice", 22))
	f.expect(200, "DELETE", studioURL+"&dryRun=true", "")
	f.expect(412, "PUT", studioURL, resource("alice", 23), "If-None-Match", "*")
	f.expect(412, "PUT", studioURL, resource("alice", 23), "If-Match", "W/"+created.ETag)
	if r := f.expect(400, "PUT", studioURL, resource("bob", 22)); r.Error.Target != "properties.spec.owner" {
		t.Errorf("a new owner: %s", r.text)
	}
	if f.revision() != revision {
		t.Error("one of those wrote")
	}

	updated := f.expect(200, "PUT", studioURL, resource("alice", 23), "If-Match", `"0", `+created.ETag)
	if got := f.expect(200, "GET", studioURL, ""); got.text != updated.text || got.Properties.Metadata.Generation != 2 || got.Properties.Spec.Services[0].Port != 23 {
		t.Errorf("put %s, got %s", updated.text, got.text)
	}
	f.expect(412, "DELETE", studioURL, "", "If-Match", created.ETag)
	f.expect(200, "DELETE", studioURL, "", "If-Match", updated.ETag)
	f.expect(404, "GET", studioURL, "")
	if f.settled.Load() != f.revision() {
		t.Error("the delete was not settled")
	}
}

func TestConcurrentWriters(t *testing.T) {
	f := start(t)
	race := func(port int, header ...string) map[int]int {
		var mu sync.Mutex
		var wg sync.WaitGroup
		statuses := map[int]int{}
		for i := range 8 {
			wg.Go(func() {
				r, _ := f.send("PUT", studioURL, resource("alice", port+i), header...) // A failure counts as status 0.
				mu.Lock()
				defer mu.Unlock()
				statuses[r.status]++
			})
		}
		wg.Wait()
		return statuses
	}
	if got := race(100); got[201] != 1 || got[200] != 7 {
		t.Errorf("without conditions: %v", got)
	}
	if got := race(200, "If-Match", f.expect(200, "GET", studioURL, "").ETag); got[200] != 1 || got[412] != 7 {
		t.Errorf("with one ETag: %v", got)
	}
}

func TestBadInput(t *testing.T) {
	f := start(t)
	revision := f.revision()
	good := resource("alice", 22)
	changed := func(from, to string) string { return strings.Replace(good, from, to, 1) }
	for _, c := range []struct {
		status                     int
		method, path, body, target string
	}{
		{404, "GET", "/metrics", "", ""},
		{404, "POST", studio + "/explode" + version, "", ""},
		{405, "POST", studioURL, good, ""},
		{404, "PATCH", studioURL, good, ""},
		{400, "GET", studio, "", "api-version"},
		{400, "GET", studio + "?api-version=2020-01-01", "", "api-version"},
		{404, "GET", strings.Replace(all, "default", "other", 1) + version, "", "team"},
		{400, "PUT", studio + "%2Fx" + version, good, "name"},
		{400, "PUT", strings.Replace(studioURL, "team-a", "", 1), good, "namespace"},
		{400, "PUT", studioURL + "&dry-run=true", good, "dry-run"},
		{400, "PUT", studioURL + "&dryRun", good, "dryRun"},
		{400, "PUT", studioURL + "&dryRun=true&dryRun=false", good, "dryRun"},
		{400, "GET", all + version + "&$top=0", "", "$top"},
		{400, "GET", all + version + "&$skipToken=AAAA", "", "$skipToken"},
		{400, "PUT", studioURL, "", "properties.spec.owner"},
		{400, "PUT", studioURL, "null", ""},
		{400, "PUT", studioURL, "properties: {}", ""},
		{400, "PUT", studioURL, good + good, ""},
		{400, "PUT", studioURL, good + "}", ""},
		{400, "PUT", studioURL, changed("alice", "\xff"), ""},
		{400, "PUT", studioURL, strings.Repeat("[", 100000), ""},
		{400, "PUT", studioURL, changed("22", `"22"`), "properties.spec.services[0].port"},
		{400, "PUT", studioURL, changed("22", "1.5"), "properties.spec.services[0].port"},
		{400, "PUT", studioURL, changed("22", "65536"), "properties.spec.services[0].port"},
		{400, "PUT", studioURL, changed(`"owner"`, `"Owner"`), "properties.spec.Owner"},
		{400, "PUT", studioURL, changed(`"owner"`, `"owner": "bob", "owner"`), "properties.spec.owner"},
		{400, "PUT", studioURL, changed(`"owner"`, `"busyAbove": "lots", "owner"`), "properties.spec.busyAbove"},
		{400, "PUT", studioURL, changed(`"spec"`, `"metadata": {"name": "other"}, "spec"`), "properties.metadata.name"},
		// It fits in a request, but is six times as large once it is encoded.
		{400, "PUT", studioURL, changed(`"owner"`, `"workloadContainer": {"image": "`+strings.Repeat("<", 500_000)+`"}, "owner"`), "properties.spec"},
		{413, "PUT", studioURL, good + strings.Repeat(" ", 1<<20), ""},
		{404, "POST", studio + "/createToken" + version, "", ""},
		{400, "POST", studio + "/revokeTokens" + version, `{"token": "only this one"}`, "token"},
		{400, "POST", actions + "createUserToken" + version, `{"user": "a\u001b"}`, "user"},
		{400, "POST", actions + "createUserToken" + version, `{"user": "a", "admin": "yes"}`, "admin"},
		{400, "POST", actions + "createUserToken" + version, `{"user": "a", "lifetimeSeconds": 9223372036854775807}`, "lifetimeSeconds"},
		{400, "POST", actions + "revokeUserTokens" + version, `{}`, "user"},
		{404, "POST", actions + "revokeToken" + version, `{"token": "wra_00"}`, "token"},
	} {
		if r := f.expect(c.status, c.method, c.path, c.body); r.Error.Target != c.target {
			t.Errorf("%s %s %.100s: got %s, want the target %q", c.method, c.path, c.body, r.text, c.target)
		}
	}
	if f.revision() != revision {
		t.Error("a refused request wrote")
	}
}

func TestWhoMayDoWhat(t *testing.T) {
	f := start(t)
	f.expect(201, "PUT", studioURL, resource("alice", 22))
	agent := f.expect(200, "POST", studio+"/createToken"+version, "").Token.Token
	alice, bob := f.token("alice", false, time.Hour), f.token("bob", false, time.Hour)

	if r := f.expect(200, "GET", "/", "", "Authorization", ""); strings.Count(r.text, "\n") != 1 || !strings.Contains(r.text, "warren get") {
		t.Errorf("the front page: %q", r.text)
	}
	for _, token := range []string{"", "nonsense", agent, f.token("root", true, -time.Hour)} {
		if r := f.expect(401, "GET", studioURL, "", as(token)...); r.header.Get("WWW-Authenticate") == "" {
			t.Error("a 401 has no challenge")
		}
	}
	f.expect(200, "GET", studioURL, "", as(alice)...)
	f.expect(404, "GET", studioURL, "", as(bob)...)
	f.expect(403, "PUT", studioURL+"&dryRun=true", resource("alice", 23), as(alice)...)
	f.expect(403, "DELETE", studioURL, "", as(alice)...)
	for _, path := range []string{studio + "/createToken", studio + "/revokeTokens", actions + "createUserToken", actions + "revokeToken", actions + "revokeUserTokens"} {
		f.expect(403, "POST", path+version, "", as(alice)...)
	}

	made := f.expect(200, "POST", actions+"createUserToken"+version, `{"user": "alice"}`)
	if days := time.Until(made.Expires).Hours() / 24; days < 29 || days > 30 {
		t.Errorf("a token lasts %.1f days by default", days)
	}
}

func TestPaging(t *testing.T) {
	f := start(t)
	for name, owner := range map[string]string{"a/1": "alice", "a/2": "bob", "a/3": "bob", "a-b/1": "alice", "b/1": "alice", "b/2": "bob"} {
		namespace, name, _ := strings.Cut(name, "/")
		f.expect(201, "PUT", strings.NewReplacer("team-a", namespace, "studio", name).Replace(studioURL), resource(owner, 22))
	}
	for _, c := range []struct{ token, path, want string }{
		{f.admin, all, "a-b/1 a/1 | a/2 a/3 | b/1 b/2"},
		{f.admin, strings.NewReplacer("team-a", "a", "/studio", "").Replace(studio), "a/1 a/2 | a/3"},
		{f.token("alice", false, time.Hour), all, "a-b/1 a/1 | b/1"},
		{f.token("carol", false, time.Hour), all, ""},
	} {
		var pages []string
		for next := c.path + version + "&$top=2"; next != ""; {
			page := f.expect(200, "GET", next, "", as(c.token)...)
			var names []string
			for _, item := range page.Value {
				names = append(names, item.Properties.Metadata.Namespace+"/"+item.Name)
			}
			pages, next = append(pages, strings.Join(names, " ")), strings.TrimPrefix(page.NextLink, f.url)
		}
		if got := strings.Join(pages, " | "); got != c.want {
			t.Errorf("%s: got %q, want %q", c.path, got, c.want)
		}
	}
	if link := f.expect(200, "GET", all+version+"&$top=1", "", "X-Forwarded-Proto", "https").NextLink; !strings.HasPrefix(link, "https://") {
		t.Errorf("behind a gateway's HTTPS port the link is %s", link)
	}
}
