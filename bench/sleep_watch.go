package main

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/test/rig"
)

const scalePrefix = "/warren/scale/"

// A scaleWatch follows the leader's decisions in etcd.
type scaleWatch struct {
	client  *clientv3.Client
	running sync.WaitGroup

	mu    sync.Mutex
	byUID map[string]scaleRecord
}

type scaleRecord struct {
	phase sleep.Phase
	// revision is that of the last decision, and woken when the last to wake was seen.
	revision int64
	woken    time.Time
}

func watchScale(etcdURL string) (*scaleWatch, error) {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{etcdURL}, Logger: zap.NewNop()})
	if err != nil {
		return nil, err
	}
	w := &scaleWatch{client: client, byUID: map[string]scaleRecord{}}
	changes := client.Watch(context.Background(), scalePrefix, clientv3.WithPrefix())
	w.running.Go(func() {
		for batch := range changes {
			for _, e := range batch.Events {
				w.note(strings.TrimPrefix(string(e.Kv.Key), scalePrefix), e.Kv.ModRevision, e.Kv.Value)
			}
		}
	})
	return w, nil
}

func (w *scaleWatch) note(uid string, revision int64, value []byte) {
	var state sleep.State
	_ = json.Unmarshal(value, &state) // Whoever waits for a phase notices one that is not read.
	w.mu.Lock()
	defer w.mu.Unlock()
	record := w.byUID[uid]
	if record.phase, record.revision = state.Phase, revision; state.Phase == sleep.Waking {
		record.woken = time.Now()
	}
	w.byUID[uid] = record
}

func (w *scaleWatch) of(uid string) scaleRecord {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.byUID[uid]
}

// wokenAfter waits for a decision to wake, and returns when it was seen.
func (w *scaleWatch) wokenAfter(uid string, since time.Time) (at time.Time, err error) {
	err = watch(func() error {
		if at = w.of(uid).woken; at.Before(since) {
			return errors.New("a sleeping workload was served without a decision to wake it")
		}
		return nil
	})
	return at, err
}

// revision counts the transactions that have ever changed anything in etcd.
func (w *scaleWatch) revision() (int64, error) {
	ctx, cancel := context.WithTimeout(context.Background(), rig.Timeout)
	defer cancel()
	response, err := w.client.Get(ctx, scalePrefix)
	if err != nil {
		return 0, err
	}
	return response.Header.Revision, nil
}

func (w *scaleWatch) close() {
	w.client.Close()
	w.running.Wait()
}
