package kube

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
)

// An informer is one watch, with the mirror as its handler.
type informer struct {
	cache.SharedInformer
	handler cache.ResourceEventHandlerRegistration
	// forbidden is set while its namespace may not be read. The mirror does not wait for such a watch.
	forbidden *atomic.Bool
}

func newMirror(in Installation, logger *slog.Logger) (*mirror, error) {
	m := &mirror{
		installation: in, logger: logger,
		queued: 1, // The first delivery is made even if nothing is stored.
		agents: map[string]*unstructured.Unstructured{}, secrets: map[string]*corev1.Secret{}, revisions: map[string]int64{},
	}
	objects, err := dynamic.NewForConfig(in.REST)
	if err != nil {
		return nil, err
	}
	core, err := corev1client.NewForConfig(in.REST)
	if err != nil {
		return nil, err
	}
	for _, scope := range in.Scopes() {
		agents := dynamicinformer.NewFilteredDynamicInformer(objects, rdeAgents, scope, 0, nil, nil).Informer()
		if err := addInformer(m, agents, m.setAgent, scope != ""); err != nil {
			return nil, err
		}
	}
	secrets := cache.NewFilteredListWatchFromClient(core.RESTClient(), "secrets", in.Namespace,
		func(options *metav1.ListOptions) { options.LabelSelector = in.selector() })
	return m, addInformer(m, cache.NewSharedInformer(secrets, new(corev1.Secret), 0), m.setSecret, false)
}

func addInformer[T metav1.Object](m *mirror, source cache.SharedInformer, set func(object T, gone bool), optional bool) error {
	// An update without managed fields leaves the stored ones as they are.
	err := source.SetTransform(func(object any) (any, error) {
		if object, ok := object.(T); ok {
			object.SetManagedFields(nil)
		}
		return object, nil
	})
	if err != nil {
		return err
	}
	forbidden := new(atomic.Bool)
	err = source.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
		forbidden.Store(optional && apierrors.IsForbidden(err))
		cache.DefaultWatchErrorHandler(ctx, r, err)
	})
	if err != nil {
		return err
	}
	handler, err := source.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { set(object.(T), false) },
		UpdateFunc: func(_, object any) { set(object.(T), false) },
		DeleteFunc: func(object any) {
			if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			set(object.(T), true)
		},
	})
	m.informers = append(m.informers, informer{source, handler, forbidden})
	return err
}

// start runs the watches, and reports whether the mirror has had all that is
// stored before ctx ended.
func (m *mirror) start(ctx context.Context, running *sync.WaitGroup) bool {
	var synced []cache.InformerSynced
	for _, i := range m.informers {
		running.Go(func() { i.RunWithContext(ctx) })
		synced = append(synced, func() bool { return i.handler.HasSynced() || i.forbidden.Load() })
	}
	return cache.WaitForCacheSync(ctx.Done(), synced...)
}
