package store

import (
	"context"
	"encoding/json"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/crds"
)

// StatusBatch is how many statuses fit into one transaction, beside its barrier
// and the allowance that etcd wants for their nested conditions.
const StatusBatch = maxOps - 2

// A StatusWrite is the new status of one RDEAgent.
type StatusWrite struct {
	Agent *crds.RDEAgent
	// Created is as in RDEAgentChange, and Revision as in StatusChange.
	Created, Revision int64
	Status            crds.RDEAgentStatus
}

// A StatusWriter is the only writer of status, until the fence stops holding or
// another StatusWriter is made.
//
// A write that failed, by timing out say, may still be on its way, with a port
// that the leader is about to give to someone else. So each write requires the
// barrier key to be as the last one left it, and the leader answers any error
// by making a new StatusWriter, which moves the barrier.
type StatusWriter struct {
	store    *Store
	fence    clientv3.Cmp
	revision int64
}

// NewStatusWriter writes the barrier. It returns ErrConflict if the fence does
// not hold.
func (s *Store) NewStatusWriter(ctx context.Context, fence clientv3.Cmp) (*StatusWriter, error) {
	txn, err := s.commit(ctx, []clientv3.Cmp{fence}, clientv3.OpPut(barrierKey, ""))
	if err != nil {
		return nil, err
	}
	return &StatusWriter{store: s, fence: fence, revision: txn.Header.Revision}, nil
}

// Revision is that of the last write. A mirror that has reached it has every
// status that there will be until the next.
func (w *StatusWriter) Revision() int64 { return w.revision }

// Write stores statuses, skipping those whose RDEAgent is gone. It returns
// ErrConflict if w is no longer the writer.
func (w *StatusWriter) Write(ctx context.Context, writes []StatusWrite) error {
	batches := batches{limit: StatusBatch}
	for _, write := range writes {
		value, err := json.Marshal(write.Status)
		if err != nil {
			return err
		}
		exists := clientv3.Compare(clientv3.CreateRevision(rdeAgentKey(write.Agent.Namespace, write.Agent.Name)), "=", write.Created)
		put := clientv3.OpPut(statusPrefix+string(write.Agent.UID), string(value))
		batches.add(clientv3.OpTxn([]clientv3.Cmp{exists}, []clientv3.Op{put}, nil), len(value))
	}
	for _, ops := range batches.all {
		txn, err := w.store.commit(ctx, []clientv3.Cmp{w.fence, modified(barrierKey, w.revision)},
			append(ops, clientv3.OpPut(barrierKey, ""))...)
		if err != nil {
			return err
		}
		w.revision = txn.Header.Revision
	}
	return nil
}
