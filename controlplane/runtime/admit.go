package runtime

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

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

// RequestRebuild makes an RDEAgent ask for a new container. The value starts with a time, which is
// later than the last one even if the clock has been set back.
func RequestRebuild(agent *crds.RDEAgent) {
	at := time.Now()
	if last, ok := rebuildTime(agent.Annotations[RebuildAnnotation]); ok && !at.After(last) {
		at = last.Add(time.Nanosecond)
	}
	metav1.SetMetaDataAnnotation(&agent.ObjectMeta, RebuildAnnotation, at.UTC().Format(time.RFC3339Nano)+"/"+strings.ToLower(rand.Text()))
}

// AsksForRebuild reports whether a value of RebuildAnnotation asks to replace a container that was
// made for another. An older request, which a restored backup brings back, has been carried out already.
func AsksForRebuild(value, madeFor string) bool {
	asked, isTimed := rebuildTime(value)
	made, wasTimed := rebuildTime(madeFor)
	return value != "" && value != madeFor && (!isTimed || !wasTimed || !asked.Before(made))
}

func rebuildTime(value string) (time.Time, bool) {
	text, _, _ := strings.Cut(value, "/")
	at, err := time.Parse(time.RFC3339Nano, text)
	return at, err == nil
}
