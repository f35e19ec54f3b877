package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane/runtime"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/crds"
)

const (
	// portBatchDelay gathers changes of ports, as each write may reconfigure a load balancer.
	portBatchDelay = 250 * time.Millisecond
	syncTimeout    = 2 * time.Minute
)

// An operator is the Runtime's state for one term of leadership.
type operator struct {
	*Config
	runtime.Term
	// cached has the RDEAgents, the objects with the installation's label, and the metadata of Secrets.
	cached  client.Reader
	api     client.Client
	network atomic.Pointer[network]

	mu     sync.Mutex
	states map[types.NamespacedName]*workloadState
}

// workloadState is what the operator remembers of one RDEAgent. Only calls for that RDEAgent use
// it, and those never overlap.
type workloadState struct {
	// secret holds the token, as it was last read.
	secret *corev1.Secret
	// secretMissingSince is when authSecret was first found missing, or zero.
	secretMissingSince time.Time
	// deployment is the result of the operator's last write, until the cache has it.
	deployment *appsv1.Deployment
}

func (o *operator) stateOf(agent *crds.RDEAgent) *workloadState {
	name := client.ObjectKeyFromObject(agent)
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.states[name] == nil {
		o.states[name] = new(workloadState)
	}
	return o.states[name]
}

// Watch implements runtime.Runtime. It also keeps the public Service.
//
// It does without controller-runtime's manager, because the control plane has its own election and
// listeners, and because a manager cannot be stopped before its caches are full.
func (r *Runtime) Watch(ctx context.Context, term runtime.Term, changed func(types.NamespacedName), ready func()) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancelCause(logr.NewContext(ctx, logr.FromSlogHandler(term.Logger.Handler())))
	defer stop(nil)

	config := r.config
	config.ca, config.Installation.Watched = term.CA, term.Namespaces
	api, informers, err := connect(ctx, &config, term.Logger)
	if err != nil {
		return fmt.Errorf("connecting the operator to Kubernetes: %w", err)
	}
	o := &operator{Config: &config, Term: term, cached: informers, api: api, states: map[types.NamespacedName]*workloadState{}}
	if o.IsolatePods {
		o.network.Store(o.checkNetwork(ctx, nil))
	}
	ports := term.NewQueue(ctx, runtime.PublicServiceController, 1, (&publicService{operator: o}).reconcile)
	synced, err := o.subscribe(ctx, informers, changed, func() { ports.AddAfter(types.NamespacedName{}, portBatchDelay) })
	if err != nil {
		return err
	}
	running.Go(func() { stop(informers.Start(ctx)) })
	syncing, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	if !toolscache.WaitForCacheSync(syncing.Done(), synced...) {
		return fmt.Errorf("listing the operator's objects: %w", context.Cause(syncing))
	}

	r.operator = o
	ready()
	if o.IsolatePods {
		running.Go(func() { o.followNetwork(ctx, changed) })
	}
	ports.Add(types.NamespacedName{}, false)
	ports.Run(ctx)
	return context.Cause(ctx)
}

// subscribe maps each change in the cluster to the workloads that it concerns, or to the public
// Service. The functions that it returns report whether the initial listings have been passed on.
func (o *operator) subscribe(ctx context.Context, informers cache.Cache, changed func(types.NamespacedName), portsChanged func()) (synced []toolscache.InformerSynced, _ error) {
	byLabel := eachObject(func(object client.Object) {
		if name := object.GetLabels()[agentLabel]; name != "" {
			changed(types.NamespacedName{Namespace: object.GetNamespace(), Name: name})
		}
	})
	// The fleet announces RDEAgents too, but it may do so before secretIndex has them.
	agents := eachObject(func(agent client.Object) { changed(client.ObjectKeyFromObject(agent)) })
	ports := eachObject(func(client.Object) { portsChanged() })
	agentPorts := ports
	agentPorts.UpdateFunc = func(old, object any) {
		before, after := old.(*unstructured.Unstructured), object.(*unstructured.Unstructured)
		if before.GetUID() != after.GetUID() || !slices.Equal(assignedPorts(before), assignedPorts(after)) {
			portsChanged()
		}
	}
	for _, watch := range []struct {
		kind    client.Object
		handler toolscache.ResourceEventHandler
	}{
		{rdeAgent(), agents},
		{rdeAgent(), agentPorts},
		{&corev1.Service{}, ports},
		{secretMetadata(), eachObject(func(secret client.Object) { o.forUsersOfSecret(ctx, secret, changed) })},
		{&appsv1.Deployment{}, byLabel},
		{&corev1.Pod{}, byLabel},
		{&corev1.ConfigMap{}, byLabel},
		{&corev1.PersistentVolumeClaim{}, byLabel},
		{&networkingv1.NetworkPolicy{}, byLabel},
	} {
		informer, err := informers.GetInformer(ctx, watch.kind, cache.BlockUntilSynced(false))
		if err != nil {
			return nil, fmt.Errorf("watching %T: %w", watch.kind, err)
		}
		registration, err := informer.AddEventHandler(watch.handler)
		if err != nil {
			return nil, err
		}
		synced = append(synced, registration.HasSynced)
	}
	return synced, nil
}

// eachObject returns a handler that calls changed with both the old and the new version of an object.
func eachObject(changed func(client.Object)) toolscache.ResourceEventHandlerFuncs {
	notify := func(object any) {
		if last, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
			object = last.Obj
		}
		if object, ok := object.(client.Object); ok {
			changed(object)
		}
	}
	return toolscache.ResourceEventHandlerFuncs{AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(old, object any) {
		notify(old)
		notify(object)
	}}
}

// forUsersOfSecret calls changed for each RDEAgent whose token a Secret holds or records.
func (o *operator) forUsersOfSecret(ctx context.Context, secret client.Object, changed func(types.NamespacedName)) {
	namespace, name, isRecord := strings.Cut(secret.GetAnnotations()[kubestore.TokensOfAnnotation], "/")
	if isRecord && secret.GetNamespace() == o.Installation.Namespace {
		changed(types.NamespacedName{Namespace: namespace, Name: name})
	}
	if !o.Installation.Watches(secret.GetNamespace()) {
		return
	}
	if name, ok := strings.CutPrefix(secret.GetName(), namePrefix); ok {
		changed(types.NamespacedName{Namespace: secret.GetNamespace(), Name: name})
	}
	agents := rdeAgentList()
	err := o.cached.List(ctx, agents, client.InNamespace(secret.GetNamespace()), client.MatchingFields{secretIndex: secret.GetName()})
	if err != nil && ctx.Err() == nil {
		o.Logger.Error("cannot find the RDEAgents that use a Secret", "namespace", secret.GetNamespace(), "secret", secret.GetName(), "error", err)
	}
	for _, agent := range agents.Items {
		changed(client.ObjectKeyFromObject(&agent))
	}
}
