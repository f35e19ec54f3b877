package services

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warren-rde/warren/internal/coordination"
	"github.com/warren-rde/warren/internal/metric"
)

// metrics move only on the leader.
type metrics struct {
	transitions            *prometheus.CounterVec
	wakeSeconds            prometheus.Histogram
	wakeTimeouts, failures prometheus.Counter
	// board is nil between terms.
	board atomic.Pointer[board]

	mu        sync.Mutex
	workloads map[coordination.Phase]int
	// slept is the time that workloads had spent asleep when it was last counted.
	slept   float64
	counted time.Time
}

func newMetrics(registry prometheus.Registerer) *metrics {
	in := metric.In(registry, "service_scaler")
	phases := []coordination.Phase{coordination.Awake, coordination.Announced, coordination.Asleep, coordination.Waking}
	m := &metrics{
		transitions: in.Counters("transitions_total", "Steps of sleep and wake that annotated Services' workloads have taken.",
			metric.By("step", append(phases, "cancelled")...)),
		wakeSeconds:  in.Histogram("wake_seconds", "Time from the decision to wake a Service until a pod was ready.", prometheus.ExponentialBuckets(0.01, 3, 11)),
		wakeTimeouts: in.Counter("wake_timeouts_total", "Wakes of Services in which no pod became ready in time."),
		failures:     in.Counter("failures_total", "Attempts to scale a Service that failed, and will be repeated."),
		workloads:    map[coordination.Phase]int{},
	}
	in.GaugesFunc("workloads", "Workloads of annotated Services, as the leader counts them.", metric.By("phase", phases...), m.byPhase)
	in.CounterFunc("asleep_seconds_total", "Time that annotated Services' workloads have spent asleep, summed.", m.asleepSeconds)
	in.Flag("leader", "1 in the process that scales Services.", func() bool { return m.board.Load() != nil })
	in.Flag("sleep_blocked", "1 while no Service may sleep, because a node's daemon is silent or misses traffic.", m.blocked)
	return m
}

// move takes "" for the phase of a workload that is new, or gone.
func (m *metrics) move(from, to coordination.Phase) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.countSleep()
	m.workloads[from]--
	m.workloads[to]++
}

func (m *metrics) endTerm() {
	m.board.Store(nil)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.countSleep()
	clear(m.workloads)
}

// countSleep brings slept up to date. The caller holds mu.
func (m *metrics) countSleep() {
	now := time.Now()
	m.slept += float64(m.workloads[coordination.Asleep]) * now.Sub(m.counted).Seconds()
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
	counts := map[string]float64{}
	for phase, n := range m.workloads {
		counts[string(phase)] = float64(n)
	}
	return counts
}

func (m *metrics) blocked() bool {
	b := m.board.Load()
	if b == nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.verdict.blocked.reason != ""
}
