package sessions

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/warren-rde/warren/dataplane/access"
	"github.com/warren-rde/warren/dataplane/internal/problem"
	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/dataplane/sessions/mesh"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/tunnel"
)

const (
	// holdTimeout is how long a gateway waits for the agent of an interrupted connection. A plain
	// client is then cut off, and "warren connect" asks again.
	holdTimeout = 30 * time.Second
	// restartTimeout takes its place while another agent on the same host serves the workload.
	restartTimeout = 2 * time.Second
	// cutOffTimeout takes its place for "warren connect" while this gateway cannot reach the agent's.
	// The next gateway that the user enters at may.
	cutOffTimeout = 500 * time.Millisecond
	// noticeTime is how much later than the agent the other end may notice an interruption.
	noticeTime = 10 * time.Second
)

// AgentTimeout returns how long the agent must keep a connection whose opener tries for timeout.
func AgentTimeout(timeout time.Duration) time.Duration { return timeout + min(timeout, noticeTime) }

// Open is OpenStream for a plain client. If the agent's tunnel is lost, this gateway
// resumes the connection wherever the agent comes back.
func (w *Workload) Open(ctx context.Context, service string, client netip.Addr) (tunnel.Conn, error) {
	timeout := min(holdTimeout, w.agents.ResumeTimeout)
	var request *tunnel.ResumeRequest
	if timeout > 0 {
		request = new(tunnel.NewResumeRequest(AgentTimeout(timeout)))
	}
	first, err := w.OpenPath(ctx, service, client, request)
	if err != nil {
		return nil, err
	} else if first.Agent == "" {
		return first.Stream, nil
	}
	request.Agent = first.Agent
	return tunnel.OpenResumable(w.agents.Context, first.Stream, tunnel.ResumeConfig{
		Request: *request, Timeout: timeout, Detached: &w.detached, OnResuming: w.agents.countResumption,
		Redial: func(ctx context.Context, request tunnel.ResumeRequest) (*tunnel.Stream, error) {
			path, err := w.reopenPath(ctx, service, client, request)
			if errors.Is(err, tunnel.NoSession) || errors.Is(err, tunnel.Overloaded) {
				err = tunnel.ErrLost
			} else if _, refused := errors.AsType[*problem.Problem](err); refused {
				err = tunnel.UnknownConnection
			}
			return path.Stream, err
		},
	}), nil
}

func (a *Agents) countResumption() (done func(error)) {
	a.Metrics.Detached.Inc()
	return func(err error) {
		a.Metrics.Detached.Dec()
		result := "resumed"
		if err != nil {
			result = "failed"
		}
		a.Metrics.Resumptions.WithLabelValues(result).Inc()
	}
}

// reopenForUser is reopenPath for an opener that can go to another gateway.
func (w *Workload) reopenForUser(ctx context.Context, service string, client netip.Addr, request tunnel.ResumeRequest) (mesh.Stream, error) {
	attempt, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		for backoff.Sleep(attempt, cutOffTimeout) {
			if w.cutOff() {
				cancel()
			}
		}
	}()
	path, err := w.reopenPath(attempt, service, client, request)
	if err != nil && attempt.Err() != nil && ctx.Err() == nil {
		err = tunnel.NoSession
	}
	return path, err
}

// cutOff reports whether the workload's agents are all on gateways to which this one has no connection.
func (w *Workload) cutOff() bool {
	w.mu.Lock()
	routes := w.routes
	w.mu.Unlock()
	return len(routes) > 0 && !slices.ContainsFunc(routes, func(r agentRoute) bool { return r.isLocal() || w.agents.Mesh.Connected(r.remote) })
}

// reopenPath is OpenPath for the one agent that has the connection.
func (w *Workload) reopenPath(ctx context.Context, service string, client netip.Addr, request tunnel.ResumeRequest) (mesh.Stream, error) {
	began, pause := time.Now(), backoff.Backoff{Min: 20 * time.Millisecond, Max: 500 * time.Millisecond}
	for last, since := tunnel.NoSession, began; ; {
		if refused := w.resumeRefusal(); refused != nil {
			return mesh.Stream{}, refused
		}
		path, changed, err := w.tryRoutes(ctx, service, client, request.Agent)
		if err == nil {
			_ = path.WriteRequest(request) // Whoever uses the path gets its error.
			return path, nil
		}
		miss, _ := errors.AsType[tunnel.Code](err)
		if miss != last {
			last, since = miss, time.Now()
		}
		switch {
		case miss != tunnel.NoSession && miss != tunnel.OtherAgent && miss != tunnel.AgentRestarted,
			miss == tunnel.AgentRestarted && time.Since(since) > restartTimeout,
			time.Since(began) > holdTimeout:
			return mesh.Stream{}, err
		}
		select {
		case <-changed:
		case <-time.After(pause.Next()):
		case <-ctx.Done():
			return mesh.Stream{}, ctx.Err()
		}
	}
}

// resumeRefusal returns why no agent can have an earlier connection any more, or nil.
func (w *Workload) resumeRefusal() *problem.Problem {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch sleep := w.policy.Load().GetSleep(); {
	case w.removed:
		return problem.NoSuchHost
	case sleep.GetPhase() == gatewaypb.SleepPhase_SLEEP_PHASE_ASLEEP && sleep.GetPod() && !sleep.GetFreeze():
		return problem.CannotResume.WithCause("the workload has been stopped for sleep")
	}
	return nil
}

// tryRoutes wakes a frozen workload, and makes one attempt to reach an agent. It stops early if the
// routes change, because it may be waiting for a gateway that has died with the connection's last path.
func (w *Workload) tryRoutes(ctx context.Context, service string, client netip.Addr, agent string) (_ mesh.Stream, changed <-chan struct{}, err error) {
	if _, err := w.AwaitService(ctx, service, route.Plain); err != nil {
		return mesh.Stream{}, nil, err
	}
	routes, changed := w.routesToTry()
	attempt, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-changed:
			cancel()
		case <-attempt.Done():
		}
	}()
	header := w.header(service, client)
	header.Resumable, header.Agent = true, agent
	path, err := w.openAny(attempt, routes, header)
	if errors.Is(err, context.Canceled) && ctx.Err() == nil {
		err = tunnel.NoSession
	}
	return path, changed, err
}

// spreadLost tells all gateways of the sessions that an agent newly reports as lost, and returns
// its report. Their connections then need not wait until the silence is noticed.
func (w *Workload) spreadLost(known, reported []string) []string {
	reported = reported[:min(len(reported), tunnel.MaxLost)]
	for _, id := range reported {
		if digest := tunnel.Digest(id); !slices.Contains(known, id) && !w.DropSession(digest) && w.admissions.Allow() {
			w.agents.Mesh.Broadcast(mesh.Header{Cluster: w.id, UID: w.uid, Service: mesh.LostService, Agent: digest})
		}
	}
	return reported
}

// DropSession moves what it can off the session whose ID has a digest, and reports whether that is on this gateway.
func (w *Workload) DropSession(digest string) (found bool) {
	w.update(func() {
		for _, s := range w.sessions {
			if tunnel.Digest(s.id) == digest {
				s.leaving, found = true, true
				s.tunnel.DetachPaths()
			}
		}
	})
	return found
}

func parseGrants(encoded [][]byte) map[string]*access.Connection {
	if len(encoded) == 0 {
		return nil
	}
	grants := map[string]*access.Connection{}
	for _, grant := range encoded[:min(len(encoded), tunnel.MaxGrants)] {
		grants[tunnel.Digest(string(grant))] = access.ParseGrant(grant)
	}
	return grants
}

// revokedGrants returns the digests of the agent's grants that a policy no longer allows. The caller holds Workload.mu.
func (s *session) revokedGrants(policy *route.Policy) (digests []string) {
	for digest, c := range s.grants {
		if !s.workload.agents.Authorizer.Allows(policy, c) {
			digests = append(digests, digest)
		}
	}
	slices.Sort(digests)
	return digests
}

// Recheck has the agents end the detached connections whose tokens have been revoked.
func (w *Workload) Recheck() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.sessions {
		if len(s.grants) > 0 {
			s.publish()
		}
	}
}
