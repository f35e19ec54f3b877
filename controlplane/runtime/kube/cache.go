package kube

import (
	"context"
	"errors"
	"log/slog"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane/kubewatch"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
)

const (
	// agentIndex finds pods and claims by agentLabel. secretIndex finds RDEAgents by authSecret.
	agentIndex  = "rdeagent"
	secretIndex = "authSecret"
)

// withoutRateLimit leaves rate limiting to the API server's priority and fairness.
func withoutRateLimit(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.QPS, config.RateLimiter = -1, nil
	return config
}

// warnings logs what the API server has to say about a request that it accepted.
type warnings struct{ logger *slog.Logger }

func (w warnings) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	w.logger.Warn("Kubernetes sent a warning", "warning", text)
}

// connect returns a client, and a cache that has not been started.
func connect(ctx context.Context, config *Config, logger *slog.Logger) (client.Client, cache.Cache, error) {
	restConfig := rest.CopyConfig(config.Installation.REST)
	restConfig.WarningHandlerWithContext = warnings{logger}
	api, err := client.New(restConfig, client.Options{FieldOwner: "warren"})
	if err != nil {
		return nil, nil, err
	}
	in := config.Installation
	ours := labels.SelectorFromSet(labels.Set{kubestore.InstallationLabel: in.ID()})
	secrets := cache.ByObject{Label: labels.Everything(), Transform: trimSecret}
	if len(in.Watched) > 0 {
		secrets.Namespaces = kubewatch.Namespaces(append(in.Scopes(), in.Namespace)...)
	}
	informers, err := cache.New(restConfig, cache.Options{
		Mapper:               api.RESTMapper(),
		DefaultNamespaces:    kubewatch.Namespaces(in.Watched...),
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
			&corev1.Service{}: {Namespaces: kubewatch.Namespaces(in.Namespace)},
		},
	})
	if err != nil {
		return nil, nil, err
	}
	byAgent := func(object client.Object) []string { return []string{object.GetLabels()[agentLabel]} }
	return api, informers, errors.Join(
		informers.IndexField(ctx, &corev1.Pod{}, agentIndex, byAgent),
		informers.IndexField(ctx, &corev1.PersistentVolumeClaim{}, agentIndex, byAgent),
		informers.IndexField(ctx, rdeAgent(), secretIndex, func(object client.Object) []string {
			name, _, _ := unstructured.NestedString(object.(*unstructured.Unstructured).Object, "spec", "authSecret")
			return []string{name}
		}))
}

// trimSecret keeps the data of other people's Secrets out of memory. kubectl copies that data into an
// annotation.
func trimSecret(object any) (any, error) {
	if secret, ok := object.(*metav1.PartialObjectMetadata); ok {
		tokensOf, isRecord := secret.Annotations[kubestore.TokensOfAnnotation]
		secret.Annotations, secret.ManagedFields = nil, nil
		if isRecord {
			secret.Annotations = map[string]string{kubestore.TokensOfAnnotation: tokensOf}
		}
	}
	return object, nil
}

func rdeAgent() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kubestore.Kind)
	return object
}

func rdeAgentList() *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kubestore.Kind.GroupVersion().WithKind(kubestore.Kind.Kind + "List"))
	return list
}
