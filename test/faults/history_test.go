//go:build e2e && linux

package faults

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// An etcdObserver reads etcd as an administrator would, from outside every partition.
type etcdObserver struct {
	*clientv3.Client
	cluster     *cluster
	interceptor interceptor
}

func (c *cluster) newEtcdObserver(t *testing.T) etcdObserver {
	client := must.Get(clientv3.New(clientv3.Config{Endpoints: mapSlice(c.etcd, (*member).url), Logger: zap.NewNop()}))(t)
	t.Cleanup(func() { client.Close() })
	return etcdObserver{client, c, interceptor(c.rig.Dir)}
}

// do repeats a request that is safe to repeat, until etcd answers.
func (w etcdObserver) do(t *testing.T, op clientv3.Op) (response clientv3.OpResponse) {
	t.Helper()
	eventually(t, "etcd", func() (err error) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		response, err = w.Do(ctx, op)
		return err
	})
	return response
}

// termAfter waits for a term that began after a revision. It returns the revision
// at which it did.
func (w etcdObserver) termAfter(t *testing.T, revision int64) (began int64, leader *control) {
	t.Helper()
	eventually(t, "a new leader", func() error {
		found := w.do(t, clientv3.OpGet(leaderKey)).Get().Kvs
		if len(found) == 0 || found[0].CreateRevision <= revision {
			return errors.New("there is none")
		}
		began, leader = found[0].CreateRevision, w.holder(t, found[0])
		return nil
	})
	return began, leader
}

func (w etcdObserver) holder(t *testing.T, kv *mvccpb.KeyValue) *control {
	var record struct {
		Node string `json:"node_id"`
	}
	must.Do(t, json.Unmarshal(kv.Value, &record))
	i := slices.IndexFunc(w.cluster.controls, func(cp *control) bool { return slices.Contains(cp.Command.Args, record.Node) })
	if i < 0 {
		t.Fatalf("no control plane has the name in %s", kv.Value)
	}
	return w.cluster.controls[i]
}

// history returns every change that etcd has ever made.
func (w etcdObserver) history(t *testing.T) (history []event) {
	t.Helper()
	end := w.do(t, clientv3.OpPut("/witness", "")).Put().Header.Revision
	ctx, cancel := context.WithTimeout(t.Context(), rig.Timeout)
	defer cancel()
	for changes := range w.Watch(ctx, "/", clientv3.WithPrefix(), clientv3.WithRev(1)) {
		must.Do(t, changes.Err())
		for _, change := range changes.Events {
			e := event{revision: change.Kv.ModRevision, key: string(change.Kv.Key)}
			if e.revision == end {
				return history
			}
			if e.key == leaderKey && change.Type == mvccpb.PUT {
				e.holder = w.holder(t, change.Kv).host.IP
			}
			history = append(history, e)
		}
	}
	t.Fatal("etcd's history ended early: ", ctx.Err())
	return nil
}

func (w etcdObserver) audit(t *testing.T) {
	t.Helper()
	history := w.history(t)
	if err := audit(history, w.interceptor.journal(t)); err != nil {
		t.Error(err)
	}
	var terms, scales, statuses int
	for _, e := range history {
		switch {
		case e.holder != "":
			terms++
		case strings.HasPrefix(e.key, scalePrefix):
			scales++
		case strings.HasPrefix(e.key, statusPrefix):
			statuses++
		}
	}
	t.Logf("audited %d writes of scale and %d of status, in %d terms", scales, statuses, terms)
	if scales == 0 || statuses == 0 || terms < 2 {
		t.Error("that is too little to show anything")
	}
}
