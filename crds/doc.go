// Package crds defines the RDEAgent: its types, defaults and validation, and
// the identities and host names that follow from it. The CLI and the control
// plane share it, so that a manifest means the same wherever it is read.
//
// +groupName=frp.byai.io
// +versionName=v1beta1
// +kubebuilder:object:generate=true
package crds

//go:generate go tool -modfile=../tools/go.mod controller-gen object paths=.
//go:generate go run ./generate ../deploy/k8s/01-crd.yaml ../deploy/helm/warren/crds/rdeagents.yaml

// APIVersion and Kind identify an RDEAgent in a manifest.
const (
	APIVersion = "frp.byai.io/v1beta1"
	Kind       = "RDEAgent"
)

// DefaultNamespace is the namespace of an RDEAgent that names none.
const DefaultNamespace = "default"
