package controlplane

import (
	"context"
	"errors"
	"log/slog"
	"net/url"
	"slices"
	"time"

	"k8s.io/client-go/dynamic"

	"github.com/warren-rde/warren/controlplane/fleet"
	"github.com/warren-rde/warren/controlplane/runtime/kube"
	"github.com/warren-rde/warren/controlplane/sleep/services"
	"github.com/warren-rde/warren/controlplane/store"
	etcdstore "github.com/warren-rde/warren/controlplane/store/etcd"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/internal/backoff"
)

const (
	// kubernetesRetryDelay is the pause before the API server is tried again.
	kubernetesRetryDelay = 2 * time.Second
	// adminSecretInterval is how soon the administrator's Secret gets a new token, and a
	// Secret of revocations that was lost is replaced.
	adminSecretInterval = 10 * time.Second
	// tokenPruneInterval is how long the record of a deleted RDEAgent's tokens
	// stays in Kubernetes.
	tokenPruneInterval = 5 * time.Second
	// accessCheckInterval is how often a leader makes sure that it can still read Kubernetes.
	// A watch would not report that it cannot.
	accessCheckInterval = 5 * time.Second
	// releaseInterval is how soon a leader that scales no Services tries again to wake those that sleep.
	releaseInterval = 30 * time.Second
)

// ClusterConfig is what a replica needs on Kubernetes. It must be the same on all.
type ClusterConfig struct {
	kubestore.Installation
	kube.Flags
	// ScaleServices has the leader put annotated Services to sleep, unless KeepServicesAwake.
	ScaleServices, KeepServicesAwake bool
}

// A Cluster is an installation's place in Kubernetes. With one, all that must
// last is kept there, etcd holds only what can be rebuilt, and the leader runs
// the operator.
type Cluster struct {
	*Secrets
	operator kube.Config

	scaleServices, keepServicesAwake bool
}

// NewCluster checks the configuration. It does not contact the API server.
func NewCluster(config ClusterConfig, logger *slog.Logger) (_ *Cluster, err error) {
	c := &Cluster{scaleServices: config.ScaleServices, keepServicesAwake: config.KeepServicesAwake}
	if c.Secrets, err = NewSecrets(config.Installation, logger); err != nil {
		return nil, err
	}
	if config.KeepServicesAwake && !config.ScaleServices {
		return nil, errors.New("--keep-awake needs --scale-services")
	}
	c.operator, err = config.Load(config.Installation)
	c.operator.AdmitToken = c.store.AdmitToken
	return c, err
}

func (c *Cluster) backend(config Config, settings fleet.Settings) (b backend, err error) {
	b = backend{
		openStore: func(ctx context.Context, etcd *etcdstore.Store) (store.Store, error) {
			return c.store, c.store.Open(ctx, etcd.Live)
		},
		namespaces: c.readableNamespaces, lead: c.lead, resignPause: kubernetesRetryDelay,
		saveAdminConfig: c.writeAdminSecret, adminConfigInterval: adminSecretInterval,
		internalHosts: c.internalHosts(), serviceScopes: c.installation.Scopes(),
	}
	b.runtime, err = kube.New(c.operator)
	if err != nil || !c.scaleServices {
		return b, err
	}
	b.services, err = services.New(services.Config{
		REST: c.installation.REST, Etcd: config.Etcd, Name: config.Name, DryRun: config.SleepDryRun, KeepAwake: c.keepServicesAwake,
		WakeTimeout: settings.WakeTimeout, Logger: config.Logger, Registerer: config.Registerer,
	})
	return b, err
}

// internalHosts lists the names by which gateways are reached from pods, and
// through "kubectl port-forward".
func (c *Cluster) internalHosts() []string {
	in := c.installation
	service := in.Name + "." + in.Namespace
	server, _ := url.Parse(c.operator.ServerURL) // It has been checked.
	return []string{server.Hostname(), service, service + ".svc", service + ".svc.cluster.local", "localhost"}
}

func (c *Cluster) readableNamespaces(ctx context.Context) ([]string, error) {
	reachable, err := c.store.Reachable(ctx)
	return reachable.Watched, err
}

// lead does the work that a leader has only on Kubernetes.
func (c *Cluster) lead(ctx context.Context, t *term) error {
	reachable := c.installation
	reachable.Watched = t.namespaces
	objects, err := dynamic.NewForConfig(reachable.REST)
	if err != nil {
		return err
	}
	t.repeat(ctx, tokenPruneInterval, "cannot prune deleted RDEAgents' tokens", c.store.PruneTokens)
	for _, namespace := range reachable.Scopes() {
		t.repeat(ctx, accessCheckInterval, "cannot follow WorkspaceTemplates", func(ctx context.Context) error {
			return t.api.Templates.Run(ctx, objects, namespace)
		})
	}
	if scaler := t.backend.services; scaler != nil {
		t.repeat(ctx, kubernetesRetryDelay, "coordination error; starting the scaler of Services again", func(ctx context.Context) error {
			return scaler.Lead(ctx, t.Term, reachable.Watched)
		})
	} else {
		t.repeat(ctx, releaseInterval, "cannot wake the Services that were left asleep", func(ctx context.Context) error {
			return services.Release(ctx, reachable.REST, t.config.Etcd, t.Term, c.logger)
		})
	}
	return c.awaitAccessChange(ctx, t.namespaces)
}

// awaitAccessChange returns why a term that began with these namespaces must end.
func (c *Cluster) awaitAccessChange(ctx context.Context, namespaces []string) error {
	for _, namespace := range c.installation.Watched {
		if !slices.Contains(namespaces, namespace) {
			c.logger.Warn("leaving out a namespace: it is gone, or Warren has no Role in it", "namespace", namespace)
		}
	}
	for backoff.Sleep(ctx, accessCheckInterval) {
		if now, err := c.readableNamespaces(ctx); err != nil {
			return err
		} else if !slices.Equal(now, namespaces) {
			return errors.New("the namespaces that it may read have changed")
		}
	}
	return nil
}
