package etcd

import (
	"slices"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/warren-rde/warren/internal/restapi"
)

func markAt(second int64, use restapi.Usage) restapi.UsageChange {
	return restapi.UsageChange{From: time.Unix(1_800_000_000+second, 0).UTC(), Use: use}
}

func TestContinueMarks(t *testing.T) {
	stored := []restapi.UsageChange{markAt(0, restapi.InUse), markAt(60, restapi.Idle)}
	for name, c := range map[string]struct{ seen, want []restapi.UsageChange }{
		"nothing":                  {nil, stored},
		"the same":                 {stored, stored},
		"the same by a late clock": {[]restapi.UsageChange{markAt(2, restapi.InUse), markAt(62, restapi.Idle)}, stored},
		"a new replica's first":    {[]restapi.UsageChange{markAt(500, restapi.Idle)}, stored},
		"news":                     {[]restapi.UsageChange{stored[1], markAt(90, restapi.Asleep)}, []restapi.UsageChange{stored[0], stored[1], markAt(90, restapi.Asleep)}},
		"news by an early clock":   {[]restapi.UsageChange{markAt(55, restapi.Idle), markAt(58, restapi.Asleep)}, []restapi.UsageChange{stored[0], markAt(60, restapi.Asleep)}},
		"undone within the second": {[]restapi.UsageChange{markAt(60, restapi.InUse)}, stored[:1]},
	} {
		if got := continueMarks(slices.Clone(stored), c.seen); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestHistoryIsBounded(t *testing.T) {
	var marks []restapi.UsageChange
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
