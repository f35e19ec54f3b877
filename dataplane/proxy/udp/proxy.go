// Package udpproxy is the gateway's last stage for the ports of UDP services. It gives each client a
// flow, which counts as a connection, and carries that to the service.
package udpproxy

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/warren-rde/warren/dataplane/access"
	"github.com/warren-rde/warren/dataplane/internal/problem"
	"github.com/warren-rde/warren/dataplane/proxy"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/tunnel"
	"github.com/warren-rde/warren/internal/udp"
)

const (
	// These bound the flows of one client of a workload, of one workload, and of the gateway.
	maxClientFlows   = 1024
	maxWorkloadFlows = 4096
	maxFlows         = 65536
	// refusalsLogged is how many refusals are logged in a second, at most.
	refusalsLogged = 10
)

// A Proxy carries datagrams.
type Proxy struct {
	*proxy.Stages
	limits     udp.Limits
	flows      atomic.Int64
	refusalLog *rate.Limiter

	mu     sync.Mutex
	tables map[string]*table // by workload, while it has a port
}

// A table has the flows of all of a workload's ports.
type table struct {
	*udp.Table
	ports int
}

// New returns a Proxy.
func New(stages *proxy.Stages) *Proxy {
	// Flows come from addresses that anyone can forge, so they leave half of each limit to connections.
	limits := udp.Limits{
		Flows:       min(maxWorkloadFlows, max(stages.Authorizer.MaxConnections/2, 1)),
		ClientFlows: min(maxClientFlows, max(stages.Authorizer.MaxClientConnections/2, 1)),
	}
	return &Proxy{Stages: stages, limits: limits, refusalLog: rate.NewLimiter(refusalsLogged, refusalsLogged), tables: map[string]*table{}}
}

// Serve carries the datagrams of a port until it is closed. onLoopback says that only this machine
// can reach the port.
func (p *Proxy) Serve(l *udp.Listener, target proxyconfig.Target, onLoopback bool) {
	t := p.addPort(target.Cluster)
	defer p.removePort(target.Cluster)
	t.Serve(l, func(flow *udp.Flow) func() {
		c := &access.Connection{
			Cluster: target.Cluster, Service: target.Service, Protocol: gatewaypb.Protocol_PROTOCOL_UDP,
			Client: flow.Client(), OnLoopback: onLoopback || flow.Client().IsLoopback(), Began: time.Now(),
			Movable: true, Cancel: flow.End,
		}
		w, refused := p.enter(c)
		if refused != nil {
			p.refuse(c, refused, flow)
			return nil
		}
		return func() { p.run(w, c, flow) }
	})
}

func (p *Proxy) addPort(cluster string) *table {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tables[cluster] == nil {
		p.tables[cluster] = &table{Table: udp.NewTable(p.limits, &p.Metrics.Datagrams)}
	}
	p.tables[cluster].ports++
	return p.tables[cluster]
}

func (p *Proxy) removePort(cluster string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tables[cluster].ports--
	if p.tables[cluster].ports == 0 {
		delete(p.tables, cluster)
	}
}

// enter finds a flow's workload, and has that admit the flow.
func (p *Proxy) enter(c *access.Connection) (*proxy.Workload, *problem.Problem) {
	w := p.Workload(c.Cluster)
	switch {
	case w == nil:
		return nil, problem.NoSuchHost
	case p.flows.Load() >= maxFlows:
		return nil, problem.WorkloadLimit
	}
	refused := w.Access.Enter(c)
	if refused == nil {
		p.flows.Add(1)
	}
	return w, refused
}

// run carries a flow to its end, on as many streams as that takes.
func (p *Proxy) run(w *proxy.Workload, c *access.Connection, flow *udp.Flow) {
	defer p.flows.Add(-1)
	defer w.Access.Leave(c)
	tried, recorded := false, false
	full := flow.Run(func(ctx context.Context, carry func(*tunnel.Stream) error) {
		// A flow that has had its chance and got no answer does not wake the workload again.
		if tried && !flow.Answered() && w.Sessions.WakeProgress(c.Service) != "" {
			return
		}
		tried = true
		stream, err := w.Sessions.OpenStream(ctx, c.Service, c.Client)
		if err == nil {
			err = carry(stream)
		}
		// The first failure is recorded at once, because the flow lasts as long as its client keeps trying.
		if err != nil && ctx.Err() == nil && !flow.Answered() && !recorded {
			recorded = true
			p.refuse(c, problem.From(err), flow)
		}
	})
	if full != nil {
		p.refuse(c, problem.WorkloadLimit, flow)
	} else if !recorded || flow.Answered() {
		p.record(c, nil, flow)
	}
}

// refuse counts a refusal, and logs it unless there are too many.
func (p *Proxy) refuse(c *access.Connection, refused *problem.Problem, flow *udp.Flow) {
	if p.refusalLog.Allow() {
		p.record(c, refused, flow)
	} else {
		p.Metrics.Refused(refused.Reason)
	}
}

func (p *Proxy) record(c *access.Connection, refused *problem.Problem, flow *udp.Flow) {
	p.Authorizer.Record(c, refused, func() []slog.Attr {
		in, out := flow.Bytes()
		return []slog.Attr{slog.Int64("bytes_in", in), slog.Int64("bytes_out", out)}
	})
}
