package services

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane/kubewatch"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
)

// The cache's indexes.
const (
	byWorkload = "workload"
	byIgnored  = "ignored"
	byService  = "service"
)

// A kubeCache is the leader's copy of the Services, EndpointSlices, workloads and Nodes.
type kubeCache struct {
	cache      cache.Cache
	namespaces []string
}

func newKubeCache(ctx context.Context, config *rest.Config, namespaces []string) (*kubeCache, error) {
	objects, err := cache.New(config, cache.Options{
		DefaultNamespaces: kubewatch.Namespaces(namespaces...), ReaderFailOnMissingInformer: true,
		DefaultTransform: trim, DefaultUnsafeDisableDeepCopy: new(true),
	})
	if err != nil {
		return nil, err
	}
	return &kubeCache{objects, namespaces}, errors.Join(
		objects.IndexField(ctx, &corev1.Service{}, byWorkload, func(o client.Object) []string {
			if workload, bad := referenceOf(o.(*corev1.Service)); bad == nil {
				return []string{workload.String()}
			}
			return nil
		}),
		objects.IndexField(ctx, &corev1.Service{}, byIgnored, func(o client.Object) (names []string) {
			spec, _ := specOf(o.(*corev1.Service)) // A Service with invalid annotations is not watched.
			for _, name := range spec.ignoredServices {
				names = append(names, name.String())
			}
			return names
		}),
		objects.IndexField(ctx, &discoveryv1.EndpointSlice{}, byService, func(o client.Object) []string {
			return []string{o.GetLabels()[discoveryv1.LabelServiceName]}
		}))
}

// trim drops the fields that the scaler does not use, because the cache has every object of these
// kinds.
func trim(object any) (any, error) {
	keep := func(meta metav1.ObjectMeta) metav1.ObjectMeta {
		maps.DeleteFunc(meta.Annotations, func(name, _ string) bool { return !strings.HasPrefix(name, annotationPrefix) })
		maps.DeleteFunc(meta.Labels, func(name, _ string) bool {
			return name != exemptLabel && name != discoveryv1.LabelServiceName && name != kubestore.InstallationLabel
		})
		return metav1.ObjectMeta{
			Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, ResourceVersion: meta.ResourceVersion, Generation: meta.Generation,
			Annotations: compact(meta.Annotations), Labels: compact(meta.Labels),
		}
	}
	switch o := object.(type) {
	case *appsv1.Deployment:
		return &appsv1.Deployment{ObjectMeta: keep(o.ObjectMeta), Spec: appsv1.DeploymentSpec{Replicas: o.Spec.Replicas}}, nil
	case *appsv1.StatefulSet:
		return &appsv1.StatefulSet{ObjectMeta: keep(o.ObjectMeta), Spec: appsv1.StatefulSetSpec{
			Replicas: o.Spec.Replicas, PersistentVolumeClaimRetentionPolicy: o.Spec.PersistentVolumeClaimRetentionPolicy,
			VolumeClaimTemplates: make([]corev1.PersistentVolumeClaim, min(len(o.Spec.VolumeClaimTemplates), 1)),
		}}, nil
	case *corev1.Node:
		ready := slices.DeleteFunc(slices.Clone(o.Status.Conditions), func(c corev1.NodeCondition) bool { return c.Type != corev1.NodeReady })
		return &corev1.Node{ObjectMeta: keep(o.ObjectMeta), Status: corev1.NodeStatus{Conditions: ready}}, nil
	case *corev1.Service:
		o.ObjectMeta, o.Spec.Selector = keep(o.ObjectMeta), nil
	case *discoveryv1.EndpointSlice:
		o.ObjectMeta = keep(o.ObjectMeta)
		for i, endpoint := range o.Endpoints {
			o.Endpoints[i] = discoveryv1.Endpoint{Addresses: endpoint.Addresses, Conditions: endpoint.Conditions}
		}
	}
	return object, nil
}

func compact(m map[string]string) map[string]string {
	if len(m) == 0 {
		return nil
	}
	return m
}

// watch passes every change on to the serviceCache, and calls work once the cache is full.
func (c *kubeCache) watch(ctx context.Context, etcd *serviceCache, work func(context.Context) error) error {
	workloadChanged := func(kind string) func(kubewatch.Change) {
		return func(change kubewatch.Change) {
			etcd.enqueue(ref{change.Object.GetNamespace(), kind, change.Object.GetName()}, false)
		}
	}
	return kubewatch.Run(ctx, c.cache, "Services, EndpointSlices, Deployments, StatefulSets and Nodes", kubewatch.Handlers{
		&appsv1.Deployment{}:  workloadChanged(kindDeployment),
		&appsv1.StatefulSet{}: workloadChanged(kindStatefulSet),
		&corev1.Service{}: func(change kubewatch.Change) {
			if old, updated := change.Old.(*corev1.Service); updated {
				etcd.enqueue(targetOf(old), false) // It may have named another workload.
			}
			etcd.enqueue(targetOf(change.Object.(*corev1.Service)), false)
		},
		&discoveryv1.EndpointSlice{}: func(change kubewatch.Change) {
			for _, service := range c.usersOfSlice(ctx, change.Object) {
				if workload, bad := referenceOf(&service); bad == nil {
					etcd.enqueue(workload, !change.Initial && !change.Deleted)
				}
			}
		},
		&corev1.Node{}: func(change kubewatch.Change) {
			node := change.Object.(*corev1.Node)
			ready := len(node.Status.Conditions) > 0 && node.Status.Conditions[0].Status == corev1.ConditionTrue
			etcd.updateQuorum(func(q *quorum) {
				if change.Deleted || node.Labels[exemptLabel] == "true" {
					q.removeNode(node.Name)
				} else {
					q.setNode(node.Name, ready, time.Now())
				}
			})
		},
	}, work)
}

// targetOf returns the workload that a Service references, or the Service itself if there is no valid one.
func targetOf(service *corev1.Service) ref {
	if workload, bad := referenceOf(service); bad == nil {
		return workload
	}
	return ref{service.Namespace, kindService, service.Name}
}

// usersOfSlice returns the Service that an EndpointSlice belongs to, and those that ignore its pods.
func (c *kubeCache) usersOfSlice(ctx context.Context, slice client.Object) []corev1.Service {
	name := types.NamespacedName{Namespace: slice.GetNamespace(), Name: slice.GetLabels()[discoveryv1.LabelServiceName]}
	var users corev1.ServiceList
	_ = c.cache.List(ctx, &users, client.MatchingFields{byIgnored: name.String()}) // It fails only as the term ends.
	if service, err := c.service(ctx, name); err == nil {
		return append(users.Items, *service)
	}
	return users.Items
}

func (c *kubeCache) service(ctx context.Context, name types.NamespacedName) (*corev1.Service, error) {
	service := new(corev1.Service)
	return service, c.cache.Get(ctx, name, service)
}

func (c *kubeCache) serves(namespace string) bool {
	return len(c.namespaces) == 0 || slices.Contains(c.namespaces, namespace)
}

// services returns the Services that reference a workload, sorted by name.
func (c *kubeCache) services(ctx context.Context, workload ref) ([]corev1.Service, error) {
	var list corev1.ServiceList
	if !c.serves(workload.namespace) {
		return nil, nil
	}
	err := c.cache.List(ctx, &list, client.InNamespace(workload.namespace), client.MatchingFields{byWorkload: workload.String()})
	slices.SortFunc(list.Items, func(a, b corev1.Service) int { return cmp.Compare(a.Name, b.Name) })
	return list.Items, err
}

func (c *kubeCache) endpointSlices(ctx context.Context, service types.NamespacedName) ([]discoveryv1.EndpointSlice, error) {
	var list discoveryv1.EndpointSliceList
	if !c.serves(service.Namespace) {
		return nil, nil
	}
	err := c.cache.List(ctx, &list, client.InNamespace(service.Namespace), client.MatchingFields{byService: service.Name})
	return list.Items, err
}
