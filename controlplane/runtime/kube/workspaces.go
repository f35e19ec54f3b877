package kube

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/warren-rde/warren/controlplane/sleep"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/crds"
)

const (
	// recheck is how soon to look again at a problem whose end no watch announces.
	recheck = 10 * time.Second
	// retryStale gives the cache time to catch up with a write.
	retryStale = 200 * time.Millisecond
)

// workspaces reconciles each RDEAgent's own objects.
type workspaces struct {
	*cluster
	// secrets has the *corev1.Secret last read for each RDEAgent's client.ObjectKey.
	secrets sync.Map
	// missingSince has, by the same key, the time.Time at which authSecret was first missed.
	missingSince sync.Map
	network      atomic.Pointer[network]
}

func (w *workspaces) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	object := rdeAgent()
	if err := w.cached.Get(ctx, request.NamespacedName, object); err != nil || object.GetDeletionTimestamp() != nil {
		w.secrets.Delete(request.NamespacedName) // Kubernetes collects the rest.
		w.missingSince.Delete(request.NamespacedName)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	agent, err := kubestore.Decode(object)
	if err != nil {
		return reconcile.Result{}, nil // The status says what is wrong, and the pod runs on.
	}

	var mismatch *problem
	if reserved := w.reservedUse(agent); reserved != nil {
		err = w.refuseReserved(ctx, agent, reserved)
	} else if agent.Spec.WorkloadContainer == nil {
		w.Report(agent.UID, crds.ConditionPodReady, nil)
		w.Report(agent.UID, crds.ConditionIsolated, nil)
		err = w.syncWithoutPod(ctx, agent)
	} else {
		mismatch, err = w.syncWithPod(ctx, agent)
		if ready := podReady(agent, mismatch, err); ready != nil {
			w.Report(agent.UID, crds.ConditionPodReady, ready)
		}
	}
	switch p := problemIn(err); {
	case stale(err):
		return reconcile.Result{RequeueAfter: retryStale}, nil
	case p == nil && err != nil:
		return reconcile.Result{}, unlessDone(ctx, err)
	case p == nil && mismatch == nil, p != nil && p.reason == reasonStopped:
		return reconcile.Result{}, nil
	}
	return reconcile.Result{RequeueAfter: recheck}, nil
}

// podReady returns the condition for what syncWithPod returned, or nil if that
// says nothing about the pod.
func podReady(agent *crds.RDEAgent, mismatch *problem, err error) *metav1.Condition {
	if p := problemIn(err); p != nil && p.reason == reasonVolumePending && mismatch != nil {
		return problemf(p.reason, "%v %v", p, mismatch).condition(crds.ConditionPodReady, agent)
	} else if err != nil {
		return p.condition(crds.ConditionPodReady, agent)
	}
	ready := cmp.Or(mismatch, problemf(reasonRunning, "The pod is ready")).condition(crds.ConditionPodReady, agent)
	ready.Status = metav1.ConditionTrue
	return ready
}

func (w *workspaces) syncWithoutPod(ctx context.Context, agent *crds.RDEAgent) error {
	w.Observe(agent.UID, sleep.Observation{})
	_, tokenErr := w.syncToken(ctx, agent)
	return errors.Join(tokenErr,
		w.releaseClaims(ctx, agent, nil),
		w.removeChild(ctx, agent, &appsv1.Deployment{}),
		w.removeChild(ctx, agent, &corev1.ConfigMap{}),
		w.removeChild(ctx, agent, &networkingv1.NetworkPolicy{}))
}

// syncWithPod returns no error once the pod is ready, and a mismatch as syncClaims does.
func (w *workspaces) syncWithPod(ctx context.Context, agent *crds.RDEAgent) (mismatch *problem, err error) {
	pods, err := w.pods(ctx, agent)
	if err != nil {
		return nil, err
	}
	deployment := &appsv1.Deployment{ObjectMeta: childMeta(agent)}
	if err := w.find(ctx, deployment); err != nil {
		return nil, err
	}
	// Scaling comes first, as someone may be waiting for it.
	stopped, asleep := whyStopped(agent, pods), false
	if stopped == nil || stopped.reason == reasonStopped {
		asleep, err = w.scale(ctx, agent, deployment, pods, stopped != nil)
	}

	// None of these waits for another: a missing Secret must not delay the removal
	// of a key or the rescue of a volume.
	mismatch, claimsErr := w.syncClaims(ctx, agent, stopped == nil)
	tokenVersion, tokenErr := w.syncToken(ctx, agent)
	filesErr := w.syncFiles(ctx, agent)
	err = errors.Join(err, claimsErr, tokenErr, filesErr, w.syncIsolation(ctx, agent), w.vet(ctx, agent, deployment))
	if err == nil && stopped != nil {
		return nil, stopped
	}
	// During sleep too, so that a wake has only to scale.
	if err == nil && (exists(deployment) || !asleep) {
		err = w.syncDeployment(ctx, agent, deployment, pods)
	}
	if err == nil && asleep {
		return nil, problemf(reasonStopped, "The workload is asleep")
	}
	for _, pod := range pods {
		if filesErr == nil && !leaving(&pod) {
			// The kubelet gets there by itself too, so a refusal is no problem.
			if refreshErr := w.refreshFiles(ctx, agent, &pod, tokenVersion); problemIn(refreshErr) == nil {
				err = cmp.Or(err, refreshErr)
			}
		}
	}
	if err != nil {
		return mismatch, err
	}
	if replicas := *deployment.Spec.Replicas; replicas > 1 && mismatch == nil {
		mismatch = problemf(reasonExtraReplicas, "Something else has scaled the Deployment to %d replicas, of which only one can run", replicas)
	}
	return mismatch, w.examine(ctx, deployment, pods)
}

// whyStopped returns why an RDEAgent is to get no pod, or nil.
func whyStopped(agent *crds.RDEAgent, pods []corev1.Pod) *problem {
	switch {
	case agent.Spec.Suspended:
		return problemf(reasonStopped, "The RDEAgent is suspended")
	case atWork(agent, pods):
		return nil
	case meta.IsStatusConditionTrue(agent.Status.Conditions, crds.ConditionConflict):
		return problemf(reasonStopped, "No pod starts while an older RDEAgent has the same owner and name")
	case len(agent.Status.Conditions) == 0:
		// Only the first status says whether there is a conflict.
		return problemf(reasonStarting, "The pod is being created")
	}
	return nil
}

// pods returns those of the RDEAgent and of earlier ones of its name.
func (w *workspaces) pods(ctx context.Context, agent *crds.RDEAgent) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := w.cached.List(ctx, &pods, client.InNamespace(agent.Namespace), client.MatchingFields{agentIndex: agent.Name})
	slices.SortFunc(pods.Items, func(a, b corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	return pods.Items, err
}

// examine returns why the Deployment's pod is not ready, or nil.
func (w *workspaces) examine(ctx context.Context, deployment *appsv1.Deployment, pods []corev1.Pod) error {
	p := diagnose(deployment, pods, time.Now())
	if p == nil {
		return nil
	}
	// Most pods are past this stage before anyone would read why they are in it.
	if pod := currentPod(deployment, pods); pod != nil && p.reason == reasonStarting && beingPrepared(pod) && time.Since(pod.CreationTimestamp.Time) > recheck/2 {
		var events corev1.EventList
		if err := w.api.List(ctx, &events, client.InNamespace(pod.Namespace), client.MatchingFields{"involvedObject.uid": string(pod.UID)}); err != nil {
			return err
		}
		p = cmp.Or(diagnoseEvents(events.Items), p)
	}
	return p
}
