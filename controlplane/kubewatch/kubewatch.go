// Package kubewatch runs a cache of Kubernetes objects for one of the leader's loops, and passes the
// objects' changes on.
//
// It stands in for controller-runtime's manager, because the control plane has its own election and
// listeners, and because a manager cannot be stopped before its caches are full.
package kubewatch

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const syncTimeout = 2 * time.Minute

// A Change says that an object was added, updated or deleted.
type Change struct {
	// Object is the last version that is known. Old is the one before it, and is set only for an update.
	Object, Old client.Object
	// Initial says that the object comes from the first listing.
	Initial, Deleted bool
}

// Handlers has the function to call for each kind. Its keys are empty objects.
type Handlers map[client.Object]func(Change)

// Run starts a cache, and calls work once the handlers have seen the first listings. It returns when
// ctx ends or work fails. kinds names the objects in an error.
func Run(ctx context.Context, objects cache.Cache, kinds string, handlers Handlers, work func(context.Context) error) error {
	var synced []toolscache.InformerSynced
	for kind, handle := range handlers {
		informer, err := objects.GetInformer(ctx, kind, cache.BlockUntilSynced(false))
		if err != nil {
			return fmt.Errorf("watching %T: %w", kind, err)
		}
		registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerDetailedFuncs{
			AddFunc:    func(object any, initial bool) { handle(Change{Object: object.(client.Object), Initial: initial}) },
			UpdateFunc: func(old, object any) { handle(Change{Object: object.(client.Object), Old: old.(client.Object)}) },
			DeleteFunc: func(object any) {
				if last, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
					object = last.Obj
				}
				if object, ok := object.(client.Object); ok {
					handle(Change{Object: object, Deleted: true})
				}
			},
		})
		if err != nil {
			return err
		}
		synced = append(synced, registration.HasSynced)
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return objects.Start(ctx) })
	group.Go(func() error {
		syncing, cancel := context.WithTimeout(ctx, syncTimeout)
		defer cancel()
		if !toolscache.WaitForCacheSync(syncing.Done(), synced...) {
			return fmt.Errorf("cannot list %s; check Warren's RBAC: %w", kinds, context.Cause(syncing))
		}
		return work(ctx)
	})
	return group.Wait()
}

// Namespaces returns a cache's setting for some namespaces. With no names it returns nil, which means all.
func Namespaces(names ...string) map[string]cache.Config {
	if len(names) == 0 {
		return nil
	}
	set := map[string]cache.Config{}
	for _, name := range names {
		set[name] = cache.Config{}
	}
	return set
}
