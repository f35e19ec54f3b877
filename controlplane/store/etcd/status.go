package etcd

import (
	"context"
	"encoding/json"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/controlplane/store"
)

// maxMirrorLag is how long a leader waits to see its own write. A leader that does not
// see it by then makes way for a replica that would.
const maxMirrorLag = 10 * time.Second

// AwaitLeaderWrite is AwaitDelivery with the time limit after which a leader must resign.
func (s *Live) AwaitLeaderWrite(ctx context.Context, revision int64) error {
	ctx, cancel := context.WithTimeout(ctx, maxMirrorLag)
	defer cancel()
	return s.AwaitDelivery(ctx, revision)
}

// A statusWriter is the only writer of status, until the fence stops holding or
// another one is made.
//
// A write that failed, by timing out say, may still be on its way, with a port
// that the leader is about to give to someone else. So each write requires the
// barrier key to be as the last one left it, and the leader answers any error
// by making a new writer, which moves the barrier.
type statusWriter struct {
	*Live
	fence clientv3.Cmp
	// barrier is the revision of the last write.
	barrier int64
}

// MoveBarrier makes every earlier writer of status fail, and returns the barrier's revision
// once the subscriber has reached it. It returns store.ErrConflict if the fence does not hold.
func (s *Live) MoveBarrier(ctx context.Context, fence clientv3.Cmp) (revision int64, err error) {
	revision, err = s.write(ctx, []clientv3.Cmp{fence}, clientv3.OpPut(barrierKey, ""))
	if err != nil {
		return 0, err
	}
	return revision, s.AwaitLeaderWrite(ctx, revision)
}

// NewStatusWriter implements store.Store.
func (s *Store) NewStatusWriter(ctx context.Context, fence clientv3.Cmp) (store.StatusWriter, error) {
	barrier, err := s.MoveBarrier(ctx, fence)
	return &statusWriter{s.Live, fence, barrier}, err
}

// Write returns store.ErrConflict if w is no longer the writer. etcd refuses no single status.
func (w *statusWriter) Write(ctx context.Context, writes []store.StatusWrite) (refused []store.StatusWrite, err error) {
	var ops []clientv3.Op
	for _, write := range writes {
		value, err := json.Marshal(write.Status)
		if err != nil {
			return nil, err
		}
		exists := created(rdeAgentKey(write.Agent.Namespace, write.Agent.Name), write.Created)
		ops = append(ops, onlyIf(exists, clientv3.OpPut(statusPrefix+string(write.Agent.UID), string(value))))
	}
	for len(ops) > 0 {
		n := batchLength(ops, store.StatusBatch)
		revision, err := w.write(ctx, []clientv3.Cmp{w.fence, modified(barrierKey, w.barrier)}, append(ops[:n:n], clientv3.OpPut(barrierKey, ""))...)
		if err != nil {
			return nil, err
		}
		w.barrier, ops = revision, ops[n:]
	}
	return nil, w.AwaitLeaderWrite(ctx, w.barrier)
}
