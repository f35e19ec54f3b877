// Package kubestore keeps the control plane's lasting state in Kubernetes objects:
// RDEAgents with their status, and Secrets in the installation's namespace. It
// takes the place of those parts of package store, whose types and errors it
// uses. docs/internals/storage.md describes the objects.
package kubestore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/warren-rde/warren/controlplane/store"
)

// requestTimeout is above the 10 s that an admission webhook has by default.
const requestTimeout = 15 * time.Second

var rdeAgents = Kind.GroupVersion().WithResource("rdeagents")

// Core's custom resources.
var (
	CoreRecords        = Kind.GroupVersion().WithResource("corerecords")
	WorkspaceTemplates = Kind.GroupVersion().WithResource("workspacetemplates")
)

// A Store is safe for concurrent use, also by several processes. A write returns
// once the running mirror has delivered it, unless that takes seconds.
type Store struct {
	installation Installation
	logger       *slog.Logger

	agents   dynamic.NamespaceableResourceInterface
	metadata metadata.Getter
	core     corev1client.CoreV1Interface
	secrets  corev1client.SecretInterface

	mirror *mirror
}

// New returns a Store. It does not contact the API server.
func New(config *rest.Config, installation Installation, logger *slog.Logger) (*Store, error) {
	// Requests have a time limit and watches must not, so each has its clients.
	bounded := rest.CopyConfig(config)
	bounded.Timeout = requestTimeout
	s := &Store{installation: installation, logger: logger}
	objects, errObjects := dynamic.NewForConfig(bounded)
	names, errNames := metadata.NewForConfig(bounded)
	core, errCore := corev1client.NewForConfig(bounded)
	mirror, errMirror := newMirror(config, installation, logger)
	if err := errors.Join(errObjects, errNames, errCore, errMirror); err != nil {
		return nil, fmt.Errorf("making a client for Kubernetes: %w", err)
	}
	s.agents, s.metadata, s.core, s.mirror = objects.Resource(rdeAgents), names.Resource(rdeAgents), core, mirror
	s.secrets = core.Secrets(installation.Namespace)
	return s, nil
}

// Reach returns the installation without the namespaces that it is barred from, as
// it is from one that has been deleted together with its Role. It fails if the API
// server does not answer, or if nothing is left.
func (s *Store) Reach(ctx context.Context) (Installation, error) {
	reached := s.installation
	reached.Watched = nil
	var barred error
	for _, scope := range s.installation.Scopes() {
		switch _, err := s.metadata.Namespace(scope).List(ctx, metav1.ListOptions{Limit: 1}); {
		case scope != "" && apierrors.IsForbidden(err):
			barred = err
		case err != nil:
			return reached, fmt.Errorf("listing RDEAgents: %w", Translate(err))
		case scope != "":
			reached.Watched = append(reached.Watched, scope)
		}
	}
	if len(reached.Watched) == 0 {
		return reached, barred
	}
	return reached, nil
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
		return fmt.Errorf("Kubernetes is %w: %w", store.ErrUnavailable, err) //nolint:staticcheck // A name.
	}
	return &store.Refusal{Message: "Kubernetes refused: " + err.Error()}
}
