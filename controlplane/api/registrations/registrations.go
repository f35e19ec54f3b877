// Package registrations knows where each provider is. It serves the resource type
// Warren.Core/resourceProviders, and keeps a link to every registered provider's sidecar.
package registrations

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/api/auditlog"
	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/api/readcache"
	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/metric"
	"github.com/warren-rde/warren/internal/restapi"
)

const (
	providersPrefix = "providers/"
	maxProviders    = 100
)

// A registration says where a namespace's sidecars are.
type registration struct {
	Namespace string `json:"namespace"`
	Address   string `json:"address"`
	// Salt makes its token, which is not stored, differ from that of an earlier registration.
	Salt string `json:"salt"`
	// Subscriptions are as its controller last described them, so they hold while it is down.
	Subscriptions []string `json:"subscriptions,omitempty"`
}

func providerKey(namespace string) string { return providersPrefix + strings.ToLower(namespace) }

// A Backend serves a namespace: in this process, or over a link to its sidecar.
// provider.Provider describes the methods.
type Backend interface {
	Serve(http.ResponseWriter, *http.Request, provider.Call)
	TakeEvents(context.Context) (provider.Batch, error)
	AckEvents(context.Context, provider.Acknowledgement) error
	Notify(context.Context, provider.Event) error
	Purge(ctx context.Context, team string) (left int, err error)
}

// Config is what a Registry works with.
type Config struct {
	Records   store.Records
	Authority *identity.Authority
	// Builtin serves Warren.Core, whose controller has BuiltinSubscriptions.
	Builtin              Backend
	BuiltinSubscriptions []string

	Audit *auditlog.Log
	Log   *slog.Logger
	// Registerer is optional.
	Registerer prometheus.Registerer
}

// A Registry is the providers of an installation, as one replica sees them.
type Registry struct {
	Config
	cache readcache.Cache[map[string]*registration]

	mu    sync.Mutex
	links map[linkKey]*sidecarLink
}

// New returns a Registry.
func New(config Config) *Registry {
	g := &Registry{Config: config, links: map[linkKey]*sidecarLink{}}
	metric.In(config.Registerer, "core").GaugesFunc("providers", "Registered providers, by whether this replica reaches their sidecars and controllers.",
		metric.By("state", "ready", "failing"), g.countLinks)
	return g
}

// all returns the registrations, by namespace in lower case. The caller must not change them.
func (g *Registry) all(ctx context.Context) (map[string]*registration, error) {
	return g.cache.Get("", func() (map[string]*registration, error) {
		all := map[string]*registration{}
		return all, store.Each(ctx, g.Records, providersPrefix, func(stored store.Record) error {
			r := new(registration)
			all[strings.TrimPrefix(stored.Key, providersPrefix)] = r
			return json.Unmarshal(stored.Value, r)
		})
	})
}

// find returns a refusal if a namespace is not registered.
func (g *Registry) find(ctx context.Context, namespace string) (*registration, error) {
	all, err := g.all(ctx)
	r := all[strings.ToLower(namespace)]
	if err == nil && r == nil {
		err = notRegistered(namespace)
	}
	return r, err
}

func notRegistered(namespace string) error {
	return arm.Refuse(http.StatusNotFound, "InvalidResourceNamespace", "", "no provider %.100q is registered", namespace)
}

// Backend returns the one that serves a namespace.
func (g *Registry) Backend(ctx context.Context, namespace string) (Backend, error) {
	if strings.EqualFold(namespace, restapi.Provider) {
		return g.Builtin, nil
	}
	r, err := g.find(ctx, namespace)
	if err != nil {
		return nil, err
	}
	return g.linkTo(r)
}

// Subscribers returns the namespaces that subscribe to each type, which is in lower case.
func (g *Registry) Subscribers(ctx context.Context) (map[string][]string, error) {
	all, err := g.all(ctx)
	byType := map[string][]string{}
	add := func(namespace string, types []string) {
		for _, t := range types {
			byType[strings.ToLower(t)] = append(byType[strings.ToLower(t)], namespace)
		}
	}
	add(restapi.Provider, g.BuiltinSubscriptions)
	for _, r := range all {
		add(r.Namespace, r.Subscriptions)
	}
	return byType, err
}

// Watched returns the types that anyone subscribes to, for a provider.Call.
func (g *Registry) Watched(ctx context.Context) ([]string, error) {
	byType, err := g.Subscribers(ctx)
	return slices.Collect(maps.Keys(byType)), err
}

// Purge has every provider start to delete a team's resources, and returns how many are left.
func (g *Registry) Purge(ctx context.Context, team string) (int, error) {
	all, err := g.all(ctx)
	if err != nil {
		return 0, err
	}
	left, err := g.Builtin.Purge(ctx, team)
	if err != nil {
		return 0, err
	}
	for _, r := range all {
		client, err := g.linkTo(r)
		if err != nil {
			return 0, err
		}
		more, err := client.Purge(ctx, team) // The link bounds the call.
		if err != nil {
			return 0, err
		}
		left += more
	}
	return left, nil
}
