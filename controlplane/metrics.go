package controlplane

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warren-rde/warren/controlplane/auth/httpscert"
	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/sleep/workloads/scaler"
	etcdstore "github.com/warren-rde/warren/controlplane/store/etcd"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/metric"
)

// sizeInterval is how often etcd is asked for its size. A scrape must not wait for that.
const sizeInterval = 15 * time.Second

type metrics struct {
	// view is nil until the replica has loaded its keys.
	view                atomic.Pointer[view]
	etcdSize, etcdQuota prometheus.Gauge

	// These move only on the leader.
	leading         prometheus.Gauge
	terms, failures prometheus.Counter
	scaler          *scaler.Metrics
	runtime         *runtime.Metrics
}

func newMetrics(registry prometheus.Registerer) *metrics {
	in := metric.In(registry, "controlplane")
	m := &metrics{
		etcdSize:  in.Gauge("etcd_size_bytes", "The size of etcd's database on the member that last answered."),
		etcdQuota: in.Gauge("etcd_quota_bytes", "The size at which etcd refuses writes. It is 0 before etcd 3.6, which does not report it."),

		leading:  in.Gauge("leader", "This is 1 on the replica that is the leader."),
		terms:    in.Counter("leader_terms_total", "Times that this replica became the leader."),
		failures: in.Counter("leader_failures_total", "Times that the leader resigned after an error, or that one of its tasks failed and was started again."),
		scaler:   scaler.NewMetrics(registry),
		runtime:  runtime.NewMetrics(registry),
	}

	in.Flag("etcd_connected", "This is 1 while the replica is connected to etcd. Only then does it serve gateways.", fromView(m, func(v *view) bool { return v.connected }))
	in.GaugeFunc("gateways", "Gateways that are registered with any replica.", fromView(m, func(v *view) float64 { return float64(v.fleet.Gateways()) }))
	in.GaugeFunc("stale_statuses", "RDEAgents whose status does not describe their latest spec yet.", fromView(m, func(v *view) float64 { return float64(v.fleet.Lagging()) }))
	in.GaugesFunc("workloads", "RDEAgents in each phase. Every replica reports the same numbers.",
		metric.By("phase", crds.PhasePending, crds.PhaseReady, crds.PhaseOffline, crds.PhaseSleeping, crds.PhaseWaking, crds.PhaseSuspended, crds.PhaseFailed),
		fromView(m, (*view).countPhases))
	in.GaugesFunc("tcp_ports", "Ports in the range of --tcp-ports, without the reserved ones.", metric.By("state", "used", "free"), fromView(m, (*view).countPorts))
	in.GaugesFunc("certificate_expiry_timestamp_seconds", "The time at which a certificate expires: the gateways' HTTPS certificate, the internal one that pods' agents see, or the CA. It is 0 if there is no such certificate. Certificates from ACME are not included.",
		metric.By("certificate", "https", "internal", "ca"), fromView(m, (*view).expiries))
	return m
}

// fromView returns a function that calls read with the view's lock held, if there is a view yet.
func fromView[T any](m *metrics, read func(*view) T) func() T {
	return func() (value T) {
		if v := m.view.Load(); v != nil {
			v.mu.Lock()
			defer v.mu.Unlock()
			value = read(v)
		}
		return value
	}
}

func (v *view) countPhases() map[string]float64 {
	counts := map[string]float64{}
	for phase, n := range v.fleet.Phases() {
		counts[string(phase)] = float64(n)
	}
	return counts
}

func (v *view) countPorts() map[string]float64 {
	used, free := v.fleet.Ports()
	return map[string]float64{"used": float64(used), "free": float64(free)}
}

func (v *view) expiries() map[string]float64 {
	return map[string]float64{"https": expiry(v.certificate), "internal": expiry(v.internal), "ca": float64(v.authority.CA().NotAfter.Unix())}
}

// expiry returns when a chain's first certificate expires, or 0.
func expiry(pair *httpscert.Pair) float64 {
	if pair == nil {
		return 0
	}
	for block, rest := pem.Decode(pair.Certificate); block != nil; block, rest = pem.Decode(rest) {
		if leaf, err := x509.ParseCertificate(block.Bytes); err == nil {
			return float64(leaf.NotAfter.Unix())
		}
	}
	return 0
}

// watchEtcd polls the size of etcd, and keeps the last value while etcd is away.
func (m *metrics) watchEtcd(ctx context.Context, etcd *etcdstore.Live) {
	for ; ctx.Err() == nil; backoff.Sleep(ctx, sizeInterval) {
		if size, quota, err := etcd.Size(ctx); err == nil {
			m.etcdSize.Set(float64(size))
			m.etcdQuota.Set(float64(quota))
		}
	}
}
