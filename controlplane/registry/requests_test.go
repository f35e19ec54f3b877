package registry

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/internal/gatewaypb"
)

func TestReportersClockDoesNotMatter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		parse := func(idleSince, now int64) (time.Duration, workloads.Activity) {
			a := parseActivity(&gatewaypb.Activity{State: gatewaypb.ActivityState_ACTIVITY_STATE_IDLE, IdleSinceMillis: idleSince}, now)
			return time.Since(a.IdleSince), a.State
		}
		for _, off := range []time.Duration{0, time.Hour, -time.Hour} {
			now := time.Now().Add(off)
			if idle, _ := parse(now.Add(-time.Minute).UnixMilli(), now.UnixMilli()); idle != time.Minute {
				t.Errorf("with a clock that is %v off, a minute is %v", off, idle)
			}
		}
		// Nor does a time make anything due.
		for _, since := range []int64{math.MinInt64, -1 << 60, 1 << 60} {
			if idle, state := parse(since, 0); idle < 0 || idle > maxIdle || state != workloads.Active {
				t.Errorf("since %d: %q, and idle for %v", since, state, idle)
			}
		}
	})
}
