package kubestore

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/crds"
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
	// Namespace holds its own objects, whose names start with Name.
	Namespace, Name string
	// Watched lists the namespaces whose RDEAgents it serves. Empty means all.
	Watched []string
}

// NewInstallation validates the names, in terms of the flags that set them.
func NewInstallation(namespace, name string, watched []string) (Installation, error) {
	errs := slices.Concat(
		crds.ValidateName(field.NewPath("--namespace"), namespace),
		crds.ValidateName(field.NewPath("--installation"), name))
	for _, scope := range watched {
		errs = append(errs, crds.ValidateName(field.NewPath("--watch-namespaces"), scope)...)
	}
	return Installation{Namespace: namespace, Name: name, Watched: watched}, errs.ToAggregate()
}

// ID tells the installation from others in the cluster. It fits into a label.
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
