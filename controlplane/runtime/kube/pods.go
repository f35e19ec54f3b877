package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/crds"
)

// ErrNoPod means that an RDEAgent has no pod to act on.
var ErrNoPod = errors.New("the RDEAgent has no pod")

// Pods does what users ask of their pods. It needs no leadership.
type Pods struct {
	installation kubestore.Installation
	apps         appsclient.AppsV1Interface
	core         coreclient.CoreV1Interface
}

// NewPods makes no request.
func NewPods(config *rest.Config, in kubestore.Installation) (*Pods, error) {
	config = unthrottled(config)
	apps, err := appsclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	core, err := coreclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Pods{installation: in, apps: apps, core: core}, nil
}

// Restart has the RDEAgent's pod replaced, and does not wait for that. The leader
// sees the changed template and renders it anew, with the newest agent.
func (p *Pods) Restart(ctx context.Context, agent *crds.RDEAgent) error {
	deployments := p.apps.Deployments(agent.Namespace)
	deployment, err := deployments.Get(ctx, objectName(agent), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return ErrNoPod
	case err != nil:
		return fmt.Errorf("reading the Deployment: %w", err)
	case !metav1.IsControlledBy(deployment, agent) || agent.Spec.Suspended || *deployment.Spec.Replicas == 0:
		return ErrNoPod
	}
	type object = map[string]any
	patch := object{
		"metadata": object{"uid": deployment.UID}, // It fails on another Deployment of this name.
		"spec": object{"template": object{"metadata": object{"annotations": object{
			restartAnnotation: time.Now().UTC().Format(time.RFC3339Nano),
		}}}},
	}
	if _, err := deployments.Patch(ctx, deployment.Name, types.MergePatchType, encode(patch), metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("restarting the Deployment: %w", err)
	}
	return nil
}

// Logs streams the log of a container of the RDEAgent's pod, by default the
// workload's.
func (p *Pods) Logs(ctx context.Context, agent *crds.RDEAgent, options corev1.PodLogOptions) (io.ReadCloser, error) {
	pods := p.core.Pods(agent.Namespace)
	list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: labels.FormatLabels(podSelector(p.installation, agent))})
	if err != nil {
		return nil, fmt.Errorf("finding the pod: %w", err)
	}
	pod := podWithLogs(list.Items)
	if pod == nil {
		return nil, ErrNoPod
	}
	options.Container = cmp.Or(options.Container, pod.Annotations[defaultContainerAnnotation])
	return pods.GetLogs(pod.Name, &options).Stream(ctx)
}

// podWithLogs returns the newest pod that has had a node, or nil.
func podWithLogs(pods []corev1.Pod) *corev1.Pod {
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" })
	if len(pods) == 0 {
		return nil
	}
	return new(slices.MaxFunc(pods, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }))
}
