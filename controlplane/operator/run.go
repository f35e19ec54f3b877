package operator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/warren-rde/warren/controlplane/internal/kube"
)

const (
	workers = 8
	// portBatch gathers changes of ports, as each write may reconfigure a load balancer.
	portBatch = 250 * time.Millisecond
	// reconcileTimeout frees a worker whose request gets no answer.
	reconcileTimeout = 2 * time.Minute

	// agentIndex finds pods and claims by agentLabel, and secretIndex RDEAgents by authSecret.
	agentIndex  = "rdeagent"
	secretIndex = "authSecret"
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
	pods, err := newController(workspacesController, config.Metrics, w, workers, logger,
		source.Func(func(_ context.Context, q queue) error {
			config.OnOrder(func(name client.ObjectKey) { q.Add(reconcile.Request{NamespacedName: name}) })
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

// unthrottled leaves the pace to the API server's priority and fairness.
func unthrottled(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.QPS, config.RateLimiter = -1, nil
	return config
}

// warnings logs what the API server has to say about a request that it accepted.
type warnings struct{ logger *slog.Logger }

func (w warnings) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	w.logger.Warn("Kubernetes sent a warning", "warning", text)
}

func connect(ctx context.Context, config *Config) (cache.Cache, *cluster, error) {
	restConfig := unthrottled(config.REST)
	restConfig.WarningHandlerWithContext = warnings{config.Logger}
	api, err := client.New(restConfig, client.Options{FieldOwner: "warren"})
	if err != nil {
		return nil, nil, err
	}
	in := config.Installation
	ours := labels.SelectorFromSet(labels.Set{kube.InstallationLabel: in.ID()})
	secrets := cache.ByObject{Label: labels.Everything(), Transform: trimSecret}
	if len(in.Watched) > 0 {
		secrets.Namespaces = namespaces(append(in.Scopes(), in.Namespace))
	}
	informers, err := cache.New(restConfig, cache.Options{
		Mapper:               api.RESTMapper(),
		DefaultNamespaces:    namespaces(in.Watched),
		DefaultLabelSelector: ours,
		DefaultTransform:     cache.TransformStripManagedFields(),
		// Informers would log to controller-runtime's global logger.
		DefaultWatchErrorHandler: func(_ context.Context, r *toolscache.Reflector, err error) {
			if ctx.Err() == nil {
				toolscache.DefaultWatchErrorHandler(ctx, r, err)
			}
		},
		ByObject: map[client.Object]cache.ByObject{
			rdeAgent():        {Label: labels.Everything()},
			secretMetadata():  secrets,
			&corev1.Service{}: {Namespaces: namespaces([]string{in.Namespace})},
		},
	})
	if err != nil {
		return nil, nil, err
	}
	byAgent := func(object client.Object) []string { return []string{object.GetLabels()[agentLabel]} }
	return informers, &cluster{Config: config, cached: informers, api: api}, errors.Join(
		informers.IndexField(ctx, &corev1.Pod{}, agentIndex, byAgent),
		informers.IndexField(ctx, &corev1.PersistentVolumeClaim{}, agentIndex, byAgent),
		informers.IndexField(ctx, rdeAgent(), secretIndex, func(object client.Object) []string {
			name, _, _ := unstructured.NestedString(object.(*unstructured.Unstructured).Object, "spec", "authSecret")
			return []string{name}
		}))
}

// namespaces returns nil, which means all, for none.
func namespaces(names []string) map[string]cache.Config {
	if len(names) == 0 {
		return nil
	}
	set := map[string]cache.Config{}
	for _, name := range names {
		set[name] = cache.Config{}
	}
	return set
}

// trimSecret keeps the data of other people's Secrets out of memory: kubectl
// copies it into an annotation.
func trimSecret(object any) (any, error) {
	if secret, ok := object.(*metav1.PartialObjectMetadata); ok {
		tokensOf, isRecord := secret.Annotations[kube.TokensOfAnnotation]
		secret.Annotations, secret.ManagedFields = nil, nil
		if isRecord {
			secret.Annotations = map[string]string{kube.TokensOfAnnotation: tokensOf}
		}
	}
	return object, nil
}

func rdeAgent() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kube.Kind)
	return object
}

func rdeAgentList() *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kube.Kind.GroupVersion().WithKind(kube.Kind.Kind + "List"))
	return list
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
	namespace, name, isRecord := strings.Cut(secret.GetAnnotations()[kube.TokensOfAnnotation], "/")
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
