package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
)

const (
	workers = 8
	// portBatch gathers changes of ports, as each write may reconfigure a load balancer.
	portBatch = 250 * time.Millisecond
	// reconcileTimeout frees a worker whose request gets no answer.
	reconcileTimeout = 2 * time.Minute
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Run is the operator for one term of leadership. It returns nil when ctx ends,
// and may then be called again.
//
// It does without controller-runtime's manager, whose election and listeners the
// control plane has already, and which cannot be stopped before its caches fill.
func Run(ctx context.Context, config Config) error {
	logger := logr.FromSlogHandler(config.Logger.Handler())
	group, running := errgroup.WithContext(logr.NewContext(ctx, logger))

	informers, c, err := connect(running, &config)
	if err != nil {
		return unlessDone(ctx, fmt.Errorf("connecting the operator to Kubernetes: %w", err))
	}
	w := &workspaces{cluster: c}
	if config.IsolatePods {
		w.network.Store(w.survey(running, nil))
	}
	pods, err := newController(workspacesController, config.Metrics, w, workers, logger,
		source.Func(func(_ context.Context, q queue) error {
			config.OnOrder(func(name client.ObjectKey) { q.Add(reconcile.Request{NamespacedName: name}) })
			if config.IsolatePods {
				group.Go(func() error { w.followNetwork(running, q); return nil })
			}
			return nil
		}),
		source.Kind[client.Object](informers, rdeAgent(), &handler.EnqueueRequestForObject{}),
		source.Kind[client.Object](informers, secretMetadata(), handler.EnqueueRequestsFromMapFunc(w.usersOfSecret)),
		source.Kind[client.Object](informers, &appsv1.Deployment{}, handler.EnqueueRequestsFromMapFunc(labelledFor)),
		source.Kind[client.Object](informers, &corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(labelledFor)),
		source.Kind[client.Object](informers, &corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(labelledFor)),
		source.Kind[client.Object](informers, &corev1.PersistentVolumeClaim{}, handler.EnqueueRequestsFromMapFunc(labelledFor)),
		source.Kind[client.Object](informers, &networkingv1.NetworkPolicy{}, handler.EnqueueRequestsFromMapFunc(labelledFor)))
	if err != nil {
		return err
	}
	ports, err := newController(publicServiceController, config.Metrics, &publicService{cluster: c}, 1, logger,
		source.Func(func(_ context.Context, q queue) error { q.Add(reconcile.Request{}); return nil }),
		source.Kind[client.Object](informers, rdeAgent(), batchPortChanges()),
		source.Kind[client.Object](informers, &corev1.Service{}, batchPortChanges()))
	if err != nil {
		return err
	}
	group.Go(func() error { return informers.Start(running) })
	group.Go(func() error { return pods.Start(running) })
	group.Go(func() error { return ports.Start(running) })
	return unlessDone(ctx, group.Wait())
}

// unlessDone drops an error that the end of the term has caused.
func unlessDone(ctx context.Context, err error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil
	}
	return err
}

func newController(name string, metrics *Metrics, r reconcile.Reconciler, workers int, logger logr.Logger, sources ...source.Source) (controller.Controller, error) {
	c, err := controller.NewUnmanaged(name, controller.Options{
		Reconciler:              metrics.observe(name, r),
		MaxConcurrentReconciles: workers,
		ReconciliationTimeout:   reconcileTimeout,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](retryStale, 3*recheck),
		SkipNameValidation:      new(true), // Each term uses the name again.
		Logger:                  logger.V(1),
	})
	for _, s := range sources {
		if err == nil {
			err = c.Watch(s)
		}
	}
	return c, err
}

func request(namespace, name string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Namespace: namespace, Name: name}}
}

func labelledFor(_ context.Context, object client.Object) []reconcile.Request {
	if name := object.GetLabels()[agentLabel]; name != "" {
		return []reconcile.Request{request(object.GetNamespace(), name)}
	}
	return nil
}

// usersOfSecret returns the RDEAgents whose token a Secret holds or records.
func (w *workspaces) usersOfSecret(ctx context.Context, secret client.Object) (requests []reconcile.Request) {
	namespace, name, isRecord := strings.Cut(secret.GetAnnotations()[kubestore.TokensOfAnnotation], "/")
	if isRecord && secret.GetNamespace() == w.Installation.Namespace && w.Installation.Watches(namespace) {
		requests = append(requests, request(namespace, name))
	}
	if !w.Installation.Watches(secret.GetNamespace()) {
		return requests
	}
	if name, ok := strings.CutPrefix(secret.GetName(), namePrefix); ok {
		requests = append(requests, request(secret.GetNamespace(), name))
	}
	agents := rdeAgentList()
	if err := w.cached.List(ctx, agents, client.InNamespace(secret.GetNamespace()), client.MatchingFields{secretIndex: secret.GetName()}); unlessDone(ctx, err) != nil {
		w.Logger.Error("cannot find the RDEAgents that use a Secret", "namespace", secret.GetNamespace(), "secret", secret.GetName(), "error", err)
	}
	for _, agent := range agents.Items {
		requests = append(requests, request(agent.GetNamespace(), agent.GetName()))
	}
	return requests
}

// batchPortChanges asks for the public Service's reconciliation, shortly, at any
// change but one to an RDEAgent that leaves its ports alone.
func batchPortChanges() handler.EventHandler {
	soon := func(q queue) { q.AddAfter(reconcile.Request{}, portBatch) }
	return handler.Funcs{
		CreateFunc: func(_ context.Context, _ event.CreateEvent, q queue) { soon(q) },
		DeleteFunc: func(_ context.Context, _ event.DeleteEvent, q queue) { soon(q) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
			old, isAgent := e.ObjectOld.(*unstructured.Unstructured)
			if !isAgent || old.GetUID() != e.ObjectNew.GetUID() || !slices.Equal(assignedPorts(old), assignedPorts(e.ObjectNew.(*unstructured.Unstructured))) {
				soon(q)
			}
		},
	}
}
