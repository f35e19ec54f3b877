package etcd

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/test/etcdtest"
	"github.com/warren-rde/warren/test/must"
)

// A follower runs a mirror in steps: it stands still between calls of next.
type follower struct {
	t      *testing.T
	mirror *mirror
	nullSubscriber
	deliveries chan []store.Change
	resume     chan struct{}
	ended      chan error
	paused     bool
}

func follow(t *testing.T, s *Store) *follower {
	f := &follower{t: t, deliveries: make(chan []store.Change), resume: make(chan struct{}), ended: make(chan error, 1)}
	f.mirror = &mirror{Live: s.Live, subscriber: f, logger: slog.New(slog.NewTextHandler(t.Output(), nil)), seen: map[string]version{}}
	f.start()
	return f
}

func (f *follower) Apply(changes []store.Change) {
	select {
	case f.deliveries <- changes:
	case <-f.t.Context().Done():
	}
	select {
	case <-f.resume:
	case <-f.t.Context().Done():
	}
}

func (f *follower) start() {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f.ended <- f.mirror.follow(f.t.Context())
	}()
	f.t.Cleanup(func() { <-done })
}

// next returns the next delivery that is not empty, or Follow's error.
func (f *follower) next() (summary []string, err error) {
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Minute)
	defer cancel()
	for len(summary) == 0 {
		if f.paused {
			f.resume <- struct{}{}
			f.paused = false
		}
		select {
		case changes := <-f.deliveries:
			f.paused = true
			for _, change := range changes {
				if c, ok := change.(store.RDEAgentChange); ok {
					summary = append(summary, fmt.Sprint(c.Key, " ", c.Agent != nil))
				} else {
					summary = append(summary, fmt.Sprint(change))
				}
			}
		case err := <-f.ended:
			return nil, err
		case <-ctx.Done():
			f.t.Fatal("the mirror delivered nothing")
		}
	}
	return summary, nil
}

func (f *follower) expect(want ...string) {
	f.t.Helper()
	if got, err := f.next(); !slices.Equal(got, want) {
		f.t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func TestMirrorSurvivesCompaction(t *testing.T) {
	s, ctx := open(t, etcdtest.New(t)), t.Context()
	create(t, s, "n", "z-oldest")
	deleted := create(t, s, "n", "deleted")
	f := follow(t, s)
	f.expect("n/z-oldest true", "n/deleted true")

	// The mirror has listed but does not watch yet, and its next revision goes.
	_, err := s.DeleteRDEAgent(ctx, deleted.Agent)
	must.Do(t, err)
	_, err = s.client.Compact(ctx, create(t, s, "n", "added").Created, clientv3.WithCompactPhysical())
	must.Do(t, err)
	f.expect("n/added true", "n/deleted false")

	_, err = s.RaiseGeneration(ctx, "a/b")
	must.Do(t, err)
	generation, _, err := s.UserTokenState(ctx, "a/b", "")
	must.Do(t, err)
	f.expect(fmt.Sprintf("{a/b %d}", generation))
}

func TestMirrorNoticesAPartitionAndCatchesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		etcd := etcdtest.Serve(t)
		remote, other := etcd.Dial(t), open(t, etcd.Dial(t).Client)
		create(t, other, "n", "before")
		f := follow(t, open(t, remote.Client))
		f.expect("n/before true")

		heal := remote.Cut()
		create(t, other, "n", "during")
		_, err := f.next()
		wantErr(t, "following", err, store.ErrUnavailable)
		heal()
		f.start()
		f.expect("n/during true")
	})
}

func TestMirrorSkipsWhatItCannotRead(t *testing.T) {
	s := open(t, etcdtest.New(t))
	for _, key := range []string{rdeAgentsPrefix + "n/damaged", prefix + "from-a-newer-version/x"} {
		_, err := s.client.Put(t.Context(), key, "{")
		must.Do(t, err)
	}
	create(t, s, "n", "good")
	follow(t, s).expect("n/good true")
}

func TestMirrorStopsOnForeignData(t *testing.T) {
	for name, op := range map[string]clientv3.Op{
		"wiped":    clientv3.OpDelete(prefix, clientv3.WithPrefix()),
		"new keys": clientv3.OpPut(keysKey, "{}"),
		"upgraded": clientv3.OpPut(formatKey, "2"),
	} {
		s := open(t, etcdtest.New(t))
		_, err := s.EnsureKeys(t.Context(), store.Keys{})
		must.Do(t, err)
		create(t, s, "n", "a")
		f := follow(t, s)
		f.expect("n/a true")
		_, err = s.do(t.Context(), op)
		must.Do(t, err)
		_, err = f.next()
		wantErr(t, name, err, store.ErrIncompatible)
	}
}
