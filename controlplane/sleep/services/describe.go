package services

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/coordination"
	"github.com/warren-rde/warren/internal/restapi"
)

// Describe reads a Service's state, on any replica. It returns Kubernetes' errors unchanged.
func (s *Scaler) Describe(ctx context.Context, namespace, name string) (restapi.ServiceState, error) {
	var service corev1.Service
	if err := s.api.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &service); err != nil {
		return restapi.ServiceState{}, err
	}
	return s.describe(ctx, &service)
}

// List describes up to size annotated Services of some namespaces, where "" means all. It starts after
// the Service named NAMESPACE/NAME. If there are more, last is the value of after for the next page.
func (s *Scaler) List(ctx context.Context, namespaces []string, after string, size int) (page restapi.ServiceList, last string, _ error) {
	key := func(service *corev1.Service) string { return service.Namespace + "/" + service.Name }
	var remaining []*corev1.Service
	for _, namespace := range namespaces {
		// Version 0 is answered from the API server's cache.
		all, err := s.core.Services(namespace).List(ctx, metav1.ListOptions{ResourceVersion: "0"})
		if namespace != "" && apierrors.IsForbidden(err) {
			continue // The leader leaves it out too.
		} else if err != nil {
			return page, "", err
		}
		for i := range all.Items {
			service := &all.Items[i]
			if !annotated(service) {
				continue
			}
			page.Total++
			if key(service) > after {
				remaining = append(remaining, service)
			}
		}
	}
	slices.SortFunc(remaining, func(a, b *corev1.Service) int { return cmp.Compare(key(a), key(b)) })
	if len(remaining) > size {
		remaining, last = remaining[:size], key(remaining[size-1])
	}
	page.Value = make([]restapi.Service, len(remaining))
	for i, service := range remaining {
		state, err := s.describe(ctx, service)
		if err != nil {
			return page, "", err
		}
		page.Value[i] = restapi.NewService(service.Namespace, service.Name, state)
	}
	return page, last, nil
}

func (s *Scaler) describe(ctx context.Context, service *corev1.Service) (restapi.ServiceState, error) {
	state := restapi.ServiceState{Phase: restapi.NotWatched, Workload: service.Annotations[referenceAnnotation], IdleTime: service.Annotations[idleAnnotation]}
	if c := meta.FindStatusCondition(service.Status.Conditions, crds.ConditionSleepBlocked); c != nil {
		state.BlockedReason, state.BlockedMessage = c.Reason, c.Message
	}
	ip, err := s.listedAddress(ctx, service)
	if err != nil || !ip.IsValid() {
		return state, err
	}
	keys, err := s.config.Etcd.Txn(ctx).Then(clientv3.OpGet(coordination.List.Key(ip)), clientv3.OpGet(coordination.Activity.Key(ip))).Commit()
	if err != nil {
		return state, fmt.Errorf("reading etcd: %w", err)
	}
	for _, response := range keys.Responses {
		for _, kv := range response.GetResponseRange().Kvs {
			if change, _ := coordination.Decode(kv); change.Service != nil {
				state.Phase = change.Service.Phase.String()
			} else if change.Report != nil {
				state.LastActivity, state.SeenBy = change.Report.Data.LastPacketTime, change.Report.NodeID
			}
		}
	}
	return state, nil
}

// listedAddress returns the address under which a Service is listed. A headless Service has none, and
// is listed under the first other Service of its workload.
func (s *Scaler) listedAddress(ctx context.Context, service *corev1.Service) (netip.Addr, error) {
	workload, bad := referenceOf(service)
	if ip := frontends(service).IP; ip.IsValid() || bad != nil {
		return ip, nil
	}
	var all corev1.ServiceList
	if err := s.api.List(ctx, &all, client.InNamespace(service.Namespace)); err != nil {
		return netip.Addr{}, err
	}
	i := slices.IndexFunc(all.Items, func(other corev1.Service) bool {
		named, _ := referenceOf(&other)
		return named == workload && frontends(&other).IP.IsValid()
	})
	if i < 0 {
		return netip.Addr{}, nil
	}
	return frontends(&all.Items[i]).IP, nil
}
