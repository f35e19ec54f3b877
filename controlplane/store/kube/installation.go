package kube

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/version"
)

// The labels on what the control plane makes.
const (
	// InstallationLabel is on every such object, with its Installation's ID.
	InstallationLabel = "frp.byai.io/installation"
	managedByLabel    = "app.kubernetes.io/managed-by"
)

// TokensOfAnnotation is on the Secret that records an RDEAgent's tokens, and
// names that RDEAgent as namespace/name.
const TokensOfAnnotation = "frp.byai.io/tokens-of" //nolint:gosec // A name, not a secret.

// An Installation is one Warren in a cluster.
type Installation struct {
	// REST says how to reach the cluster.
	REST *rest.Config
	// Namespace holds its own objects, whose names start with Name.
	Namespace, Name string
	// Watched lists the namespaces whose RDEAgents it serves. Empty means all.
	Watched []string
}

// FindCluster sets REST and Namespace, unless they are set, from the kubeconfig or in a pod
// from its service account. It also points the Kubernetes libraries' logs at the logger.
func (in *Installation) FindCluster(logger *slog.Logger) (err error) {
	if in.REST != nil {
		return nil
	}
	klog.SetSlogLogger(logger)
	ctrllog.SetLogger(logr.FromSlogHandler(logger.Handler()))

	source := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil)
	in.REST, err = source.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return errors.New("found no Kubernetes cluster: run in a pod with a service account's token, or set KUBECONFIG")
	} else if err != nil {
		return fmt.Errorf("reading the kubeconfig: %w", err)
	}
	// The API server's own priority and fairness is the better limit.
	in.REST.QPS, in.REST.UserAgent = -1, "warrend/"+version.String()
	namespace, _, err := source.Namespace()
	in.Namespace = cmp.Or(in.Namespace, namespace)
	return err
}

// Check validates the names, in terms of the flags that set them.
func (in Installation) Check() error {
	errs := slices.Concat(
		crds.ValidateName(field.NewPath("--namespace"), in.Namespace),
		crds.ValidateName(field.NewPath("--installation"), in.Name))
	for _, scope := range in.Watched {
		errs = append(errs, crds.ValidateName(field.NewPath("--watch-namespaces"), scope)...)
	}
	return errs.ToAggregate()
}

// ID distinguishes the installation from others in the cluster. It fits into a label.
func (in Installation) ID() string {
	id := in.Namespace + "." + in.Name
	if len(id) > 63 {
		sum := sha256.Sum256([]byte(id))
		id = id[:47] + hex.EncodeToString(sum[:8])
	}
	return id
}

// Labels returns a new map with the labels of every object that it makes.
func (in Installation) Labels() map[string]string {
	return map[string]string{InstallationLabel: in.ID(), managedByLabel: "warren"}
}

// Scopes returns the namespaces in which to list RDEAgents, with "" for all.
func (in Installation) Scopes() []string {
	if len(in.Watched) == 0 {
		return []string{""}
	}
	return slices.Compact(slices.Sorted(slices.Values(in.Watched)))
}

func (in Installation) selector() string { return InstallationLabel + "=" + in.ID() }

// Watches reports whether it serves a namespace's RDEAgents.
func (in Installation) Watches(namespace string) bool {
	return len(in.Watched) == 0 || slices.Contains(in.Watched, namespace)
}
