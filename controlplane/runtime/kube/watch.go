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
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane/kubewatch"
	"github.com/warren-rde/warren/controlplane/runtime"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/crds"
)

// portBatchDelay gathers changes of ports, as each write may reconfigure a load balancer.
const portBatchDelay = 250 * time.Millisecond

// An operator is the Runtime's state for one term of leadership.
type operator struct {
	*Config
	runtime.Term
	// cached has the RDEAgents, the objects with the installation's label, and the metadata of Secrets.
	cached  client.Reader
	api     client.Client
	network atomic.Pointer[network]
	// states has a *workloadState for each RDEAgent's name.
	states sync.Map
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
	state, _ := o.states.LoadOrStore(client.ObjectKeyFromObject(agent), new(workloadState))
	return state.(*workloadState)
}

// Watch implements runtime.Runtime. It also keeps the public Service.
func (r *Runtime) Watch(ctx context.Context, term runtime.Term, changed func(types.NamespacedName), reconcile func(context.Context)) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(logr.NewContext(ctx, logr.FromSlogHandler(term.Logger.Handler())))
	defer stop()

	config := r.config
	config.ca, config.Installation.Watched = term.CA, term.Namespaces
	api, informers, err := connect(ctx, &config, term.Logger)
	if err != nil {
		return fmt.Errorf("connecting the operator to Kubernetes: %w", err)
	}
	o := &operator{Config: &config, Term: term, cached: informers, api: api}
	r.operator = o
	defer func() { r.operator = nil }() // A replica that has stopped leading keeps no cache and no token.
	if o.IsolatePods {
		o.network.Store(o.checkNetwork(ctx, nil))
	}
	ports := term.NewQueue(ctx, runtime.PublicServiceController, 1, (&publicService{operator: o}).reconcile)
	ports.Add(types.NamespacedName{}, false)
	handlers := o.handlers(ctx, changed, func() { ports.AddAfter(types.NamespacedName{}, portBatchDelay) })
	return kubewatch.Run(ctx, informers, "the operator's objects", handlers, func(watching context.Context) error {
		if o.IsolatePods {
			running.Go(func() { o.followNetwork(ctx, changed) })
		}
		running.Go(func() { ports.Run(ctx) })
		reconcile(watching)
		return context.Cause(watching)
	})
}

// handlers maps each change in the cluster to the workloads that it concerns, or to the public Service.
func (o *operator) handlers(ctx context.Context, changed func(types.NamespacedName), portsChanged func()) kubewatch.Handlers {
	byLabel := eachVersion(func(object client.Object) {
		if name := object.GetLabels()[agentLabel]; name != "" {
			changed(types.NamespacedName{Namespace: object.GetNamespace(), Name: name})
		}
	})
	return kubewatch.Handlers{
		rdeAgent(): func(c kubewatch.Change) {
			// The fleet announces RDEAgents too, but it may do so before secretIndex has them.
			changed(client.ObjectKeyFromObject(c.Object))
			old, updated := c.Old.(*unstructured.Unstructured)
			if !updated || old.GetUID() != c.Object.GetUID() || !slices.Equal(assignedPorts(old), assignedPorts(c.Object.(*unstructured.Unstructured))) {
				portsChanged()
			}
		},
		secretMetadata():                eachVersion(func(secret client.Object) { o.forUsersOfSecret(ctx, secret, changed) }),
		&corev1.Service{}:               func(kubewatch.Change) { portsChanged() },
		&appsv1.Deployment{}:            byLabel,
		&corev1.Pod{}:                   byLabel,
		&corev1.ConfigMap{}:             byLabel,
		&corev1.PersistentVolumeClaim{}: byLabel,
		&networkingv1.NetworkPolicy{}:   byLabel,
	}
}

// eachVersion returns a handler that calls changed with both the old and the new version of an object.
func eachVersion(changed func(client.Object)) func(kubewatch.Change) {
	return func(c kubewatch.Change) {
		if c.Old != nil {
			changed(c.Old)
		}
		changed(c.Object)
	}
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
