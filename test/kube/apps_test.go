//go:build e2e && linux

package kube

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/warren-rde/warren/test/must"
)

// scaleDownTime is that of every app.
const scaleDownTime = 4 * time.Second

// cpuRequest keeps a pod from starving on a busy node, where one without a request
// can take minutes to start.
const cpuRequest = "resources: {requests: {cpu: 30m}}"

// An appNamespace holds ordinary Services, and clients on two nodes.
type appNamespace struct {
	*cluster
	namespace string
	nodes     []corev1.Node
}

// The clients: a pod on each node, and one on the second node's own network.
const client1, client2, hostClient = "client-1", "client-2", "client-host"

func (c *cluster) newAppNamespace(t *testing.T) *appNamespace {
	s := &appNamespace{cluster: c, namespace: c.namespace(t, "shop", "privileged")}
	s.nodes = must.Get(c.core().Nodes().List(t.Context(), metav1.ListOptions{}))(t).Items
	for name, node := range map[string]int{client1: 0, client2: 1, hostClient: 1} {
		c.apply(t, s.namespace, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {role: client}}, spec: {
  nodeName: %s, hostNetwork: %v, containers: [{name: peer, image: %q, args: [wait], %s}]}}`, name, s.nodes[node].Name, name == hostClient, image("peer:1"), cpuRequest))
	}
	c.readyPods(t, s.namespace, "role=client", 3)
	return s
}

// An app is a workload on the first node, and a Service of the same name.
type app struct {
	*appNamespace
	name, kind string
	replicas   int
	// slow pods have no readiness probe, and listen only after a while.
	slow        bool
	serviceType corev1.ServiceType
	service     *corev1.Service
}

// deploy returns once the app's pods are ready. It is not annotated yet.
func (s *appNamespace) deploy(t *testing.T, a app) *app {
	t.Helper()
	a.appNamespace = s
	container, extra := `args: [serve], readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1, timeoutSeconds: 10}`, ""
	if a.slow {
		container = `args: [serve, -delay, 3s]`
	}
	if a.kind == "StatefulSet" {
		extra = "serviceName: " + a.name + ","
	}
	s.apply(t, s.namespace, fmt.Sprintf(`
apiVersion: apps/v1
kind: %[2]s
metadata: {name: %[1]s}
spec: {%[3]s replicas: %[4]d, selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, spec: {
  nodeName: %[5]s, terminationGracePeriodSeconds: 5, containers: [{name: peer, image: %[6]q, %[7]s, %[9]s}]}}}
---
apiVersion: v1
kind: Service
metadata: {name: %[1]s}
spec: {type: %[8]q, selector: {app: %[1]s}, ports: [{name: web, port: 80, targetPort: 8080}, {name: query, port: 53, targetPort: 8080, protocol: UDP},
  {name: nowhere, port: 81, targetPort: absent}]}
`, a.name, a.kind, extra, a.replicas, s.nodes[0].Name, image("peer:1"), container, a.serviceType, cpuRequest))
	s.readyPods(t, s.namespace, "app="+a.name, a.replicas)
	a.service = a.readService(t)
	return &a
}

func (a *app) readService(t *testing.T) *corev1.Service {
	return must.Get(a.core().Services(a.namespace).Get(t.Context(), a.name, metav1.GetOptions{}))(t)
}

func (a *app) annotate(t *testing.T, more ...string) {
	t.Helper()
	a.kubectl(t, append([]string{"annotate", "-n", a.namespace, "service", a.name, "scale-to-zero/reference=" + strings.ToLower(a.kind) + "/" + a.name,
		fmt.Sprint("scale-to-zero/scale-down-time=", scaleDownTime.Seconds())}, more...)...)
}

// refusedCallArgs returns the arguments for calls that the client's own node refuses, as no
// pod has that port. So no other node sees them.
func (a *app) refusedCallArgs() []string { return []string{"-refused", a.address("81")} }

func (a *app) address(port string) string { return net.JoinHostPort(a.service.Spec.ClusterIP, port) }

// scale returns the workload's count, and its generation, which counts changes to that.
func (a *app) scale(t *testing.T) (replicas, generation int64) {
	resource := schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: strings.ToLower(a.kind) + "s"}
	object := must.Get(a.dynamic.Resource(resource).Namespace(a.namespace).Get(t.Context(), a.name, metav1.GetOptions{}))(t)
	replicas, _, err := unstructured.NestedInt64(object.Object, "spec", "replicas")
	must.Do(t, err)
	return replicas, object.GetGeneration()
}

func (a *app) awaitReplicas(t *testing.T, want int64) (generation int64) {
	t.Helper()
	eventually(t, a.name+" to be scaled", func() error {
		var replicas int64
		replicas, generation = a.scale(t)
		return equal("its count", replicas, want)
	})
	return generation
}

// awaitAsleep returns while the old pods may still be answering.
func (a *app) awaitAsleep(t *testing.T) (generation int64) {
	t.Helper()
	return a.awaitReplicas(t, 0)
}

// awaitBlocked waits for the reason why it does not sleep, and returns the message.
func (a *app) awaitBlocked(t *testing.T, reason string) (message string) {
	t.Helper()
	eventually(t, a.name+" to be blocked", func() error {
		c := meta.FindStatusCondition(a.readService(t).Status.Conditions, "SleepBlocked")
		if c == nil {
			c = new(metav1.Condition)
		}
		message = c.Message
		return equal("the reason", c.Reason, reason)
	})
	return message
}

// call runs "peer call" in a client, and returns the names of the pods that answered.
func (s *appNamespace) call(t *testing.T, client string, args ...string) []string {
	t.Helper()
	return strings.Fields(s.kubectl(t, append([]string{"exec", "-n", s.namespace, client, "--", "/peer", "call"}, args...)...))
}

// expectWake waits for the app to sleep, and checks that calls then wake it with one
// scale-up to its old count, and are answered by new pods.
func (a *app) expectWake(t *testing.T, want int, calls func() []string) {
	t.Helper()
	asleep := a.awaitAsleep(t)
	var old []string
	eventually(t, "the old pods to be told to end", func() error {
		old = nil
		for _, pod := range a.pods(t, a.namespace, "app="+a.name) {
			old = append(old, pod.Name)
			if pod.DeletionTimestamp == nil {
				return fmt.Errorf("%s has not been", pod.Name)
			}
		}
		return nil
	})
	answers := calls()
	must.Do(t, equal("the number of answers", len(answers), want))
	if a.kind == "Deployment" && slices.ContainsFunc(answers, func(pod string) bool { return slices.Contains(old, pod) }) {
		t.Errorf("one of the pods %q answered as it was ending", old)
	}
	// A slow machine may have let it fall asleep again by now.
	replicas, generation := a.scale(t)
	if awake, again := replicas == int64(a.replicas) && generation == asleep+1, replicas == 0 && generation == asleep+2; !awake && !again {
		t.Errorf("it has %d replicas after %d changes, want %d after one", replicas, generation-asleep, a.replicas)
	}
}

// expectWakeByCall is wakes for one call.
func (a *app) expectWakeByCall(t *testing.T, client string, args ...string) {
	t.Helper()
	a.expectWake(t, 1, func() []string { return a.call(t, client, args...) })
}

// staysAwake annotates the app once a client has begun to call it, and checks that
// it is not scaled while that goes on, for about four idle times.
func (a *app) staysAwake(t *testing.T, client string, call []string, annotations ...string) {
	t.Helper()
	const gap = time.Second // A node sends about one refusal in that time.
	_, before := a.scale(t)
	args := []string{"exec", "-n", a.namespace, client, "--", "/peer", "call", "-n", fmt.Sprint(int(4 * scaleDownTime / gap)), "-gap", gap.String()}
	calls := must.Get(a.rig.Start(a.command("kubectl", append(args, call...)...)))(t)
	eventually(t, "a first answer", func() error { return errors.Join(calls.Alive(), mentions(calls.Log(), "\n")) })
	a.annotate(t, annotations...)
	must.Do(t, equal("the client's exit code", must.Get(calls.Wait())(t), 0))
	_, after := a.scale(t)
	must.Do(t, equal("its generation", after, before))
}
