package queue

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warren-rde/warren/controlplane/store"
	etcdstore "github.com/warren-rde/warren/controlplane/store/etcd"
	"github.com/warren-rde/warren/test/etcdtest"
)

func TestOnEtcd(t *testing.T) {
	for name, test := range conformance() {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := etcdtest.New(t)
				open := func(name string) store.Records { return etcdstore.NewRecords(client, name) }
				test(fixture{t, open(t.Name()), open})
			})
		})
	}
}

// A fixture has a store of its own.
type fixture struct {
	*testing.T
	store.Records
	// open returns another store by name. The fixture's has its Name.
	open func(name string) store.Records
}

// conformance returns what every kind of store must pass.
func conformance() map[string]func(fixture) {
	return map[string]func(fixture){
		"conditions": conditions, "limits": limits, "apart": storesAreApart, "paging": paging, "racing writers": racingWriters,
		"leases": leases, "expiry": expiry, "dead letters": deadLetters, "racing receivers": racingReceivers, "consumer": consumer,
	}
}

// runConformance runs the conformance tests in real time, for stores in another process.
func runConformance(t *testing.T, open func(name string) store.Records) {
	for name, test := range conformance() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(fixture{t, open(t.Name()), open})
		})
	}
}

func (t fixture) want(err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func (t fixture) save(r store.Record, want error) string {
	t.Helper()
	etag, err := t.Save(t.Context(), r)
	t.want(err, want)
	return etag
}

func (t fixture) holds(key, value, etag string) {
	t.Helper()
	r, err := t.Get(t.Context(), key)
	if t.want(err, nil); r.Key != key || string(r.Value) != value || r.ETag != etag {
		t.Fatalf("got %q = %.50q at %q, want %.50q at %q", r.Key, r.Value, r.ETag, value, etag)
	}
}

func conditions(t fixture) {
	ctx, key, binary := t.Context(), "a/Ünï cödé", "\n\x00\xff"
	_, err := t.Get(ctx, key)
	t.want(err, store.ErrNotFound)
	t.save(store.Record{Key: key, ETag: "7"}, store.ErrConflict)
	t.want(t.Delete(ctx, key, "7"), store.ErrConflict)
	t.want(t.Delete(ctx, key, store.AnyVersion), nil)

	first := t.save(store.Record{Key: key, Value: []byte(binary)}, nil)
	t.holds(key, binary, first)
	second := t.save(store.Record{Key: key, Value: []byte(binary), ETag: first}, nil)
	for _, stale := range []string{"", first, "0", "-1", "nonsense"} {
		t.save(store.Record{Key: key, Value: []byte("lost"), ETag: stale}, store.ErrConflict)
		t.want(t.Delete(ctx, key, stale), store.ErrConflict)
	}
	t.holds(key, binary, second)
	third := t.save(store.Record{Key: key, ETag: store.AnyVersion}, nil)
	t.holds(key, "", third)

	t.want(t.Delete(ctx, key, third), nil)
	t.save(store.Record{Key: key, ETag: store.AnyVersion}, nil)
	t.save(store.Record{Key: key, ETag: third}, store.ErrConflict)
}

func limits(t fixture) {
	largest := bytes.Repeat([]byte{0xff}, store.MaxValue)
	key := strings.Repeat("k/", store.MaxKeyParts-1) + strings.Repeat("k", store.MaxKey-2*(store.MaxKeyParts-1))
	t.holds(key, string(largest), t.save(store.Record{Key: key, Value: largest}, nil))
	t.save(store.Record{Key: "a", Value: append(largest, 0)}, store.ErrInvalid)
	for _, bad := range []string{"", "/a", "a/", "a//b", "a\nb", "a\xff", key + "k", strings.Repeat("k/", store.MaxKeyParts) + "k"} {
		t.save(store.Record{Key: bad}, store.ErrInvalid)
	}
	for _, c := range []struct {
		prefix, token string
		limit         int
	}{{"k", "", 1}, {"k/", "", 0}, {"k/", "", store.MaxPage + 1}, {"k/", "nonsense", 1}} {
		_, _, err := t.Query(t.Context(), c.prefix, c.token, c.limit)
		t.want(err, store.ErrInvalid)
	}
}

func storesAreApart(t fixture) {
	t.save(store.Record{Key: "a/b"}, nil)
	other := t.open(t.Name() + "x")
	_, err := other.Get(t.Context(), "a/b")
	t.want(err, store.ErrNotFound)
	t.want(store.Each(t.Context(), other, "a/", func(r store.Record) error { return errors.New(r.Key) }), nil)
}

func paging(t fixture) {
	want := map[string]int{}
	for i := range 120 {
		key := fmt.Sprintf("list/%s/%d", []string{"a", "ab", "a-long-stretch-of-the-same", "z"}[i%4], i)
		want[key] = 1
		t.save(store.Record{Key: key}, nil)
	}
	for _, outside := range []string{"list", "list0/a", "list-/a", "lis/a"} {
		t.save(store.Record{Key: outside}, nil)
	}
	for _, limit := range []int{7, 1, 120, store.MaxPage, 7} {
		got := map[string]int{}
		for token, more := "", true; more; more = token != "" {
			page, next, err := t.Query(t.Context(), "list/", token, limit)
			if t.want(err, nil); len(page) > limit {
				t.Fatalf("a page of %d has %d", limit, len(page))
			}
			for _, r := range page {
				if want[r.Key] == 1 {
					got[r.Key]++
				} else if !strings.HasPrefix(r.Key, "list/passing/") {
					t.Errorf("%s is not under the prefix", r.Key)
				}
			}
			// Others come and go meanwhile.
			if token = next; limit == 7 {
				t.save(store.Record{Key: fmt.Sprint("list/passing/", len(got)), ETag: store.AnyVersion}, nil)
				t.want(t.Delete(t.Context(), fmt.Sprint("list/passing/", len(got)-limit), store.AnyVersion), nil)
			}
		}
		if !maps.Equal(got, want) {
			t.Errorf("pages of %d have %v", limit, got)
		}
	}
	var narrow int
	t.want(store.Each(t.Context(), t.Records, "list/a/", func(store.Record) error { narrow++; return nil }), nil)
	if narrow != 30 {
		t.Errorf("list/a/ has %d", narrow)
	}
}

func racingWriters(t fixture) {
	var writers sync.WaitGroup
	for range 5 {
		writers.Go(func() {
			for range 10 {
				err := store.Update(t.Context(), t.Records, "count", func(r *store.Record) (store.Edit, error) {
					r.Value = append(r.Value, 'x')
					return store.Write, nil
				})
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	if r, err := t.Get(t.Context(), "count"); len(r.Value) != 50 {
		t.Errorf("%d of 50 writes count (%v)", len(r.Value), err)
	}
}

// replica returns queues as another process would have them.
func (t fixture) replica() *Queues {
	q := New(t.open(t.Name()), slog.New(slog.DiscardHandler))
	var running sync.WaitGroup
	running.Go(func() { q.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return q
}

func (t fixture) receive(q *Queues, queue string, length time.Duration, delivery int) *Lease {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	lease, err := q.Receive(ctx, queue, length)
	if t.want(err, nil); lease.Delivery != delivery {
		t.Fatalf("this is delivery %d, want %d", lease.Delivery, delivery)
	}
	return lease
}

func (t fixture) receiveNothing(q *Queues, queue string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	_, err := q.Receive(ctx, queue, time.Hour)
	t.want(err, context.DeadlineExceeded)
}

func leases(t fixture) {
	ctx := t.Context()
	t.save(store.Record{Key: "m/1", Value: []byte("first"), Work: store.NewWork("q")}, nil)
	time.Sleep(time.Millisecond) // Work is in order of time, which stands still in a bubble.
	t.save(store.Record{Key: "m/0", Value: []byte("second"), Work: store.NewWork("q")}, nil)
	a, b := t.replica(), t.replica()
	t.receiveNothing(a, "other")
	first, second := t.receive(a, "q", time.Hour, 1), t.receive(b, "q", time.Hour, 1)
	if string(first.Value) != "first" || string(second.Value) != "second" {
		t.Errorf("got %q and then %q", first.Value, second.Value)
	}
	t.want(a.Resume(second.Receipt()).Finish(ctx), nil)
	t.want(second.Finish(ctx), ErrLeaseLost)
	t.want(a.Resume("guess m/1").Finish(ctx), ErrLeaseLost)
	t.receiveNothing(b, "q")

	t.want(first.Release(ctx, 0), nil)
	t.want(a.Resume(" m/1").Finish(ctx), ErrLeaseLost)
	again := t.receive(b, "q", time.Hour, 2)
	t.want(first.Extend(ctx), ErrLeaseLost)
	t.want(again.Postpone(ctx, 0), nil)
	t.want(t.receive(a, "q", time.Hour, 2).Release(ctx, time.Hour), nil)
	t.receiveNothing(b, "q")
}

func expiry(t fixture) {
	const length = time.Second
	t.save(store.Record{Key: "m", Work: store.NewWork("q")}, nil)
	a, b := t.replica(), t.replica()
	lease := t.receive(a, "q", length, 1)
	time.Sleep(length / 2)
	extended := time.Now()
	t.want(lease.Extend(t.Context()), nil)
	next := t.receive(b, "q", time.Hour, 2)
	if waited := time.Since(extended); waited < length {
		t.Errorf("it was delivered again %v after its extension", waited)
	}
	t.want(lease.Finish(t.Context()), ErrLeaseLost)
	t.want(next.Finish(t.Context()), nil)
	_, err := t.Get(t.Context(), "m")
	t.want(err, store.ErrNotFound)
}

func deadLetters(t fixture) {
	work := store.NewWork("q")
	work.Limit = 2
	t.save(store.Record{Key: "m", Value: []byte("poison"), Work: work}, nil)
	q := t.replica()
	t.want(t.receive(q, "q", time.Hour, 1).Release(t.Context(), 0), nil)
	t.receive(q, "q", time.Millisecond, 2)

	ctx, cancel := context.WithCancel(t.Context())
	third := make(chan error)
	go func() {
		_, err := q.Receive(ctx, "q", time.Hour)
		third <- err
	}()
	if dead := t.receive(q, "q"+DeadSuffix, time.Hour, 1); string(dead.Value) != "poison" {
		t.Errorf("the dead letter is %q", dead.Value)
	}
	cancel()
	t.want(<-third, context.Canceled)
}

func racingReceivers(t fixture) {
	const count = 60
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var mu sync.Mutex
	var got, want []string
	var consumers sync.WaitGroup
	for _, q := range []*Queues{t.replica(), t.replica(), t.replica()} {
		consumers.Go(func() {
			q.Consume(ctx, Consumer{Queue: "q", Workers: 4, Lease: time.Hour, Handle: func(_ context.Context, lease *Lease) error {
				err := lease.Finish(t.Context())
				mu.Lock()
				defer mu.Unlock()
				if got = append(got, lease.Key); len(got) == count {
					cancel()
				}
				return err
			}})
		})
	}
	for i := range count {
		want = append(want, fmt.Sprintf("m/%02d", i))
		t.save(store.Record{Key: want[i], Work: store.NewWork("q")}, nil)
	}
	consumers.Wait()
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

// consumer fails once, and then works for longer than its lease, until that is taken away.
func consumer(t fixture) {
	t.save(store.Record{Key: "m", Work: store.NewWork("q")}, nil)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var stamps atomic.Int32
	var stopped error
	t.replica().Consume(ctx, Consumer{Queue: "q", Workers: 1, Lease: 4 * time.Second, Handle: func(ctx context.Context, lease *Lease) error {
		if lease.Delivery == 1 {
			return errors.New("a passing fault")
		}
		for last := ""; stamps.Load() < 3 && ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			if r, _ := t.Get(ctx, "m"); r.Work != nil && r.Work.Stamp != last {
				last = r.Work.Stamp
				stamps.Add(1)
			}
		}
		if ctx.Err() != nil {
			return ctx.Err() // The machine was too slow to extend it, so there is another delivery.
		}
		_, _ = t.Save(ctx, store.Record{Key: "m", ETag: store.AnyVersion})
		<-ctx.Done()
		stopped = context.Cause(ctx)
		cancel()
		return ctx.Err()
	}})
	t.want(stopped, ErrLeaseLost)
}
