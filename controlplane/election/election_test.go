package election

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/goleak"

	"github.com/warren-rde/warren/test/etcdtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type victory struct {
	Term
	node  string
	ended <-chan struct{}
}

func campaign(t *testing.T, client *clientv3.Client, node string, victories chan<- victory) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		Run(ctx, client, node, slog.New(slog.NewTextHandler(t.Output(), nil)), func(ctx context.Context, term Term) {
			victories <- victory{term, node, ctx.Done()}
			<-ctx.Done()
		})
	})
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func receive[T any](t *testing.T, what string, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(time.Minute):
		t.Fatalf("timed out waiting for %s", what)
		panic("unreachable")
	}
}

func holds(t *testing.T, client *clientv3.Client, term Term) bool {
	t.Helper()
	txn, err := client.Txn(t.Context()).If(term.Fence()).Commit()
	if err != nil {
		t.Fatal(err)
	}
	return txn.Succeeded
}

func TestLeaderLastsUntilItResigns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, victories := etcdtest.New(t), make(chan victory, 16)
		stopA := campaign(t, client, "a", victories)
		first := receive(t, "a leader", victories)
		stopB := campaign(t, client, "b", victories)

		got, err := client.Get(t.Context(), Key)
		if err != nil || len(got.Kvs) != 1 {
			t.Fatal(got, err)
		}
		var record map[string]json.RawMessage
		if err := json.Unmarshal(got.Kvs[0].Value, &record); err != nil {
			t.Fatal(err)
		}
		lease, _ := json.Marshal(got.Kvs[0].Lease)
		if string(record["node_id"]) != `"a"` || string(record["lease_id"]) != string(lease) || record["elected_at"] == nil {
			t.Errorf("the key holds %s under lease %s", got.Kvs[0].Value, lease)
		}

		select {
		case v := <-victories:
			t.Fatalf("%s was elected while a was leading", v.node)
		case <-time.After((leaseSeconds + 1) * time.Second):
		}
		stopA()
		if holds(t, client, first.Term) {
			t.Error("the term outlasted its leader's clean stop")
		}
		if next := receive(t, "a successor", victories); next.node != "b" || !holds(t, client, next.Term) {
			t.Errorf("the successor is %+v", next)
		}
		stopB()
		if leases, err := client.Leases(t.Context()); err != nil || len(leases.Leases) != 0 {
			t.Errorf("leases left: %v, %v", leases, err)
		}
	})
}

func TestDeletingTheKeyForcesAnElection(t *testing.T) {
	client, victories := etcdtest.New(t), make(chan victory, 16)
	campaign(t, client, "a", victories)
	first := receive(t, "a leader", victories)
	if _, err := client.Delete(t.Context(), Key); err != nil {
		t.Fatal(err)
	}
	receive(t, "the term's end", first.ended)
	second := receive(t, "the next term", victories)
	if holds(t, client, first.Term) || !holds(t, client, second.Term) {
		t.Error("only the second term's fence should hold")
	}
}

func TestPartitionedLeaderIsReplacedAndStandsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		etcd, victories := etcdtest.Serve(t), make(chan victory, 16)
		a, b := etcd.Dial(t), etcd.Dial(t)
		campaign(t, a.Client, "a", victories)
		first := receive(t, "a leader", victories)
		stopB := campaign(t, b.Client, "b", victories)

		heal := a.Cut()
		if next := receive(t, "a successor", victories); next.node != "b" {
			t.Fatalf("%s was elected", next.node)
		}
		receive(t, "the cut-off leader to give up", first.ended)
		heal()
		if holds(t, a.Client, first.Term) {
			t.Error("the deposed leader's fence holds")
		}
		stopB()
		if next := receive(t, "a third term", victories); next.node != "a" {
			t.Errorf("%s was elected", next.node)
		}
	})
}

func TestCompactionIsNoVacancy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := etcdtest.New(t)
		var revisions []int64
		for _, key := range []string{Key, "other", "other"} {
			put, err := client.Put(t.Context(), key, "")
			if err != nil {
				t.Fatal(err)
			}
			revisions = append(revisions, put.Header.Revision)
		}
		if _, err := client.Compact(t.Context(), revisions[2]); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		if err := (candidate{client: client}).awaitVacancy(ctx, revisions[0]); err == nil {
			t.Error("the key was taken to be gone")
		}
		if err := (candidate{client: client}).awaitVacancy(t.Context(), revisions[0]-1); err != nil {
			t.Errorf("an earlier term's key was not found to be gone: %v", err)
		}
	})
}

func TestALongerKeyIsNotTheLeaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, victories := etcdtest.New(t), make(chan victory, 16)
		campaign(t, client, "a", victories)
		first := receive(t, "a leader", victories)
		for _, op := range []clientv3.Op{clientv3.OpPut(Key+"s", ""), clientv3.OpDelete(Key + "s")} {
			if _, err := client.Do(t.Context(), op); err != nil {
				t.Fatal(err)
			}
		}
		select {
		case <-first.ended:
			t.Error("the term ended")
		case <-time.After(time.Second):
		}
	})
}
