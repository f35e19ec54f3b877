package kubestore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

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
	// maxMirrorLag is how long a leader waits to see what has been written. One
	// that is blind for longer makes way for a replica that is not.
	maxMirrorLag = 30 * time.Second
)

// A StatusWriter writes status for one term of leadership, and with it Events.
//
// Kubernetes has no fence. So the writer makes sure that it leads after it has
// read, and writes on condition that the object is still as it was read. Should
// a predecessor's write arrive late and give out a port twice, the older RDEAgent
// is the one that is routed, and the other gets a new status.
type StatusWriter struct {
	store    *Store
	leads    func(context.Context) error
	recorder record.EventRecorder
}

// NewStatusWriter returns once the mirror has every status that is stored in
// what Reach returned. The writer lasts until ctx ends.
func (s *Store) NewStatusWriter(ctx context.Context, reached Installation, leads func(context.Context) error) (*StatusWriter, error) {
	var stored []metav1.Object
	for _, scope := range reached.Scopes() {
		list, err := s.metadata.Namespace(scope).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("listing RDEAgents: %w", Translate(err))
		}
		for i := range list.Items {
			stored = append(stored, &list.Items[i])
		}
	}
	if err := s.awaitMirror(ctx, stored); err != nil {
		return nil, err
	}
	return &StatusWriter{store: s, leads: leads, recorder: s.newRecorder(ctx)}, nil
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

// Write stores statuses and returns once the mirror has delivered them. It skips
// those whose RDEAgent has changed, which the mirror will tell, and returns those
// that were refused, so that one RDEAgent holds up no other. After an error the
// caller must start again with a new StatusWriter.
func (w *StatusWriter) Write(ctx context.Context, writes []store.StatusWrite) (refused []store.StatusWrite, err error) {
	if len(writes) == 0 {
		return nil, nil
	}
	if err := w.leads(ctx); err != nil {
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
func (w *StatusWriter) write(ctx context.Context, write store.StatusWrite) (*unstructured.Unstructured, error) {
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
