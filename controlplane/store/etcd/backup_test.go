package etcd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/test/etcdtest"
	"github.com/warren-rde/warren/test/must"
)

// sampleEntries has more keys and more bytes than one transaction takes.
func sampleEntries() []Entry {
	entries := []Entry{{formatKey, store.Format()}, {keysKey, []byte("keys")}}
	for _, name := range []string{"older", "newer", "newest"} {
		entries = append(entries, Entry{rdeAgentKey("default", name), []byte(name)})
	}
	for i := range 300 {
		entries = append(entries, Entry{fmt.Sprintf("%s%03d", corePrefix, i), bytes.Repeat([]byte{0xff}, 10_000)})
	}
	return entries
}

func wantExport(t *testing.T, client *clientv3.Client, want []Entry) {
	t.Helper()
	got, err := Export(t.Context(), client)
	must.Do(t, err)
	byKey := func(a, b Entry) int { return strings.Compare(a.Key, b.Key) }
	if !reflect.DeepEqual(slices.SortedFunc(slices.Values(got), byKey), slices.SortedFunc(slices.Values(want), byKey)) {
		t.Errorf("exported %d keys, which are not the %d that were imported", len(got), len(want))
	}
}

func TestImportKeepsAges(t *testing.T) {
	client, ctx := etcdtest.New(t), t.Context()
	must.Do(t, Import(ctx, client, sampleEntries()))
	lease, err := client.Grant(ctx, 3600)
	must.Do(t, err)
	_, err = client.Txn(ctx).Then(clientv3.OpPut(gatewaysPrefix+"a", "{}", clientv3.WithLease(lease.ID)),
		clientv3.OpPut(requestsPrefix+"a", `"sleep"`), clientv3.OpPut("/other", "")).Commit()
	must.Do(t, err)
	wantExport(t, client, sampleEntries())

	agents, _, err := conn{client: client, timeout: requestTimeout}.list(ctx, rdeAgentsPrefix)
	must.Do(t, err)
	if newer, newest, older := agents[0].CreateRevision, agents[1].CreateRevision, agents[2].CreateRevision; older >= newer || newer >= newest {
		t.Errorf("the RDEAgents were created at %d, %d and %d", older, newer, newest)
	}
}

// failingKV lets a number of requests through.
type failingKV struct {
	clientv3.KV
	left int
}

func (f *failingKV) Do(ctx context.Context, op clientv3.Op) (clientv3.OpResponse, error) {
	if f.left--; f.left < 0 {
		return clientv3.OpResponse{}, errors.New("cut off")
	}
	return f.KV.Do(ctx, op)
}

func TestInterruptedImport(t *testing.T) {
	client, ctx := etcdtest.New(t), t.Context()
	first := slices.Insert(sampleEntries(), 1, Entry{barrierKey, []byte("of another backup")}, Entry{statusPrefix + "x", nil}, Entry{corePrefix + "x", nil})
	err := Import(ctx, &clientv3.Client{KV: &failingKV{client.KV, 4}}, first)
	if !strings.Contains(fmt.Sprint(err), "run it again") {
		t.Fatalf("got %v", err)
	}
	_, err = Open(ctx, client)
	wantErr(t, "opening half a restore", err, store.ErrIncompatible)
	_, err = Export(ctx, client)
	wantErr(t, "backing it up", err, store.ErrIncompatible)

	must.Do(t, Import(ctx, client, sampleEntries()))
	wantExport(t, client, sampleEntries())
}

func TestRefusedImportWritesNothing(t *testing.T) {
	client, ctx := etcdtest.New(t), t.Context()
	status, err := client.Put(ctx, corePrefix+"a sidecar's", "")
	must.Do(t, err)
	for want, entries := range map[string][]Entry{
		"already":         sampleEntries(),
		"newer":           {{formatKey, []byte("2")}},
		"no installation": nil,
		"--kubernetes":    {{formatKey, store.Format()}, {kubernetesKey, []byte("x")}},
		"not Warren's":    append(sampleEntries(), Entry{Key: "/registry/pods"}),
	} {
		if err := Import(ctx, client, entries); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	now, err := client.Get(ctx, formatKey)
	must.Do(t, err)
	if now.Header.Revision != status.Header.Revision {
		t.Error("etcd has been written to")
	}
}
