package etcd

import (
	"slices"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/warren-rde/warren/internal/api"
)

func markAt(second int64, use api.Use) api.Mark {
	return api.Mark{From: time.Unix(1_800_000_000+second, 0).UTC(), Use: use}
}

func TestContinueMarks(t *testing.T) {
	stored := []api.Mark{markAt(0, api.InUse), markAt(60, api.Idle)}
	for name, c := range map[string]struct{ seen, want []api.Mark }{
		"nothing":                  {nil, stored},
		"the same":                 {stored, stored},
		"the same by a late clock": {[]api.Mark{markAt(2, api.InUse), markAt(62, api.Idle)}, stored},
		"a new replica's first":    {[]api.Mark{markAt(500, api.Idle)}, stored},
		"news":                     {[]api.Mark{stored[1], markAt(90, api.Asleep)}, []api.Mark{stored[0], stored[1], markAt(90, api.Asleep)}},
		"news by an early clock":   {[]api.Mark{markAt(55, api.Idle), markAt(58, api.Asleep)}, []api.Mark{stored[0], markAt(60, api.Asleep)}},
		"undone within the second": {[]api.Mark{markAt(60, api.InUse)}, stored[:1]},
	} {
		if got := continueMarks(slices.Clone(stored), c.seen); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestHistoryIsBounded(t *testing.T) {
	var marks []api.Mark
	for i := range int64(2 * maxMarks) {
		marks = append(marks, markAt(1000*i, storedUses[i%6]))
	}
	end := marks[len(marks)-1].From
	value := encodeMarks(trimMarks(marks, end))
	if got := decodeMarks(&mvccpb.KeyValue{Value: value}); !slices.Equal(got, marks[maxMarks:]) || len(value) > 5<<10 {
		t.Errorf("kept %d marks in %d bytes, want the last %d", len(got), len(value), maxMarks)
	}
	// The mark that was in force a week ago stays.
	if got := trimMarks(marks, end.Add(historySpan-time.Second)); !slices.Equal(got, marks[len(marks)-2:]) {
		t.Errorf("after almost a week there are %v", got)
	}
}
