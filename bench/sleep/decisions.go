package sleep

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// scalePrefix is where the leader stores each workload's phase, by its UID.
const scalePrefix = "/warren/scale/"

// A decisionWatch follows the leader's decisions in etcd.
type decisionWatch struct {
	client *clientv3.Client

	mu    sync.Mutex
	byUID map[string]decision
}

type decision struct {
	phase sleep.Phase
	// revision is that of the last decision, and woken when the last to wake was seen.
	revision int64
	woken    time.Time
}

// watchDecisions watches until the trial ends, which closes the client.
func watchDecisions(t *harness.Trial, etcdURL string) *decisionWatch {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	w := &decisionWatch{client: t.EtcdClient(etcdURL), byUID: map[string]decision{}}
	changes := w.client.Watch(context.Background(), scalePrefix, clientv3.WithPrefix())
	running.Go(func() {
		for batch := range changes {
			for _, e := range batch.Events {
				w.record(strings.TrimPrefix(string(e.Kv.Key), scalePrefix), e.Kv.ModRevision, e.Kv.Value)
			}
		}
	})
	return w
}

func (w *decisionWatch) record(uid string, revision int64, value []byte) {
	var state struct{ Phase sleep.Phase }
	_ = json.Unmarshal(value, &state) // Whoever waits for a phase notices one that cannot be read.
	w.mu.Lock()
	defer w.mu.Unlock()
	woken := w.byUID[uid].woken
	if state.Phase == sleep.Waking {
		woken = time.Now()
	}
	w.byUID[uid] = decision{state.Phase, revision, woken}
}

func (w *decisionWatch) last(uid string) decision {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.byUID[uid]
}

// awaitWake waits for a decision to wake, and returns when it was seen.
func (w *decisionWatch) awaitWake(uid string, since time.Time) (time.Time, error) {
	err := harness.PollEvery(harness.PollPause, func() error {
		if w.last(uid).woken.Before(since) {
			return errors.New("a sleeping workload was served without a decision to wake it")
		}
		return nil
	})
	return w.last(uid).woken, err
}

// revision counts the transactions that have ever changed anything in etcd.
func (w *decisionWatch) revision(t *harness.Trial) int64 {
	ctx, cancel := context.WithTimeout(context.Background(), rig.Timeout)
	defer cancel()
	return must.Get(w.client.Get(ctx, scalePrefix))(t).Header.Revision
}
