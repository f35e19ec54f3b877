//go:build e2e

package services

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/internal/coordination"
	"github.com/warren-rde/warren/test/etcdtest"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// A world is a namespace on a real API server, a real etcd, and a node. The test
// plays the node's kernel and Kubernetes' controllers.
type world struct {
	t         *testing.T
	rest      *rest.Config
	api       client.Client
	namespace string
	etcd      *clientv3.Client

	node *coordination.Member
	// answer, if set, is called before the node agrees to an announcement, which it does only on true.
	answer   atomic.Pointer[func(netip.Addr) bool]
	stopNode func()

	scaler     *Scaler
	stopScaler func()
}

// background returns a function that ends run and waits for it.
func background(t *testing.T, run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func newWorld(t *testing.T, config *rest.Config) *world {
	w := &world{t: t, rest: config, api: must.Get(client.New(config, client.Options{}))(t), etcd: etcdtest.New(t)}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "shop-"}}
	must.Do(t, w.api.Create(t.Context(), namespace))
	w.namespace = namespace.Name
	w.startNode()
	w.startScaler(Config{})
	return w
}

func (w *world) logger() *slog.Logger { return slog.New(slog.NewTextHandler(w.t.Output(), nil)) }

func (w *world) startNode() {
	w.node = coordination.NewMember(coordination.MemberConfig{
		Client: w.etcd, Node: "node1", Pushed: func(coordination.Kind, int) {}, Connected: func(error) {}, Logger: w.logger(),
		Deliver: func(_ context.Context, batch coordination.Batch, agree func()) {
			for _, change := range batch.Changes {
				if answer := w.answer.Load(); answer != nil && change.Service != nil && change.Service.Phase == announced && !(*answer)(change.IP) {
					return
				}
			}
			agree()
		},
	})
	w.stopNode = background(w.t, w.node.Run)
}

// startScaler replaces the one that runs.
func (w *world) startScaler(config Config) {
	if w.stopScaler != nil {
		w.stopScaler()
	}
	config.REST, config.Etcd, config.Name, config.Logger, config.Registerer = w.rest, w.etcd, "leader", w.logger(), prometheus.NewRegistry()
	if config.WakeTimeout == 0 {
		config.WakeTimeout = time.Hour
	}
	w.scaler = must.Get(New(config))(w.t)
	w.stopScaler = background(w.t, func(ctx context.Context) { w.scaler.run(ctx, []string{w.namespace}) })
}

func (w *world) apply(format string, args ...any) {
	w.t.Helper()
	object := new(unstructured.Unstructured)
	must.Do(w.t, yaml.Unmarshal(fmt.Appendf(nil, format, args...), object))
	object.SetNamespace(w.namespace)
	must.Do(w.t, w.api.Apply(w.t.Context(), client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("gitops"), client.ForceOwnership))
}

// deploy applies the Deployment "api". Without a count, it leaves that to others.
func (w *world) deploy(replicas string) {
	w.t.Helper()
	w.apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: api}, spec: {%s selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}}`, replicas)
}

// expose applies a Service for it, and returns its address.
func (w *world) expose(name, idle, spec string) netip.Addr {
	w.t.Helper()
	w.apply(`{apiVersion: v1, kind: Service, metadata: {name: %s, annotations: {%s: deployment/api, %s: %q}}, spec: {%s ports: [{port: 80}]}}`,
		name, referenceAnnotation, idleAnnotation, idle, spec)
	return frontends(w.service(name)).IP
}

func (w *world) endpoints(service, endpoints string) {
	w.t.Helper()
	w.apply(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: %s, labels: {kubernetes.io/service-name: %[1]s}},
  addressType: IPv4, ports: [{port: 8080}], endpoints: [%s]}`, service, endpoints)
}

func (w *world) patch(object client.Object, name, patch string) {
	w.t.Helper()
	object.SetNamespace(w.namespace)
	object.SetName(name)
	must.Do(w.t, w.api.Patch(w.t.Context(), object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func (w *world) service(name string) *corev1.Service {
	service := new(corev1.Service)
	must.Do(w.t, w.api.Get(w.t.Context(), client.ObjectKey{Namespace: w.namespace, Name: name}, service))
	return service
}

func (w *world) workload() workload {
	r := ref{w.namespace, kindDeployment, "api"}
	object := r.object()
	must.Do(w.t, w.api.Get(w.t.Context(), r.key(), object))
	return summarize(object)
}

// unlisted is the phase that entry gives a Service that is not in the list.
const unlisted sleep.Phase = "unlisted"

// entry returns a Service's entry in the list.
func (w *world) entry(ip netip.Addr) coordination.Service {
	for _, kv := range must.Get(w.etcd.Get(w.t.Context(), coordination.List.Key(ip)))(w.t).Kvs {
		change, _ := coordination.Decode(kv)
		return *change.Service
	}
	return coordination.Service{Phase: unlisted}
}

func (w *world) await(want string, got func() string) {
	w.t.Helper()
	must.Do(w.t, rig.Poll(rig.Timeout, func() error {
		if text := got(); !strings.Contains(text, want) {
			return errors.New("waiting for " + want + ", and have " + text)
		}
		return nil
	}))
}

// awaitState waits for a phase, the workload's count, and the count in its mark.
func (w *world) awaitState(ip netip.Addr, phase sleep.Phase, replicas, previous int) {
	w.t.Helper()
	w.await(fmt.Sprintf("%q %d %d.", phase, replicas, previous), func() string {
		workload := w.workload()
		return fmt.Sprintf("%q %d %d.", w.entry(ip).Phase, workload.replicas, workload.previous)
	})
}

// awaitBlocked waits for a condition's "reason: message", or with "none" for there to be none.
func (w *world) awaitBlocked(name, want string) {
	w.t.Helper()
	w.await(want, func() string {
		if c := meta.FindStatusCondition(w.service(name).Status.Conditions, "SleepBlocked"); c != nil {
			return c.Reason + ": " + c.Message
		}
		return "none"
	})
}

// awaitEvent waits for a "service type reason: message".
func (w *world) awaitEvent(want string) {
	w.t.Helper()
	w.await(want, func() (text string) {
		var events corev1.EventList
		must.Do(w.t, w.api.List(w.t.Context(), &events, client.InNamespace(w.namespace)))
		for _, e := range events.Items {
			text += fmt.Sprintf("%s %s %s: %s\n", e.InvolvedObject.Name, e.Type, e.Reason, e.Message)
		}
		return text
	})
}

// sleeper returns the address of the Service "api", asleep from three replicas.
func (w *world) sleeper() netip.Addr {
	w.t.Helper()
	w.deploy("replicas: 3,")
	ip := w.expose("api", "1", "")
	w.awaitState(ip, asleep, 0, 3)
	return ip
}
