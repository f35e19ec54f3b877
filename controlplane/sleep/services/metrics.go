package services

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/internal/metric"
)

// metrics change only on the leader.
type metrics struct {
	transitions            *prometheus.CounterVec
	wakeSeconds            prometheus.Histogram
	wakeTimeouts, failures prometheus.Counter
	// cache is nil between terms.
	cache atomic.Pointer[serviceCache]

	mu        sync.Mutex
	workloads map[string]float64 // by phase
	// slept is the time that workloads had spent asleep when it was last counted.
	slept   float64
	counted time.Time
}

func newMetrics(registry prometheus.Registerer) *metrics {
	in := metric.In(registry, "service_scaler")
	m := &metrics{
		transitions: in.Counters("transitions_total", "Steps of sleep and wake that annotated Services' workloads have taken.",
			metric.By("step", sleep.Transitions()...)),
		wakeSeconds:  in.Histogram("wake_seconds", "Time from the decision to wake a Service until a pod was ready.", prometheus.ExponentialBuckets(0.01, 3, 11)),
		wakeTimeouts: in.Counter("wake_timeouts_total", "Wakes of Services in which no pod became ready in time."),
		failures:     in.Counter("failures_total", "Attempts to scale a Service that failed, and will be repeated."),
		workloads:    map[string]float64{},
	}
	phases := metric.By("phase", sleep.Awake.String(), sleep.Announced.String(), sleep.Asleep.String(), sleep.Waking.String())
	in.GaugesFunc("workloads", "Workloads of annotated Services, as the leader counts them.", phases, m.byPhase)
	in.CounterFunc("asleep_seconds_total", "Time that annotated Services' workloads have spent asleep, summed.", m.asleepSeconds)
	in.Flag("leader", "1 in the process that scales Services.", func() bool { return m.cache.Load() != nil })
	in.Flag("sleep_blocked", "1 while no Service may sleep, because a node's daemon is silent or misses traffic.", m.blocked)
	return m
}

// add changes the number of workloads in a phase.
func (m *metrics) add(phase sleep.Phase, delta float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.countSleep()
	m.workloads[phase.String()] += delta
}

func (m *metrics) endTerm() {
	m.cache.Store(nil)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.countSleep()
	clear(m.workloads)
}

// countSleep brings slept up to date. The caller holds mu.
func (m *metrics) countSleep() {
	now := time.Now()
	m.slept += m.workloads[sleep.Asleep.String()] * now.Sub(m.counted).Seconds()
	m.counted = now
}

func (m *metrics) asleepSeconds() float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.countSleep()
	return m.slept
}

func (m *metrics) byPhase() map[string]float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.workloads)
}

func (m *metrics) blocked() bool {
	cache := m.cache.Load()
	if cache == nil {
		return false
	}
	cache.mu.Lock()
	defer cache.mu.Unlock()
	return cache.verdict.blocked.reason != ""
}
