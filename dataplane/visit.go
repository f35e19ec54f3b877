package dataplane

import (
	"context"
	"log/slog"
	"net/netip"
	"time"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/usertoken"
)

// forwarded is the protocol of a stream from another gateway.
const forwarded = gatewaypb.Protocol_PROTOCOL_UNSPECIFIED

// A visit is one use of a service: a TCP connection, an HTTP request, or a
// stream that another gateway forwards. A workload keeps its visits so that it
// can bound their number, and end those that stop being allowed.
type visit struct {
	service  string
	protocol gatewaypb.Protocol
	// client is unknown for a forwarded stream that many requests share.
	client   netip.Addr
	user     *usertoken.Claims // nil without a valid token
	tokenErr error             // why a token that was sent is not valid
	began    time.Time
	// cancel ends the visit abruptly. It is called only before leave returns.
	cancel func()
}

// A client is who counts against the limit for one: a user if there is a token,
// and otherwise an IPv4 address or an IPv6 network.
type client struct {
	user    string
	network netip.Prefix
}

func (v *visit) counted() client {
	if v.user != nil {
		return client{user: v.user.User}
	}
	network, _ := v.client.Prefix(min(v.client.BitLen(), 64))
	return client{network: network}
}

// enter starts a visit, or says why not. The caller then calls leave.
func (w *workload) enter(v *visit) *problem {
	g, who := w.gateway, v.counted()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.removed {
		return errNoSuchHost
	}
	if denied := w.policy.Load().check(v, g.table.users.Load()); denied != nil {
		return denied
	}
	if who != (client{}) && w.clients[who] >= g.config.MaxClientConnections {
		return errClientLimit
	}
	if len(w.visits) >= g.config.MaxConnections {
		return errWorkloadLimit
	}
	if w.visits == nil {
		w.visits, w.clients = map[*visit]struct{}{}, map[client]int{}
	}
	w.visits[v] = struct{}{}
	w.clients[who]++
	g.metrics.open[v.protocol].Inc()
	g.metrics.opened[v.protocol].Inc()
	return nil
}

func (w *workload) leave(v *visit) {
	who := v.counted()
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.visits, v)
	if w.clients[who]--; w.clients[who] == 0 {
		delete(w.clients, who)
	}
	w.gateway.metrics.open[v.protocol].Dec()
}

// recheckVisits ends the visits whose token has been revoked.
func (w *workload) recheckVisits() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.evictVisits()
}

func (w *workload) evictVisits() {
	policy, users := w.policy.Load(), w.gateway.table.users.Load()
	for v := range w.visits {
		if policy.check(v, users) != nil {
			v.cancel()
		}
	}
}

// record counts and logs the end of a visit to a cluster, or its refusal.
func (g *Gateway) record(v *visit, cluster string, refused *problem, details func() []slog.Attr) {
	if refused != nil {
		g.metrics.refusals.WithLabelValues(refused.reason).Inc()
	}
	if g.accessLog == nil {
		return
	}
	attrs := []slog.Attr{
		slog.String("protocol", protocolLabels[v.protocol]),
		slog.String("workload", cluster),
		slog.String("service", v.service),
		slog.Float64("seconds", time.Since(v.began).Seconds()),
	}
	if v.client.IsValid() {
		attrs = append(attrs, slog.String("client", v.client.String()))
	}
	if v.user != nil {
		attrs = append(attrs, slog.String("user", v.user.User))
	}
	if refused != nil {
		attrs = append(attrs, slog.String("refused", refused.reason))
	}
	g.accessLog.LogAttrs(context.Background(), slog.LevelInfo, "access", append(attrs, details()...)...)
}
