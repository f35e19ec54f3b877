package dataplane

import (
	"net/http"
	"net/netip"

	"github.com/warren-rde/warren/internal/gatewaypb"
)

// An auditEvent is logged once in a few minutes, however many requests it takes.
type auditEvent struct {
	workload, service, user, refused string
	client                           netip.Addr
}

// audit logs a visit that has been let in, or refused for who it is. It leaves public
// pages to the access log, and forwarded streams to the gateway where they entered.
func (g *Gateway) audit(v *visit, cluster string, refused *problem) {
	event, what := auditEvent{workload: cluster, service: v.service, user: v.named, client: v.client}, "connected"
	switch {
	case refused != nil && (refused.status == http.StatusUnauthorized || refused.status == http.StatusForbidden):
		event.refused, what = refused.reason, "connection refused"
	case refused != nil, v.protocol == forwarded, v.user == nil && v.protocol == gatewaypb.Protocol_PROTOCOL_HTTP:
		return
	}
	if !g.audited.First(event, v.began) {
		return
	}
	attrs := []any{"user", event.user, "workload", cluster, "service", v.service, "protocol", protocolLabels[v.protocol], "client", v.client.String()}
	if refused != nil {
		attrs = append(attrs, "reason", refused.reason)
	}
	g.config.Audit.Info(what, attrs...)
}
