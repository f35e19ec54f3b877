package coordination

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/test/etcdtest"
)

func TestKeys(t *testing.T) {
	for want, c := range map[string]Change{
		"/scale-to-zero/service-list/167772260": {Kind: List, IP: netip.MustParseAddr("10.0.0.100")},
		"/scale-to-zero/service-list/fd00::64":  {Kind: List, IP: netip.MustParseAddr("fd00::64")},
		"/scale-to-zero/services/10.0.0.100":    {Kind: Activity, IP: netip.MustParseAddr("10.0.0.100")},
	} {
		if got := c.Kind.Key(c.IP); got != want {
			t.Errorf("the key is %s, want %s", got, want)
		}
		if got, ok := Decode(&mvccpb.KeyValue{Key: []byte(want), Value: []byte("not JSON"), CreateRevision: 1}); !ok || got != c {
			t.Errorf("%s is read as %+v", want, got)
		}
	}
	for _, key := range []string{"leader", "service-list/10.0.0.100", "services/api", "later/10.0.0.1"} {
		if got, ok := Decode(&mvccpb.KeyValue{Key: []byte(Prefix + key)}); ok {
			t.Errorf("%s is read as %+v", key, got)
		}
	}
}

func address(i int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}) }

// A testMember passes on what its Member tells it.
type testMember struct {
	*Member
	batches chan Batch
	reports chan int
}

func join(t *testing.T, client *clientv3.Client, node string) testMember {
	m := testMember{batches: make(chan Batch, 100), reports: make(chan int, 100)}
	m.Member = NewMember(MemberConfig{
		Client: client, Node: node, Connected: func(error) {}, Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
		Deliver: func(_ context.Context, batch Batch, _ func()) { m.batches <- batch },
		Pushed: func(kind Kind, count int) {
			if kind == Activity {
				m.reports <- count
			}
		},
	})
	var running sync.WaitGroup
	running.Go(func() { m.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return m
}

func TestAListingComesInPagesAndAgainAfterALostLease(t *testing.T) {
	client := etcdtest.New(t)
	const count = 2*pageSize + batchSize
	for first := 0; first < count; first += batchSize {
		var puts []clientv3.Op
		for i := range batchSize {
			puts = append(puts, clientv3.OpPut(List.Key(address(first+i)), Encode(&Service{IP: address(first + i)})))
		}
		if _, err := client.Txn(t.Context()).Then(puts...).Commit(); err != nil {
			t.Fatal(err)
		}
	}
	m := join(t, client, "a")
	for range 2 {
		listed := map[netip.Addr]bool{}
		for batch := (Batch{}); !batch.Ends; {
			batch = <-m.batches
			if batch.Begins != (len(listed) == 0) || len(batch.Changes) > pageSize {
				t.Fatalf("after %d Services comes a page of %d that begins: %v", len(listed), len(batch.Changes), batch.Begins)
			}
			for _, change := range batch.Changes {
				listed[change.Service.IP] = true
			}
		}
		leases, err := client.Leases(t.Context())
		if len(listed) != count || err != nil {
			t.Fatalf("%d Services are listed, want %d (%v)", len(listed), count, err)
		}
		if _, err := client.Revoke(t.Context(), leases.Leases[0].ID); err != nil {
			t.Fatal(err)
		}
	}
}

func TestOneNodeReportsTrafficThatManySee(t *testing.T) {
	client := etcdtest.New(t)
	members := []testMember{join(t, client, "a"), join(t, client, "b"), join(t, client, "c")}
	round := func(members []testMember, steady bool) (written int) {
		for _, m := range members {
			m.Report(address(1), time.Now(), steady)
			m.Flush()
			written += <-m.reports
		}
		return written
	}
	// The last to write goes on. When it stops, the next takes over.
	got := [...]int{round(members, false), round(members, true), round(members, true), round(members[:2], true), round(members[:2], true)}
	if want := [...]int{3, 1, 1, 0, 1}; got != want {
		t.Errorf("the rounds wrote %v, want %v", got, want)
	}
}
