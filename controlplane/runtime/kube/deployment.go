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

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
)

// storedAnnotation is on a Deployment, as DIGEST@GENERATION: the digest of its
// template as the API server stored it, defaults and webhooks' changes included, and
// the generation that it had once it was annotated.
const storedAnnotation = "frp.byai.io/stored-template"

// syncDeployment creates a Deployment that has passed checkOwnership, or updates all of it but the
// replica count.
func (o *operator) syncDeployment(ctx context.Context, agent *crds.RDEAgent, deployment *appsv1.Deployment, pods []corev1.Pod) error {
	template, err := o.podTemplate(agent, deployment.Spec.Template.Annotations[restartAnnotation])
	if err != nil {
		return runtime.Problemf(runtime.ReasonRejected, "The pod cannot be made: %v", err)
	}
	// A pod from before a restart is about to end, whatever it is doing.
	staying := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
		return pod.Annotations[restartAnnotation] != deployment.Spec.Template.Annotations[restartAnnotation]
	})
	replace := shouldReplace(deployment, template, userCodeRuns(agent, staying))
	err = o.saveChild(ctx, agent, deployment, func() {
		spec := &deployment.Spec
		spec.Selector = &metav1.LabelSelector{MatchLabels: podSelector(o.Installation, agent)}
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
		return err // A template that may have been edited must not be recorded as the operator's.
	}
	return o.recordTemplate(ctx, deployment)
}

// shouldReplace decides whether a Deployment gets a freshly rendered template, which ends its pod. A
// change that comes only from the installation waits until none of the user's code runs.
func shouldReplace(deployment *appsv1.Deployment, fresh *corev1.PodTemplateSpec, running bool) bool {
	live, rebuild := &deployment.Spec.Template, fresh.Annotations[runtime.RebuildAnnotation]
	switch {
	case rebuild != "" && rebuild != live.Annotations[runtime.RebuildAnnotation]:
		return true
	case live.Annotations[specAnnotation] != fresh.Annotations[specAnnotation]:
		return true
	case deployment.Annotations[storedAnnotation] == "":
		return !running // Without the record an edit cannot be detected, so the template is replaced between pods.
	case edited(deployment):
		return true
	}
	return !running && live.Annotations[revisionAnnotation] != fresh.Annotations[revisionAnnotation]
}

// edited reports whether someone has changed the template since the operator wrote it. That takes both
// tests. The generation also changes with the replica count. The digest also changes with a webhook
// that alters the template at every write, or with a new default of the API server.
func edited(deployment *appsv1.Deployment) bool {
	stored, _, _ := strings.Cut(deployment.Annotations[storedAnnotation], "@")
	return !atRecordedGeneration(deployment) && stored != templateDigest(deployment)
}

// atRecordedGeneration reports whether a Deployment is still at the generation that was recorded.
func atRecordedGeneration(deployment *appsv1.Deployment) bool {
	return strings.HasSuffix(deployment.Annotations[storedAnnotation], fmt.Sprint("@", deployment.Generation))
}

// templateDigest leaves out the time of a restart, which is no edit to undo.
func templateDigest(deployment *appsv1.Deployment) string {
	template := deployment.Spec.Template.DeepCopy()
	delete(template.Annotations, restartAnnotation)
	return runtime.Digest(template)
}

// userCodeRuns reports whether one of the workload's own containers has started, in a pod that is not
// terminating.
func userCodeRuns(agent *crds.RDEAgent, pods []corev1.Pod) bool {
	started := func(status corev1.ContainerStatus) bool {
		return status.Name != agentContainer && (status.State.Running != nil || status.State.Terminated != nil)
	}
	return slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return pod.Labels[uidLabel] == string(agent.UID) && !terminating(&pod) &&
			(pod.Status.Phase == corev1.PodRunning || slices.ContainsFunc(pod.Status.InitContainerStatuses, started))
	})
}

// recordTemplate sets storedAnnotation. The patch names no resource version, because it would always
// lose a race against the Deployment controller. At worst, a wrong digest causes the same template to
// be written once more.
func (o *operator) recordTemplate(ctx context.Context, deployment *appsv1.Deployment) error {
	if atRecordedGeneration(deployment) {
		return nil
	}
	stored := fmt.Sprintf("%s@%d", templateDigest(deployment), deployment.Generation+1)
	patch := client.MergeFrom(deployment.DeepCopy())
	metav1.SetMetaDataAnnotation(&deployment.ObjectMeta, storedAnnotation, stored)
	return o.write(ctx, "annotate", deployment, func() error { return o.api.Patch(ctx, deployment, patch) })
}
