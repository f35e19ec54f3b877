package kube

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// A container that has crashed repeatedly, last after less than shortRun, must
// stay up for steadyRun to count as recovered. Otherwise each try would show as Ready.
const (
	steadyRun = 10 * time.Second
	shortRun  = time.Minute
)

// recentEviction is how long an evicted pod explains a start. It may be kept for weeks.
const recentEviction = 5 * time.Minute

var (
	// refusedPod has the name that the pod would have had, which differs at each try.
	refusedPod    = regexp.MustCompile(`^(pods|Pod) "[^"]*" is (forbidden|invalid): `)
	missingSecret = regexp.MustCompile(`secret "[^"]+" not found|couldn't find key \S+ in Secret \S+|references non-existent secret key: \S+`)
	// schedulerAside is what the scheduler adds about its own further attempts, or their failure.
	schedulerAside = regexp.MustCompile(`\s*(no new claims to deallocate|preemption:).*|\. not found$`)
)

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

func leaving(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil || finished(pod) }

// currentPod returns the pod of the Deployment's present template, or nil. Of
// several, only one can have a node.
func currentPod(deployment *appsv1.Deployment, pods []corev1.Pod) (current *corev1.Pod) {
	template := deployment.Spec.Template.Annotations
	for i := range pods {
		pod := &pods[i]
		same := pod.Annotations[revisionAnnotation] == template[revisionAnnotation] && pod.Annotations[restartAnnotation] == template[restartAnnotation]
		if same && !leaving(pod) && (current == nil || pod.Spec.NodeName != "") {
			current = pod
		}
	}
	return current
}

// diagnose returns why the Deployment's pod is not ready, or nil if it is. pods are
// all that have the RDEAgent's name. A message stays the same from one retry of the
// kubelet to the next, since each change is a write of the status.
func diagnose(deployment *appsv1.Deployment, pods []corev1.Pod, now time.Time) *problem {
	p := diagnosePods(deployment, pods, now)
	if p == nil || p.reason != reasonStarting {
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
func diagnoseLoss(pod *corev1.Pod, now time.Time) *problem {
	ready, disrupted := podCondition(pod, corev1.PodReady), podCondition(pod, corev1.DisruptionTarget)
	// For a silent node Kubernetes changes Ready alone, where the kubelet changes both.
	silent := ready.Status == corev1.ConditionFalse && podCondition(pod, corev1.ContainersReady).Status == corev1.ConditionTrue && len(pod.Spec.ReadinessGates) == 0
	switch {
	case !finished(pod) && (silent || ready.Reason == reasonNodeNotReady):
		return problemf(reasonNodeNotReady, "The pod's node, %s, is not ready; no other pod starts until the node is back or has been deleted", pod.Spec.NodeName)
	case pod.Status.Reason == reasonEvicted && now.Sub(ready.LastTransitionTime.Time) < recentEviction:
		return problemf(reasonEvicted, "The pod was evicted, and a new one is starting: %s", strings.TrimSpace(pod.Status.Message))
	case pod.DeletionTimestamp != nil && disrupted.Status == corev1.ConditionTrue:
		return problemf(reasonEvicted, "The pod was evicted, and a new one is starting: %s", disrupted.Message)
	}
	return nil
}

func diagnosePods(deployment *appsv1.Deployment, pods []corev1.Pod, now time.Time) *problem {
	pod := currentPod(deployment, pods)
	if pod == nil || pod.Spec.NodeName == "" {
		for _, other := range pods {
			if other.Spec.NodeName != "" && !finished(&other) {
				return problemf(reasonStarting, "Waiting for the previous pod, %s on the node %s, to stop", other.Name, other.Spec.NodeName)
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
		return problemf(reasonStarting, "The pod runs but is not ready")
	}
	return problemf(reasonStarting, "The pod is starting")
}

func diagnoseDeployment(deployment *appsv1.Deployment) *problem {
	for _, c := range deployment.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue && deployment.Status.ObservedGeneration == deployment.Generation {
			return problemf(reasonRejected, "Kubernetes refused the pod: %s", refusedPod.ReplaceAllString(c.Message, ""))
		}
	}
	return problemf(reasonStarting, "The pod is being created")
}

func diagnoseScheduling(pod *corev1.Pod) *problem {
	scheduled := podCondition(pod, corev1.PodScheduled)
	why := schedulerAside.ReplaceAllString(scheduled.Message, "")
	switch lower := strings.ToLower(why); {
	case scheduled.Reason != corev1.PodReasonUnschedulable:
	case strings.Contains(lower, "didn't match pod anti-affinity rules") && !hasOwnAntiAffinity(pod):
		// The previous pod has gone since the scheduler looked.
	case strings.Contains(lower, "persistentvolumeclaim") || strings.Contains(lower, "persistent volumes"):
		return problemf(reasonVolumePending, "The pod is waiting for its storage; check the storage class: %s", why)
	default:
		return problemf(reasonUnschedulable, "No node can run the pod: %s", why)
	}
	return problemf(reasonStarting, "The pod is starting")
}

// hasOwnAntiAffinity tells whether a pod has a rule beside that of keepSingle.
func hasOwnAntiAffinity(pod *corev1.Pod) bool {
	affinity := pod.Spec.Affinity
	return affinity != nil && affinity.PodAntiAffinity != nil && len(affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 1
}

func diagnoseContainer(pod *corev1.Pod, status corev1.ContainerStatus, now time.Time) *problem {
	waiting := cmp.Or(status.State.Waiting, &corev1.ContainerStateWaiting{})
	switch waiting.Reason {
	case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "RegistryUnavailable":
		return problemf(reasonImagePullFailed, "The image %q of the container %s cannot be pulled; check its name and the pod's imagePullSecrets", status.Image, status.Name)
	case "CreateContainerConfigError", "CreateContainerError":
		if missing := missingSecret.FindString(waiting.Message); missing != "" {
			return problemf(reasonMissingSecret, "The container %s needs a Secret: %s", status.Name, missing)
		}
		return problemf(reasonContainerError, "The container %s cannot start: %s", status.Name, waiting.Message)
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
		return problemf(reasonContainerError, "The container %s cannot start: %s", status.Name, exit.Message)
	case waiting.Reason == "CrashLoopBackOff":
	case !brief, status.RestartCount == 0, exit.ExitCode == 0 && runsOnce(pod, status.Name):
		return nil
	}
	how := fmt.Sprintf("exiting with status %d", exit.ExitCode)
	if exit.Reason == "OOMKilled" {
		how = "running out of memory"
	}
	return problemf(reasonCrashLoop, "The container %s keeps %s; see warren logs %s -n %s -c %[1]s --previous",
		status.Name, how, pod.Labels[agentLabel], pod.Namespace)
}

func runsOnce(pod *corev1.Pod, container string) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == container && c.RestartPolicy == nil })
}

// beingPrepared tells whether a pod has a node but not yet its volumes and network.
func beingPrepared(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" && pod.Status.Phase == corev1.PodPending &&
		podCondition(pod, corev1.PodReadyToStartContainers).Status != corev1.ConditionTrue
}

// diagnoseEvents returns what holds up a pod that is being prepared, which its
// status does not say. Only the last event counts, as others may have passed.
func diagnoseEvents(events []corev1.Event) *problem {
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
			return problemf(reasonMissingSecret, "A volume of the pod needs a Secret: %s", missing)
		}
		return problemf(reasonVolumePending, "The pod is waiting for a volume: %s", last.Message)
	case "FailedCreatePodSandBox":
		return problemf(reasonStarting, "The node cannot set up the pod's sandbox or network; see kubectl describe pod %s", last.InvolvedObject.Name)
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
