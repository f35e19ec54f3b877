package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/record"

	"github.com/warren-rde/warren/controlplane/store"
)

const (
	statusWorkers = 8
	// maxMirrorLag is how long a leader waits to see what has been written. A leader
	// that does not see it by then makes way for a replica that would.
	maxMirrorLag = 30 * time.Second
)

// A statusWriter writes status for one term of leadership, and with it Events.
//
// Kubernetes has no fence. So the writer makes sure that it leads after it has
// read, and writes on condition that the object is still as it was read. Should
// a predecessor's write arrive late and give out a port twice, the older RDEAgent
// is the one that is routed, and the other gets a new status.
type statusWriter struct {
	store    *Store
	fence    clientv3.Cmp
	recorder record.EventRecorder
}

// NewStatusWriter implements store.Store.
func (s *Store) NewStatusWriter(ctx context.Context, fence clientv3.Cmp) (store.StatusWriter, error) {
	// Status describes the sessions, so the subscriber must also have caught up with etcd.
	if _, err := s.live.MoveBarrier(ctx, fence); err != nil {
		return nil, err
	}
	_, stored, err := s.listReachable(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	if err := s.awaitMirror(ctx, stored); err != nil {
		return nil, err
	}
	return &statusWriter{store: s, fence: fence, recorder: s.newRecorder(ctx)}, nil
}

func (s *Store) awaitMirror(ctx context.Context, objects []metav1.Object) error {
	ctx, cancel := context.WithTimeout(ctx, maxMirrorLag)
	defer cancel()
	if err := s.mirror.await(ctx, func() bool {
		objects = slices.DeleteFunc(objects, s.mirror.has)
		return len(objects) == 0
	}); err != nil {
		return fmt.Errorf("waiting for the watch of RDEAgents to catch up: %w", err)
	}
	return nil
}

func (w *statusWriter) Write(ctx context.Context, writes []store.StatusWrite) (refused []store.StatusWrite, err error) {
	if len(writes) == 0 {
		return nil, nil
	}
	if err := w.store.live.Holds(ctx, w.fence); err != nil {
		return nil, err
	}
	var mu sync.Mutex
	var written []metav1.Object
	var workers errgroup.Group
	workers.SetLimit(statusWorkers)
	for _, write := range writes {
		workers.Go(func() error {
			object, err := w.write(ctx, write)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case object != nil:
				written = append(written, object)
			case apierrors.IsConflict(err), apierrors.IsNotFound(err), err == nil:
			case errors.As(err, new(apierrors.APIStatus)):
				w.store.logger.Warn("Kubernetes refused a status", "rdeagent", keyOf(write.Agent), "error", err)
				refused = append(refused, write)
			default:
				return Translate(err)
			}
			return nil
		})
	}
	if err := workers.Wait(); err != nil {
		return nil, err
	}
	return refused, w.store.awaitMirror(ctx, written)
}

// write returns neither object nor error if the mirror is ahead of the write.
func (w *statusWriter) write(ctx context.Context, write store.StatusWrite) (*unstructured.Unstructured, error) {
	m := w.store.mirror
	m.mu.Lock()
	old := m.agents[keyOf(write.Agent)]
	m.mu.Unlock()
	if old == nil || revisionOf(old) != write.Revision {
		return nil, nil
	}
	status, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&write.Status)
	if err != nil {
		return nil, err
	}
	object := old.DeepCopy()
	object.Object["status"] = status
	if object, err = w.store.agents.Namespace(object.GetNamespace()).UpdateStatus(ctx, object, metav1.UpdateOptions{}); err != nil {
		return nil, err
	}
	before, _ := Decode(old)
	for _, e := range events(before.Status, write.Status) {
		w.recorder.Event(object, e.kind, e.reason, e.message)
	}
	return object, nil
}
