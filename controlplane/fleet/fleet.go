// Package fleet decides, from the stored state alone, which RDEAgent has which identity and ports,
// what is routed where, and what each RDEAgent's status is. It does no I/O and is not safe for
// concurrent use. The work for a change does not depend on how many RDEAgents there are.
package fleet

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/fleet/access"
	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

// Settings are the same on all replicas.
type Settings struct {
	Domain string
	// HTTPPort and HTTPSPort are zero when switched off.
	HTTPPort, HTTPSPort uint16
	// HTTPOnLoopback keeps HTTPPort on loopback.
	HTTPOnLoopback bool
	// FirstPort and LastPort bound the TCP ports that are allocated.
	FirstPort, LastPort uint16
	// ReservedPorts are the gateways' other ports, which no service can have.
	ReservedPorts []uint16
	PublicURL     *url.URL
	// TCPHost, if set, is the host in TCP services' addresses.
	TCPHost string
	Access  access.Defaults
	// Kubernetes says that RDEAgents are Kubernetes objects: kubectl shows their status, and authSecret applies.
	Kubernetes bool
	// Traits is the runtime's method of that name. By default people run every agent.
	Traits func(*crds.RDEAgent) runtime.Traits
	// ACME says that each host in an HTTPS URL gets a certificate from an ACME CA.
	ACME bool
	// WakeTimeout is how long a connection may wait for a wake.
	WakeTimeout time.Duration
	SleepDryRun bool
}

// A Fleet is a copy of the stored state, with indexes.
type Fleet struct {
	settings Settings

	byUID       map[types.UID]*workload
	byKey       map[string]*workload
	byToken     map[string]*workload // by SHA-256
	sessions    map[sessionKey]*session
	gateways    map[string]*store.Gateway
	revoked     map[string]bool
	generations map[string]int64

	identities index[string]
	// holders indexes the ports in stored statuses, and requesters the externalPorts in specs.
	holders, requesters index[uint16]
	// lagging has the revisions of the specs that no status describes yet.
	lagging map[int64]bool
	asleep  map[types.UID]bool

	// What has changed since the routing model was last taken.
	staleIdentities queue[string]
	staleSite       bool
	exactHosts      exactHosts

	// staleUsage has the workloads whose use may have changed. markCount counts the changes that were
	// noted.
	staleUsage queue[*workload]
	markCount  uint64

	// These are nil on a replica that does not lead.
	planner        *Planner
	scaling        *workloads.Planner
	runtimeChanged func(types.NamespacedName)
}

// A workload is all that is stored under one UID. Its parts come and go in any
// order, and agent is nil while the RDEAgent itself is not there.
type workload struct {
	uid      types.UID
	status   crds.RDEAgentStatus
	revision int64 // As in store.StatusChange.
	tokens   []store.AgentToken
	sessions []*session // Newest first.
	scale    store.ScaleChange
	request  store.PowerRequestChange

	agent             *crds.RDEAgent
	created, modified int64
	identity          string
	traits            runtime.Traits
	services          []crds.Service // with the server's default access
	// invalid says what is wrong with the spec. There are no services then.
	invalid error

	// marks are the latest changes of use, and markCount is the Fleet's count after the last of them.
	marks     []restapi.UsageChange
	markCount uint64
}

type sessionKey struct{ gatewayID, id string }

type session struct {
	sessionKey
	*store.Session
	created int64
}

// New returns an empty Fleet.
func New(settings Settings) *Fleet {
	if settings.Traits == nil {
		settings.Traits = runtime.External{}.Traits
	}
	return &Fleet{
		settings:    settings,
		byUID:       map[types.UID]*workload{},
		byKey:       map[string]*workload{},
		byToken:     map[string]*workload{},
		sessions:    map[sessionKey]*session{},
		gateways:    map[string]*store.Gateway{},
		revoked:     map[string]bool{},
		generations: map[string]int64{},
		identities:  index[string]{},
		holders:     index[uint16]{},
		requesters:  index[uint16]{},
		lagging:     map[int64]bool{},
		asleep:      map[types.UID]bool{},
		staleSite:   true,
		exactHosts:  newExactHosts(),
	}
}

// Apply updates the Fleet with changes from the store.
func (f *Fleet) Apply(changes ...store.Change) {
	for _, change := range changes {
		switch c := change.(type) {
		case store.RDEAgentChange:
			f.setAgent(c)
		case store.StatusChange:
			f.edit(c.UID, func(w *workload) {
				w.revision = c.Revision
				f.setStatus(w, c.Status)
			})
		case store.AgentTokensChange:
			f.edit(c.UID, func(w *workload) {
				f.setTokens(w, c.Tokens)
				f.notifyRuntime(w) // It replaces a token that has been revoked.
				f.reroute(w)
			})
		case store.ScaleChange:
			f.edit(c.UID, func(w *workload) { f.setScale(w, c) })
		case store.PowerRequestChange:
			f.edit(c.UID, func(w *workload) { w.request = c })
		case store.SessionChange:
			f.setSession(c)
		case store.GatewayChange:
			f.setGateway(c.ID, c.Gateway)
		case store.RevocationChange:
			setOrDelete(f.revoked, c.ID, c.Revoked)
			f.staleSite = true
		case store.GenerationChange:
			setOrDelete(f.generations, c.User, c.Generation)
			f.staleSite = true
		}
	}
}

// StatusLags reports whether the RDEAgent written at a revision still waits for
// a status that describes it.
func (f *Fleet) StatusLags(revision int64) bool { return f.lagging[revision] }

// edit changes a workload, which exists for as long as any of its parts does.
func (f *Fleet) edit(uid types.UID, change func(*workload)) {
	w := f.byUID[uid]
	if w == nil {
		w = &workload{uid: uid}
		f.byUID[uid] = w
	}
	delete(f.lagging, w.modified)
	order := w.order()
	change(w)
	if w.order() != order {
		f.notifyRuntime(w)
	}
	if w.agent != nil && (w.status.ObservedGeneration != w.agent.Generation || w.status.ObservedRebuild != w.rebuild()) {
		f.lagging[w.modified] = true
	}
	if w.agent == nil && w.status.Phase == "" && len(w.tokens) == 0 && len(w.sessions) == 0 && w.scale.Revision == 0 && w.request.Revision == 0 {
		delete(f.byUID, uid)
	}
	f.staleUsage.push(w)
	f.planner.review(w)
	f.scaling.Review(uid)
}

func (f *Fleet) reroute(w *workload) {
	if w.agent != nil {
		f.staleIdentities.push(w.identity)
	}
}

func (f *Fleet) setAgent(c store.RDEAgentChange) {
	if old := f.byKey[c.Key]; old != nil {
		f.edit(old.uid, func(w *workload) {
			f.identities.remove(w.identity, w)
			for _, port := range f.requestedPorts(w) {
				f.requesters.remove(port, w)
				f.planner.portReleased()
				// A write that gave this RDEAgent the port may have come too late, so others get another try.
				if f.holders[port] == nil {
					f.planner.review(f.requesters[port]...)
				}
			}
			f.reroute(w)
			f.planner.review(f.identities[w.identity]...)
			f.notifyRuntime(w)
			w.agent, w.services = nil, nil
			delete(f.byKey, c.Key)
		})
		if c.Agent == nil && f.planner != nil {
			delete(f.planner.reports, old.uid)
		}
	}
	if c.Agent != nil {
		f.edit(c.Agent.UID, func(w *workload) {
			w.agent, w.created, w.modified = c.Agent, c.Created, c.Modified
			w.identity, w.invalid, w.traits = c.Agent.WorkloadID(), c.Invalid, f.settings.Traits(c.Agent)
			if w.invalid == nil {
				w.services = f.settings.Access.Services(&c.Agent.Spec)
			}
			f.byKey[c.Key] = w
			f.notifyRuntime(w)
			f.identities.add(w.identity, w)
			for _, port := range f.requestedPorts(w) {
				f.requesters.add(port, w)
			}
			f.reroute(w)
			f.planner.review(f.identities[w.identity]...)
		})
	}
}

func (f *Fleet) setStatus(w *workload, status crds.RDEAgentStatus) {
	before, after := storedPorts(w.status), storedPorts(status)
	notice := w.waitNotice()
	samePorts := slices.EqualFunc(w.status.Ports, status.Ports, func(a, b crds.PortStatus) bool { return a.Port == b.Port })
	w.status = status
	f.notifyRuntime(w)
	if w.waitNotice() != notice || !samePorts {
		f.reroute(w)
	}
	if maps.Equal(before, after) {
		return
	}
	f.reroute(w)
	for _, port := range before {
		f.holders.remove(port, w)
		f.planner.portReleased()
		f.holdersChanged(port)
	}
	for _, port := range after {
		f.holders.add(port, w)
		f.holdersChanged(port)
	}
}

func (f *Fleet) holdersChanged(port uint16) {
	f.planner.review(f.requesters[port]...)
	// There is one holder at most, unless a write came late or was made by hand.
	for _, w := range f.holders[port] {
		f.reroute(w)
		f.planner.review(w)
	}
}

func (f *Fleet) setSession(c store.SessionChange) {
	key := sessionKey{c.GatewayID, c.ID}
	old := f.sessions[key]
	// Most changes only say that a service has started or stopped listening.
	sameEndpoint := old != nil && c.Session != nil &&
		old.created == c.Created && old.WorkloadUID == c.Session.WorkloadUID && old.MeshAddress == c.Session.MeshAddress &&
		slices.Equal(old.Starting(), c.Session.Starting())
	if sameEndpoint {
		f.edit(old.WorkloadUID, func(w *workload) {
			exited := old.exited()
			old.Session = c.Session
			if old.exited() != exited {
				f.reroute(w)
			}
		})
		return
	}

	if old != nil {
		delete(f.sessions, key)
		f.edit(old.WorkloadUID, func(w *workload) {
			w.sessions = slices.DeleteFunc(w.sessions, func(s *session) bool { return s == old })
			f.reroute(w)
		})
	}
	if c.Session != nil {
		s := &session{sessionKey: key, Session: c.Session, created: c.Created}
		f.sessions[key] = s
		f.edit(s.WorkloadUID, func(w *workload) {
			at, _ := slices.BinarySearchFunc(w.sessions, s, func(a, b *session) int {
				return cmp.Or(cmp.Compare(b.created, a.created), cmp.Compare(a.id, b.id))
			})
			w.sessions = slices.Insert(w.sessions, at, s)
			f.reroute(w)
		})
	}
}

func (f *Fleet) setGateway(id string, gateway *store.Gateway) {
	old := f.gateways[id]
	setOrDelete(f.gateways, id, gateway)
	f.reviewWakes(old)
	f.reviewWakes(gateway)
	if old == nil || gateway == nil || old.MeshAddress != gateway.MeshAddress || old.Draining != gateway.Draining {
		f.staleSite = true
	}
	for _, g := range []*store.Gateway{old, gateway} {
		if g != nil {
			for port := range g.ListenErrors {
				f.planner.review(f.holders[port]...)
			}
		}
	}
}

// winner returns the older RDEAgent that has w's identity, or nil if w is the oldest. Host names need
// no such check, because distinct identities give distinct host names.
func (f *Fleet) winner(w *workload) *workload {
	if oldest := f.identities.oldest(w.identity); oldest != w {
		return oldest
	}
	return nil
}
