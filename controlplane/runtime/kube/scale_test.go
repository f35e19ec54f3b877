//go:build e2e

package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/must"
)

func asleep(epoch uint64) workloads.Order { return workloads.Order{Asleep: true, Epoch: epoch} }
func awake(epoch uint64) workloads.Order  { return workloads.Order{Epoch: epoch} }

// setOrder changes the Order, as a decision to sleep or wake does.
func (w *world) setOrder(order workloads.Order) {
	w.locked(func() {
		w.order = order
		if w.reordered != nil {
			w.reordered(types.NamespacedName{Namespace: w.namespace, Name: "studio"})
		}
	})
}

// scaling describes the Deployment's replicas and mark.
func (w *world) scaling() any {
	deployment := w.deployment()
	return fmt.Sprintf("%d replicas, mark %q", *deployment.Spec.Replicas, deployment.Annotations[stoppedAnnotation])
}

// awaitScaling also waits for the last write that a change of replicas brings.
func (w *world) awaitScaling(replicas int, mark string) {
	w.Helper()
	w.await("the Deployment", fmt.Sprintf("%d replicas, mark %q true", replicas, mark), func() any {
		return fmt.Sprint(w.scaling(), " ", atRecordedGeneration(w.deployment()))
	})
}

// awaitFinding waits until this is the latest observation.
func (w *world) awaitFinding(epoch uint64, finding workloads.Finding) {
	w.Helper()
	w.await("the observation", fmt.Sprint(workloads.Observation{Epoch: epoch, Finding: finding}), func() (last any) {
		w.locked(func() { last = w.observed[max(len(w.observed)-1, 0):] })
		return last
	})
}

// neverFound checks all observations of this term.
func (w *world) neverFound(findings ...workloads.Finding) {
	w.Helper()
	w.locked(func() {
		if slices.ContainsFunc(w.observed, func(o workloads.Observation) bool { return slices.Contains(findings, o.Finding) }) {
			w.Errorf("one of the findings %v is among %v", findings, w.observed)
		}
	})
}

// scalings counts this term's writes to the scale subresource.
func (w *world) scalings() int { return strings.Count(fmt.Sprint(w.writes()), "/scale") }

// sleeper returns an RDEAgent whose pod has been put to sleep in epoch 1.
func (w *world) sleeper(changes string) *crds.RDEAgent {
	w.Helper()
	w.start()
	agent := w.studio(changes)
	w.endPod(w.runPod(agent))
	w.setOrder(asleep(1))
	w.awaitFinding(1, workloads.Stopped)
	w.awaitScaling(0, "1")
	return agent
}

func sleepAndWake(w *world) {
	w.start()
	agent := w.studio("ttl: 30m")
	pod, template := w.runPod(agent), w.deployment().Spec.Template

	w.setOrder(asleep(1))
	w.awaitScaling(0, "1")
	w.awaitPod(agent, "False Stopped: The workload is asleep")
	w.neverFound(workloads.Stopped)
	w.delete(pod) // It stays, with a deletionTimestamp.
	w.awaitFinding(1, workloads.Stopped)
	equal(w.T, "scale-downs", w.scalings(), 1)
	w.checkQuiet(agent)
	w.awaitFinding(1, workloads.Stopped)

	w.setOrder(awake(1))
	w.awaitScaling(1, "")
	w.awaitFinding(1, workloads.NoFinding)
	w.awaitPod(agent, "Waiting for the previous pod")
	w.endPod(pod)
	w.runPod(agent)
	equal(w.T, "the first write", w.writes()[0], "PUT "+w.namespace+"/deployments/"+child+"/scale")
	equal(w.T, "scale-ups", w.scalings(), 1)
	equal(w.T, "the template", w.deployment().Spec.Template, template)
	w.neverFound(workloads.StartedElsewhere, workloads.StoppedElsewhere)
}

// wakeAfterChanges looks at the Deployment before each write, so it sees every
// version that could start a pod.
func wakeAfterChanges(w *world) {
	defer func() { w.stop() }() // Before the context that Leads needs has ended.
	agent := w.sleeper("ttl: 30m")
	images := func() any {
		pod := w.deployment().Spec.Template.Spec
		return pod.InitContainers[0].Image + " " + pod.Containers[0].Image
	}
	w.config.AgentImage = "warren:2"
	w.start()
	w.await("the images during sleep", "warren:2 studio:1", images)
	w.awaitScaling(0, "1")

	for i, want := range []string{"warren:3 studio:1", "warren:3 studio:2"} {
		epoch := uint64(i + 1)
		w.setOrder(asleep(epoch))
		w.awaitScaling(0, fmt.Sprint(epoch))
		w.stop()
		w.edit(agent, fmt.Sprintf(`{workloadContainer: {image: "studio:%d"}}`, epoch))
		w.setOrder(awake(epoch))
		w.config.AgentImage = "warren:3"
		w.term.Leads = func(context.Context) error {
			if *w.deployment().Spec.Replicas > 0 {
				equal(w.T, "the images of a Deployment with a replica", images(), any(want))
			}
			return nil
		}
		w.start()
		w.awaitScaling(1, "")
		equal(w.T, "the images after the wake", images(), any(want))
	}
}

func wakeComesFirst(w *world) {
	w.sleeper("ttl: 30m")
	w.stop()
	w.config.AdmitToken = func(ctx context.Context, _ *crds.RDEAgent, _ string) error {
		<-ctx.Done()
		return ctx.Err()
	}
	w.setOrder(awake(1))
	w.start()
	w.await("the Deployment", `1 replicas, mark ""`, w.scaling)
}

func otherOwner(w *world) {
	agent := w.sleeper("ttl: 30m")
	w.start()
	w.patch(w.deployment(), `spec: {replicas: 3}`)
	w.awaitFinding(1, workloads.StartedElsewhere)
	w.setOrder(awake(1))
	w.awaitScaling(3, "")
	w.runPod(agent)
	w.awaitPod(agent, "True ExtraReplicas: Something else has scaled the Deployment to 3")

	w.patch(w.deployment(), `spec: {replicas: 0}`)
	w.awaitFinding(1, workloads.StoppedElsewhere)
	w.awaitPod(agent, "False Stopped")
	w.setOrder(asleep(2))
	w.awaitScaling(0, "2")
	equal(w.T, "writes of the count", w.scalings(), 0)

	w.edit(agent, `{ttl: null}`)
	w.setOrder(awake(2))
	w.awaitScaling(1, "")
	w.start()
	for _, replicas := range []string{"0", "3"} {
		w.patch(w.deployment(), `spec: {replicas: `+replicas+`}`)
		w.awaitScaling(1, "")
	}
	w.neverFound(workloads.StoppedElsewhere)
}

// quickOwner raises the count between the scale-down and the mark.
func quickOwner(w *world) {
	w.term.Leads = func(context.Context) error {
		if deployment := w.deployment(); exists(deployment) && *deployment.Spec.Replicas == 0 {
			w.patch(deployment, `spec: {replicas: 1}`)
		}
		return nil
	}
	w.start()
	w.endPod(w.runPod(w.studio("ttl: 30m")))
	w.setOrder(asleep(1))
	w.awaitFinding(1, workloads.StartedElsewhere)
	w.awaitScaling(1, "1")
	w.stop()
	equal(w.T, "scale-downs", w.scalings(), 1)
	w.neverFound(workloads.Stopped)
}

// refusedSleep has a policy that lets nobody scale.
func refusedSleep(w *world) {
	defer w.delete(w.manifest(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: floor}, spec: {
		matchConstraints: {resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments/scale]}]},
		validations: [{expression: "request.namespace != '` + w.namespace + `'"}]}}`))
	defer w.delete(w.manifest(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: floor},
		spec: {policyName: floor, validationActions: [Deny]}}`))
	w.start()
	w.runPod(w.studio("ttl: 30m"))
	w.await("the policy", "true", func() any {
		scale := &autoscalingv1.Scale{Spec: autoscalingv1.ScaleSpec{Replicas: 1}}
		err := w.api.SubResource("scale").Update(w.Context(), w.deployment(), client.WithSubResourceBody(scale), client.DryRunAll)
		return strings.Contains(fmt.Sprint(err), "floor")
	})
	w.setOrder(asleep(1))
	w.awaitFinding(1, workloads.NeverStopped)
}

// barred shows that a ttl gives nobody a say in a stop or a conflict.
func barred(w *world) {
	w.start()
	agent := w.studio("ttl: 30m")
	w.endPod(w.runPod(agent))
	w.patchStatus(w.object(agent), condition(crds.ConditionConflict))
	w.await("in a conflict", `0 replicas, mark "0"`, w.scaling)
	w.patchStatus(w.object(agent), condition(crds.ConditionPortsAssigned))
	w.awaitScaling(1, "")

	w.edit(agent, `{suspended: true}`)
	w.await("before the scaler has seen the stop", `0 replicas, mark "0"`, w.scaling)
	w.setOrder(asleep(1))
	w.awaitFinding(1, workloads.Stopped)
	w.patch(w.deployment(), `spec: {replicas: 1}`)
	w.await("after kubectl scale", `0 replicas, mark "1"`, w.scaling)
	w.awaitPod(agent, "False Stopped: The RDEAgent is suspended")

	w.edit(agent, `{suspended: false}`)
	w.setOrder(awake(1))
	w.awaitScaling(1, "")
	w.neverFound(workloads.StartedElsewhere, workloads.StoppedElsewhere)
}

// forgottenSleep has etcd lose its data. Without a ttl, only the mark tells the
// sleep from drift.
func forgottenSleep(w *world) {
	agent := w.sleeper("")
	w.setOrder(asleep(7))
	w.awaitScaling(0, "7")
	w.stop()
	w.setOrder(workloads.Order{})
	w.checkQuiet(agent)
	w.awaitFinding(0, workloads.StoppedElsewhere)
	w.awaitPod(agent, "False Stopped")

	w.setOrder(asleep(1))
	w.awaitFinding(1, workloads.Stopped)
	equal(w.T, "writes of the count", w.scalings(), 0)
	w.setOrder(awake(1))
	w.awaitScaling(1, "")
}

// scalingCut deposes a leader before each write of a sleep and of a wake.
func scalingCut(w *world) {
	const writes = 3 // The count, the mark, and the record of the template.
	w.sleeper("ttl: 30m")
	cut := func(order workloads.Order, allowed int) {
		w.stop()
		w.setOrder(order)
		w.locked(func() { w.budget = allowed })
		w.start()
		w.await("deposed", "true", func() (deposed any) {
			w.locked(func() { deposed = w.refusals > 0 })
			return deposed
		})
		w.stop()
		equal(w.T, "the writes of a deposed leader", len(w.writes()), allowed)
		w.neverFound(workloads.StartedElsewhere, workloads.StoppedElsewhere)
		w.locked(func() { w.budget = -1 })
		w.start()
	}
	for allowed := range writes {
		epoch := uint64(allowed + 1)
		cut(awake(epoch), allowed)
		w.awaitScaling(1, "")
		w.neverFound(workloads.StartedElsewhere, workloads.StoppedElsewhere)
		cut(asleep(epoch+1), allowed)
		w.awaitScaling(0, fmt.Sprint(epoch+1))
		w.awaitFinding(epoch+1, workloads.Stopped)
		w.neverFound(workloads.StartedElsewhere, workloads.StoppedElsewhere)
	}
}

// A frozenCache has one version of the Deployment, and no pods.
type frozenCache struct{ deployment *appsv1.Deployment }

func (c frozenCache) Get(_ context.Context, _ client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	c.deployment.DeepCopyInto(object.(*appsv1.Deployment))
	return nil
}

func (frozenCache) List(context.Context, client.ObjectList, ...client.ListOption) error { return nil }

func (w *world) operatorThatSees(deployment *appsv1.Deployment) *operator {
	return &operator{Config: w.config, Term: w.term, api: w.api, cached: frozenCache{deployment}}
}

// An unindexedReader has no cache, and lists whole namespaces.
type unindexedReader struct{ client.Reader }

func (r unindexedReader) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	return r.Reader.List(ctx, list, client.InNamespace(new(client.ListOptions).ApplyOptions(options).Namespace))
}

// unstoppedPod changes the keys of a barred workload whose pod runs on, as it does if Stop is refused.
func unstoppedPod(w *world) {
	w.start()
	agent := w.studio("")
	name := w.runPod(agent).Name
	w.stop()
	before := get[corev1.Pod](w, name).Annotations[filesAnnotation]

	o := &operator{Config: w.config, Term: w.term, api: w.api, cached: unindexedReader{w.api}}
	o.network.Store(new(network))
	agent.Spec.SSHPublicKeys = []string{"ssh-ed25519 AAAA"}
	_, err := o.Ensure(w.Context(), runtime.Workload{Agent: agent, Barred: true})
	must.Do(w.T, err)
	equal(w.T, "the pod's files were refreshed", get[corev1.Pod](w, name).Annotations[filesAnnotation] != before, true)
}

// staleCache gives the operator versions of the Deployment that are long past.
func staleCache(w *world) {
	agent := w.sleeper("ttl: 30m")
	unmarked, raised := w.deployment(), w.deployment()
	delete(unmarked.Annotations, stoppedAnnotation)
	raised.Spec.Replicas = new(int32(1))

	w.stop()
	finding := must.Get(w.operatorThatSees(raised).Stop(w.Context(), runtime.Workload{Agent: agent, Order: asleep(1)}))(w.T)
	equal(w.T, "the finding of Stop", finding, workloads.Stopped)
	finding = must.Get(w.operatorThatSees(unmarked).Start(w.Context(), runtime.Workload{Agent: agent, Order: awake(1)}))(w.T)
	equal(w.T, "the finding of Start", finding, workloads.NoFinding)
	equal(w.T, "the Deployment", w.scaling(), any(`1 replicas, mark ""`))
	w.neverFound(workloads.StartedElsewhere, workloads.StoppedElsewhere)
}

// lateWrite freezes a leader just after it has made sure that it leads. Its successor
// puts the workload to sleep and wakes it, and then the scale-down goes out.
func lateWrite(w *world) {
	w.start()
	agent := w.studio("ttl: 30m")
	w.endPod(w.runPod(agent))
	w.stop()
	w.setOrder(asleep(1))

	var deposed atomic.Bool
	frozen, thaw, leader := make(chan struct{}), make(chan struct{}), w.operatorThatSees(w.deployment())
	leader.Leads = func(context.Context) error {
		if deposed.Swap(true) {
			return context.Canceled
		}
		close(frozen)
		<-thaw
		return nil
	}
	var old sync.WaitGroup
	old.Go(func() {
		if _, err := leader.Stop(w.Context(), runtime.Workload{Agent: agent, Order: asleep(1)}); err == nil {
			w.Error("a deposed leader has carried out its order")
		}
	})
	<-frozen
	w.start()
	w.awaitFinding(1, workloads.Stopped)
	w.setOrder(awake(1))
	w.awaitScaling(1, "")
	w.stop()
	close(thaw)
	old.Wait()
	equal(w.T, "the Deployment", w.scaling(), any(`1 replicas, mark ""`))
}

func asleepWithoutDeployment(w *world) {
	agent := w.sleeper("ttl: 30m")
	w.stop()
	w.delete(w.deployment())
	w.checkQuiet(agent)
	w.awaitFinding(1, workloads.Stopped)
	w.awaitPod(agent, "False Stopped")
	w.setOrder(awake(1))
	w.runPod(agent)
	equal(w.T, "the claim exists", exists(get[corev1.PersistentVolumeClaim](w, claimName(agent, "home"))), true)
}
