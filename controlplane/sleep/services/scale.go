package services

import (
	"context"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane/sleep/replicas"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
)

// A workload has what the scaler needs of a Deployment or a StatefulSet.
type workload struct {
	uid        types.UID
	generation int64
	replicas   int32
	// previous is the count to restore. It is zero unless the workload has Warren's mark.
	previous int32
	// rdeAgent means that the workload belongs to an RDEAgent, which sleeps by its ttl instead.
	rdeAgent bool
	// deletesClaims means that Kubernetes deletes its volumes when it is scaled down.
	deletesClaims bool
}

func (r ref) object() client.Object {
	if r.kind == kindStatefulSet {
		return &appsv1.StatefulSet{}
	}
	return &appsv1.Deployment{}
}

func summarize(object client.Object) workload {
	w := workload{uid: object.GetUID(), generation: object.GetGeneration(), rdeAgent: object.GetLabels()[kubestore.InstallationLabel] != ""}
	switch o := object.(type) {
	case *appsv1.Deployment:
		w.replicas = ptr.Deref(o.Spec.Replicas, 1)
	case *appsv1.StatefulSet:
		w.replicas = ptr.Deref(o.Spec.Replicas, 1)
		policy := o.Spec.PersistentVolumeClaimRetentionPolicy
		w.deletesClaims = policy != nil && policy.WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType && len(o.Spec.VolumeClaimTemplates) > 0
	}
	if text, marked := object.GetAnnotations()[previousAnnotation]; marked {
		w.previous = 1
		if count, err := strconv.ParseInt(text, 10, 32); err == nil && count > 1 {
			w.previous = int32(count)
		}
	}
	return w
}

func newWriter(api client.Client, leads func(context.Context) error) replicas.Writer {
	return replicas.Writer{Client: client.WithFieldOwner(api, "warren-scaler"), Leads: leads, Annotation: previousAnnotation}
}

// rescale reads a workload afresh, and carries out an action if the workload still needs it.
func rescale(ctx context.Context, writer replicas.Writer, r ref, do action) (before, after workload, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		object, patched := r.object(), r.object()
		if err := writer.Client.Get(ctx, r.key(), object); err != nil {
			return err
		}
		before = summarize(object)
		after = before

		count, mark := before.replicas, (*string)(nil)
		switch running := before.replicas > 0; {
		case do == scaleDown && running && !before.deletesClaims:
			count, mark = 0, new(strconv.Itoa(int(before.replicas)))
		case do == scaleUp && !running:
			count = max(before.previous, 1)
		case do != scaleDown && running && before.previous > 0: // Only the mark goes.
		default:
			return nil
		}
		if err := writer.ScaleAndMark(ctx, object, count, mark, patched); err != nil {
			return err
		}
		after = summarize(patched)
		return nil
	})
	return before, after, err
}
