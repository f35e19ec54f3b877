package workloads

import (
	"math"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/gatewaypb"
)

var protoPhases = map[sleep.Phase]gatewaypb.SleepPhase{
	sleep.Announced: gatewaypb.SleepPhase_SLEEP_PHASE_ANNOUNCED,
	sleep.Asleep:    gatewaypb.SleepPhase_SLEEP_PHASE_ASLEEP,
	sleep.Waking:    gatewaypb.SleepPhase_SLEEP_PHASE_WAKING,
}

// A WaitNotice is what clients that wait for a workload are told: why it cannot start, or else what
// it is waiting for. Both may be empty.
type WaitNotice struct{ Failure, Progress string }

// Policy returns what gateways need to know about a workload's sleep, or nil if it never sleeps.
func (t Target) Policy(spec *crds.RDEAgentSpec, wakeTimeout time.Duration, notice WaitNotice) *gatewaypb.Sleep {
	s := t.State
	if !t.Managed && t.TTL == 0 && s.Epoch == 0 {
		return nil
	}
	policy := &gatewaypb.Sleep{
		Phase: protoPhases[s.Phase], Epoch: s.Epoch, Slept: s.Slept, Pod: t.Managed,
		Now:         s.Phase == sleep.Announced && s.Cause == Requested || s.Phase == sleep.Asleep && s.Cause == Suspended,
		IdleTimeout: durationpb.New(t.TTL), WakeTimeout: durationpb.New(wakeTimeout),
		QuietBelow: scaled(spec.QuietBelow, 1), BusyAbove: scaled(spec.BusyAbove, 1000),
		Warn: t.SleepsWhenIdle && !t.Freeze && !t.DryRun && s.Overruled != t.Generation,
	}
	if s.Freeze && (s.Phase == sleep.Announced || s.Phase == sleep.Asleep) {
		policy.Freeze, policy.StopAfter = true, durationpb.New(t.StopAfter)
	}
	switch {
	case s.CommandEnded():
		policy.Failure = "its command ended (" + s.Note + ")"
	case s.Phase == sleep.Awake || s.Phase == sleep.Waking:
		policy.Failure, policy.Progress = notice.Failure, notice.Progress
	}
	return policy
}

// scaled multiplies a quantity by factor and rounds up, within the range that JSON carries exactly.
func scaled(q *resource.Quantity, factor float64) int64 {
	if q == nil {
		return 0
	}
	return int64(min(math.Ceil(q.AsApproximateFloat64()*factor-1e-9), 1<<53))
}
