package kube

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
)

// Ensure implements runtime.Runtime.
func (o *operator) Ensure(ctx context.Context, w runtime.Workload) (warning *runtime.Problem, err error) {
	if reserved := o.reservedUse(w.Agent); reserved != nil {
		err = o.refuseReserved(ctx, w.Agent, reserved)
	} else if w.Agent.Spec.WorkloadContainer == nil {
		err = o.ensureWithoutPod(ctx, w.Agent)
	} else {
		warning, err = o.ensurePod(ctx, w)
	}
	return warning, markStale(err)
}

// ensureWithoutPod admits the token from authSecret, and removes what an earlier spec needed for a pod.
func (o *operator) ensureWithoutPod(ctx context.Context, agent *crds.RDEAgent) error {
	o.Report(agent.UID, crds.ConditionIsolated, nil)
	_, tokenErr := o.syncToken(ctx, agent)
	return errors.Join(tokenErr,
		o.releaseClaims(ctx, agent, nil),
		o.removeChild(ctx, agent, &appsv1.Deployment{}),
		o.removeChild(ctx, agent, &corev1.ConfigMap{}),
		o.removeChild(ctx, agent, &networkingv1.NetworkPolicy{}))
}

func (o *operator) ensurePod(ctx context.Context, w runtime.Workload) (warning *runtime.Problem, err error) {
	agent := w.Agent
	deployment, pods, err := o.readWorkload(ctx, agent)
	if err != nil {
		return nil, err
	}
	// Each of these runs even if another fails: a missing Secret must not delay the removal of a key
	// or the retention of a volume.
	warning, claimsErr := o.syncClaims(ctx, agent, !w.Barred)
	tokenVersion, tokenErr := o.syncToken(ctx, agent)
	filesErr := o.syncFiles(ctx, agent)
	err = errors.Join(claimsErr, tokenErr, filesErr, o.syncIsolation(ctx, agent), o.checkOwnership(ctx, agent, deployment))
	if err == nil && !w.Barred && (exists(deployment) || !w.Order.Asleep) {
		generation := deployment.Generation
		err = o.syncDeployment(ctx, agent, deployment, pods)
		if err == nil && deployment.Generation != generation {
			o.stateOf(agent).deployment = deployment
		}
	}
	// A pod that could not be stopped must still lose a key that was removed.
	for _, pod := range pods {
		if filesErr == nil && !terminating(&pod) {
			// The kubelet refreshes the files by itself too, so a refusal is no problem.
			if refreshErr := o.refreshFiles(ctx, agent, &pod, tokenVersion); runtime.ProblemIn(refreshErr) == nil {
				err = cmp.Or(err, refreshErr)
			}
		}
	}
	if err == nil && warning == nil && exists(deployment) && *deployment.Spec.Replicas > 1 {
		warning = runtime.Problemf("ExtraReplicas", "Something else has scaled the Deployment to %d replicas, of which only one can run", *deployment.Spec.Replicas)
	}
	return warning, err
}

// Delete implements runtime.Runtime. Kubernetes deletes the objects, which the RDEAgent owned.
func (o *operator) Delete(_ context.Context, name types.NamespacedName) error {
	o.states.Delete(name)
	return nil
}

// readWorkload returns an RDEAgent's Deployment, with only its name if there is none. The pods
// include those of earlier RDEAgents of the same name.
func (o *operator) readWorkload(ctx context.Context, agent *crds.RDEAgent) (*appsv1.Deployment, []corev1.Pod, error) {
	var pods corev1.PodList
	if err := o.cached.List(ctx, &pods, client.InNamespace(agent.Namespace), client.MatchingFields{agentIndex: agent.Name}); err != nil {
		return nil, nil, err
	}
	slices.SortFunc(pods.Items, func(a, b corev1.Pod) int { return strings.Compare(a.Name, b.Name) })

	deployment := &appsv1.Deployment{ObjectMeta: childMeta(agent)}
	if err := o.find(ctx, deployment); err != nil {
		return nil, nil, err
	}
	state := o.stateOf(agent)
	if written := state.deployment; written != nil && written.UID == deployment.UID && written.Generation > deployment.Generation {
		return written.DeepCopy(), pods.Items, nil
	}
	state.deployment = nil
	return deployment, pods.Items, nil
}
