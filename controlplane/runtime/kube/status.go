package kube

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
)

// A container that has crashed repeatedly, the last time after less than shortRun, must stay up for
// steadyRun to count as recovered. Otherwise each attempt would show as Ready.
const (
	steadyRun = 10 * time.Second
	shortRun  = time.Minute
)

// recentEviction is how long an eviction is given as the reason for a start. The evicted pod itself
// may be kept for weeks.
const recentEviction = 5 * time.Minute

var (
	// refusedPod matches the name that the pod would have had, which differs at each attempt.
	refusedPod    = regexp.MustCompile(`^(pods|Pod) "[^"]*" is (forbidden|invalid): `)
	missingSecret = regexp.MustCompile(`secret "[^"]+" not found|couldn't find key \S+ in Secret \S+|references non-existent secret key: \S+`)
	// schedulerSuffix matches what the scheduler adds about its own further attempts.
	schedulerSuffix = regexp.MustCompile(`\s*(no new claims to deallocate|preemption:).*|\. not found$`)
)

// Status implements runtime.Runtime.
func (o *operator) Status(ctx context.Context, agent *crds.RDEAgent) (status runtime.Status, _ error) {
	if agent.Spec.WorkloadContainer == nil {
		return status, nil
	}
	deployment, pods, err := o.readWorkload(ctx, agent)
	if err != nil {
		return status, err
	}
	status = runtime.Status{Running: userCodeRuns(agent, pods), NotReady: diagnose(deployment, pods, time.Now())}
	if status.NotReady == nil || status.NotReady.Reason != runtime.ReasonStarting {
		return status, nil
	}
	// Most pods are past this stage within seconds, so only a slow one is worth a request for its events.
	if pod := currentPod(deployment, pods); pod != nil && beingPrepared(pod) && time.Since(pod.CreationTimestamp.Time) > runtime.RecheckInterval/2 {
		var events corev1.EventList
		if err := o.api.List(ctx, &events, client.InNamespace(pod.Namespace), client.MatchingFields{"involvedObject.uid": string(pod.UID)}); err != nil {
			return runtime.Status{}, err
		}
		status.NotReady = cmp.Or(diagnoseEvents(events.Items), status.NotReady)
	}
	return status, nil
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

func terminating(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil || finished(pod) }

// currentPod returns the pod of the Deployment's present template, or nil. If there are several, only
// one can have a node, and it returns that one.
func currentPod(deployment *appsv1.Deployment, pods []corev1.Pod) (current *corev1.Pod) {
	template := deployment.Spec.Template.Annotations
	for i := range pods {
		pod := &pods[i]
		same := pod.Annotations[revisionAnnotation] == template[revisionAnnotation] && pod.Annotations[restartAnnotation] == template[restartAnnotation]
		if same && !terminating(pod) && (current == nil || pod.Spec.NodeName != "") {
			current = pod
		}
	}
	return current
}

// diagnose returns why the Deployment's pod is not ready, or nil if it is. pods are
// all that have the RDEAgent's name. A message stays the same from one retry of the
// kubelet to the next, since each change is a write of the status.
func diagnose(deployment *appsv1.Deployment, pods []corev1.Pod, now time.Time) *runtime.Problem {
	p := diagnosePods(deployment, pods, now)
	if p == nil || p.Reason != runtime.ReasonStarting {
		return p
	}
	for _, pod := range pods {
		if cause := diagnoseLoss(&pod, now); cause != nil {
			return cause
		}
	}
	return p
}

// diagnoseLoss returns how Kubernetes has taken a pod away, if it has.
func diagnoseLoss(pod *corev1.Pod, now time.Time) *runtime.Problem {
	ready, disrupted := podCondition(pod, corev1.PodReady), podCondition(pod, corev1.DisruptionTarget)
	// When a node stops reporting, Kubernetes changes only Ready. The kubelet would change
	// ContainersReady too.
	silent := ready.Status == corev1.ConditionFalse && podCondition(pod, corev1.ContainersReady).Status == corev1.ConditionTrue && len(pod.Spec.ReadinessGates) == 0
	switch {
	case !finished(pod) && (silent || ready.Reason == runtime.ReasonNodeNotReady):
		return runtime.Problemf(runtime.ReasonNodeNotReady, "The pod's node, %s, is not ready; no other pod starts until the node is back or has been deleted", pod.Spec.NodeName)
	case pod.Status.Reason == runtime.ReasonEvicted && now.Sub(ready.LastTransitionTime.Time) < recentEviction:
		return runtime.Problemf(runtime.ReasonEvicted, "The pod was evicted, and a new one is starting: %s", strings.TrimSpace(pod.Status.Message))
	case pod.DeletionTimestamp != nil && disrupted.Status == corev1.ConditionTrue:
		return runtime.Problemf(runtime.ReasonEvicted, "The pod was evicted, and a new one is starting: %s", disrupted.Message)
	}
	return nil
}

func diagnosePods(deployment *appsv1.Deployment, pods []corev1.Pod, now time.Time) *runtime.Problem {
	pod := currentPod(deployment, pods)
	if pod == nil || pod.Spec.NodeName == "" {
		for _, other := range pods {
			if other.Spec.NodeName != "" && !finished(&other) {
				return runtime.Problemf(runtime.ReasonStarting, "Waiting for the previous pod, %s on the node %s, to stop", other.Name, other.Spec.NodeName)
			}
		}
	}
	switch {
	case pod == nil:
		return diagnoseDeployment(deployment)
	case pod.Spec.NodeName == "":
		return diagnoseScheduling(pod)
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if p := diagnoseContainer(pod, status, now); p != nil {
			return p
		}
	}
	switch {
	case podCondition(pod, corev1.PodReady).Status == corev1.ConditionTrue:
		return nil
	case pod.Status.Phase == corev1.PodRunning:
		return runtime.Problemf(runtime.ReasonStarting, "The pod runs but is not ready")
	}
	return runtime.Problemf(runtime.ReasonStarting, "The pod is starting")
}

func diagnoseDeployment(deployment *appsv1.Deployment) *runtime.Problem {
	for _, c := range deployment.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue && deployment.Status.ObservedGeneration == deployment.Generation {
			return runtime.Problemf(runtime.ReasonRejected, "Kubernetes refused the pod: %s", refusedPod.ReplaceAllString(c.Message, ""))
		}
	}
	return runtime.Creating(unit)
}

func diagnoseScheduling(pod *corev1.Pod) *runtime.Problem {
	scheduled := podCondition(pod, corev1.PodScheduled)
	why := schedulerSuffix.ReplaceAllString(scheduled.Message, "")
	switch lower := strings.ToLower(why); {
	case scheduled.Reason != corev1.PodReasonUnschedulable:
	case strings.Contains(lower, "didn't match pod anti-affinity rules") && !hasOwnAntiAffinity(pod):
		// The previous pod has gone since the scheduler looked.
	case strings.Contains(lower, "persistentvolumeclaim") || strings.Contains(lower, "persistent volumes"):
		return runtime.Problemf(runtime.ReasonVolumePending, "The pod is waiting for its storage; check the storage class: %s", why)
	default:
		return runtime.Problemf(runtime.ReasonUnschedulable, "No node can run the pod: %s", why)
	}
	return runtime.Problemf(runtime.ReasonStarting, "The pod is starting")
}

// hasOwnAntiAffinity reports whether a pod has a rule beside that of allowOnlyOnePod.
func hasOwnAntiAffinity(pod *corev1.Pod) bool {
	affinity := pod.Spec.Affinity
	return affinity != nil && affinity.PodAntiAffinity != nil && len(affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 1
}

func diagnoseContainer(pod *corev1.Pod, status corev1.ContainerStatus, now time.Time) *runtime.Problem {
	waiting := cmp.Or(status.State.Waiting, &corev1.ContainerStateWaiting{})
	switch waiting.Reason {
	case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "RegistryUnavailable":
		return runtime.Problemf(runtime.ReasonImagePullFailed, "The image %q of the container %s cannot be pulled; check its name and the pod's imagePullSecrets", status.Image, status.Name)
	case "CreateContainerConfigError", "CreateContainerError":
		if missing := missingSecret.FindString(waiting.Message); missing != "" {
			return runtime.Problemf(runtime.ReasonMissingSecret, "The container %s needs a Secret: %s", status.Name, missing)
		}
		return runtime.Problemf(runtime.ReasonContainerError, "The container %s cannot start: %s", status.Name, waiting.Message)
	}

	exit := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
	if exit == nil {
		return nil
	}
	brief := exit.FinishedAt.Sub(exit.StartedAt.Time) < shortRun
	switch {
	case status.State.Running != nil:
		if !brief || status.RestartCount < 2 || now.Sub(status.State.Running.StartedAt.Time) >= steadyRun {
			return nil
		}
	case exit.Reason == "StartError":
		return runtime.Problemf(runtime.ReasonContainerError, "The container %s cannot start: %s", status.Name, exit.Message)
	case waiting.Reason == "CrashLoopBackOff":
	case !brief, status.RestartCount == 0, exit.ExitCode == 0 && runsOnce(pod, status.Name):
		return nil
	}
	how := fmt.Sprintf("exiting with status %d", exit.ExitCode)
	if exit.Reason == "OOMKilled" {
		how = "running out of memory"
	}
	return runtime.Problemf(runtime.ReasonCrashLoop, "The container %s keeps %s; see warren logs %s -n %s -c %[1]s --previous",
		status.Name, how, pod.Labels[agentLabel], pod.Namespace)
}

func runsOnce(pod *corev1.Pod, container string) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == container && c.RestartPolicy == nil })
}

// beingPrepared reports whether a pod has a node but not yet its volumes and network.
func beingPrepared(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" && pod.Status.Phase == corev1.PodPending &&
		podCondition(pod, corev1.PodReadyToStartContainers).Status != corev1.ConditionTrue
}

// diagnoseEvents returns what holds up a pod that is being prepared, which its status does not say.
// Only the last event counts, because the earlier problems may be over.
func diagnoseEvents(events []corev1.Event) *runtime.Problem {
	if len(events) == 0 {
		return nil
	}
	last := slices.MaxFunc(events, func(a, b corev1.Event) int {
		// Times are in whole seconds, and within one the warning says more.
		return cmp.Or(a.LastTimestamp.Compare(b.LastTimestamp.Time), cmp.Compare(a.Type, b.Type))
	})
	switch last.Reason {
	case "FailedMount", "FailedAttachVolume":
		if missing := missingSecret.FindString(last.Message); missing != "" {
			return runtime.Problemf(runtime.ReasonMissingSecret, "A volume of the pod needs a Secret: %s", missing)
		}
		return runtime.Problemf(runtime.ReasonVolumePending, "The pod is waiting for a volume: %s", last.Message)
	case "FailedCreatePodSandBox":
		return runtime.Problemf(runtime.ReasonStarting, "The node cannot set up the pod's sandbox or network; see kubectl describe pod %s", last.InvolvedObject.Name)
	}
	return nil
}

func podCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}
