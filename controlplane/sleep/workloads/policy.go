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
func (s State) Policy(spec *crds.RDEAgentSpec, managed bool, wakeTimeout time.Duration, notice WaitNotice) *gatewaypb.Sleep {
	ttl, _ := spec.IdleTimeout() // An invalid ttl counts as none.
	if !managed && ttl == 0 && s.Epoch == 0 {
		return nil
	}
	policy := &gatewaypb.Sleep{
		Phase: protoPhases[s.Phase], Epoch: s.Epoch, Slept: s.Slept, Pod: managed,
		Now:         s.Phase == sleep.Announced && s.Cause == Requested || s.Phase == sleep.Asleep && s.Cause == Suspended,
		IdleTimeout: durationpb.New(ttl), WakeTimeout: durationpb.New(wakeTimeout),
		QuietBelow: scaled(spec.QuietBelow, 1), BusyAbove: scaled(spec.BusyAbove, 1000),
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
