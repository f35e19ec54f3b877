package fleet

import (
	"encoding/json"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/fleet/access"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/routing"
)

func settings() Settings {
	return Settings{
		Domain: "localhost", HTTPPort: 8080, HTTPSPort: 8443, FirstPort: 2000, LastPort: 2002,
		PublicURL: &url.URL{Scheme: "http", Host: "localhost:8080"}, Access: access.Defaults{TCP: crds.AccessPublic},
	}
}

// A world feeds a Fleet the changes that a mirror would, as a leader's writes
// take effect, and keeps the routing model that a gateway would have.
type world struct {
	t       *testing.T
	fleet   *Fleet
	planner *Planner
	now     time.Time
	// busy has the ports that other programs hold.
	busy map[uint16]bool

	revision int64
	agents   map[string]store.RDEAgentChange
	statuses map[types.UID]crds.RDEAgentStatus
	routed   map[string]*routing.Workload
}

func newWorld(t *testing.T, s Settings) *world {
	w := &world{
		t: t, now: time.Unix(1e9, 0), busy: map[uint16]bool{},
		agents: map[string]store.RDEAgentChange{}, statuses: map[types.UID]crds.RDEAgentStatus{},
	}
	w.restart(s)
	return w
}

// restart begins again from the stored RDEAgents and statuses, in random order.
func (w *world) restart(s Settings) {
	w.fleet, w.routed = New(s), map[string]*routing.Workload{}
	var changes []store.Change
	for uid, status := range w.statuses {
		changes = append(changes, store.StatusChange{UID: uid, Status: status})
	}
	for _, agent := range w.agents {
		changes = append(changes, agent)
	}
	w.apply(changes...)
	w.planner = w.fleet.StartPlanning(func(port uint16, _ bool) bool { return !w.busy[port] })
}

func (w *world) apply(changes ...store.Change) {
	w.fleet.Apply(changes...)
	changed := w.fleet.TakeWorkloads()
	for id, routed := range changed {
		setOrDelete(w.routed, id, routed)
	}
}

// put takes a key that is a name, or a namespace and a name.
func (w *world) put(key string, services ...crds.Service) {
	w.putSpec(key, crds.RDEAgentSpec{Owner: "alice", Services: services})
}

func (w *world) putSpec(key string, spec crds.RDEAgentSpec) {
	w.revision++
	namespace, name, ok := strings.Cut(key, "/")
	if !ok {
		namespace, name = "default", key
	}
	uid, _ := json.Marshal(w.revision)
	agent := &crds.RDEAgent{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(uid), Generation: 1}, Spec: spec}
	change := store.RDEAgentChange{Key: key, Agent: agent, Created: w.revision, Modified: w.revision}
	if old, ok := w.agents[key]; ok {
		agent.UID, agent.Generation, change.Created = old.Agent.UID, old.Agent.Generation+1, old.Created
	}
	w.agents[key] = change
	w.apply(change)
}

func (w *world) remove(key string) {
	if old, ok := w.agents[key]; ok {
		delete(w.agents, key)
		delete(w.statuses, old.Agent.UID)
		w.apply(store.RDEAgentChange{Key: key}, store.StatusChange{UID: old.Agent.UID})
	}
}

// connect returns the change, for the test to vary and apply again.
func (w *world) connect(key, id, host string) store.SessionChange {
	w.revision++
	change := store.SessionChange{GatewayID: "g", ID: id, Created: w.revision, Session: &store.Session{
		WorkloadUID: w.agents[key].Agent.UID, MeshAddress: netip.MustParseAddrPort("127.0.0.2:15443"),
		AgentID: "agent-on-" + host, Agent: crds.AgentStatus{Host: host},
	}}
	w.apply(change)
	return change
}

func (w *world) disconnect(id string) { w.apply(store.SessionChange{GatewayID: "g", ID: id}) }

// write stores statuses through JSON, skipping those whose RDEAgent is gone.
func (w *world) write(writes []store.StatusWrite) {
	var changes []store.Change
	for _, write := range writes {
		if w.fleet.byUID[write.Agent.UID] == nil || w.fleet.byUID[write.Agent.UID].agent == nil {
			continue
		}
		change := store.StatusChange{UID: write.Agent.UID}
		encoded, _ := json.Marshal(write.Status)
		if err := json.Unmarshal(encoded, &change.Status); err != nil {
			w.t.Fatal(err)
		}
		w.statuses[change.UID] = change.Status
		changes = append(changes, change)
	}
	w.apply(changes...)
}

// settle plans until nothing is left, and returns the number of writes.
func (w *world) settle() (n int) {
	for range 1000 {
		writes := w.planner.Next(w.now)
		w.write(writes)
		n += len(writes)
		if w.planner.Idle() {
			return n
		}
	}
	w.t.Fatal("the statuses keep changing")
	return n
}

func (w *world) status(key string) crds.RDEAgentStatus {
	w.settle()
	return w.statuses[w.agents[key].Agent.UID]
}

func (w *world) port(key, service string) uint16 { return storedPorts(w.status(key))[service] }

// want checks a condition's "Status/Reason", which is "/" if it is absent.
func (w *world) want(key, kind, state string, mentions ...string) {
	w.t.Helper()
	c := (&workload{status: w.status(key)}).storedCondition(kind)
	if got := string(c.Status) + "/" + c.Reason; got != state {
		w.t.Errorf("%s: %s is %s (%s), want %s", key, kind, got, c.Message, state)
	}
	for _, text := range mentions {
		if !strings.Contains(c.Message, text) {
			w.t.Errorf("%s: %s says %q, which lacks %q", key, kind, c.Message, text)
		}
	}
}

func (w *world) wantPhase(key string, phase crds.Phase) {
	w.t.Helper()
	if got := w.status(key).Phase; got != phase {
		w.t.Errorf("%s is %s, want %s", key, got, phase)
	}
}

func tcp(name string, externalPort int32) crds.Service {
	return crds.Service{Name: name, Port: 22, Protocol: crds.ProtocolTCP, ExternalPort: externalPort}
}

func web(name string) crds.Service {
	return crds.Service{Name: name, Port: 3000, Protocol: crds.ProtocolHTTP}
}
