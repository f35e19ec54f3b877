package services

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane/store/kubestore"
)

// A workload is what matters of a Deployment or a StatefulSet.
type workload struct {
	uid        types.UID
	generation int64
	replicas   int32
	// previous is the count to restore. It is zero unless the workload has Warren's mark.
	previous int32
	// rdeAgent means that it is an RDEAgent's, which sleeps in its own way.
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
		count, err := strconv.ParseInt(text, 10, 32)
		if w.previous = int32(count); err != nil || count < 1 {
			w.previous = 1
		}
	}
	return w
}

// rescale carries out an action, if the workload still calls for it. The count and
// the mark change in one write, so that no crash can part them. leads is asked
// between reading and writing, and the write holds only for what was read.
func rescale(ctx context.Context, api client.Client, r ref, do action, leads func(context.Context) error) (before, after workload, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		object := r.object()
		if err := api.Get(ctx, r.key(), object); err != nil {
			return err
		}
		before = summarize(object)
		after = before

		replicas, mark := before.replicas, (*string)(nil)
		switch running := before.replicas > 0; {
		case do == scaleDown && running && !before.deletesClaims:
			replicas, mark = 0, new(strconv.Itoa(int(before.replicas)))
		case do == scaleUp && !running:
			replicas = max(before.previous, 1)
		case do != scaleDown && running && before.previous > 0:
		default:
			return nil
		}
		patch, err := json.Marshal(map[string]any{
			"metadata": map[string]any{"resourceVersion": object.GetResourceVersion(), "annotations": map[string]any{previousAnnotation: mark}},
			"spec":     map[string]any{"replicas": replicas},
		})
		if err := errors.Join(err, leads(ctx)); err != nil {
			return err
		}
		patched := r.object()
		patched.SetNamespace(r.namespace)
		patched.SetName(r.name)
		if err := api.Patch(ctx, patched, client.RawPatch(types.MergePatchType, patch), client.FieldOwner("warren-scaler")); err != nil {
			return err
		}
		after = summarize(patched)
		return nil
	})
	return before, after, err
}

// WakeAll gives every workload that was put to sleep its replicas back. It needs
// no scaler to be running. With no namespaces it looks in all.
func WakeAll(ctx context.Context, config *rest.Config, namespaces []string, logger *slog.Logger) error {
	api, err := client.New(config, client.Options{})
	if err != nil {
		return fmt.Errorf("connecting to Kubernetes: %w", err)
	}
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	var errs []error
	woken := 0
	for _, namespace := range namespaces {
		for kind, list := range map[string]string{kindDeployment: "DeploymentList", kindStatefulSet: "StatefulSetList"} {
			var objects metav1.PartialObjectMetadataList
			objects.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind(list))
			if err := api.List(ctx, &objects, client.InNamespace(namespace)); err != nil {
				errs = append(errs, fmt.Errorf("listing %ss: %w", kind, err))
			}
			for _, object := range objects.Items {
				if _, marked := object.Annotations[previousAnnotation]; !marked {
					continue
				}
				if err := wakeIfMarked(ctx, api, ref{object.Namespace, kind, object.Name}, logger); err != nil {
					errs = append(errs, err)
				} else {
					woken++
				}
			}
		}
	}
	if len(errs) == 0 {
		logger.Info("no Service is left asleep", "woken", woken)
	}
	return errors.Join(errs...)
}
