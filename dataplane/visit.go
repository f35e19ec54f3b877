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
	// named is whose token it is, also if that has expired or been revoked.
	named string
	// onLoopback says that no gateway or Envoy let it in from beyond loopback.
	onLoopback bool
	// windowed says that HTTP/2 may buffer for it, beyond the tunnel's budget.
	windowed bool
	began    time.Time
	// cancel ends the visit abruptly. It is called only before leave returns.
	cancel func()
}

// identify takes what a Verifier says of the visit's token.
func (v *visit) identify(claims *usertoken.Claims, err error) {
	if claims != nil {
		v.named = claims.User
	}
	if v.user, v.tokenErr = claims, err; err != nil {
		v.user = nil
	}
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
	return clientAt(v.client)
}

func clientAt(addr netip.Addr) client {
	network, _ := addr.Prefix(min(addr.BitLen(), 64))
	return client{network: network}
}

// minClientShare is the least to which many gateways reduce a client's limit.
const minClientShare = 1000

// A load counts visits.
type load struct{ all, windowed int }

// The most windowed visits for one workload, and for one client of it.
const (
	maxWindowed       = 2048
	maxClientWindowed = 1280
)

func (l load) plus(v *visit, n int) load {
	if l.all += n; v.windowed {
		l.windowed += n
	}
	return l
}

func (l load) exceeds(all, windowed int) bool { return l.all > all || l.windowed > windowed }

// enter starts a visit, or says why not. The caller then calls leave.
func (w *workload) enter(v *visit) *problem {
	refused := w.register(v)
	if refused == nil {
		w.gateway.audit(v, w.id, nil)
	}
	return refused
}

func (w *workload) register(v *visit) *problem {
	g, who := w.gateway, v.counted()
	share := g.config.MaxClientConnections
	if v.protocol == gatewaypb.Protocol_PROTOCOL_HTTP {
		// The gateway that holds the agent counts a client's TCP connections through
		// all gateways, but cannot see whose requests a pooled stream carries.
		share = max(share/g.mesh.roster.size(), min(share, minClientShare))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.removed {
		return errNoSuchHost
	}
	if denied := w.policy.Load().check(v, g.table.users.Load()); denied != nil {
		return denied
	}
	if who != (client{}) && w.clients[who].plus(v, 1).exceeds(share, maxClientWindowed) {
		return errClientLimit
	}
	if w.load.plus(v, 1).exceeds(g.config.MaxConnections, maxWindowed) {
		return errWorkloadLimit
	}
	if v.protocol != forwarded && !g.sockets.hasRoomForVisit() {
		g.warnOfShortage()
		return errDescriptors
	}
	if w.visits == nil {
		w.visits, w.clients = map[*visit]struct{}{}, map[client]load{}
	}
	w.visits[v] = struct{}{}
	w.load, w.clients[who] = w.load.plus(v, 1), w.clients[who].plus(v, 1)
	g.metrics.open[v.protocol].Inc()
	g.metrics.opened[v.protocol].Inc()
	return nil
}

func (w *workload) leave(v *visit) {
	who := v.counted()
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.visits, v)
	w.load, w.clients[who] = w.load.plus(v, -1), w.clients[who].plus(v, -1)
	if w.clients[who].all == 0 {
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
		g.audit(v, cluster, refused)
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
