package services

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	clientv3 "go.etcd.io/etcd/client/v3"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane/election"
	"github.com/warren-rde/warren/controlplane/sleep/replicas"
	"github.com/warren-rde/warren/internal/coordination"
)

// Release is run by a leader that scales no Services. It wakes those that an earlier leader left
// asleep, which nothing else would do, and empties the service list. It does not touch a workload
// that another installation has put to sleep.
func Release(ctx context.Context, config *rest.Config, etcd *clientv3.Client, elected election.Term, logger *slog.Logger) error {
	list, err := etcd.Get(ctx, coordination.Prefix+string(coordination.List), clientv3.WithPrefix())
	if err != nil || len(list.Kvs) == 0 {
		return err
	}
	api, err := client.New(config, client.Options{})
	if err != nil {
		return fmt.Errorf("connecting to Kubernetes: %w", err)
	}
	writer := newWriter(api, leads(etcd, elected))
	var errs []error
	for _, kv := range list.Kvs {
		change, _ := coordination.Decode(kv)
		if change.Service != nil {
			if err := wakeIfMarked(ctx, writer, workloadOf(change.Service), logger); err != nil {
				errs = append(errs, err)
				continue
			}
		}
		_, err := etcd.Txn(ctx).If(elected.Fence()).Then(clientv3.OpDelete(string(kv.Key)),
			clientv3.OpDelete(coordination.Activity.Key(change.IP)), clientv3.OpDelete(coordination.Wakes.Key(change.IP))).Commit()
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// WakeAll gives every workload that was put to sleep its replicas back. It needs neither etcd nor a
// running scaler. With no namespaces it looks in all.
func WakeAll(ctx context.Context, config *rest.Config, namespaces []string, logger *slog.Logger) error {
	api, err := client.New(config, client.Options{})
	if err != nil {
		return fmt.Errorf("connecting to Kubernetes: %w", err)
	}
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	writer := newWriter(api, func(context.Context) error { return nil }) // A person runs this, not a leader.
	var errs []error
	woken := 0
	for _, namespace := range namespaces {
		for kind, list := range map[string]string{kindDeployment: "DeploymentList", kindStatefulSet: "StatefulSetList"} {
			var objects metav1.PartialObjectMetadataList
			objects.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind(list))
			if err := api.List(ctx, &objects, client.InNamespace(namespace)); err != nil {
				errs = append(errs, fmt.Errorf("listing %ss: %w", kind, err))
			}
			for _, object := range objects.Items {
				if _, marked := object.Annotations[previousAnnotation]; marked {
					errs = append(errs, wakeIfMarked(ctx, writer, ref{object.Namespace, kind, object.Name}, logger))
					woken++
				}
			}
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	logger.Info("no Service is left asleep", "woken", woken)
	return nil
}

// wakeIfMarked wakes a workload that Warren has put to sleep. It leaves one that a person has scaled
// to zero.
func wakeIfMarked(ctx context.Context, writer replicas.Writer, r ref, logger *slog.Logger) error {
	object := r.object()
	err := writer.Client.Get(ctx, r.key(), object)
	if err == nil && summarize(object).previous > 0 {
		var after workload
		if _, after, err = rescale(ctx, writer, r, scaleUp); err == nil {
			logger.Info("woke a workload", "namespace", r.namespace, "workload", r.String(), "replicas", after.replicas)
		}
	}
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("waking %s in %s: %w", r, r.namespace, err)
	}
	return nil
}
