package sidecar

import (
	"context"
	"path"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warren-rde/warren/internal/metric"
)

// countCalls returns an interceptor for the controller's calls.
func countCalls(registry prometheus.Registerer) grpc.UnaryServerInterceptor {
	calls := metric.In(registry, "core").Counters("sidecar_calls_total", "Calls from a controller to its sidecar. One is refused for its own content, and fails if the store does.",
		metric.By("grpc_service", "StoreService", "QueueService", "ResourceService"), metric.By("outcome", "ok", "refused", "failed"))
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		response, err := handle(ctx, request)
		outcome := "refused"
		switch status.Code(err) {
		case codes.OK:
			outcome = "ok"
		case codes.Unavailable, codes.Internal, codes.Unknown:
			outcome = "failed"
		}
		// A wait for a message usually ends with its caller giving up.
		if err == nil || ctx.Err() == nil {
			calls.WithLabelValues(strings.TrimPrefix(path.Dir(info.FullMethod), "/warren.core.v1."), outcome).Inc()
		}
		return response, err
	}
}
