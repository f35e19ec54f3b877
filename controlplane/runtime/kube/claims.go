package kube

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/crds"
)

// ownerAnnotation is on a claim, with the spec.owner whose data it holds.
const ownerAnnotation = "frp.byai.io/owner"

// syncClaims keeps the claims for spec.storage, and with create makes those that
// are missing. It returns what keeps one from matching its entry; unlike an
// error, that does not keep the pod from starting.
func (w *workspaces) syncClaims(ctx context.Context, agent *crds.RDEAgent, create bool) (mismatch *problem, err error) {
	errs := []error{w.releaseClaims(ctx, agent, agent.Spec.Storage)}
	for _, volume := range agent.Spec.Storage {
		claim, err := w.ensureClaim(ctx, agent, volume, create)
		if err == nil && exists(claim) {
			if err = w.resizeClaim(ctx, claim, volume); problemIn(err) != nil {
				mismatch, err = cmp.Or(mismatch, problemIn(err)), nil
			}
		}
		errs = append(errs, err)
	}
	return mismatch, errors.Join(errs...)
}

func (w *workspaces) ensureClaim(ctx context.Context, agent *crds.RDEAgent, volume crds.Storage, create bool) (*corev1.PersistentVolumeClaim, error) {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: agent.Namespace, Name: claimName(agent, volume.Name)}}
	if err := w.find(ctx, claim); err != nil || !exists(claim) && !create {
		return claim, err
	}
	read, owner := claim.DeepCopy(), metav1.GetControllerOf(claim)
	switch {
	case !exists(claim):
		claim.Annotations = map[string]string{ownerAnnotation: agent.Spec.Owner}
		claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
		claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: volume.Size}
		if volume.StorageClass != "" {
			claim.Spec.StorageClassName = &volume.StorageClass
		}
	case claim.Annotations[ownerAnnotation] != agent.Spec.Owner || owner != nil && owner.Kind != crds.Kind:
		return nil, problemf(reasonNotOwned, "The claim %s is not one that Warren made for %q; delete it, or give the storage %q another name",
			claim.Name, agent.Spec.Owner, volume.Name)
	case claim.DeletionTimestamp != nil || owner != nil && owner.UID != agent.UID:
		return nil, problemf(reasonVolumePending, "The claim %s is being deleted; once no pod uses it, an empty one takes its place", claim.Name)
	}
	claim.Labels = with(claim.Labels, objectLabels(w.Installation, agent))
	setOwned(claim, agent, volume.ReclaimPolicy == crds.ReclaimDelete)
	return claim, w.save(ctx, read, claim)
}

// resizeClaim is a write of its own, so that its refusal cannot hold up a change
// of reclaimPolicy.
func (w *workspaces) resizeClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim, volume crds.Storage) error {
	size, class := claim.Spec.Resources.Requests.Storage(), claim.Spec.StorageClassName
	if volume.Size.Cmp(*size) > 0 {
		grown := claim.DeepCopy()
		grown.Spec.Resources.Requests[corev1.ResourceStorage] = volume.Size
		err := w.save(ctx, claim, grown)
		if problemIn(err) != nil {
			return problemf(reasonVolumeUnchanged, "The storage %q cannot grow from %s to %s. %v", volume.Name, size, &volume.Size, err)
		} else if err != nil {
			return err
		}
	}
	switch {
	case volume.StorageClass != "" && (class == nil || *class != volume.StorageClass):
		return problemf(reasonVolumeUnchanged, "The storage %q cannot move to the class %s; give it another name to get a new, empty volume", volume.Name, volume.StorageClass)
	case volume.Size.Cmp(*size) < 0:
		return problemf(reasonVolumeUnchanged, "The storage %q cannot shrink from %s to %s", volume.Name, size, &volume.Size)
	}
	return nil
}

// releaseClaims lets the claims that are not in use outlive the RDEAgent, whatever
// their reclaimPolicy was.
func (w *workspaces) releaseClaims(ctx context.Context, agent *crds.RDEAgent, inUse []crds.Storage) error {
	var claims corev1.PersistentVolumeClaimList
	if err := w.cached.List(ctx, &claims, client.InNamespace(agent.Namespace), client.MatchingFields{agentIndex: agent.Name}); err != nil {
		return err
	}
	var errs []error
	for _, claim := range claims.Items {
		if !slices.ContainsFunc(inUse, func(volume crds.Storage) bool { return claimName(agent, volume.Name) == claim.Name }) {
			released := claim.DeepCopy()
			setOwned(released, agent, false)
			errs = append(errs, w.save(ctx, &claim, released))
		}
	}
	return errors.Join(errs...)
}
