package kube

import (
	"context"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/crds"
)

// This file is the only writer of an existing Deployment's replicas.

// stoppedAnnotation marks a Deployment that the operator has put to zero. Its value
// is the epoch of the order to sleep, or 0 for a stop without one. It is written
// after the scale-down and removed after the scale-up, so wherever a leader dies:
//
//	replicas  order   mark
//	some      asleep  of this epoch    someone else has raised it
//	some      asleep  other, or none   the scale-down is still to do
//	none      awake   up to its epoch  the scale-up is still to do
//	none      awake   of a later one   etcd has forgotten this sleep
//	none      awake   none             someone else has lowered it
const stoppedAnnotation = "frp.byai.io/stopped-in-epoch"

// scaleAttempts bounds the immediate retries of a write that has lost a race, as it
// often does against the Deployment controller's status.
const scaleAttempts = 5

// A goal is what an RDEAgent asks of its Deployment's replicas.
type goal struct {
	sleep.Order
	// barred says that no pod may run, whatever the order and whoever starts one.
	barred bool
	// timed says that there is a ttl, with which the count may have another owner.
	timed bool
}

// A move is the next thing to do about a Deployment's replicas.
type move string

const (
	stay         move = "stay"
	scaleToZero  move = "scale to zero"
	mark         move = "mark"
	scaleToOne   move = "scale to one"
	unmark       move = "unmark"
	leaveRaised  move = "leave raised"
	leaveLowered move = "leave lowered"
)

func (g goal) stops() bool { return g.Asleep || g.barred }

func (g goal) next(deployment *appsv1.Deployment) move {
	replicas := *deployment.Spec.Replicas
	text, marked := deployment.Annotations[stoppedAnnotation]
	epoch, _ := strconv.ParseUint(text, 10, 64) // Nonsense counts as 0.
	if g.stops() {
		switch done := marked && (!g.Asleep || epoch == g.Epoch); {
		case replicas > 0 && done && !g.barred:
			return leaveRaised
		case replicas > 0:
			return scaleToZero
		case !done:
			return mark
		}
		return stay
	}
	switch {
	case replicas == 0 && (epoch > g.Epoch || !marked && g.timed):
		return leaveLowered
	case replicas == 0, replicas > 1 && !g.timed:
		return scaleToOne
	case marked:
		return unmark
	}
	return stay
}

// scale brings a Deployment that has been looked up to its goal, and tells the scaler
// what it has found. It returns whether there is to be no pod.
func (w *workspaces) scale(ctx context.Context, agent *crds.RDEAgent, deployment *appsv1.Deployment, pods []corev1.Pod, barred bool) (stopped bool, err error) {
	ttl, _ := agent.Spec.IdleTimeout() // Decode has checked it.
	// The order is read once. If it changes, there is another reconciliation, and
	// until then the scaler knows an outdated observation by its epoch.
	g := goal{Order: w.Order(agent.UID), barred: barred, timed: ttl > 0}
	last := stay
	// The cache may be from between two of our own writes, which looks like
	// someone else's work. It is believed only if it shows nothing to do.
	if owns(agent, deployment) && g.next(deployment) != stay {
		for range scaleAttempts {
			if last, err = w.pursue(ctx, agent, deployment, pods, g); !apierrors.IsConflict(err) {
				break
			}
		}
	}

	finding := sleep.Nothing
	switch {
	case problemIn(err) != nil && g.Asleep && !barred && *deployment.Spec.Replicas > 0:
		// Its agent has stopped serving, and would otherwise never start again.
		w.Logger.Warn("cannot put a pod to sleep", "rdeagent", agent.Namespace+"/"+agent.Name, "error", err)
		finding = sleep.Survived
	case err != nil:
	case last == leaveRaised && slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName != "" && !leaving(&pod) }):
		finding = sleep.Survived
	case last == leaveRaised:
		finding = sleep.Raised
	case last == leaveLowered:
		finding = sleep.Lowered
	case g.Asleep && allLeaving(agent, pods):
		finding = sleep.Down
	}
	w.Observe(agent.UID, sleep.Observation{Epoch: g.Epoch, Finding: finding})
	return g.stops() && last != leaveRaised || last == leaveLowered, err
}

// pursue reads the Deployment afresh and brings it to its goal. It returns stay, or
// how it has left someone else's count alone.
func (w *workspaces) pursue(ctx context.Context, agent *crds.RDEAgent, deployment *appsv1.Deployment, pods []corev1.Pod, g goal) (move, error) {
	// Decoding into an object that has been used would keep a mark that is gone.
	*deployment = appsv1.Deployment{ObjectMeta: childMeta(agent)}
	if err := w.api.Get(ctx, client.ObjectKeyFromObject(deployment), deployment); err != nil || !owns(agent, deployment) {
		return stay, client.IgnoreNotFound(err)
	}
	var err error
	switch next := g.next(deployment); next {
	case scaleToZero:
		if err = w.setReplicas(ctx, deployment, 0); err != nil {
			break
		}
		fallthrough
	case mark:
		epoch := "0"
		if g.Asleep {
			epoch = strconv.FormatUint(g.Epoch, 10)
		}
		err = w.setMark(ctx, deployment, &epoch)
	case scaleToOne:
		if *deployment.Spec.Replicas == 0 {
			// A changed spec may need claims or a Secret first. The write of its
			// template brings the next reconciliation here.
			if deployment.Spec.Template.Annotations[specAnnotation] != specDigest(agent) {
				return stay, nil
			}
			// A template that came after the pod would replace it. As a rule it has
			// been brought up to date during the sleep, and this makes no request.
			if err = w.syncDeployment(ctx, agent, deployment, pods); err != nil {
				break
			}
			if g.next(deployment) != scaleToOne {
				return stay, errOvertaken
			}
		}
		if err = w.setReplicas(ctx, deployment, 1); err != nil {
			break
		}
		fallthrough
	case unmark:
		err = w.setMark(ctx, deployment, nil)
	default:
		return next, nil
	}
	if err == nil && g.next(deployment) != stay {
		err = errOvertaken
	}
	return stay, err
}

// errOvertaken means that the answer to a write shows someone else's replicas.
var errOvertaken error = &apierrors.StatusError{ErrStatus: metav1.Status{
	Reason: metav1.StatusReasonConflict, Message: "the Deployment was scaled meanwhile",
}}

// setReplicas fails unless the Deployment is still as it was read. It leaves
// deployment out of date, until setMark.
func (w *workspaces) setReplicas(ctx context.Context, deployment *appsv1.Deployment, replicas int32) error {
	scale := &autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{Namespace: deployment.Namespace, Name: deployment.Name, UID: deployment.UID, ResourceVersion: deployment.ResourceVersion},
		Spec:       autoscalingv1.ScaleSpec{Replicas: replicas},
	}
	return w.write(ctx, "scale", deployment, func() error {
		return w.api.SubResource("scale").Update(ctx, deployment, client.WithSubResourceBody(scale))
	})
}

// setMark sets stoppedAnnotation, or with nil removes it. It names no resource
// version, as it records what has happened: if a quick autoscaler could make it
// fail, the operator would scale down again and again.
func (w *workspaces) setMark(ctx context.Context, deployment *appsv1.Deployment, epoch *string) error {
	patch := encode(map[string]any{"metadata": map[string]any{"uid": deployment.UID, "annotations": map[string]*string{stoppedAnnotation: epoch}}})
	marked := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: deployment.Namespace, Name: deployment.Name}}
	err := w.write(ctx, "annotate", marked, func() error { return w.api.Patch(ctx, marked, client.RawPatch(types.MergePatchType, patch)) })
	if err == nil {
		*deployment = *marked
	}
	return err
}

// owns tells whether a Deployment exists, is the RDEAgent's, and is to stay.
func owns(agent *crds.RDEAgent, deployment *appsv1.Deployment) bool {
	return metav1.IsControlledBy(deployment, agent) && deployment.DeletionTimestamp == nil
}

func allLeaving(agent *crds.RDEAgent, pods []corev1.Pod) bool {
	for _, pod := range pods {
		if pod.Labels[uidLabel] == string(agent.UID) && !leaving(&pod) {
			return false
		}
	}
	return true
}
