// Package replicas changes the replica counts of existing Deployments and StatefulSets. No other
// code does.
//
// Kubernetes cannot make a write depend on an etcd election. So a Writer checks that it still leads
// after the caller has read the object, and a new count names the version that was read. If a
// successor has changed the object since, a deposed leader's late write fails with a conflict.
package replicas

import (
	"context"
	"encoding/json"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A Writer scales workloads, and marks those that it has stopped.
type Writer struct {
	Client client.Client
	// Leads returns nil if this process may still write.
	Leads func(context.Context) error
	// Annotation is the key of the mark. The mark tells Warren's own scale-down from anyone else's,
	// and outlasts the loss of etcd.
	Annotation string
}

type fields = map[string]any

// Scale sets the count through the scale subresource, which cannot change the pod template. It
// fails unless the object is still as it was read, and it does not update the caller's copy.
func (w Writer) Scale(ctx context.Context, read client.Object, count int32) error {
	if err := w.Leads(ctx); err != nil {
		return err
	}
	scale := &autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{Namespace: read.GetNamespace(), Name: read.GetName(), UID: read.GetUID(), ResourceVersion: read.GetResourceVersion()},
		Spec:       autoscalingv1.ScaleSpec{Replicas: count},
	}
	return w.Client.SubResource("scale").Update(ctx, read, client.WithSubResourceBody(scale))
}

// Mark sets the mark, or removes it if mark is nil, and decodes the result into an empty object. It
// names no version because it only records a Scale that has happened. If a fast autoscaler could
// make it fail, the leader would scale down again and again.
func (w Writer) Mark(ctx context.Context, read client.Object, mark *string, result client.Object) error {
	return w.patch(ctx, read, result, fields{
		"metadata": fields{"uid": read.GetUID(), "annotations": fields{w.Annotation: mark}},
	})
}

// ScaleAndMark does the work of Scale and Mark in one write. It is for a mark that holds the count
// to restore, which a crash between two writes would lose.
func (w Writer) ScaleAndMark(ctx context.Context, read client.Object, count int32, mark *string, result client.Object) error {
	return w.patch(ctx, read, result, fields{
		"metadata": fields{"resourceVersion": read.GetResourceVersion(), "annotations": fields{w.Annotation: mark}},
		"spec":     fields{"replicas": count},
	})
}

// patch needs an empty result because decoding into the object that was read would keep a removed mark.
func (w Writer) patch(ctx context.Context, read, result client.Object, patch fields) error {
	data, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	if err := w.Leads(ctx); err != nil {
		return err
	}
	result.SetNamespace(read.GetNamespace())
	result.SetName(read.GetName())
	return w.Client.Patch(ctx, result, client.RawPatch(types.MergePatchType, data))
}
