package dataplane

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/tunnel"
)

const (
	// maxSessions bounds one workload's sessions on a gateway, and with them the
	// memory that its agents can claim. One that has moved keeps its old session
	// for as long as streams remain on it.
	maxSessions = 8
	// maxApplicants bounds the QUIC connections that have shown no token yet.
	maxApplicants = 1024
)

// admit returns the workload that an agent may serve, and its token's hash.
func (g *Gateway) admit(creds tunnel.Credentials) (*workload, []byte, *problem) {
	holders, hash := g.table.byAgentToken(creds.Token)
	known := len(holders) > 0
	holders = slices.DeleteFunc(holders, func(w *workload) bool { return creds.Workload != "" && !w.policy.Load().isCalled(creds.Workload) })
	switch {
	case g.draining.Load():
		return nil, nil, errDraining
	case !known && creds.LastUID != "" && !g.table.hasUID(creds.LastUID):
		return nil, nil, errAgentDeleted
	case !known && !strings.HasPrefix(creds.Token, tunnel.TokenPrefix):
		return nil, nil, errNotAgentToken
	case !known:
		return nil, nil, errAgentToken
	case len(holders) == 0:
		return nil, nil, errOtherWorkload
	case len(holders) > 1:
		return nil, nil, errSharedToken
	case !holders[0].admissions.Allow() || !holders[0].hasRoom():
		return nil, nil, errTooManyAgents
	}
	return holders[0], hash, nil
}

func (w *workload) hasRoom() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.sessions) < maxSessions || slices.ContainsFunc(w.sessions, (*session).spent)
}

// spent reports whether a session may be closed to make room for a new one.
func (s *session) spent() bool { return s.evicted == "" && (s.leaving || s.silent) }

// add takes a session in. What admit checked may have changed since. The caller
// holds mu.
func (w *workload) add(s *session) {
	w.sessions = append(w.sessions, s)
	switch {
	case w.removed || !w.policy.Load().hasToken(s.tokenHash):
		s.evict("its token was revoked")
	case len(w.sessions) > maxSessions:
		victim := s
		if i := slices.IndexFunc(w.sessions, (*session).spent); i >= 0 {
			victim = w.sessions[i]
		}
		victim.evict("the workload has too many sessions")
	}
}

// acceptWebSocket answers a request for a tunnel.
func (g *Gateway) acceptWebSocket(rw http.ResponseWriter, r *http.Request, client netip.Addr) *problem {
	creds, ok := tunnel.RequestCredentials(r)
	if !ok {
		return errNotAgent
	}
	w, hash, refused := g.admit(creds)
	if refused != nil {
		return refused
	}
	if t, err := tunnel.AcceptWebSocket(rw, r); err == nil {
		// From here on it counts among its workload's sessions.
		r.Context().Value(socketKey{}).(*socket.Conn).Release()
		// Returning frees the request and the HTTP server's buffers.
		g.workers.Go(func() { w.serveAgent(t, hash, client) })
	}
	return nil
}

// acceptQUIC admits agents until the listener stops.
func (g *Gateway) acceptQUIC(l *tunnel.QUICListener) {
	waiting := make(chan struct{}, maxApplicants)
	for {
		applicant, err := l.Accept()
		if err != nil {
			return
		}
		refuse := func(p *problem) {
			g.metrics.refusals.WithLabelValues(p.reason).Inc()
			applicant.Refuse(&tunnel.Refusal{Status: p.status, Message: p.line()})
		}
		select {
		case waiting <- struct{}{}:
		default:
			refuse(errTooManyAgents)
			continue
		}
		g.workers.Go(func() {
			creds, err := applicant.Credentials()
			<-waiting
			if err != nil {
				refuse(errAgentToken)
			} else if w, hash, refused := g.admit(creds); refused != nil {
				refuse(refused)
			} else {
				t := applicant.Admit()
				w.serveAgent(t, hash, addrOf(t.RemoteAddr()))
			}
		})
	}
}
