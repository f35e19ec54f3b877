package controlplane

import (
	"context"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A gate lets gateways' streams run only while this replica has the whole and
// current configuration. It starts shut.
type gate struct {
	mu sync.Mutex
	// period lasts while the gate is open, and is nil while it is shut.
	period context.Context
	end    context.CancelCauseFunc
	// draining is set at shutdown. New streams are then refused, and running ones go on until shut.
	draining bool
}

func (g *gate) open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.period == nil {
		g.period, g.end = context.WithCancelCause(context.Background())
	}
}

// shut ends every stream with Unavailable.
func (g *gate) shut(reason string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.period != nil {
		g.end(status.Error(codes.Unavailable, reason))
		g.period = nil
	}
}

func (g *gate) drain() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.draining = true
}

// current returns the period in which a new stream would run, or nil.
func (g *gate) current() context.Context {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.draining {
		return nil
	}
	return g.period
}

// intercept is a grpc.StreamServerInterceptor.
func (g *gate) intercept(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	period := g.current()
	if period == nil {
		return status.Error(codes.Unavailable, "this control plane is not ready: it is starting or stopping, or has lost etcd")
	}
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	defer context.AfterFunc(period, cancel)()
	err := handler(server, gatedStream{stream, ctx})
	if period.Err() != nil {
		return context.Cause(period)
	}
	return err
}

// A gatedStream has a context that also ends when the gate shuts.
type gatedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s gatedStream) Context() context.Context { return s.ctx }

// RecvMsg returns when the context ends. The read that it abandons is unblocked
// by the handler's return.
func (s gatedStream) RecvMsg(message any) error {
	received := make(chan error, 1)
	go func() { received <- s.ServerStream.RecvMsg(message) }()
	select {
	case err := <-received:
		return err
	case <-s.ctx.Done():
		return status.FromContextError(s.ctx.Err()).Err()
	}
}
