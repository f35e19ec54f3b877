package kube

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/runtime"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/crds"
)

const (
	errNoContainer = runtime.NotRunningError("has no pod, because it has no workloadContainer; go to the machine where its agent runs")
	errSuspended   = runtime.NotRunningError("has no pod while spec.suspended is true")
	errAsleep      = runtime.NotRunningError(`has no pod while it is asleep; "warren wake" starts a new one`)
	errNoPod       = runtime.NotRunningError(`has no pod at present; "warren describe" says why`)
)

func whyNoPod(agent *crds.RDEAgent) error {
	if agent.Status.Phase == crds.PhaseSleeping {
		return errAsleep
	}
	return errNoPod
}

// Restart implements runtime.Runtime. It changes the Deployment's template as kubectl does. The leader
// sees that, and renders the template anew with the newest agent.
func (r *Runtime) Restart(ctx context.Context, agent *crds.RDEAgent) error {
	deployments := r.apps.Deployments(agent.Namespace)
	deployment, err := deployments.Get(ctx, objectName(agent), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return whyNoPod(agent)
	case err != nil:
		return kubestore.Translate(fmt.Errorf("reading the Deployment: %w", err))
	case !metav1.IsControlledBy(deployment, agent) || agent.Spec.Suspended || *deployment.Spec.Replicas == 0:
		return whyNoPod(agent)
	}
	type object = map[string]any
	patch := object{
		"metadata": object{"uid": deployment.UID}, // It fails on another Deployment of this name.
		"spec": object{"template": object{"metadata": object{"annotations": object{
			restartAnnotation: time.Now().UTC().Format(time.RFC3339Nano),
		}}}},
	}
	if _, err := deployments.Patch(ctx, deployment.Name, types.MergePatchType, runtime.Encode(patch), metav1.PatchOptions{}); err != nil {
		return kubestore.Translate(fmt.Errorf("restarting the Deployment: %w", err))
	}
	return nil
}

// Logs implements runtime.Runtime.
func (r *Runtime) Logs(ctx context.Context, agent *crds.RDEAgent, options runtime.LogOptions) (io.ReadCloser, error) {
	pods := r.core.Pods(agent.Namespace)
	list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: labels.FormatLabels(podSelector(r.config.Installation, agent))})
	if err != nil {
		return nil, kubestore.Translate(fmt.Errorf("finding the pod: %w", err))
	}
	pod := podWithLogs(list.Items)
	if pod == nil {
		return nil, whyNoPod(agent)
	}
	log, err := pods.GetLogs(pod.Name, &corev1.PodLogOptions{
		Container: cmp.Or(options.Container, pod.Annotations[defaultContainerAnnotation]),
		Follow:    options.Follow, Previous: options.Previous, TailLines: options.TailLines,
	}).Stream(ctx)
	return log, kubestore.Translate(err)
}

// podWithLogs returns the newest pod that has had a node, or nil.
func podWithLogs(pods []corev1.Pod) *corev1.Pod {
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" })
	if len(pods) == 0 {
		return nil
	}
	return new(slices.MaxFunc(pods, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }))
}
