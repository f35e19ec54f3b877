package tcpproxy

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/warren-rde/warren/dataplane/access"
	"github.com/warren-rde/warren/dataplane/internal/problem"
	"github.com/warren-rde/warren/dataplane/listen"
	"github.com/warren-rde/warren/dataplane/proxy"
	"github.com/warren-rde/warren/dataplane/sessions"
	"github.com/warren-rde/warren/dataplane/sessions/mesh"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/tunnel"
	"github.com/warren-rde/warren/internal/weblogin"
)

// progressInterval is how often a waiting client may be told how the wake is going.
const progressInterval = 200 * time.Millisecond

// AcceptConnect answers the request of "warren connect" for a TCP, UDP or SSH service over a WebSocket,
// unless it refuses that. It then describes the refused connection in logged, for the
// request's log entry.
//
// Only a bearer token counts here, because a page can open a WebSocket anywhere, and its
// browser would add the cookies.
func (p *Proxy) AcceptConnect(rw http.ResponseWriter, r *http.Request, from listen.Downstream, logged *access.Connection) (upgraded bool, _ *problem.Problem) {
	creds, ok := tunnel.RequestCredentials(r)
	if !ok {
		return false, problem.ConnectNotWebSocket
	}
	resume, err := p.resumeRequest(r)
	if err != nil {
		return false, problem.BadResume.WithCause(err.Error())
	}
	cluster, service, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, tunnel.ConnectPath), "/")
	resuming := resume.IsForExisting()
	if resuming {
		service = strings.TrimSuffix(service, tunnel.ResumePathSuffix)
	}
	ctx, cancel := context.WithCancel(p.Context)
	c := &access.Connection{
		Cluster: cluster, Service: service, Protocol: gatewaypb.Protocol_PROTOCOL_TCP,
		Client: from.Client, Buffered: true, Movable: resuming, Began: logged.Began, Cancel: cancel,
		// A loopback address is not enough. A reverse proxy on this machine passes on this
		// path from anywhere, but with the public host name or with X-Forwarded-For.
		OnLoopback: from.Client.IsLoopback() && weblogin.IsSecureOrigin("http", r.Host) && (r.Header["X-Forwarded-For"] == nil || from.Forwarded),
	}
	// No other route lets a connection have this protocol, so no other leads to a shell.
	if w := p.Workload(cluster); w != nil && w.Access.Policy().IsSSH(service) {
		c.Protocol = gatewaypb.Protocol_PROTOCOL_SSH
	}
	wake := parseFlowRequest(c)
	if c.Protocol == gatewaypb.Protocol_PROTOCOL_UDP {
		resume = nil
	}
	if creds.Token != "" {
		p.Authorizer.Identify(c, creds.Token)
	}
	w, refused := p.enter(c)
	if refused == nil && !wake && w.Sessions.WakeProgress(c.Service) != "" {
		w.Access.Leave(c)
		refused = problem.FlowAsleep
	}
	if refused != nil && refused.Status == http.StatusUnauthorized && resuming && c.TokenHasExpired() {
		refused = problem.LoginExpired
	}
	if refused != nil {
		cancel()
		*logged = *c
		return false, rewordForConnect(refused, resuming)
	}
	userConn, err := tunnel.AcceptUser(rw, r)
	if err != nil {
		cancel()
		w.Access.Leave(c)
		return false, nil // The request has been answered.
	}
	// Returning frees the request and the HTTP server's buffers.
	p.Workers.Go(func() { p.serveConnect(ctx, w, c, userConn, resume) })
	return true, nil
}

// resumeRequest returns what a client asks of resumption, within this gateway's timeout, or nil for a plain connection.
func (p *Proxy) resumeRequest(r *http.Request) (*tunnel.ResumeRequest, error) {
	value := r.Header.Get(tunnel.ResumeHeader)
	if value == "" {
		return nil, nil
	}
	request, err := tunnel.ParseResumeHeader(value)
	if err != nil {
		return nil, err
	}
	if request.Timeout = min(request.Timeout, p.Agents.ResumeTimeout); request.Timeout == 0 && !request.IsForExisting() {
		return nil, nil
	}
	return request, nil
}

// parseFlowRequest makes a connection a flow if its service's name says so, and reports whether it may wake the workload.
func parseFlowRequest(c *access.Connection) (wake bool) {
	for suffix, wake := range map[string]bool{tunnel.FlowSuffix: true, tunnel.FlowSuffixNoWake: false} {
		if name, ok := strings.CutSuffix(c.Service, suffix); ok {
			c.Service, c.Protocol, c.Movable = name, gatewaypb.Protocol_PROTOCOL_UDP, true
			return wake
		}
	}
	return true
}

// serveConnect runs a connection until the client has hung up, so that draining waits for
// the last bytes to reach them.
func (p *Proxy) serveConnect(ctx context.Context, w *proxy.Workload, c *access.Connection, userConn *tunnel.UserConn, resume *tunnel.ResumeRequest) {
	defer w.Access.Leave(c)
	defer context.AfterFunc(p.Context, userConn.Close)()
	p.Workers.Go(func() {
		<-userConn.Done()
		c.Cancel()
	})

	var timeout time.Duration
	if resume != nil {
		timeout, resume.Timeout = resume.Timeout, sessions.AgentTimeout(resume.Timeout)
		resume.User, resume.Grant = c.Grant(w.Access.Policy())
	}
	var in, out int64
	stream, err := openWithProgress(ctx, w, c, userConn, resume)
	switch {
	case err != nil:
	case c.Protocol == gatewaypb.Protocol_PROTOCOL_UDP:
		in, out, err = userConn.RelayFlow(ctx, stream.Stream)
	case stream.Agent == "":
		in, out, err = userConn.Splice(ctx, stream.Stream)
	default:
		w.Access.SetMovable(c)
		if in, out, err = userConn.Relay(ctx, stream.Stream, stream.Agent, timeout); errors.Is(err, tunnel.ErrLost) {
			err = tunnel.Aborted // The loss of a path is no refusal, and the user resumes.
		}
	}
	select {
	case <-userConn.Done():
		c.Cancel() // Waiting for the goroutine above could make the client's loss look like the agent's.
	default:
	}
	var failure *tunnel.Failure
	refused := p.explainEnd(ctx, w, c, err)
	if refused != nil {
		refused = rewordForConnect(refused, resume.IsForExisting())
		failure = &tunnel.Failure{Reason: refused.Reason, Message: refused.Message()}
	}
	if refused == problem.CutOff {
		refused = nil // As on a TCP port, an abort does not count as a refusal.
	}
	p.record(c, refused, in, out)
	userConn.Finish(failure)
}

// openWithProgress opens a stream, and meanwhile tells the client of each step of a wake.
func openWithProgress(ctx context.Context, w *proxy.Workload, c *access.Connection, userConn *tunnel.UserConn, resume *tunnel.ResumeRequest) (stream mesh.Stream, err error) {
	progress, opened := w.Sessions.WakeProgress(c.Service), make(chan struct{})
	go func() {
		defer close(opened)
		stream, err = w.Sessions.OpenPath(ctx, c.Service, c.Client, resume)
	}()
	var lastSent string
	for {
		if progress != "" && progress != lastSent {
			userConn.Progress(progress)
			lastSent = progress
		}
		select {
		case <-opened:
			return stream, err
		case <-time.After(progressInterval):
			progress = w.Sessions.WakeProgress(c.Service)
		}
	}
}

// explainEnd says why a connection ended, or returns nil if it ended cleanly.
func (p *Proxy) explainEnd(ctx context.Context, w *proxy.Workload, c *access.Connection, err error) *problem.Problem {
	_, isProblem := errors.AsType[*problem.Problem](err)
	switch {
	case ctx.Err() != nil:
		// A gateway that stops removes all its workloads, but they still exist elsewhere.
		if refused := w.Access.Check(c); refused != nil && p.Context.Err() == nil {
			return refused
		}
		return problem.CutOff
	case isProblem || errors.Is(err, tunnel.ErrLost):
		return problem.From(err)
	case err != nil:
		return cmp.Or(problem.FromAgent(err), problem.NotResumed(err), problem.CutOff)
	}
	return nil
}

// rewordForConnect replaces the problems whose words were written for HTTP.
func rewordForConnect(p *problem.Problem, resuming bool) *problem.Problem {
	switch {
	case p.Reason == problem.NoSuchHost.Reason && resuming:
		return problem.CannotResume.WithCause("the workload or its service does not exist any more")
	case p.Reason == problem.NoSuchHost.Reason:
		return problem.NoSuchService
	case p.Reason == problem.TunnelLost.Reason:
		return problem.ConnectTunnelLost
	case p.Status == http.StatusUnauthorized:
		return &problem.Problem{Status: p.Status, Reason: p.Reason, Summary: p.Summary, Remedy: "Sign in with `warren login`."}
	}
	return p
}
