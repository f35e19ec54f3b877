package access

import (
	"context"
	"log/slog"
	"net/http"
	"net/netip"
	"time"

	"github.com/warren-rde/warren/dataplane/internal/instance"
	"github.com/warren-rde/warren/dataplane/internal/problem"
	"github.com/warren-rde/warren/internal/gatewaypb"
)

// Record counts and logs the end of a connection, or its refusal. It calls details only
// if there is an access log.
func (a *Authorizer) Record(c *Connection, refused *problem.Problem, details func() []slog.Attr) {
	if refused != nil {
		a.Metrics.Refused(refused.Reason)
		a.audit(c, refused)
	}
	if a.AccessLog == nil {
		return
	}
	attrs := []slog.Attr{
		slog.String("protocol", instance.ProtocolLabels[c.Protocol]),
		slog.String("workload", c.Cluster),
		slog.String("service", c.Service),
		slog.Float64("seconds", time.Since(c.Began).Seconds()),
	}
	if c.Client.IsValid() {
		attrs = append(attrs, slog.String("client", c.Client.String()))
	}
	if c.user != nil {
		attrs = append(attrs, slog.String("user", c.user.User))
	}
	if refused != nil {
		attrs = append(attrs, slog.String("refused", refused.Reason))
	}
	a.AccessLog.LogAttrs(context.Background(), slog.LevelInfo, "access", append(attrs, details()...)...)
}

// An auditEvent is logged once in a few minutes, however many requests repeat it.
type auditEvent struct {
	workload, service, user, refused string
	client                           netip.Addr
}

// audit logs a connection that was let in, or was refused because of who made it. It leaves
// public pages to the access log, and forwarded streams to the gateway where they entered. It
// leaves out datagrams to a public port too, because anyone can forge their source.
func (a *Authorizer) audit(c *Connection, refused *problem.Problem) {
	event, message := auditEvent{workload: c.Cluster, service: c.Service, user: c.tokenUser, client: c.Client}, "connected"
	switch {
	case c.Protocol == gatewaypb.Protocol_PROTOCOL_UDP && !c.Buffered:
		return
	case refused != nil && (refused.Status == http.StatusUnauthorized || refused.Status == http.StatusForbidden):
		event.refused, message = refused.Reason, "connection refused"
	case refused != nil, c.Protocol == Forwarded, c.user == nil && c.Protocol == gatewaypb.Protocol_PROTOCOL_HTTP:
		return
	}
	if !a.audited.First(event, c.Began) {
		return
	}
	attrs := []any{"user", event.user, "workload", c.Cluster, "service", c.Service, "protocol", instance.ProtocolLabels[c.Protocol], "client", c.Client.String()}
	if refused != nil {
		attrs = append(attrs, "reason", refused.Reason)
	}
	a.AuditLog.Info(message, attrs...)
}
