package services

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/warren-rde/warren/controlplane/sleep"
)

func TestTimeAsleepIsSummed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMetrics(nil)
		for i, step := range []struct {
			do   func()
			want float64 // a minute later
		}{
			{func() { m.add(sleep.Awake, 1) }, 0},
			{func() { m.add(sleep.Asleep, 1) }, 60},
			{func() { m.add(sleep.Awake, -1); m.add(sleep.Asleep, 1) }, 180},
			{func() { m.add(sleep.Asleep, -1) }, 240},
			{m.endTerm, 240},
		} {
			step.do()
			time.Sleep(time.Minute)
			if got := m.asleepSeconds(); got != step.want {
				t.Errorf("after step %d: %v seconds, want %v", i, got, step.want)
			}
		}
	})
}
