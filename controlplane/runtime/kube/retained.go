package kube

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/crds"
)

// Volumes implements runtime.Runtime.
func (r *Runtime) Volumes(ctx context.Context, agent *crds.RDEAgent) (names []string, _ error) {
	claims, err := r.retainedClaims(ctx, agent)
	for _, claim := range claims {
		names = append(names, claim.Name)
	}
	return names, err
}

// DeleteVolumes implements runtime.Runtime.
func (r *Runtime) DeleteVolumes(ctx context.Context, agent *crds.RDEAgent) error {
	claims, err := r.retainedClaims(ctx, agent)
	for _, claim := range claims {
		options := metav1.NewPreconditionDeleteOptions(string(claim.UID))
		if failure := r.core.PersistentVolumeClaims(claim.Namespace).Delete(ctx, claim.Name, *options); client.IgnoreNotFound(failure) != nil {
			err = errors.Join(err, kubestore.Translate(fmt.Errorf("deleting the claim %s: %w", claim.Name, failure)))
		}
	}
	return err
}

// retainedClaims returns the claims that hold this owner's data, and that Kubernetes will not delete with the RDEAgent.
func (r *Runtime) retainedClaims(ctx context.Context, agent *crds.RDEAgent) (claims []corev1.PersistentVolumeClaim, _ error) {
	selector := labels.Set(objectLabels(r.config.Installation, agent)).String()
	list, err := r.core.PersistentVolumeClaims(agent.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, kubestore.Translate(fmt.Errorf("finding the claims: %w", err))
	}
	for _, claim := range list.Items {
		if claim.Annotations[ownerAnnotation] == agent.Spec.Owner && metav1.GetControllerOf(&claim) == nil && claim.DeletionTimestamp == nil {
			claims = append(claims, claim)
		}
	}
	return claims, nil
}
