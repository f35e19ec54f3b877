package controlplane

import (
	"context"
	"time"

	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/controlplane/fleet"
	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/sleep/services"
	"github.com/warren-rde/warren/controlplane/store"
	etcdstore "github.com/warren-rde/warren/controlplane/store/etcd"
)

// A backend is all that differs between a replica on Kubernetes and any other.
// No code but chooseBackend asks where it runs.
type backend struct {
	// openStore returns the store, given the etcd that every installation has.
	openStore func(context.Context, *etcdstore.Store) (store.Store, error)
	// loaded, if set, is given the installation's keys before anything is served.
	loaded func(*identity.Authority)
	// namespaces returns those in which a new term runs workloads, with none for all.
	namespaces func(context.Context) ([]string, error)
	// lead does the backend's own work during a term. It returns when ctx ends, or with
	// the reason why the term must.
	lead func(context.Context, *term) error
	// resignPause is how long a leader that has failed stays out of the election.
	resignPause time.Duration

	// saveAdminConfig stores an administrator's client configuration, beside that in
	// Config.ClientDir. Both are renewed after each adminConfigInterval.
	saveAdminConfig     func(ctx context.Context, authority *identity.Authority, server string) error
	adminConfigInterval time.Duration

	// internalHosts, if there are any, get an HTTPS certificate of their own.
	internalHosts []string
	runtime       runtime.Runtime
	// services is nil unless annotated Services are to sleep, in the namespaces of serviceScopes.
	services      *services.Scaler
	serviceScopes []string
}

func chooseBackend(config Config, settings fleet.Settings) (backend, error) {
	if config.Cluster != nil {
		return config.Cluster.backend(config, settings)
	}
	b := etcdBackend()
	if containers := config.Containers; containers != nil {
		b.runtime = containers
		b.loaded = func(authority *identity.Authority) { containers.Identify(authority.Derive("containers v1")) }
	}
	return b, nil
}

// etcdBackend keeps everything in etcd, and runs no workloads.
func etcdBackend() backend {
	return backend{
		openStore:  func(_ context.Context, etcd *etcdstore.Store) (store.Store, error) { return etcd, nil },
		runtime:    runtime.External{},
		namespaces: func(context.Context) ([]string, error) { return nil, nil },
		lead: func(ctx context.Context, _ *term) error {
			<-ctx.Done()
			return nil
		},
		resignPause:         retryDelay,
		saveAdminConfig:     func(context.Context, *identity.Authority, string) error { return nil },
		adminConfigInterval: upkeepInterval,
	}
}
