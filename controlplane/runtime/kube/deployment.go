package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/crds"
)

// storedAnnotation is on a Deployment, as DIGEST@GENERATION: the digest of its
// template as the API server stored it, defaults and webhooks' changes included, and
// the generation that it had once it was annotated.
const storedAnnotation = "frp.byai.io/stored-template"

// syncDeployment creates a Deployment that was read and vetted, or brings all of it
// but the replicas up to date.
func (w *workspaces) syncDeployment(ctx context.Context, agent *crds.RDEAgent, deployment *appsv1.Deployment, pods []corev1.Pod) error {
	template, err := w.podTemplate(agent, deployment.Spec.Template.Annotations[restartAnnotation])
	if err != nil {
		return problemf(reasonRejected, "The pod cannot be made: %v", err)
	}
	// A pod from before a restart is about to end, whatever it is doing.
	staying := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
		return pod.Annotations[restartAnnotation] != deployment.Spec.Template.Annotations[restartAnnotation]
	})
	replace := shouldReplace(deployment, template, atWork(agent, staying))
	err = w.saveChild(ctx, agent, deployment, func() {
		spec := &deployment.Spec
		spec.Selector = &metav1.LabelSelector{MatchLabels: podSelector(w.Installation, agent)}
		spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
		spec.RevisionHistoryLimit, spec.Paused = new(int32(1)), false
		if !exists(deployment) {
			spec.Replicas = new(int32(1))
		}
		if replace {
			spec.Template = *template
		}
	})
	if err != nil || !replace && deployment.Annotations[storedAnnotation] == "" {
		return err // A template that may have been edited is not to be vouched for.
	}
	return w.recordTemplate(ctx, deployment)
}

// shouldReplace decides whether a Deployment gets a freshly rendered template,
// which ends its pod. What only the installation has changed waits for a moment
// when nobody is at work.
func shouldReplace(deployment *appsv1.Deployment, fresh *corev1.PodTemplateSpec, atWork bool) bool {
	live := &deployment.Spec.Template
	switch {
	case live.Annotations[specAnnotation] != fresh.Annotations[specAnnotation]:
		return true
	case deployment.Annotations[storedAnnotation] == "":
		return !atWork // Nothing tells whether it was edited. If it was, the pod will end.
	case edited(deployment):
		return true
	}
	return !atWork && live.Annotations[revisionAnnotation] != fresh.Annotations[revisionAnnotation]
}

// edited tells whether someone has changed the template since the operator wrote it.
// The generation alone also moves with the replicas, and the digest alone with a
// webhook that changes the template at every write, or a new default of the API server.
func edited(deployment *appsv1.Deployment) bool {
	stored, _, _ := strings.Cut(deployment.Annotations[storedAnnotation], "@")
	return !untouched(deployment) && stored != templateDigest(deployment)
}

// untouched tells whether a Deployment is still at the generation that was recorded.
func untouched(deployment *appsv1.Deployment) bool {
	return strings.HasSuffix(deployment.Annotations[storedAnnotation], fmt.Sprint("@", deployment.Generation))
}

// templateDigest leaves out the time of a restart, which is no edit to undo.
func templateDigest(deployment *appsv1.Deployment) string {
	template := deployment.Spec.Template.DeepCopy()
	delete(template.Annotations, restartAnnotation)
	return digest(template)
}

// atWork tells whether a container of the workload's own has started, in a pod
// that is not on its way out.
func atWork(agent *crds.RDEAgent, pods []corev1.Pod) bool {
	started := func(status corev1.ContainerStatus) bool {
		return status.Name != agentContainer && (status.State.Running != nil || status.State.Terminated != nil)
	}
	return slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return pod.Labels[uidLabel] == string(agent.UID) && !leaving(&pod) &&
			(pod.Status.Phase == corev1.PodRunning || slices.ContainsFunc(pod.Status.InitContainerStatuses, started))
	})
}

// recordTemplate sets storedAnnotation. It names no resource version, with which it
// would lose a race against the Deployment controller each time; at worst, a wrong
// digest has the same template written once more.
func (w *workspaces) recordTemplate(ctx context.Context, deployment *appsv1.Deployment) error {
	if untouched(deployment) {
		return nil
	}
	stored := fmt.Sprintf("%s@%d", templateDigest(deployment), deployment.Generation+1)
	patch := client.MergeFrom(deployment.DeepCopy())
	metav1.SetMetaDataAnnotation(&deployment.ObjectMeta, storedAnnotation, stored)
	return w.write(ctx, "annotate", deployment, func() error { return w.api.Patch(ctx, deployment, patch) })
}
