package dataplane

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/tunnel"
	"github.com/warren-rde/warren/internal/weblogin"
)

const (
	// maxClientCalls bounds one client's connections to a workload by "warren connect"
	// on a gateway. Each can make it buffer a megabyte.
	maxClientCalls = 256
	// progressInterval is how often a caller who waits may get news.
	progressInterval = 200 * time.Millisecond
)

var (
	errNotCaller = &problem{http.StatusBadRequest, "not_websocket", "This address is for `warren connect`, which uses a WebSocket",
		"A proxy on the way must pass the `Upgrade` header."}
	errNoSuchService = &problem{http.StatusNotFound, tunnel.NoSuchService, "The workload does not exist, or has no such TCP service",
		"`warren doctor` lists those that you can reach."}
	errCutOff = &problem{http.StatusBadGateway, tunnel.CutOff, "The connection was cut off before its end",
		"The service may have stopped, or the workload gone to sleep."}
	errCallLost = &problem{http.StatusBadGateway, errTunnelLost.reason, "The connection to the workload's agent broke",
		"Connect again. `warren doctor NAME` shows its state."}
)

// acceptCaller answers a request for a TCP service over a WebSocket. Only a bearer token
// counts: a page can open a WebSocket anywhere, and its browser would add the cookies.
func (g *Gateway) acceptCaller(x *exchange) *problem {
	creds, ok := tunnel.RequestCredentials(x.request)
	if !ok {
		return errNotCaller
	}
	cluster, service, _ := strings.Cut(strings.TrimPrefix(x.request.URL.Path, tunnel.ConnectPath), "/")
	ctx, cancel := context.WithCancel(g.ctx)
	v := &visit{service: service, protocol: gatewaypb.Protocol_PROTOCOL_TCP, client: x.client, windowed: true, began: x.began, cancel: cancel}
	// A reverse proxy on this machine passes on this path from anywhere, with the public host name.
	v.onLoopback = x.client.IsLoopback() && weblogin.Safe("http", x.request.Host) && (x.request.Header["X-Forwarded-For"] == nil || x.origin.forwarded)
	if creds.Token != "" {
		v.identify(g.table.users.Load().Verify(creds.Token))
	}
	w := g.table.workload(cluster)
	if refused := w.enterCall(v); refused != nil {
		cancel()
		x.visit, x.cluster = *v, cluster // For the record of the request.
		return forCaller(refused)
	}
	caller, err := tunnel.AcceptCaller(x.writer, x.request)
	if err != nil {
		cancel()
		w.leave(v)
		return nil // It has been answered.
	}
	x.status = http.StatusSwitchingProtocols
	// Returning frees the request and the HTTP server's buffers.
	g.workers.Go(func() { w.serveCaller(ctx, v, caller) })
	return nil
}

// enterCall is enter with one more limit. The workload may be nil.
func (w *workload) enterCall(v *visit) *problem {
	if w == nil {
		return errNoSuchHost
	}
	if refused := w.enter(v); refused != nil {
		return refused
	}
	calls, who := 0, v.counted()
	w.mu.Lock()
	for other := range w.visits {
		if other.windowed && other.protocol == v.protocol && other.counted() == who {
			calls++
		}
	}
	w.mu.Unlock()
	if calls > maxClientCalls {
		w.leave(v)
		return errClientLimit
	}
	return nil
}

// forCaller rewords what was written for HTTP.
func forCaller(p *problem) *problem {
	switch {
	case p.reason == errNoSuchHost.reason:
		return errNoSuchService
	case p.reason == errTunnelLost.reason:
		return errCallLost
	case p.status == http.StatusUnauthorized:
		return &problem{p.status, p.reason, p.what, "Sign in with `warren login`."}
	}
	return p
}

// serveCaller runs a visit to its end. That is when the caller has hung up, so that
// draining waits for the last bytes to reach them.
func (w *workload) serveCaller(ctx context.Context, v *visit, caller *tunnel.Caller) {
	g := w.gateway
	defer w.leave(v)
	defer context.AfterFunc(g.ctx, caller.Close)()
	g.workers.Go(func() {
		<-caller.Gone()
		v.cancel()
	})

	var in, out int64
	stream, err := w.openFor(ctx, v, caller)
	if err == nil {
		in, out, err = caller.Carry(ctx, stream)
	}
	select {
	case <-caller.Gone():
		v.cancel() // Now, or its loss could be taken for the agent's.
	default:
	}
	var failure *tunnel.Failure
	refused := w.whyEnded(ctx, v, err)
	if refused != nil {
		refused = forCaller(refused)
		failure = &tunnel.Failure{Reason: refused.reason, Message: refused.line()}
	}
	if refused == errCutOff {
		refused = nil // As on a port, an abort is no refusal.
	}
	g.record(v, w.id, refused, func() []slog.Attr { return byteCounts(in, out) })
	caller.End(failure)
}

// openFor is open, and tells the caller of each step of a wake.
func (w *workload) openFor(ctx context.Context, v *visit, caller *tunnel.Caller) (stream *tunnel.Stream, err error) {
	step, opened := w.wakeStep(v.service), make(chan struct{})
	go func() {
		defer close(opened)
		stream, err = w.open(ctx, v.service, v.client)
	}()
	for told := ""; ; {
		if step != "" && step != told {
			caller.Progress(step)
			told = step
		}
		select {
		case <-opened:
			return stream, err
		case <-time.After(progressInterval):
			step = w.wakeStep(v.service)
		}
	}
}

// wakeStep says what a connection to a service would wait for, or "".
func (w *workload) wakeStep(service string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.unready(service) {
		return ""
	}
	return errWaking.because(w.policy.Load().GetSleep().GetProgress()).what
}

// whyEnded explains the end of a caller's visit, or returns nil if it was a clean one.
func (w *workload) whyEnded(ctx context.Context, v *visit, err error) *problem {
	if ctx.Err() != nil {
		// It was evicted, or else the caller or the gateway has gone.
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.removed && w.gateway.ctx.Err() == nil {
			return errNoSuchHost
		}
		return cmp.Or(w.policy.Load().check(v, w.gateway.table.users.Load()), errCutOff)
	}
	if _, known := errors.AsType[*problem](err); known || errors.Is(err, tunnel.ErrLost) {
		return explain(err)
	} else if err != nil {
		return cmp.Or(agentRefusal(err), errCutOff)
	}
	return nil
}
