package cpu

import (
	"testing"
	"time"
)

func TestUsedBetween(t *testing.T) {
	const self = 2
	type row struct{ pid, parent, started, own, reaped int }
	build := func(rows []row) table {
		all := table{}
		for _, r := range rows {
			p := all[r.pid]
			p.PID, p.Parent, p.Started = r.pid, r.parent, uint64(r.started)
			p.Own, p.Reaped = time.Duration(r.own), time.Duration(r.reaped)
			all[r.pid] = p
		}
		return all
	}
	for name, c := range map[string]struct {
		before, now []row
		want        time.Duration
	}{
		"the agent's children, but not itself": {[]row{{2, 1, 0, 5, 5}}, []row{{2, 1, 0, 50, 8}}, 3},
		"a new process":                        {[]row{{3, 2, 0, 5, 0}}, []row{{3, 2, 0, 6, 0}, {4, 3, 0, 10, 20}}, 31},
		"a reaped child":                       {[]row{{3, 2, 0, 0, 0}, {4, 3, 0, 90, 10}}, []row{{3, 2, 0, 0, 107}}, 7},
		"two generations reaped":               {[]row{{3, 2, 0, 0, 0}, {4, 3, 0, 10, 0}, {5, 4, 0, 90, 0}}, []row{{3, 2, 0, 0, 107}}, 7},
		"an orphan that init reaped":           {[]row{{1, 0, 0, 0, 0}, {4, 0, 0, 10, 0}, {5, 4, 0, 90, 0}}, []row{{1, 0, 0, 0, 90}}, 0},
		"a vanished process hides no other":    {[]row{{3, 0, 0, 900, 0}, {4, 0, 0, 0, 0}}, []row{{4, 0, 0, 5, 6}}, 11},
		"a reused ID":                          {[]row{{3, 0, 1, 900, 0}}, []row{{3, 0, 2, 4, 0}}, 4},
		"a loop of parents":                    {[]row{{3, 4, 0, 9, 0}, {4, 3, 0, 0, 0}}, []row{{4, 3, 0, 1, 0}}, 1},
	} {
		if got := usedBetween(build(c.before), build(c.now), self); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestMeasuringAllProcessesNeedsAnotherProcess(t *testing.T) {
	if _, err := new(Meter).advance(table{1: {PID: 1}}, 1); err == nil {
		t.Error("an agent that is alone reports an idle workload")
	}
}
