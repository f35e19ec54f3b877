package etcd

import (
	"context"
	"encoding/json"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/controlplane/store"
)

// RequestPower leaves a request about an RDEAgent for the leader, in place of any other.
func (s *Live) RequestPower(ctx context.Context, uid types.UID, request store.PowerRequest) (revision int64, err error) {
	return s.putJSON(ctx, requestsPrefix+string(uid), request)
}

// WriteScale stores up to ScaleBatch decisions, and returns those that took effect
// and their revision. It skips one whose state or request has changed, which the subscriber
// learns, and returns ErrConflict if the fence does not hold.
func (s *Live) WriteScale(ctx context.Context, fence clientv3.Cmp, writes []workloads.Decision) (stored []workloads.Decision, revision int64, err error) {
	if len(writes) == 0 {
		return nil, 0, nil
	}
	var txns []clientv3.Op
	for _, write := range writes {
		key, request := scalePrefix+string(write.UID), requestsPrefix+string(write.UID)
		conditions, ops := []clientv3.Cmp{modified(key, write.Record.Revision)}, []clientv3.Op{clientv3.OpDelete(key)}
		if write.Next != nil {
			value, err := json.Marshal(write.Next)
			if err != nil {
				return nil, 0, err
			}
			ops[0] = clientv3.OpPut(key, string(value))
		}
		if write.Answered != 0 {
			conditions, ops = append(conditions, modified(request, write.Answered)), append(ops, clientv3.OpDelete(request))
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
