package services

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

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
	options := cache.Options{DefaultTransform: trim, DefaultUnsafeDisableDeepCopy: new(true), ReaderFailOnMissingInformer: true}
	if len(namespaces) > 0 {
		options.DefaultNamespaces = map[string]cache.Config{}
		for _, namespace := range namespaces {
			options.DefaultNamespaces[namespace] = cache.Config{}
		}
	}
	objects, err := cache.New(config, options)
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

// watch passes every change on to the serviceCache, once the informers start. The functions that it
// returns report whether the initial listing has been passed on.
func (c *kubeCache) watch(ctx context.Context, etcd *serviceCache) (synced []toolscache.InformerSynced, _ error) {
	for _, kind := range []client.Object{&corev1.Service{}, &discoveryv1.EndpointSlice{}, &appsv1.Deployment{}, &appsv1.StatefulSet{}, &corev1.Node{}} {
		informer, err := c.cache.GetInformer(ctx, kind, cache.BlockUntilSynced(false))
		if err != nil {
			return nil, fmt.Errorf("watching %T: %w", kind, err)
		}
		handler, err := informer.AddEventHandler(toolscache.ResourceEventHandlerDetailedFuncs{
			AddFunc: func(object any, initial bool) { c.changed(ctx, etcd, object, !initial) },
			UpdateFunc: func(old, object any) {
				if service, ok := old.(*corev1.Service); ok {
					c.changed(ctx, etcd, service, false) // It may have named another workload.
				}
				c.changed(ctx, etcd, object, true)
			},
			DeleteFunc: func(object any) {
				if last, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
					object = last.Obj
				}
				if node, ok := object.(*corev1.Node); ok {
					etcd.updateQuorum(func(q *quorum) { q.removeNode(node.Name) })
				} else {
					c.changed(ctx, etcd, object, false)
				}
			},
		})
		if err != nil {
			return nil, err
		}
		synced = append(synced, handler.HasSynced)
	}
	return synced, nil
}

func (c *kubeCache) changed(ctx context.Context, etcd *serviceCache, object any, urgent bool) {
	switch o := object.(type) {
	case *corev1.Node:
		ready := len(o.Status.Conditions) > 0 && o.Status.Conditions[0].Status == corev1.ConditionTrue
		etcd.updateQuorum(func(q *quorum) {
			if o.Labels[exemptLabel] == "true" {
				q.removeNode(o.Name)
			} else {
				q.setNode(o.Name, ready, time.Now())
			}
		})
	case *appsv1.Deployment:
		etcd.enqueue(ref{o.Namespace, kindDeployment, o.Name}, false)
	case *appsv1.StatefulSet:
		etcd.enqueue(ref{o.Namespace, kindStatefulSet, o.Name}, false)
	case *corev1.Service:
		if workload, bad := referenceOf(o); bad == nil {
			etcd.enqueue(workload, false)
		} else {
			etcd.enqueue(ref{o.Namespace, kindService, o.Name}, false)
		}
	case *discoveryv1.EndpointSlice:
		name := types.NamespacedName{Namespace: o.Namespace, Name: o.Labels[discoveryv1.LabelServiceName]}
		var affected corev1.ServiceList
		_ = c.cache.List(ctx, &affected, client.MatchingFields{byIgnored: name.String()}) // It fails only as the term ends.
		if service, err := c.service(ctx, name); err == nil {
			affected.Items = append(affected.Items, *service)
		}
		for i := range affected.Items {
			if workload, bad := referenceOf(&affected.Items[i]); bad == nil {
				etcd.enqueue(workload, urgent)
			}
		}
	}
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
