// Package sessions is the gateway's fourth stage. It admits agents' tunnels, reports them
// to the control plane, and opens streams to a workload's services: on a tunnel here, or
// through the mesh. If the workload is asleep, it asks for a wake and waits.
package sessions

import (
	"bytes"
	"crypto/sha256"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/warren-rde/warren/dataplane/access"
	"github.com/warren-rde/warren/dataplane/internal/instance"
	"github.com/warren-rde/warren/dataplane/internal/problem"
	"github.com/warren-rde/warren/dataplane/listen"
	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/dataplane/sessions/mesh"
	"github.com/warren-rde/warren/internal/tunnel"
)

// maxUnauthenticated bounds the QUIC connections that have shown no token yet.
const maxUnauthenticated = 1024

// Config describes Agents. dataplane.Config explains ResumeTimeout.
type Config struct {
	*instance.Instance
	Mesh          *mesh.Mesh
	Listeners     *listen.Server
	Authorizer    *access.Authorizer
	ResumeTimeout time.Duration
}

// Agents admits each agent to the workload that its token belongs to.
type Agents struct {
	Config
	hostname string

	mu      sync.RWMutex
	byToken map[string][]*Workload // by the token's hash; RDEAgents may share an authSecret
	uids    map[string]int         // how many workloads have each
}

// New returns Agents that know no workload yet.
func New(config Config) *Agents {
	hostname, _ := os.Hostname() // Without it, no agent is taken to be on this machine.
	return &Agents{Config: config, hostname: hostname, byToken: map[string][]*Workload{}, uids: map[string]int{}}
}

// Reindex stops admitting agents to old, and admits those with the current tokens of next.
// Either may be nil, and they may be the same. It is one step, so that no agent is refused in between.
func (a *Agents) Reindex(old, next *Workload) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if old != nil {
		a.uids[old.uid]--
		if a.uids[old.uid] == 0 {
			delete(a.uids, old.uid)
		}
		for _, hash := range old.indexedTokens {
			key := string(hash)
			a.byToken[key] = slices.DeleteFunc(a.byToken[key], func(w *Workload) bool { return w == old })
			if len(a.byToken[key]) == 0 {
				delete(a.byToken, key)
			}
		}
	}
	if next != nil {
		a.uids[next.uid]++
		next.indexedTokens = next.policy.Load().GetTokenHashes()
		for _, hash := range next.indexedTokens {
			a.byToken[string(hash)] = append(a.byToken[string(hash)], next)
		}
	}
}

// AcceptWebSocket answers an agent's request for a tunnel, unless it refuses that.
func (a *Agents) AcceptWebSocket(rw http.ResponseWriter, r *http.Request, from listen.Downstream) *problem.Problem {
	creds, ok := tunnel.RequestCredentials(r)
	if !ok {
		return problem.AgentNotWebSocket
	}
	w, hash, refused := a.admit(creds)
	if refused != nil {
		return refused
	}
	if t, err := tunnel.AcceptWebSocket(rw, r); err == nil {
		// The connection now counts among its workload's sessions, and not against its address.
		from.Conn.Release()
		// Returning frees the request and the HTTP server's buffers.
		a.Workers.Go(func() { w.serveAgent(t, hash, from.Client) })
	}
	return nil
}

// AcceptQUIC admits agents until the listener stops.
func (a *Agents) AcceptQUIC(l *tunnel.QUICListener) {
	unauthenticated := make(chan struct{}, maxUnauthenticated)
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		refuse := func(p *problem.Problem) {
			a.Metrics.Refused(p.Reason)
			conn.Refuse(&tunnel.Refusal{Status: p.Status, Message: p.Message()})
		}
		select {
		case unauthenticated <- struct{}{}:
		default:
			refuse(problem.TooManyAgents)
			continue
		}
		a.Workers.Go(func() {
			creds, err := conn.Credentials()
			<-unauthenticated
			if err != nil {
				refuse(problem.BadAgentToken)
				return
			}
			w, hash, refused := a.admit(creds)
			if refused != nil {
				refuse(refused)
				return
			}
			t := conn.Admit()
			w.serveAgent(t, hash, listen.AddrOf(t.RemoteAddr()))
		})
	}
}

// admit returns the workload that an agent may serve, and the hash of its token.
func (a *Agents) admit(creds tunnel.Credentials) (*Workload, []byte, *problem.Problem) {
	hash := sha256.Sum256([]byte(creds.Token))
	a.mu.RLock()
	workloads := slices.Clone(a.byToken[string(hash[:])])
	deleted := creds.LastUID != "" && a.uids[creds.LastUID] == 0
	a.mu.RUnlock()

	known := len(workloads) > 0
	if creds.Workload != "" {
		workloads = slices.DeleteFunc(workloads, func(w *Workload) bool { return !hasName(w.policy.Load(), creds.Workload) })
	}
	switch {
	case a.Draining.Load():
		return nil, nil, problem.Draining
	case !known && deleted:
		return nil, nil, problem.AgentDeleted
	case !known && !strings.HasPrefix(creds.Token, tunnel.TokenPrefix):
		return nil, nil, problem.NotAgentToken
	case !known:
		return nil, nil, problem.BadAgentToken
	case len(workloads) == 0:
		return nil, nil, problem.OtherWorkload
	case len(workloads) > 1:
		return nil, nil, problem.SharedToken
	case !workloads[0].admissions.Allow() || !workloads[0].hasRoomForSession():
		return nil, nil, problem.TooManyAgents
	}
	return workloads[0], hash[:], nil
}

// hasName reports whether [NAMESPACE/]NAME can mean a workload.
func hasName(policy *route.Policy, name string) bool {
	return strings.EqualFold(name, policy.GetName()) || strings.EqualFold(name, policy.FullName())
}

func hasToken(policy *route.Policy, hash []byte) bool {
	return slices.ContainsFunc(policy.GetTokenHashes(), func(h []byte) bool { return bytes.Equal(h, hash) })
}
