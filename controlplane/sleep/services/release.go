package services

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane/election"
	"github.com/warren-rde/warren/internal/coordination"
)

// Release is for a leader that scales no Services. It wakes those that an earlier leader left
// asleep, which nothing else would, and empties the service list. It touches no workload that
// another installation has put to sleep.
func Release(ctx context.Context, config *rest.Config, etcd *clientv3.Client, elected election.Term, logger *slog.Logger) error {
	list, err := etcd.Get(ctx, coordination.Prefix+string(coordination.List), clientv3.WithPrefix())
	if err != nil || len(list.Kvs) == 0 {
		return err
	}
	api, err := client.New(config, client.Options{})
	if err != nil {
		return fmt.Errorf("connecting to Kubernetes: %w", err)
	}
	var errs []error
	for _, kv := range list.Kvs {
		change, _ := coordination.Decode(kv)
		if change.Service != nil {
			if err := wakeIfMarked(ctx, api, workloadOf(change.Service), logger); err != nil {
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

// wakeIfMarked leaves a workload at zero if a person has put it there.
func wakeIfMarked(ctx context.Context, api client.Client, r ref, logger *slog.Logger) error {
	object := r.object()
	err := api.Get(ctx, r.key(), object)
	if err == nil && summarize(object).previous > 0 {
		var after workload
		if _, after, err = rescale(ctx, api, r, scaleUp, func(context.Context) error { return nil }); err == nil {
			logger.Info("woke a workload", "namespace", r.namespace, "workload", r.String(), "replicas", after.replicas)
		}
	}
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("waking %s in %s: %w", r, r.namespace, err)
	}
	return nil
}
