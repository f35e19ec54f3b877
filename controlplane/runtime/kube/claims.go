package kube

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
)

// ownerAnnotation is on a claim, and names the spec.owner whose data the claim holds.
const ownerAnnotation = "frp.byai.io/owner"

// syncClaims updates the claims for spec.storage, and if create is set makes those that are missing. A
// warning says why a claim cannot match its entry. Unlike an error, it does not keep the pod from
// starting.
func (o *operator) syncClaims(ctx context.Context, agent *crds.RDEAgent, create bool) (warning *runtime.Problem, err error) {
	errs := []error{o.releaseClaims(ctx, agent, agent.Spec.Storage)}
	for _, volume := range agent.Spec.Storage {
		claim, err := o.ensureClaim(ctx, agent, volume, create)
		if err == nil && exists(claim) {
			err = o.resizeClaim(ctx, claim, volume)
			if p := runtime.ProblemIn(err); p != nil {
				warning, err = cmp.Or(warning, p), nil
			}
		}
		errs = append(errs, err)
	}
	return warning, errors.Join(errs...)
}

func (o *operator) ensureClaim(ctx context.Context, agent *crds.RDEAgent, volume crds.Storage, create bool) (*corev1.PersistentVolumeClaim, error) {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: agent.Namespace, Name: claimName(agent, volume.Name)}}
	if err := o.find(ctx, claim); err != nil || !exists(claim) && !create {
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
		return nil, runtime.Problemf(runtime.ReasonNotOwned, "The claim %s is not one that Warren made for %q; delete it, or give the storage %q another name",
			claim.Name, agent.Spec.Owner, volume.Name)
	case claim.DeletionTimestamp != nil || owner != nil && owner.UID != agent.UID:
		return nil, runtime.Problemf(runtime.ReasonVolumePending, "The claim %s is being deleted; once no pod uses it, an empty one takes its place", claim.Name)
	}
	claim.Labels = with(claim.Labels, objectLabels(o.Installation, agent))
	setOwned(claim, agent, volume.ReclaimPolicy == crds.ReclaimDelete)
	return claim, o.save(ctx, read, claim)
}

// resizeClaim is a write of its own, so that its refusal cannot hold up a change
// of reclaimPolicy.
func (o *operator) resizeClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim, volume crds.Storage) error {
	size, class := claim.Spec.Resources.Requests.Storage(), claim.Spec.StorageClassName
	if volume.Size.Cmp(*size) > 0 {
		grown := claim.DeepCopy()
		grown.Spec.Resources.Requests[corev1.ResourceStorage] = volume.Size
		err := o.save(ctx, claim, grown)
		if runtime.ProblemIn(err) != nil {
			return runtime.Problemf(runtime.ReasonVolumeUnchanged, "The storage %q cannot grow from %s to %s. %v", volume.Name, size, &volume.Size, err)
		} else if err != nil {
			return err
		}
	}
	switch {
	case volume.StorageClass != "" && (class == nil || *class != volume.StorageClass):
		return runtime.Problemf(runtime.ReasonVolumeUnchanged, "The storage %q cannot move to the class %s; give it another name to get a new, empty volume", volume.Name, volume.StorageClass)
	case volume.Size.Cmp(*size) < 0:
		return runtime.Problemf(runtime.ReasonVolumeUnchanged, "The storage %q cannot shrink from %s to %s", volume.Name, size, &volume.Size)
	}
	return nil
}

// releaseClaims lets the claims that are not in use outlive the RDEAgent, whatever
// their reclaimPolicy was.
func (o *operator) releaseClaims(ctx context.Context, agent *crds.RDEAgent, inUse []crds.Storage) error {
	var claims corev1.PersistentVolumeClaimList
	if err := o.cached.List(ctx, &claims, client.InNamespace(agent.Namespace), client.MatchingFields{agentIndex: agent.Name}); err != nil {
		return err
	}
	var errs []error
	for _, claim := range claims.Items {
		if !slices.ContainsFunc(inUse, func(volume crds.Storage) bool { return claimName(agent, volume.Name) == claim.Name }) {
			released := claim.DeepCopy()
			setOwned(released, agent, false)
			errs = append(errs, o.save(ctx, &claim, released))
		}
	}
	return errors.Join(errs...)
}
