package server

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warren-rde/warren/internal/metric"
	"github.com/warren-rde/warren/internal/proxystatus"
)

type serverMetrics struct {
	rejections, sentBytes prometheus.Counter
	pushSeconds           prometheus.Histogram
}

func newServerMetrics(registry prometheus.Registerer, proxies func() []proxystatus.Proxy) serverMetrics {
	in := metric.In(registry, "xds")
	in.GaugeFunc("streams", "Gateways and Envoys that get their configuration from this replica.",
		func() float64 { return float64(len(proxies())) })
	in.GaugeFunc("streams_out_of_sync", "Gateways and Envoys that are over a second behind this replica, or have rejected a resource.",
		func() float64 {
			return float64(len(slices.DeleteFunc(proxies(), func(p proxystatus.Proxy) bool { return p.InSync })))
		})
	return serverMetrics{
		rejections: in.Counter("rejections_total", "xDS responses that a gateway or an Envoy refused to apply."),
		sentBytes:  in.Counter("sent_bytes_total", "Bytes of xDS responses that this replica has sent."),
		pushSeconds: in.Histogram("push_seconds", "Time from a change or a subscription until the proxy acknowledged or rejected the resulting xDS response.",
			prometheus.ExponentialBuckets(0.0005, 3, 10)),
	}
}
