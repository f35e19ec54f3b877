package store

import (
	"context"
	"encoding/json"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/sleep"
)

// ScaleBatch is how many ScaleWrites fit into one transaction, beside the
// allowance that etcd wants for their nested operations.
const ScaleBatch = maxOps - 2

// An Ask is a user's request, which stays until the leader has dealt with it.
type Ask string

// The requests.
const (
	AskWake  Ask = "wake"
	AskSleep Ask = "sleep"
)

// Ask leaves a request about an RDEAgent for the leader, in place of any other.
func (s *Store) Ask(ctx context.Context, uid types.UID, ask Ask) (revision int64, err error) {
	value, err := json.Marshal(ask)
	if err != nil {
		return 0, err
	}
	txn, err := s.commit(ctx, nil, clientv3.OpPut(asksPrefix+string(uid), string(value)))
	if err != nil {
		return 0, err
	}
	return txn.Header.Revision, nil
}

// A ScaleWrite is one decision about an RDEAgent.
type ScaleWrite struct {
	UID types.UID
	// State replaces the one that was written at Revision. Nil deletes it.
	State    *sleep.State
	Revision int64
	// Answered, unless zero, is the revision of the Ask that this deals with.
	Answered int64
}

// WriteScale stores up to ScaleBatch decisions, and returns those that took effect
// and their revision. It skips one whose premises have changed, which a mirror will
// tell, and returns ErrConflict if the fence does not hold.
func (s *Store) WriteScale(ctx context.Context, fence clientv3.Cmp, writes []ScaleWrite) (stored []ScaleWrite, revision int64, err error) {
	if len(writes) == 0 {
		return nil, 0, nil
	}
	var txns []clientv3.Op
	for _, write := range writes {
		key, ask := scalePrefix+string(write.UID), asksPrefix+string(write.UID)
		conditions, ops := []clientv3.Cmp{modified(key, write.Revision)}, []clientv3.Op{clientv3.OpDelete(key)}
		if write.State != nil {
			value, err := json.Marshal(write.State)
			if err != nil {
				return nil, 0, err
			}
			ops[0] = clientv3.OpPut(key, string(value))
		}
		if write.Answered != 0 {
			conditions, ops = append(conditions, modified(ask, write.Answered)), append(ops, clientv3.OpDelete(ask))
		}
		txns = append(txns, clientv3.OpTxn(conditions, ops, nil))
	}
	txn, err := s.commit(ctx, []clientv3.Cmp{fence}, txns...)
	if err != nil {
		return nil, 0, err
	}
	for i, write := range writes {
		if txn.Responses[i].GetResponseTxn().Succeeded {
			stored, revision = append(stored, write), txn.Header.Revision
		}
	}
	return stored, revision, nil
}
