package overview

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/fleet"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/usertoken"
)

// A directory serves the list of workloads from a Fleet.
type directory struct {
	*provider.Provider
	fleet *fleet.Fleet
}

func newDirectory() directory {
	settings := fleet.Settings{}
	d := directory{fleet: fleet.New(settings)}
	d.Provider = provider.New(provider.Config{Namespace: restapi.Provider})
	d.Mount((&API{Entries: d.fleet.Entries, Settings: settings}).Routes())
	return d
}

func (d directory) add(owner, name string, services ...crds.Service) {
	agent := &crds.RDEAgent{Spec: crds.RDEAgentSpec{Owner: owner, Alias: name, Services: services}}
	agent.Namespace, agent.Name = "default", restapi.WorkspaceAgentName(owner, name)
	agent.UID, agent.Annotations = types.UID(agent.Name), map[string]string{restapi.OriginAnnotation: `{"team": "default", "template": "go"}`}
	status := crds.RDEAgentStatus{Phase: crds.PhaseReady}
	for _, s := range services {
		status.Services = append(status.Services, crds.ServiceStatus{Name: s.Name, URL: "http://" + agent.Host(s.Name, "localhost")})
	}
	d.fleet.Apply(store.RDEAgentChange{Key: agent.Name, Agent: agent}, store.StatusChange{UID: agent.UID, Status: status})
}

// get asks as a user. root is an administrator, and dave is in the group design.
func (d directory) get(user, url string) (page restapi.WorkloadList, err error) {
	caller := &usertoken.Claims{User: user, Admin: user == "root"}
	if user == "dave" {
		caller.Groups = []string{"design"}
	}
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, url, nil)
	d.Serve(w, r, provider.Call{User: caller.User, Admin: caller.Admin, Claims: caller})
	if w.Code != http.StatusOK {
		return page, errors.New(w.Body.String())
	}
	return page, json.Unmarshal(w.Body.Bytes(), &page)
}

const workloadsURL = restapi.WorkloadsPath + "?api-version=" + restapi.Version + "&"

func web(name string, access crds.Access, sharedWith ...string) crds.Service {
	return crds.Service{Name: name, Port: 80, Protocol: crds.ProtocolHTTP, Access: access, SharedWith: sharedWith}
}

func TestWhoSeesWhichWorkloads(t *testing.T) {
	d := newDirectory()
	d.add("alice", "studio", web("ide", ""), web("app", "", "bob", "group:design"))
	d.add("alice", "blog", web("ide", ""), web("site", crds.AccessAuthenticated))
	d.add("alice", "vault", web("ide", ""))
	d.add("bob", "studio", crds.Service{Name: "ssh", Port: 22, Protocol: crds.ProtocolTCP})

	for _, c := range []struct{ user, query, want string }{
		{"alice", "", "alice.blog[ide site] alice.studio[ide app] alice.vault[ide]"},
		{"bob", "", "bob.studio[ssh] alice.studio[app]"},
		{"dave", "", "alice.studio[app]"},
		{"carol", "", ""},
		{"root", "", ""},
		{"bob", "name=Studio", "bob.studio[ssh] alice.studio[app]"},
		{"bob", "name=alice.studio", "alice.studio[app]"},
		{"bob", "name=ws-alice-studio", "alice.studio[app]"},
		{"bob", "name=stud", ""},
		{"carol", "name=studio", "bob.studio[ssh]"},
		{"carol", "name=blog", "alice.blog[site]"},
		{"carol", "name=alice.vault", ""},
		{"carol", "search=alice", ""},
		{"root", "name=vault", "alice.vault[ide]"},
		{"root", "all=true&search=STUD+ready", "alice.studio[ide app] bob.studio[ssh]"},
		{"root", "all=true&search=sleeping", ""},
	} {
		page, err := d.get(c.user, workloadsURL+c.query)
		var got []string
		for _, w := range page.Value {
			var names []string
			told := w.Message + w.Team + w.Template
			for _, s := range w.Services {
				names, told = append(names, s.Name), told+strings.Join(s.SharedWith, "")
			}
			got = append(got, fmt.Sprint(w.OwnerSlug, ".", w.Name, names))
			if manages := w.Owner == c.user || c.user == "root"; manages != (told != "") || w.Mine != (w.Owner == c.user) {
				t.Errorf("%s is told %+v", c.user, w)
			}
		}
		if err != nil || strings.Join(got, " ") != c.want || page.Total != len(got) {
			t.Errorf("%s with %q: %v of %d, %v; want %s", c.user, c.query, got, page.Total, err, c.want)
		}
	}
}

func TestOverviewRefusals(t *testing.T) {
	const query = "?api-version=" + restapi.Version
	for _, c := range []struct{ user, url, want string }{
		{"alice", workloadsURL + "all=true", "administrator"},
		{"alice", restapi.InstallationPath + query, "administrator"},
		{"alice", "/subscriptions/default/providers/Warren.Core/services" + query, "administrator"},
		{"root", "/subscriptions/default/providers/Warren.Core/services" + query, "node.enabled"},
		{"root", workloadsURL + "all=yes", "true or false"},
		{"root", workloadsURL + "name=", "OWNER.NAME"},
		{"root", workloadsURL + "$top=0", "$top"},
		{"root", workloadsURL + "$skipToken=eA", "$skipToken"},
		{"root", workloadsURL + "search=" + strings.Repeat("x", maxSearch+1), "at most 256"},
	} {
		if _, err := newDirectory().get(c.user, c.url); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s at %.90s: %v, want %q", c.user, c.url, err, c.want)
		}
	}
}

func TestWorkloadPagesKeepTheirQuery(t *testing.T) {
	d := newDirectory()
	for _, name := range []string{"box1", "box2", "box3", "box4", "box5", "other"} {
		d.add("alice@example.com", name)
	}
	var got []string
	for url := workloadsURL + "all=true&search=box&$top=2"; url != ""; {
		page, err := d.get("root", url)
		if err != nil || page.Total != 5 || page.Phases[crds.PhaseReady] != 5 || len(page.Value) > 2 {
			t.Fatalf("%s: %+v, %v", url, page, err)
		}
		for _, w := range page.Value {
			got = append(got, w.Name)
		}
		url = page.NextLink
	}
	if want := "box1 box2 box3 box4 box5"; strings.Join(got, " ") != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func BenchmarkWorkloads(b *testing.B) {
	d := newDirectory()
	for i := range 10_000 {
		d.add(fmt.Sprint("user", i/5), fmt.Sprint("box", i), web("ssh", ""), web("files", ""), web("ide", "", fmt.Sprint("user", i/7)))
	}
	for _, c := range []struct{ name, user, query string }{
		{"own", "user7", ""}, {"all", "root", "all=true&$top=50"}, {"search", "root", "all=true&$top=50&search=box77"},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				if page, err := d.get(c.user, workloadsURL+c.query); err != nil || len(page.Value) == 0 {
					b.Fatal(page, err)
				}
			}
		})
	}
}
