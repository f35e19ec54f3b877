//go:build e2e

package kube

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-rde/warren/controlplane/runtime"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/kubetest"
	"github.com/warren-rde/warren/test/must"
)

const child = "rdeagent-studio"

func TestOperator(t *testing.T) {
	ctrllog.SetLogger(logr.Discard())
	admin := kubetest.Start(t)
	kubetest.Overlap(t, map[string]func(*world){
		"restricted":         restricted,
		"unenforced":         unenforced,
		"own-namespace":      ownNamespace,
		"live-changes":       liveChanges,
		"upgrade":            upgrade,
		"drift":              drift,
		"mutating-webhook":   mutatingWebhook,
		"interrupted":        interrupted,
		"stopped":            stopped,
		"bad-neighbours":     badNeighbours,
		"not-owned":          notOwned,
		"recreated":          recreated,
		"claims":             claims,
		"retained-claims":    retainedClaims,
		"refused-fields":     refusedFields,
		"generated-token":    generatedToken,
		"users-token":        usersToken,
		"without-pods":       withoutPods,
		"public-service":     publicServiceFollows,
		"refused-port":       refusedPort,
		"lost-revocation":    lostRevocation,
		"foreign-service":    foreignService,
		"short-term":         shortTerm,
		"node-ports":         nodePortService,
		"unseen-restart":     unseenRestart,
		"lost-record":        lostRecord,
		"sleep-and-wake":     sleepAndWake,
		"wake-after-changes": wakeAfterChanges,
		"wake-first":         wakeComesFirst,
		"other-owner":        otherOwner,
		"refused-sleep":      refusedSleep,
		"quick-owner":        quickOwner,
		"barred":             barred,
		"forgotten-sleep":    forgottenSleep,
		"scaling-cut":        scalingCut,
		"unstopped-pod":      unstoppedPod,
		"stale-cache":        staleCache,
		"late-write":         lateWrite,
		"no-deployment":      asleepWithoutDeployment,
		"cleanup":            cleanup,
	}, func(t *testing.T, name string, test func(*world)) { test(newWorld(t, admin, name)) })
}

func restricted(w *world) {
	w.patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.namespace}}, `metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}`)
	w.start()
	agent := w.studio(`{setup: {}, workloadContainer: {image: a, securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}}`)
	pod := w.runPod(agent)

	pod.ObjectMeta = metav1.ObjectMeta{Namespace: w.namespace, Name: "lax"}
	pod.Spec.Containers[0].SecurityContext = nil
	if err := w.api.Create(w.Context(), pod); err == nil || !strings.Contains(err.Error(), "violates PodSecurity") {
		w.Errorf("the namespace is not restricted: %v", err)
	}
}

func liveChanges(w *world) {
	w.start()
	agent := w.studio("")
	pod := w.runPod(agent)
	before, files := w.deployment(), get[corev1.Pod](w, pod.Name).Annotations[filesAnnotation]
	w.checkQuiet(agent)

	w.edit(agent, `{ttl: 5m, sshPublicKeys: [ssh-ed25519 AAAA], services: [{name: web, port: 80, protocol: HTTP}]}`)
	w.awaitPod(agent, "True Running")
	equal(w.T, "the Deployment's version", w.deployment().ResourceVersion, before.ResourceVersion)
	data := get[corev1.ConfigMap](w, child).Data
	equal(w.T, "the files", data[keysKey]+data[servicesKey], "ssh-ed25519 AAAA\n"+`{"services":[{"name":"web","port":80,"protocol":"HTTP"}]}`)
	if get[corev1.Pod](w, pod.Name).Annotations[filesAnnotation] == files {
		w.Error("the kubelet was not prompted to refresh the keys")
	}

	w.edit(agent, `{workloadContainer: {image: "studio:2"}}`)
	w.awaitPod(agent, "False Starting: Waiting for the previous pod")
	equal(w.T, "the image", w.deployment().Spec.Template.Spec.Containers[0].Image, "studio:2")

	w.edit(agent, `{workloadContainer: null}`)
	w.awaitPod(agent, "none")
	w.await("what is left", "false false false false true", func() any {
		return fmt.Sprint(exists(w.deployment()), exists(get[corev1.ConfigMap](w, child)), exists(get[corev1.Secret](w, child)),
			exists(get[networkingv1.NetworkPolicy](w, child)), exists(get[corev1.PersistentVolumeClaim](w, claimName(agent, "home"))))
	})
	equal(w.T, "the token", w.token(agent), "")
}

func upgrade(w *world) {
	agentImage := func() any { return w.deployment().Spec.Template.Spec.InitContainers[0].Image }
	pods, err := New(*w.config)
	must.Do(w.T, err)
	agent := w.studio("")
	_, err = pods.Logs(w.Context(), agent, runtime.LogOptions{})
	if !errors.Is(err, errNoPod) || !errors.Is(pods.Restart(w.Context(), agent), errNoPod) {
		w.Errorf("without a pod, Logs or Restart gave no errNoPod: %v", err)
	}
	w.start()
	pod := w.runPod(agent)

	w.config.AgentImage, w.config.ServerURL, w.config.PodDefaults = "warren:2", "ws://new", []byte(`{"spec": {"subdomain": "a"}}`)
	w.checkQuiet(agent)
	w.awaitPod(agent, "True")
	must.Do(w.T, pods.Restart(w.Context(), agent))
	w.await("the agent after a restart", "warren:2", agentImage)
	w.awaitPod(agent, "Waiting for the previous pod")
	w.endPod(pod)
	pod = w.runPod(agent)

	// The template would come out the same, but for the time of the restart.
	must.Do(w.T, pods.Restart(w.Context(), agent))
	w.awaitPod(agent, "Waiting for the previous pod")
	w.endPod(pod)
	pod = w.runPod(agent)

	w.config.AgentImage = "warren:3"
	w.checkQuiet(agent)
	w.delete(pod)
	w.await("the agent after an eviction", "warren:3", agentImage)
}

// unseenRestart has a restart run its course while nobody leads.
func unseenRestart(w *world) {
	w.start()
	agent := w.studio("")
	pod := w.runPod(agent)
	w.stop()
	w.patch(w.deployment(), `spec: {template: {metadata: {annotations: {kubectl.kubernetes.io/restartedAt: now}}}}`)
	w.endPod(pod)
	w.startPod()
	before := w.deployment().Spec.Template

	w.config.AgentImage = "warren:2"
	w.start()
	w.awaitPod(agent, "True")
	equal(w.T, "the template", w.deployment().Spec.Template, before)
	equal(w.T, "the new generation is recorded", atRecordedGeneration(w.deployment()), true)
}

func lostRecord(w *world) {
	w.start()
	agent := w.studio("")
	pod := w.runPod(agent)
	w.stop()
	w.patch(w.deployment(), `metadata: {annotations: null}`)
	w.config.AgentImage = "warren:2"
	w.checkQuiet(agent)

	w.delete(pod)
	w.await("the agent and the record, between pods", "warren:2 true", func() any {
		deployment := w.deployment()
		return fmt.Sprint(deployment.Spec.Template.Spec.InitContainers[0].Image, " ", atRecordedGeneration(deployment))
	})
}

func drift(w *world) {
	w.start()
	agent := w.studio("")
	w.runPod(agent)
	state := func() any {
		deployment, files := w.deployment(), get[corev1.ConfigMap](w, child)
		return runtime.Digest([]any{deployment.Spec, deployment.Labels, files.Data, files.Labels, get[networkingv1.NetworkPolicy](w, child).Spec})
	}
	want := state().(string)
	for _, damage := range []func(){
		func() { w.patch(w.deployment(), `spec: {replicas: 3, paused: true, strategy: {type: RollingUpdate}}`) },
		func() { w.patch(w.deployment(), `spec: {template: {spec: {hostNetwork: true}}}`) },
		func() { w.patch(w.deployment(), `spec: {template: {spec: {affinity: null}}}`) },
		func() { w.patch(w.deployment(), `metadata: {labels: null}`) },
		func() { w.delete(w.deployment()) },
		func() {
			w.patch(get[corev1.ConfigMap](w, child), `{metadata: {labels: null}, data: {authorized_keys: a key}}`)
		},
		func() { w.delete(get[corev1.ConfigMap](w, child)) },
		func() { w.patch(get[networkingv1.NetworkPolicy](w, child), `spec: {ingress: [{}]}`) },
	} {
		damage()
		w.await("the repair", want, state)
	}

	w.config.IsolatePods = false
	w.start()
	w.await("the NetworkPolicy exists", "false", func() any { return exists(get[networkingv1.NetworkPolicy](w, child)) })
}

func interrupted(w *world) {
	const writes = 6 // Five objects, and the annotation on the Deployment.
	for allowed := range writes {
		w.stop()
		agent := w.declare(fmt.Sprint("cut", allowed), "", condition(crds.ConditionPortsAssigned))
		w.locked(func() { w.budget = allowed })
		w.start()
		w.await("deposed", "true", func() (deposed any) {
			w.locked(func() { deposed = w.refusals > 0 })
			return deposed
		})
		w.stop()
		equal(w.T, "the writes of a deposed leader", len(w.writes()), allowed)

		w.locked(func() { w.budget = -1 })
		w.start()
		w.awaitPod(agent, "The pod is being created")
		w.checkQuiet(agent)
		name := objectName(agent)
		if token := w.token(agent); !exists(get[appsv1.Deployment](w, name)) || token == "" || token != tokenIn(get[corev1.Secret](w, name)) {
			w.Errorf("cut after %d writes, the next leader made no Deployment or admitted another token", allowed)
		}
	}
}

// shortTerm ends terms before the caches are full, the last because they cannot be.
func shortTerm(w *world) {
	w.start()
	w.config.Installation.Watched = []string{"default"}
	forbidden, logged := context.WithCancel(w.Context())
	w.term.Logger = slog.New(slog.NewTextHandler(onWrite(logged), nil))
	w.start()
	<-forbidden.Done()
	w.stop()
}

func stopped(w *world) {
	w.start()
	agent := w.declare("studio", "", "")
	w.awaitPod(agent, "False Starting")
	w.patchStatus(w.object(agent), condition(crds.ConditionConflict))
	w.awaitPod(agent, "False Stopped")
	if exists(w.deployment()) || exists(get[corev1.PersistentVolumeClaim](w, claimName(agent, "home"))) {
		w.Fatal("an RDEAgent in conflict got a Deployment or a claim")
	}
	w.patchStatus(w.object(agent), condition(crds.ConditionPortsAssigned))
	w.runPod(agent)

	replicas := func() any { return *w.deployment().Spec.Replicas }
	w.edit(agent, `{suspended: true, authSecret: missing}`)
	w.await("replicas", "0", replicas)
	w.edit(agent, `{authSecret: null}`)
	w.awaitPod(agent, "False Stopped")
	w.edit(agent, `{suspended: false}`)
	w.await("replicas", "1", replicas)
}

func badNeighbours(w *world) {
	w.start()
	agent := w.studio("")
	w.runPod(agent)
	before := w.deployment().ResourceVersion
	w.edit(agent, `{podTemplate: {spec: {restartPolicy: Never}}}`)
	w.awaitPod(agent, "False Rejected: Kubernetes refused to update the Deployment")
	w.edit(agent, `{podTemplate: {spec: {restartPolicy: null, nodeName: node1}}}`)
	w.awaitPod(agent, "False Rejected: The pod cannot be made")
	// The API server stores this, and only Decode refuses it.
	w.edit(agent, `{podTemplate: null, workloadContainer: {args: [`+strings.Repeat("a", 600<<10)+`]}}`)

	w.start()
	w.awaitPod(w.declare("other", "", condition(crds.ConditionPortsAssigned)), "False Starting")
	w.await("the other Deployment exists", "true", func() any { return exists(get[appsv1.Deployment](w, "rdeagent-other")) })
	equal(w.T, "the Deployment's version", w.deployment().ResourceVersion, before)
}

func notOwned(w *world) {
	claim := claimName(studio(w.T, ""), "home")
	inTheWay := []client.Object{
		w.manifest(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: ` + claim + `}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}}`),
		w.manifest(`{apiVersion: v1, kind: Secret, metadata: {name: ` + child + `}, stringData: {token: the-token-of-someone-else}}`),
		w.manifest(`{apiVersion: v1, kind: ConfigMap, metadata: {name: ` + child + `}}`),
		w.manifest(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: ` + child + `}, spec: {selector: {matchLabels: {a: b}},
			template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}`),
	}
	agent := w.studio("")
	for _, object := range inTheWay {
		w.start()
		w.awaitPod(agent, "False NotOwned")
		w.awaitPod(agent, strings.TrimPrefix(object.GetObjectKind().GroupVersionKind().Kind+" ", "PersistentVolumeC")+object.GetName())
		version := object.GetResourceVersion()
		must.Do(w.T, w.api.Get(w.Context(), client.ObjectKeyFromObject(object), object))
		equal(w.T, "the version of "+object.GetName(), object.GetResourceVersion(), version)
		w.patch(object, `metadata: {finalizers: null}`)
		w.delete(object)
	}
	w.start()
	w.runPod(agent)
}

func recreated(w *world) {
	claimInUse := func() string {
		for _, volume := range w.deployment().Spec.Template.Spec.Volumes {
			if volume.Name == "home" {
				return string(get[corev1.PersistentVolumeClaim](w, volume.PersistentVolumeClaim.ClaimName).UID)
			}
		}
		return ""
	}
	w.start()
	alice := w.studio("")
	pod, home := w.runPod(alice), claimInUse()

	w.delete(w.object(alice))
	bob := w.studio("owner: bob")
	w.awaitPod(bob, "Waiting for the previous pod, "+pod.Name)
	if claimInUse() == home || w.token(bob) == w.token(alice) {
		w.Error("bob got alice's claim or token")
	}
	pods, err := New(*w.config)
	must.Do(w.T, err)
	if _, err := pods.Logs(w.Context(), bob, runtime.LogOptions{}); !errors.Is(err, errNoPod) {
		w.Errorf("bob asking for logs while alice's pod stops: %v", err)
	}

	w.delete(w.object(bob))
	w.awaitPod(w.studio(""), "Waiting for the previous pod")
	equal(w.T, "alice's claim", claimInUse(), home)
}

func claims(w *world) {
	w.manifest(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: elastic}, provisioner: example.com/none, allowVolumeExpansion: true}`)
	storage := func(size, policy string) string {
		return `{storage: [{name: home, mountPath: /home, storageClass: elastic, size: ` + size + `, reclaimPolicy: ` + policy + `}]}`
	}
	w.start()
	agent := w.studio(storage("1Gi", "Delete"))
	claim := func() *corev1.PersistentVolumeClaim {
		return get[corev1.PersistentVolumeClaim](w, claimName(agent, "home"))
	}
	w.runPod(agent)
	equal(w.T, "owners with Delete", claim().OwnerReferences, []metav1.OwnerReference{ownerReference(agent)})

	w.edit(agent, storage("2Gi", "Retain")) // Only a bound claim can grow.
	w.awaitPod(agent, `True VolumeUnchanged: The storage "home" cannot grow from 1Gi to 2Gi`)
	equal(w.T, "owners with Retain", claim().OwnerReferences, nil)
	w.patchStatus(claim(), `{phase: Bound, capacity: {storage: 1Gi}}`)
	w.awaitPod(agent, "True Running")
	equal(w.T, "the size", claim().Spec.Resources.Requests.Storage().String(), "2Gi")

	w.edit(agent, storage("1Gi", "Delete"))
	w.awaitPod(agent, "cannot shrink")
	w.edit(agent, `{storage: null}`)
	w.await("the removed entry's claim", "true 0", func() any { return fmt.Sprint(exists(claim()), len(claim().OwnerReferences)) })

	// The garbage collector is about to take this one, so no new pod may write to it.
	w.edit(agent, storage("2Gi", "Delete"))
	w.await("owners", "1", func() any { return len(claim().OwnerReferences) })
	w.delete(w.object(agent))
	w.awaitPod(w.studio(storage("2Gi", "Retain")), "False VolumePending")
}

func retainedClaims(w *world) {
	w.start()
	const storage = `storage: [{name: home, size: 1Gi, mountPath: /home}, {name: old, size: 1Gi, mountPath: /old}, {name: cache, size: 1Gi, mountPath: /cache, reclaimPolicy: Delete}]`
	earlier := w.studio("owner: bob")
	w.await("bob's claim", "true", func() any { return exists(get[corev1.PersistentVolumeClaim](w, claimName(earlier, "home"))) })
	w.delete(w.object(earlier))
	agent := w.studio(storage)
	r := must.Get(New(*w.config))(w.T)
	volumes := func(agent *crds.RDEAgent) any { return must.Get(r.Volumes(w.Context(), agent))(w.T) }
	kept := fmt.Sprint([]string{claimName(agent, "home"), claimName(agent, "old")})
	w.await("the claim that is not kept", "true", func() any { return exists(get[corev1.PersistentVolumeClaim](w, claimName(agent, "cache"))) })
	w.await("the volumes", kept, func() any { return volumes(agent) })

	w.stop()
	w.delete(w.object(agent))
	agent.Spec.Storage = agent.Spec.Storage[:1]
	equal(w.T, "the volumes with one of an earlier spec", fmt.Sprint(volumes(agent)), kept)
	for range 2 {
		must.Do(w.T, r.DeleteVolumes(w.Context(), agent))
	}
	equal(w.T, "the volumes that are left", fmt.Sprint(volumes(agent)), "[]")
	equal(w.T, "those of another owner", fmt.Sprint(volumes(earlier)), fmt.Sprint([]string{claimName(earlier, "home")}))
}

func refusedFields(w *world) {
	w.start()
	agent := w.studio(`build: {context: /home/alice}`)
	w.awaitPod(agent, "False Rejected: The pod cannot be made: spec.build")
	equal(w.T, "whether there is a Deployment", exists(w.deployment()), false)

	w.edit(agent, `{build: null}`)
	w.runPod(agent)
	before := w.deployment().Generation
	w.edit(agent, `{sleepMode: freeze}`)
	w.awaitPod(agent, "Rejected: The pod cannot be made: spec.sleepMode")
	equal(w.T, "the Deployment's generation", w.deployment().Generation, before)
}

// revoke does what the control plane does when a token is revoked.
func (w *world) revoke(agent *crds.RDEAgent) {
	w.locked(func() { w.revoked = append(w.revoked, w.admitted[agent.UID]) })
	w.create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: w.config.Installation.Namespace, GenerateName: "tokens-",
		Annotations: map[string]string{kubestore.TokensOfAnnotation: w.namespace + "/" + agent.Name},
	}})
}

func generatedToken(w *world) {
	w.start()
	agent := w.studio("")
	w.runPod(agent)
	before := w.deployment().ResourceVersion
	for _, loss := range []func(){
		func() { w.revoke(agent) },
		func() { w.delete(get[corev1.Secret](w, child)) },
		func() { w.patch(get[corev1.Secret](w, child), `data: null`) },
	} {
		old := w.token(agent)
		loss()
		w.await("a new token", "true", func() any {
			token := w.token(agent)
			return token != old && token == tokenIn(get[corev1.Secret](w, child)) && regexp.MustCompile(`^wra_[0-9a-f]{64}$`).MatchString(token)
		})
	}
	w.awaitCondition(agent, crds.ConditionTokenAccepted, "none")
	equal(w.T, "the Deployment's version", w.deployment().ResourceVersion, before)
}

func usersToken(w *world) {
	w.start()
	agent, outside := w.studio("authSecret: mine"), w.declare("outside", "{authSecret: mine, workloadContainer: null}", "")
	both := func(condition, token string) {
		w.Helper()
		for _, agent := range []*crds.RDEAgent{agent, outside} {
			w.awaitCondition(agent, crds.ConditionTokenAccepted, condition)
			equal(w.T, "the token", w.token(agent), token)
		}
	}
	both("False MissingSecret", "")
	w.awaitPod(agent, "False MissingSecret")
	secret := w.manifest(`{apiVersion: v1, kind: Secret, metadata: {name: mine}}`)
	both(`has no key "token"`, "")
	w.patch(secret, `stringData: {token: short}`)
	both("False TokenTooShort", "")
	w.patch(secret, `stringData: {token: "sixteen-letters!\n"}`)
	both("none", "sixteen-letters!")
	w.runPod(agent)

	w.delete(secret)
	both("False MissingSecret", "sixteen-letters!")
	w.config.secretGrace = -1
	w.start()
	both("False MissingSecret", "")

	w.manifest(`{apiVersion: v1, kind: Secret, metadata: {name: mine}, stringData: {token: sixteen-letters!}}`)
	both("none", "sixteen-letters!")
	w.revoke(agent)
	w.awaitCondition(agent, crds.ConditionTokenAccepted, "False TokenRevoked")
	equal(w.T, "the user's Secret", tokenIn(get[corev1.Secret](w, "mine")), "sixteen-letters!")
}

func withoutPods(w *world) {
	var agents []*crds.RDEAgent
	for i := range 50 {
		agents = append(agents, w.declare(fmt.Sprint("a", i), "workloadContainer: null", ""))
	}
	w.start()
	for _, agent := range agents {
		for _, kind := range []string{crds.ConditionPodReady, crds.ConditionTokenAccepted, crds.ConditionPortsExposed} {
			w.awaitCondition(agent, kind, "none")
		}
	}
	w.stop()
	equal(w.T, "requests", slices.Compact(w.requests), []string{"GET default/endpointslices/kubernetes"})
}

func cleanup(w *world) {
	in := w.config.Installation
	w.config.PublicService = parse[corev1.Service](w.T, `spec: {ports: [{port: 443}]}`)
	w.start()
	agent := w.studio("")
	w.endPod(w.runPod(agent))
	w.awaitCondition(agent, crds.ConditionPortsExposed, "none")
	w.stop()
	keys := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: in.Namespace, Name: "warren-keys", Labels: in.Labels()}}
	w.create(keys)
	w.manifest(`{apiVersion: v1, kind: Secret, metadata: {name: mine}}`)
	controlPlane := w.manifest(`{apiVersion: v1, kind: Pod, spec: {containers: [{name: a, image: a}]}, metadata: {name: a, namespace: ` + in.Namespace + `,
		labels: {app.kubernetes.io/instance: warren, app.kubernetes.io/component: controlplane}}}`)
	left := func() string {
		return fmt.Sprint(exists(w.deployment()), exists(get[corev1.ConfigMap](w, child)), exists(get[corev1.Secret](w, child)),
			exists(get[networkingv1.NetworkPolicy](w, child)), exists(w.service()), w.api.Get(w.Context(), client.ObjectKeyFromObject(keys), keys) == nil)
	}

	// The first thing that it logs is that it waits.
	ctx, cancel := context.WithCancel(w.Context())
	if err := Cleanup(ctx, w.admin, in, true, slog.New(slog.NewTextHandler(onWrite(cancel), nil))); err == nil || !strings.Contains(err.Error(), "is still there") {
		w.Errorf("with a control plane running: %v", err)
	}
	equal(w.T, "what exists while a control plane runs", left(), "true true true true true true")

	w.delete(controlPlane)
	w.patchStatus(w.object(agent), condition(crds.ConditionConflict))
	w.patchStatus(w.object(agent), `{phase: Ready, agent: {host: a}, services: [{name: ssh, id: ssh, port: 2000, state: Listening}]}`)
	must.Do(w.T, Cleanup(w.Context(), w.admin, in, false, w.term.Logger))
	equal(w.T, "what exists afterwards, which is the Secrets", left(), "false false true false false true")
	must.Do(w.T, Cleanup(w.Context(), w.admin, in, true, w.term.Logger))
	equal(w.T, "what exists after a purge", left(), "false false false false false false")
	if claim := get[corev1.PersistentVolumeClaim](w, claimName(agent, "home")); !exists(claim) || claim.DeletionTimestamp != nil || !exists(get[corev1.Secret](w, "mine")) {
		w.Error("the claim or the user's Secret was deleted")
	}
	object := w.object(agent)
	must.Do(w.T, w.api.Get(w.Context(), client.ObjectKeyFromObject(object), object))
	agent, err := kubestore.Decode(object)
	must.Do(w.T, err)
	var conditions []string
	for _, c := range agent.Status.Conditions {
		conditions = append(conditions, fmt.Sprint(c.Type, "=", c.Status, " ", c.Reason))
	}
	equal(w.T, "the conditions", conditions, []string{"Conflict=True Test", "Ready=False Uninstalled"})
	agent.Status.Conditions = nil
	equal(w.T, "the status", agent.Status, crds.RDEAgentStatus{Phase: crds.PhaseOffline, Services: []crds.ServiceStatus{{Name: "ssh", ID: "ssh", Port: 2000}}})
}

type onWrite func()

func (f onWrite) Write(p []byte) (int, error) { f(); return len(p), nil }

func lostRevocation(w *world) {
	const token = "sixteen-letters!"
	w.manifest(`{apiVersion: v1, kind: Secret, metadata: {name: mine}, stringData: {token: "` + token + `"}}`)
	agent := w.declare("studio", "authSecret: mine", fmt.Sprintf(`{conditions: [{type: TokenAccepted, status: "False", reason: TokenRevoked,
  lastTransitionTime: "2026-01-01T00:00:00Z", message: "The token in the Secret mine, with the digest %.6s, has been revoked; put a new one there."}]}`, runtime.Digest(token)))
	w.start()
	w.awaitCondition(agent, crds.ConditionTokenAccepted, "False TokenRevoked")
	w.patch(get[corev1.Secret](w, "mine"), `{stringData: {token: another-sixteen-letters}}`)
	w.awaitCondition(agent, crds.ConditionTokenAccepted, "none")
}
