package runtime

import (
	"context"
	"crypto/rand"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/crds"
)

// Adopt marks an RDEAgent as one whose container a Runtime is to run. It fails if the Runtime cannot
// run any now. The mark is still set if the engine is only away, so that the workload can wait for it.
func Adopt(ctx context.Context, r Runtime, agent *crds.RDEAgent) error {
	err := r.Available(ctx)
	// A workspace has no container yet when it is adopted.
	sample := &crds.RDEAgent{Spec: crds.RDEAgentSpec{WorkloadContainer: new(corev1.Container)}}
	if name := r.Traits(sample).Name; name != "" {
		metav1.SetMetaDataAnnotation(&agent.ObjectMeta, Annotation, name)
	}
	return err
}

// Refusals names the fields of an RDEAgent that a Runtime would have to honour, and cannot.
func Refusals(r Runtime, agent *crds.RDEAgent) field.ErrorList {
	if !r.Traits(agent).Managed {
		return nil
	}
	return r.Check(agent)
}

// RequestRebuild makes an RDEAgent ask for a new container.
func RequestRebuild(agent *crds.RDEAgent) {
	metav1.SetMetaDataAnnotation(&agent.ObjectMeta, RebuildAnnotation, strings.ToLower(rand.Text()))
}
