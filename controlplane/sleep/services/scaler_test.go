//go:build e2e

package services

import (
	"context"
	"fmt"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane/election"
	"github.com/warren-rde/warren/internal/coordination"
	"github.com/warren-rde/warren/test/kubetest"
	"github.com/warren-rde/warren/test/must"
)

const readyPod = `{addresses: [192.0.2.7], conditions: {ready: true}}`

func TestScaler(t *testing.T) {
	config := kubetest.Start(t)
	config.QPS = -1
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "node1"},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
	must.Do(t, must.Get(client.New(config, client.Options{}))(t).Create(t.Context(), node))

	kubetest.Overlap(t, map[string]func(*world){
		"cycle": cycle, "refusal": refusal, "silent node": silentNode, "several Services": severalServices, "bad annotations": badAnnotations,
		"letting go": unwatched, "another owner": anotherOwner, "lost state": lostState, "deposed leader": deposedLeader,
		"waking everything": wakingEverything, "dry run": dryRun, "no pod": noPod, "claims": claimsWouldBeDeleted, "release": release,
	}, func(t *testing.T, _ string, test func(*world)) { test(newWorld(t, config)) })
}

func cycle(w *world) {
	ip := w.sleeper()
	w.awaitEvent("api Normal Sleeping: Scaled deployment/api from 3 to 0")
	w.endpoints("api", `{addresses: [192.0.2.6], conditions: {ready: false, serving: true, terminating: true}}`)
	w.expose("api", "1h", "externalIPs: [198.51.100.1],")

	w.node.Wake(ip, time.Now())
	w.awaitState(ip, waking, 3, 0)
	w.endpoints("api", `{addresses: [192.0.2.6], conditions: {ready: false, terminating: true}}, `+readyPod)
	w.awaitState(ip, awake, 3, 0)
	entry := w.entry(ip)
	if got, want := fmt.Sprint(entry.ReplicaCount, entry.ExternalIPs, entry.Ports, entry.Backends), "1 [198.51.100.1] [{80 0 false}] [{8080 false [192.0.2.7]}]"; got != want {
		w.t.Errorf("the entry has %s, want %s", got, want)
	}
	state := must.Get(w.scaler.Describe(w.t.Context(), w.namespace, "api"))(w.t)
	if state.Phase != "awake" || state.SeenBy != "node1" || state.LastActivity.IsZero() {
		w.t.Errorf("it is described as %+v", state)
	}
}

func refusal(w *world) {
	var refused atomic.Int32
	w.answer.Store(new(func(ip netip.Addr) bool {
		if refused.Add(1) <= 3 {
			w.node.Wake(ip, time.Now().Add(-time.Hour)) // Its age alone would not keep the Service awake.
		}
		return true
	}))
	w.sleeper()
	if n, generation := refused.Load(), w.workload().generation; n != 4 || generation != 2 {
		w.t.Errorf("it slept at announcement %d and generation %d, want 4 and 2", n, generation)
	}
}

func silentNode(w *world) {
	w.answer.Store(new(func(netip.Addr) bool { return false }))
	w.deploy("replicas: 3,")
	ip := w.expose("api", "1", "")
	w.awaitBlocked("api", "NodeSilent: The daemon of the node node1 did not answer")
	w.stopNode()
	w.awaitBlocked("api", "NodeSilent: The daemon of the node node1 is silent")
	w.awaitEvent("api Warning NodeSilent")
	w.awaitState(ip, awake, 3, 0)

	w.answer.Store(nil)
	w.startNode()
	w.node.SetProblem("no hook")
	w.awaitBlocked("api", "NodeBlind: The daemon of the node node1 misses traffic: no hook")
	w.node.SetProblem("")
	w.expose("api", "2", "") // That ends the pause after the announcement that failed.
	w.awaitState(ip, asleep, 0, 3)
	w.awaitBlocked("api", "none")
}

func severalServices(w *world) {
	w.deploy("replicas: 2,")
	w.expose("pods", "1", "clusterIP: None,")
	w.awaitBlocked("pods", "Unwakeable")

	w.endpoints("pods", readyPod)
	admin, api := w.expose("admin", "1h", ""), w.expose("api", "1", "")
	w.awaitBlocked("pods", "none")
	w.await("192.0.2.7", func() string { return fmt.Sprint(w.entry(admin).Backends) })
	time.Sleep(2 * time.Second) // Only one of them is idle by now.
	w.awaitState(api, awake, 2, 0)

	w.expose("admin", "1", "")
	w.awaitState(api, asleep, 0, 2)
	if state := must.Get(w.scaler.Describe(w.t.Context(), w.namespace, "pods"))(w.t); state.Phase != "asleep" {
		w.t.Errorf("the headless Service is described as %+v", state)
	}
	w.node.Wake(admin, time.Now())
	w.awaitState(api, waking, 2, 0)
}

func badAnnotations(w *world) {
	annotate := func(name, value string) {
		w.patch(&corev1.Service{}, "api", fmt.Sprintf(`{"metadata": {"annotations": {%q: %s}}}`, name, value))
	}
	ip := w.expose("api", "1", "")
	w.awaitEvent("api Warning TargetNotFound: The namespace " + w.namespace + " has no deployment/api.")
	w.deploy("replicas: 3,")
	w.awaitState(ip, asleep, 0, 3)
	w.awaitBlocked("api", "none")

	annotate(idleAnnotation, `"soon"`)
	w.awaitEvent(`api Warning InvalidAnnotation: The annotation scale-to-zero/scale-down-time is "soon"`)
	w.awaitState(ip, unlisted, 3, 0)
	annotate(referenceAnnotation, `"cronjob/api"`)
	w.awaitEvent(`api Warning InvalidAnnotation: The annotation scale-to-zero/reference is "cronjob/api"`)
	annotate(referenceAnnotation, "null")
	annotate(idleAnnotation, "null")
	w.awaitBlocked("api", "none")

	w.endpoints("monitor", readyPod)
	w.expose("api", "1h", "")
	annotate(ignoreAnnotation, `"service/monitor"`)
	w.await("[192.0.2.7/32]", func() string { return fmt.Sprint(w.entry(ip).Ignore) })
	w.endpoints("monitor", `{addresses: [192.0.2.8]}`)
	w.await("[192.0.2.8/32]", func() string { return fmt.Sprint(w.entry(ip).Ignore) })
}

func unwatched(w *world) {
	ip := w.sleeper()
	w.patch(&corev1.Service{}, "api", `{"metadata": {"annotations": null}}`)
	w.awaitState(ip, unlisted, 3, 0)

	w.sleeper()
	w.stopScaler()
	must.Do(w.t, w.api.Delete(w.t.Context(), w.service("api")))
	w.startScaler(Config{})
	w.awaitState(ip, unlisted, 3, 0)
}

func anotherOwner(w *world) {
	w.deploy("")
	ip := w.expose("api", "1", "")
	w.awaitState(ip, asleep, 0, 1)
	before := w.workload()
	w.deploy("")
	w.expose("api", "1", "")
	if w.workload() != before {
		w.t.Error("applying the same manifests changed the workload")
	}

	w.endpoints("api", readyPod)
	w.deploy("replicas: 2,")
	w.awaitEvent("api Warning ReplicasOverruled: Something else scaled deployment/api to 2")
	w.awaitState(ip, asleep, 0, 2)
	w.deploy("replicas: 2,")
	w.awaitBlocked("api", "ReplicasOverruled")
	time.Sleep(2 * time.Second) // It is idle by now.
	w.awaitState(ip, awake, 2, 0)

	w.patch(&appsv1.Deployment{}, "api", `{"spec": {"replicas": 0}}`)
	w.awaitState(ip, asleep, 0, 0)
	w.node.Wake(ip, time.Now())
	w.awaitState(ip, awake, 1, 0)
}

func lostState(w *world) {
	ip := w.sleeper()
	before := w.workload()
	must.Get(w.etcd.Delete(w.t.Context(), coordination.Prefix, clientv3.WithPrefix()))(w.t)
	w.awaitState(ip, asleep, 0, 3)
	if w.workload() != before {
		w.t.Error("the workload was changed")
	}

	w.stopScaler()
	w.node.Wake(ip, time.Now())
	w.startScaler(Config{})
	w.awaitState(ip, waking, 3, 0)

	// The node's heartbeat went with the rest, and has to come back by itself.
	w.endpoints("api", readyPod)
	w.awaitState(ip, asleep, 0, 3)
}

// Another leader is elected just as the last node agrees.
func deposedLeader(w *world) {
	deposed := make(chan struct{}, 1)
	w.answer.Store(new(func(netip.Addr) bool {
		w.answer.Store(nil)
		// The scaler may win the vacant key back first.
		for taken := false; !taken; {
			_, _ = w.etcd.Delete(w.t.Context(), election.Key)
			result, err := w.etcd.Txn(w.t.Context()).If(clientv3.Compare(clientv3.CreateRevision(election.Key), "=", 0)).Then(clientv3.OpPut(election.Key, "{}")).Commit()
			taken = err != nil || result.Succeeded
		}
		deposed <- struct{}{}
		return true
	}))
	w.deploy("replicas: 3,")
	ip := w.expose("api", "1", "")
	<-deposed
	time.Sleep(time.Second)
	if generation := w.workload().generation; generation != 1 || w.entry(ip).Phase == asleep {
		w.t.Fatalf("the deposed leader went on: the generation is %d, and the entry %+v", generation, w.entry(ip))
	}

	must.Get(w.etcd.Delete(w.t.Context(), election.Key))(w.t)
	w.awaitState(ip, asleep, 0, 3)
}

func wakingEverything(w *world) {
	ip := w.sleeper()
	w.startScaler(Config{KeepAwake: true})
	w.awaitState(ip, waking, 3, 0)

	w.endpoints("api", readyPod)
	w.startScaler(Config{})
	w.awaitState(ip, asleep, 0, 3)
	w.stopScaler()
	must.Do(w.t, WakeAll(w.t.Context(), w.rest, []string{w.namespace}, w.logger()))
	w.awaitState(ip, asleep, 3, 0)
}

func dryRun(w *world) {
	w.startScaler(Config{DryRun: true})
	w.deploy("replicas: 3,")
	ip := w.expose("api", "1", "")
	w.awaitEvent("api Normal WouldSleep")
	w.awaitState(ip, awake, 3, 0)
}

func noPod(w *world) {
	w.startScaler(Config{WakeTimeout: time.Second})
	ip := w.sleeper()
	w.node.Wake(ip, time.Now())
	w.awaitEvent("api Warning WakeTimedOut")
	w.awaitState(ip, asleep, 0, 3)
}

func claimsWouldBeDeleted(w *world) {
	database := func(whenScaled string) {
		w.apply(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {selector: {matchLabels: {a: b}},
  persistentVolumeClaimRetentionPolicy: {whenScaled: %s}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}},
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}`, whenScaled)
	}
	target := ref{w.namespace, kindStatefulSet, "db"}
	replicas := func() string {
		object := target.object()
		must.Do(w.t, w.api.Get(w.t.Context(), target.key(), object))
		return fmt.Sprint(summarize(object).replicas)
	}
	database("Delete")
	w.apply(`{apiVersion: v1, kind: Service, metadata: {name: db, annotations: {%s: statefulset/db, %s: "1"}}, spec: {ports: [{port: 80}]}}`, referenceAnnotation, idleAnnotation)
	w.awaitBlocked("db", "WouldDeleteVolumes")
	// Nor does a leader whose cache has yet to show the policy scale it down.
	_, _, err := rescale(w.t.Context(), newWriter(w.api, func(context.Context) error { return nil }), target, scaleDown)
	must.Do(w.t, err)
	w.await("1", replicas)
	database("Retain")
	w.await("0", replicas)
}

func release(w *world) {
	w.sleeper()
	w.stopScaler()
	must.Get(w.etcd.Put(w.t.Context(), election.Key, "{}"))(w.t)
	if err := Release(w.t.Context(), w.rest, w.etcd, election.Term{}, w.logger()); err == nil || w.workload().replicas != 0 {
		w.t.Errorf("a deposed leader left %d replicas, with the error %v", w.workload().replicas, err)
	}
	must.Get(w.etcd.Delete(w.t.Context(), election.Key))(w.t)

	background(w.t, func(ctx context.Context) {
		election.Run(ctx, w.etcd, "successor", w.logger(), func(ctx context.Context, term election.Term) {
			if err := Release(ctx, w.rest, w.etcd, term, w.logger()); err != nil {
				w.t.Error(err)
			}
			<-ctx.Done()
		})
	})
	w.await("3 replicas, 0 marked, 0 listed", func() string {
		list := must.Get(w.etcd.Get(w.t.Context(), coordination.Prefix+string(coordination.List), clientv3.WithPrefix()))(w.t)
		return fmt.Sprintf("%d replicas, %d marked, %d listed", w.workload().replicas, w.workload().previous, list.Count)
	})
}
