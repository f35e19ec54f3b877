// Package kube keeps what must last in Kubernetes objects: RDEAgents with their status,
// CoreRecords, and Secrets in the installation's namespace. It leaves the live state to
// etcd. docs/internals/storage.md describes the objects.
package kube

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/warren-rde/warren/controlplane/store"
	etcdstore "github.com/warren-rde/warren/controlplane/store/etcd"
	"github.com/warren-rde/warren/internal/restapi"
)

// requestTimeout is above the 10 s that an admission webhook has by default.
const requestTimeout = 15 * time.Second

// The custom resources.
var (
	rdeAgents          = Kind.GroupVersion().WithResource("rdeagents")
	coreRecords        = Kind.GroupVersion().WithResource("corerecords")
	WorkspaceTemplates = Kind.GroupVersion().WithResource("workspacetemplates")
)

// A Store implements store.Store once Open has succeeded. Its Secrets can be used before
// that, as etcd needs some of them in order to start. A write returns once the subscriber
// has it, unless that takes seconds.
type Store struct {
	installation Installation
	logger       *slog.Logger

	agents   dynamic.NamespaceableResourceInterface
	metadata metadata.Getter
	core     corev1client.CoreV1Interface
	secrets  corev1client.SecretInterface
	records  store.Records

	mirror *mirror
	live   *etcdstore.Live
}

// New returns a Store. It does not contact the API server.
func New(in Installation, logger *slog.Logger) (*Store, error) {
	if err := in.Check(); err != nil {
		return nil, err
	}
	// Requests have a time limit and watches must not, so each has its clients.
	bounded := rest.CopyConfig(in.REST)
	bounded.Timeout = requestTimeout
	objects, errObjects := dynamic.NewForConfig(bounded)
	metadataOnly, errMetadata := metadata.NewForConfig(bounded)
	core, errCore := corev1client.NewForConfig(bounded)
	records, errRecords := NewRecords(in.REST, in.Namespace, in.Name+"/"+restapi.Provider)
	mirror, errMirror := newMirror(in, logger)
	if err := errors.Join(errObjects, errMetadata, errCore, errRecords, errMirror); err != nil {
		return nil, fmt.Errorf("making a client for Kubernetes: %w", err)
	}
	return &Store{
		installation: in, logger: logger, agents: objects.Resource(rdeAgents), metadata: metadataOnly.Resource(rdeAgents),
		core: core, secrets: core.Secrets(in.Namespace), records: records, mirror: mirror,
	}, nil
}

// Open claims an etcd for the installation's live state.
func (s *Store) Open(ctx context.Context, live *etcdstore.Live) error {
	s.live = live
	return live.ServeKubernetes(ctx, s.installation.ID())
}

// Records implements store.Store.
func (s *Store) Records() store.Records { return s.records }

// Follow implements store.Store. It follows etcd only once the subscriber has every
// RDEAgent, because etcd's first delivery tells the subscriber that its copy is complete.
func (s *Store) Follow(ctx context.Context, subscriber store.Subscriber, logger *slog.Logger) error {
	group, ctx := errgroup.WithContext(ctx)
	followEtcd := sync.OnceFunc(func() {
		group.Go(func() error { return s.live.Follow(ctx, subscriber, logger) })
	})
	group.Go(func() error {
		return s.mirror.follow(ctx, func(changes []store.Change) {
			subscriber.Apply(changes)
			followEtcd()
		})
	})
	return group.Wait()
}

// AwaitDelivery implements store.Store. It has nothing to do, as each write has waited itself.
func (*Store) AwaitDelivery(context.Context, int64) error { return nil }

// Reachable returns the installation without the namespaces that it may not read, such as
// one that has been deleted together with its Role. It fails if the API server does not
// answer, or if no namespace is left.
func (s *Store) Reachable(ctx context.Context) (Installation, error) {
	reachable, _, err := s.listReachable(ctx, metav1.ListOptions{Limit: 1})
	return reachable, err
}

// listReachable is Reachable, and also returns the RDEAgents that it listed.
func (s *Store) listReachable(ctx context.Context, options metav1.ListOptions) (reachable Installation, agents []metav1.Object, err error) {
	reachable = s.installation
	reachable.Watched = nil
	var forbidden error
	for _, scope := range s.installation.Scopes() {
		list, err := s.metadata.Namespace(scope).List(ctx, options)
		switch {
		case scope != "" && apierrors.IsForbidden(err):
			forbidden = err
			continue
		case err != nil:
			return reachable, nil, fmt.Errorf("listing RDEAgents: %w", Translate(err))
		case scope != "":
			reachable.Watched = append(reachable.Watched, scope)
		}
		for i := range list.Items {
			agents = append(agents, &list.Items[i])
		}
	}
	if len(reachable.Watched) == 0 {
		return reachable, agents, forbidden
	}
	return reachable, agents, nil
}

// Translate puts an error of the API server in the terms of package store.
func Translate(err error) error {
	_, unreachable := errors.AsType[*url.Error](err)
	switch {
	case err == nil, errors.Is(err, context.Canceled):
		return err
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		return fmt.Errorf("%w: %w", store.ErrConflict, err)
	case unreachable, errors.Is(err, context.DeadlineExceeded), apierrors.IsServerTimeout(err), apierrors.IsTimeout(err),
		apierrors.IsTooManyRequests(err), apierrors.IsServiceUnavailable(err), apierrors.IsInternalError(err):
		return unavailable(err)
	}
	return &store.Refusal{Message: "Kubernetes refused: " + err.Error()}
}

func unavailable(err error) error {
	return fmt.Errorf("Kubernetes is %w: %w", store.ErrUnavailable, err) //nolint:staticcheck // A name.
}
