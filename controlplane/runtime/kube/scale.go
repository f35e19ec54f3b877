package kube

import (
	"context"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/sleep/replicas"
	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/crds"
)

// stoppedAnnotation marks a Deployment that the operator has scaled to zero. Its value is the epoch
// of the order to sleep, or 0 for a stop without one. The operator writes it after scaling down and
// removes it after scaling up, so the next leader can tell what is left to do:
//
//	replicas  order   mark             meaning
//	some      asleep  of this epoch    someone else has scaled it up
//	some      asleep  other, or none   the scale-down is still to do
//	none      awake   up to its epoch  the scale-up is still to do
//	none      awake   of a later one   etcd has forgotten this sleep
//	none      awake   none             someone else has scaled it down
const stoppedAnnotation = "frp.byai.io/stopped-in-epoch"

// scaleAttempts bounds the immediate retries of a write that has lost a race, as it
// often does against the Deployment controller's status.
const scaleAttempts = 5

// errScaledMeanwhile means that the answer to a write shows someone else's replica count.
var errScaledMeanwhile error = &apierrors.StatusError{ErrStatus: metav1.Status{
	Reason: metav1.StatusReasonConflict, Message: "the Deployment was scaled meanwhile",
}}

// A scaleAction is the next thing to do about a Deployment's replicas.
type scaleAction int

const (
	noAction scaleAction = iota
	scaleToZero
	addMark
	scaleToOne
	removeMark
	// The last two leave a count alone that someone else has set.
	leaveRunning
	leaveStopped
)

// Start implements runtime.Runtime.
func (o *operator) Start(ctx context.Context, w runtime.Workload) (workloads.Finding, error) {
	if !o.hasPod(w.Agent) {
		return workloads.NoFinding, nil
	}
	last, _, err := o.scale(ctx, w)
	if last == leaveStopped {
		return workloads.StoppedElsewhere, nil
	}
	return workloads.NoFinding, err
}

// Stop implements runtime.Runtime.
func (o *operator) Stop(ctx context.Context, w runtime.Workload) (workloads.Finding, error) {
	if !o.hasPod(w.Agent) {
		return workloads.NoFinding, nil
	}
	last, pods, err := o.scale(ctx, w)
	scheduled := func(pod corev1.Pod) bool { return pod.Spec.NodeName != "" && !terminating(&pod) }
	staying := func(pod corev1.Pod) bool { return pod.Labels[uidLabel] == string(w.Agent.UID) && !terminating(&pod) }
	switch {
	case last == scaleToZero && runtime.ProblemIn(err) != nil && !w.Barred:
		// The agent has stopped serving, and without this finding it would never start again.
		o.Logger.Warn("cannot put a pod to sleep", "rdeagent", w.Agent.Namespace+"/"+w.Agent.Name, "error", err)
		return workloads.NeverStopped, err
	case err != nil:
		return workloads.NoFinding, err
	case last == leaveRunning && slices.ContainsFunc(pods, scheduled):
		return workloads.NeverStopped, nil
	case last == leaveRunning:
		return workloads.StartedElsewhere, nil
	case w.Order.Asleep && !slices.ContainsFunc(pods, staying):
		return workloads.Stopped, nil
	}
	return workloads.NoFinding, nil
}

// hasPod reports whether an RDEAgent wants a pod and may have it. If not, Ensure deletes its Deployment.
func (o *operator) hasPod(agent *crds.RDEAgent) bool {
	return agent.Spec.WorkloadContainer != nil && o.reservedUse(agent) == nil
}

// nextAction compares a Deployment with what is wanted of it.
func nextAction(w runtime.Workload, deployment *appsv1.Deployment) scaleAction {
	count := *deployment.Spec.Replicas
	text, marked := deployment.Annotations[stoppedAnnotation]
	epoch, _ := strconv.ParseUint(text, 10, 64) // An invalid mark counts as 0.
	if w.Order.Asleep || w.Barred {
		done := marked && (!w.Order.Asleep || epoch == w.Order.Epoch)
		switch {
		case count > 0 && done && !w.Barred:
			return leaveRunning
		case count > 0:
			return scaleToZero
		case !done:
			return addMark
		}
		return noAction
	}
	// Only a workload with a ttl may share its replica count with kubectl or an autoscaler.
	ttl, _ := w.Agent.Spec.IdleTimeout() // The spec is valid.
	switch {
	case count == 0 && (epoch > w.Order.Epoch || !marked && ttl > 0):
		return leaveStopped
	case count == 0, count > 1 && ttl == 0:
		return scaleToOne
	case marked:
		return removeMark
	}
	return noAction
}

// scale brings an existing Deployment to the count that is wanted. It returns the last action that it chose.
func (o *operator) scale(ctx context.Context, w runtime.Workload) (last scaleAction, pods []corev1.Pod, err error) {
	cached, pods, err := o.readWorkload(ctx, w.Agent)
	// The cache may be from between two of the operator's own writes, which looks like someone
	// else's work. So it is trusted only if it shows nothing to do.
	if err != nil || !owns(w.Agent, cached) || nextAction(w, cached) == noAction {
		return noAction, pods, err
	}
	for range scaleAttempts {
		deployment := &appsv1.Deployment{ObjectMeta: childMeta(w.Agent)}
		if err := o.api.Get(ctx, client.ObjectKeyFromObject(deployment), deployment); err != nil || !owns(w.Agent, deployment) {
			return noAction, pods, client.IgnoreNotFound(err)
		}
		last = nextAction(w, deployment)
		if err = o.carryOut(ctx, w, last, deployment, pods); err == nil {
			o.stateOf(w.Agent).deployment = deployment
		}
		if !apierrors.IsConflict(err) {
			break
		}
	}
	return last, pods, markStale(err)
}

// carryOut makes an action's writes, and leaves their result in deployment.
func (o *operator) carryOut(ctx context.Context, w runtime.Workload, action scaleAction, deployment *appsv1.Deployment, pods []corev1.Pod) error {
	if action == noAction || action == leaveRunning || action == leaveStopped {
		return nil
	}
	if action == scaleToOne && *deployment.Spec.Replicas == 0 {
		// A changed spec may need claims or a Secret first. Ensure makes them and writes the
		// template, and that write causes another reconciliation.
		if deployment.Spec.Template.Annotations[specAnnotation] != specDigest(w.Agent) {
			return nil
		}
		// A template that was written after the pod started would replace the pod. Usually the
		// template has been updated during the sleep, and this makes no request.
		if err := o.syncDeployment(ctx, w.Agent, deployment, pods); err != nil {
			return err
		}
		if nextAction(w, deployment) != scaleToOne {
			return errScaledMeanwhile
		}
	}

	count, mark := int32(1), (*string)(nil)
	if w.Order.Asleep {
		count, mark = 0, new(strconv.FormatUint(w.Order.Epoch, 10))
	} else if w.Barred {
		count, mark = 0, new("0")
	}
	writer := replicas.Writer{Client: o.api, Leads: o.Leads, Annotation: stoppedAnnotation}
	if action == scaleToZero || action == scaleToOne {
		if err := o.writeResult("scale", deployment, writer.Scale(ctx, deployment, count)); err != nil {
			return err
		}
	}
	var marked appsv1.Deployment
	if err := o.writeResult("annotate", deployment, writer.Mark(ctx, deployment, mark, &marked)); err != nil {
		return err
	}
	*deployment = marked
	if nextAction(w, deployment) != noAction {
		return errScaledMeanwhile
	}
	return nil
}

// owns reports whether a Deployment exists, belongs to the RDEAgent, and is not being deleted.
func owns(agent *crds.RDEAgent, deployment *appsv1.Deployment) bool {
	return metav1.IsControlledBy(deployment, agent) && deployment.DeletionTimestamp == nil
}
