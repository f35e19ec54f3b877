package kube

import (
	"context"
	"log/slog"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// An informer is one watch, with the mirror as its handler.
type informer struct {
	cache.SharedInformer
	handler cache.ResourceEventHandlerRegistration
}

func newMirror(config *rest.Config, in Installation, logger *slog.Logger) (*mirror, error) {
	m := &mirror{
		installation: in, logger: logger, wake: make(chan struct{}, 1), delivered: make(chan struct{}), undelivered: true,
		agents: map[string]*unstructured.Unstructured{}, secrets: map[string]*corev1.Secret{}, revisions: map[string]int64{},
	}
	objects, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	for _, scope := range in.Scopes() {
		agents := dynamicinformer.NewFilteredDynamicInformer(objects, rdeAgents, scope, 0, nil, nil).Informer()
		if err := watch(m, agents, m.setAgent); err != nil {
			return nil, err
		}
	}
	secrets := cache.NewFilteredListWatchFromClient(core.RESTClient(), "secrets", in.Namespace,
		func(options *metav1.ListOptions) { options.LabelSelector = in.selector() })
	return m, watch(m, cache.NewSharedInformer(secrets, new(corev1.Secret), 0), m.setSecret)
}

func watch[T metav1.Object](m *mirror, source cache.SharedInformer, set func(object T, gone bool)) error {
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
	m.informers = append(m.informers, informer{source, handler})
	return err
}

// start runs the watches, and reports whether the mirror has had all that is
// stored before ctx ended.
func (m *mirror) start(ctx context.Context, running *sync.WaitGroup) bool {
	var synced []cache.InformerSynced
	for _, i := range m.informers {
		running.Go(func() { i.RunWithContext(ctx) })
		synced = append(synced, i.handler.HasSynced)
	}
	return cache.WaitForCacheSync(ctx.Done(), synced...)
}
