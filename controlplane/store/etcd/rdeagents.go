package etcd

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
)

func rdeAgentKey(namespace, name string) string { return rdeAgentsPrefix + namespace + "/" + name }

// unchanged holds while an RDEAgent is as it was read.
func unchanged(agent *crds.RDEAgent) clientv3.Cmp {
	return modified(rdeAgentKey(agent.Namespace, agent.Name), revisionOf(agent))
}

func revisionOf(agent *crds.RDEAgent) int64 {
	revision, err := strconv.ParseInt(agent.ResourceVersion, 10, 64)
	if err != nil {
		return -1 // No key has this one.
	}
	return revision
}

func decodeRDEAgent(kv *mvccpb.KeyValue) (*crds.RDEAgent, error) {
	agent, err := decode[crds.RDEAgent](kv)
	if err != nil {
		return nil, err
	}
	agent.ResourceVersion = strconv.FormatInt(kv.ModRevision, 10)
	return &agent, nil
}

// GetRDEAgent implements store.Store.
func (s *Store) GetRDEAgent(ctx context.Context, namespace, name string) (*crds.RDEAgent, error) {
	result, err := s.do(ctx, clientv3.OpGet(rdeAgentKey(namespace, name)))
	if err != nil {
		return nil, err
	}
	if len(result.Get().Kvs) == 0 {
		return nil, store.ErrNotFound
	}
	agents, err := s.withStatus(ctx, result.Get())
	if err != nil {
		return nil, err
	}
	return agents[0], nil
}

// ListRDEAgents implements store.Store.
func (s *Store) ListRDEAgents(ctx context.Context, namespace, after string, limit int) (agents []*crds.RDEAgent, next string, err error) {
	under := rdeAgentsPrefix
	if namespace != "" {
		under += namespace + "/"
	}
	from := max(under, rdeAgentsPrefix+after+"\x00")
	result, err := s.do(ctx, clientv3.OpGet(from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(under)), clientv3.WithLimit(int64(limit))))
	if err != nil {
		return nil, "", err
	}
	page := result.Get()
	if page.More {
		next = strings.TrimPrefix(string(page.Kvs[len(page.Kvs)-1].Key), rdeAgentsPrefix)
	}
	agents, err = s.withStatus(ctx, page)
	return agents, next, err
}

// withStatus decodes RDEAgents and adds the status that each had when read.
func (s *Store) withStatus(ctx context.Context, specs *clientv3.GetResponse) ([]*crds.RDEAgent, error) {
	agents := make([]*crds.RDEAgent, 0, len(specs.Kvs))
	for chunk := range slices.Chunk(specs.Kvs, maxOps) {
		first := len(agents)
		var gets []clientv3.Op
		for _, kv := range chunk {
			agent, err := decodeRDEAgent(kv)
			if err != nil {
				return nil, err
			}
			agents = append(agents, agent)
			gets = append(gets, clientv3.OpGet(statusPrefix+string(agent.UID), clientv3.WithRev(specs.Header.Revision)))
		}
		txn, err := s.commit(ctx, nil, gets...)
		if err != nil {
			return nil, err
		}
		for i, agent := range agents[first:] {
			if kv := firstKey(txn, i); kv == nil {
				agent.Status.Phase = crds.PhasePending
			} else if agent.Status, err = decode[crds.RDEAgentStatus](kv); err != nil {
				return nil, err
			}
		}
	}
	return agents, nil
}

// PutRDEAgent implements store.Store.
func (s *Store) PutRDEAgent(ctx context.Context, agent, old *crds.RDEAgent) (stored *crds.RDEAgent, revision int64, err error) {
	stored = &crds.RDEAgent{
		TypeMeta: metav1.TypeMeta{APIVersion: crds.APIVersion, Kind: crds.Kind},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: agent.Namespace, Name: agent.Name,
			Labels: agent.Labels, Annotations: agent.Annotations,
			UID: types.UID(uuid.NewString()), Generation: 1, CreationTimestamp: metav1.Now().Rfc3339Copy(),
		},
		Spec: agent.Spec,
	}
	key := rdeAgentKey(agent.Namespace, agent.Name)
	condition, status := modified(key, 0), crds.RDEAgentStatus{Phase: crds.PhasePending}
	if old != nil {
		condition, status = unchanged(old), old.Status
		stored.UID, stored.Generation, stored.CreationTimestamp = old.UID, old.Generation, old.CreationTimestamp
		same := equality.Semantic.DeepEqual
		if !same(agent.Spec, old.Spec) {
			stored.Generation++
		} else if same(agent.Labels, old.Labels) && same(agent.Annotations, old.Annotations) {
			return old, revisionOf(old), s.Holds(ctx, condition)
		}
	}

	if revision, err = s.putJSON(ctx, key, stored, condition); err != nil {
		return nil, 0, err
	}
	stored.ResourceVersion, stored.Status = strconv.FormatInt(revision, 10), status
	return stored, revision, nil
}

// CheckRDEAgent implements store.Store. etcd takes any valid RDEAgent.
func (*Store) CheckRDEAgent(_ context.Context, _, _ *crds.RDEAgent) error { return nil }

// DeleteRDEAgent implements store.Store.
func (s *Store) DeleteRDEAgent(ctx context.Context, old *crds.RDEAgent) (revision int64, err error) {
	return s.write(ctx, []clientv3.Cmp{unchanged(old)},
		clientv3.OpDelete(rdeAgentKey(old.Namespace, old.Name)),
		clientv3.OpDelete(statusPrefix+string(old.UID)),
		clientv3.OpDelete(agentTokensPrefix+string(old.UID)))
}
