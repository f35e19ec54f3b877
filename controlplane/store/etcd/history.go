package etcd

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/internal/restapi"
)

const (
	historyPrefix = prefix + "history/"
	// A history reaches back for historySpan, unless that takes more than maxMarks.
	historySpan = 7 * 24 * time.Hour
	maxMarks    = 512
)

// storedUses gives each Use its number in etcd. Add to it only at the end.
var storedUses = []restapi.Usage{restapi.InUse, restapi.Idle, restapi.Awake, restapi.Asleep, restapi.Stopped, restapi.Offline}

// A storedMark is the seconds since the mark before, or since 1970, and a Use's number.
type storedMark [2]int64

// History returns an RDEAgent's stored marks, continued by those that a replica has seen.
func (s *Live) History(ctx context.Context, uid types.UID, seen []restapi.UsageChange, now time.Time) ([]restapi.UsageChange, error) {
	kv, err := s.get(ctx, historyPrefix+string(uid))
	if err != nil {
		return nil, err
	}
	return trimMarks(continueMarks(decodeMarks(kv), seen), now), nil
}

// ExtendHistories stores what History would return, where that differs from what is stored. It returns
// ErrConflict if the fence does not hold.
func (s *Live) ExtendHistories(ctx context.Context, fence clientv3.Cmp, seen map[types.UID][]restapi.UsageChange, now time.Time) error {
	for uids := range slices.Chunk(slices.Collect(maps.Keys(seen)), maxOps) {
		keys := make([]string, len(uids))
		for i, uid := range uids {
			keys[i] = historyPrefix + string(uid)
		}
		kvs, err := s.read(ctx, keys...)
		if err != nil {
			return err
		}
		var puts []clientv3.Op
		for i, kv := range kvs {
			value := encodeMarks(trimMarks(continueMarks(decodeMarks(kv), seen[uids[i]]), now))
			if !bytes.Equal(value, kv.GetValue()) {
				puts = append(puts, clientv3.OpPut(keys[i], string(value)))
			}
		}
		if _, err := s.commit(ctx, []clientv3.Cmp{fence}, puts...); err != nil {
			return err
		}
	}
	return nil
}

// PruneHistories deletes the histories of RDEAgents that are gone.
func (s *Live) PruneHistories(ctx context.Context, fence clientv3.Cmp, exists func(types.UID) bool) error {
	result, err := s.do(ctx, clientv3.OpGet(historyPrefix, clientv3.WithPrefix(), clientv3.WithKeysOnly()))
	if err != nil {
		return err
	}
	var deletes []clientv3.Op
	for _, kv := range result.Get().Kvs {
		if key := string(kv.Key); !exists(types.UID(strings.TrimPrefix(key, historyPrefix))) {
			deletes = append(deletes, clientv3.OpDelete(key))
		}
	}
	return s.writeAll(ctx, []clientv3.Cmp{fence}, deletes)
}

// continueMarks appends the new marks in seen, whose times may be by another replica's clock.
// Its last mark counts even if it seems old, because that is what holds now.
func continueMarks(marks, seen []restapi.UsageChange) []restapi.UsageChange {
	for i, mark := range seen {
		if last := len(marks) - 1; last >= 0 && !mark.From.After(marks[last].From) {
			if i < len(seen)-1 {
				continue
			}
			mark.From, marks = marks[last].From, marks[:last]
		}
		if len(marks) == 0 || marks[len(marks)-1].Use != mark.Use {
			marks = append(marks, mark)
		}
	}
	return marks
}

func trimMarks(marks []restapi.UsageChange, now time.Time) []restapi.UsageChange {
	for len(marks) > maxMarks || len(marks) > 1 && now.Sub(marks[1].From) > historySpan {
		marks = marks[1:]
	}
	return marks
}

func encodeMarks(marks []restapi.UsageChange) []byte {
	stored, before := make([]storedMark, len(marks)), int64(0)
	for i, mark := range marks {
		stored[i], before = storedMark{mark.From.Unix() - before, int64(slices.Index(storedUses, mark.Use))}, mark.From.Unix()
	}
	value, _ := json.Marshal(stored) // Numbers cannot fail.
	return value
}

func decodeMarks(kv *mvccpb.KeyValue) []restapi.UsageChange {
	stored, _ := decode[[]storedMark](kv) // A damaged history begins again.
	marks, at := []restapi.UsageChange{}, int64(0)
	for _, mark := range stored {
		at += mark[0]
		if mark[1] >= 0 && mark[1] < int64(len(storedUses)) {
			marks = append(marks, restapi.UsageChange{From: time.Unix(at, 0).UTC(), Use: storedUses[mark[1]]})
		}
	}
	return marks
}
