// Package scaler stores what package workloads decides. The leader runs its loop, and any replica
// passes users' requests to wake or sleep on to the leader.
package scaler

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/fleet"
	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/controlplane/store"
	etcdstore "github.com/warren-rde/warren/controlplane/store/etcd"
	"github.com/warren-rde/warren/internal/metric"
)

// tick is how often announcements are checked for their age.
const tick = time.Second

// Config configures a Scaler.
type Config struct {
	Store *etcdstore.Live
	// Await calls done with the replica's fleet locked: at once, and again after each change until
	// done returns true or ctx ends.
	Await   func(ctx context.Context, done func(*fleet.Fleet) bool) error
	Metrics *Metrics
	Logger  *slog.Logger
}

// A Scaler puts RDEAgents' workloads to sleep and wakes them.
type Scaler struct{ Config }

// New returns a Scaler.
func New(config Config) *Scaler { return &Scaler{config} }

// Metrics change only on the leader.
type Metrics struct {
	transitions   *prometheus.CounterVec
	wakeSeconds   prometheus.Histogram
	asleep        prometheus.Gauge
	asleepSeconds prometheus.Counter
}

// NewMetrics registers the metrics.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	in := metric.In(registry, "controlplane")
	return &Metrics{
		transitions: in.Counters("sleep_transitions_total", "Steps of sleep and wake that RDEAgents have taken. A command that exits has ended, and a dry run spares an idle workload.",
			metric.By("step", append(sleep.Transitions(), "ended", "spared")...)),
		wakeSeconds: in.Histogram("wake_seconds", "Time from the decision to wake an RDEAgent until its command had been started, or its pod's agent had connected.",
			prometheus.ExponentialBuckets(0.01, 3, 11)),
		asleep:        in.Gauge("workloads_asleep", "RDEAgents that are asleep or suspended, as the leader counts them."),
		asleepSeconds: in.Counter("asleep_seconds_total", "Time that RDEAgents have spent asleep or suspended, summed."),
	}
}

// Lead stores a planner's decisions for as long as the fence holds. It is a loop of its own, so
// that no wake waits for statuses to be written. It returns only with an error, which must end the term.
func (s *Scaler) Lead(ctx context.Context, fence clientv3.Cmp, planner *workloads.Planner) error {
	defer s.Metrics.asleep.Set(0)
	wakeBegan := map[types.UID]time.Time{}
	asleep, counted := 0, time.Now()
	for {
		idle, cancel := context.WithTimeout(ctx, tick)
		_ = s.Await(idle, func(*fleet.Fleet) bool { return !planner.Idle() }) // A timeout is a tick.
		cancel()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		s.Metrics.asleepSeconds.Add(float64(asleep) * time.Since(counted).Seconds())
		var decisions []workloads.Decision
		var spared []types.NamespacedName
		_ = s.Await(ctx, func(f *fleet.Fleet) bool {
			decisions, spared = planner.Next(time.Now(), store.ScaleBatch)
			asleep, counted = f.Asleep(), time.Now()
			return true
		})
		s.Metrics.asleep.Set(float64(asleep))

		for _, name := range spared {
			s.Metrics.transitions.WithLabelValues("spared").Inc()
			s.Logger.Info("dry run: the workload would sleep now", "rdeagent", name.String())
		}
		stored, revision, err := s.Store.WriteScale(ctx, fence, decisions)
		if len(stored) > 0 {
			err = s.Store.AwaitLeaderWrite(ctx, revision) // The next batch is planned from the fleet.
		}
		if err != nil {
			return err
		}
		for _, d := range stored {
			s.recordTransition(ctx, d, wakeBegan)
		}
	}
}

// recordTransition logs and counts a change of phase.
func (s *Scaler) recordTransition(ctx context.Context, d workloads.Decision, wakeBegan map[types.UID]time.Time) {
	if d.Next == nil {
		delete(wakeBegan, d.UID)
		return
	}
	from, to := d.Record.State, *d.Next
	step, level, message := sleep.Transition(from.Phase, to.Phase), slog.LevelInfo, "the workload is awake"
	switch {
	case from.Frozen() && to.Phase == sleep.Asleep && !to.Frozen():
		s.Logger.Info("the frozen workload is stopped", "rdeagent", d.Record.Name.String(), "epoch", to.Epoch, "cause", to.Cause)
		return
	case to.Phase == from.Phase:
		return
	case to.Phase == sleep.Announced:
		level, message = slog.LevelDebug, "asking the workload to sleep"
	case to.CommandEnded():
		step, level, message = "ended", slog.LevelWarn, "the workload's command has ended"
	case to.Phase == sleep.Asleep:
		message = "the workload is asleep"
	case to.Phase == sleep.Waking:
		message = "waking the workload"
		wakeBegan[d.UID] = time.Now()
	case from.Phase == sleep.Announced:
		message = "the workload stays awake"
	case !wakeBegan[d.UID].IsZero():
		s.Metrics.wakeSeconds.Observe(time.Since(wakeBegan[d.UID]).Seconds())
	}
	if to.Phase != sleep.Waking {
		delete(wakeBegan, d.UID)
	}
	attrs := []any{"rdeagent", d.Record.Name.String(), "epoch", to.Epoch}
	if to.Phase == sleep.Asleep {
		attrs = append(attrs, "cause", to.Cause, "frozen", to.Freeze)
	}
	if to.Note != "" {
		attrs = append(attrs, "note", to.Note)
	}
	s.Metrics.transitions.WithLabelValues(step).Inc()
	s.Logger.Log(ctx, level, message, attrs...)
}
