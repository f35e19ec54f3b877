//go:build e2e

package kube

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/must"
)

// The operator runs with these rights and no others.
const (
	watchedRules = `
- {apiGroups: [frp.byai.io], resources: [rdeagents], verbs: [get, list, watch]}
- {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, update, patch, delete]}
- {apiGroups: [apps], resources: [deployments/scale], verbs: [update]}
- {apiGroups: [""], resources: [configmaps, secrets, persistentvolumeclaims], verbs: [get, list, watch, create, update, delete]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch, create, update, delete]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
- {apiGroups: [""], resources: [events], verbs: [list]}`
	ownRules = `
- {apiGroups: [""], resources: [services], verbs: [get, list, watch, create, update, delete]}
- {apiGroups: [""], resources: [secrets], verbs: [list, watch]}`
)

// A world is one installation with one watched namespace, on a real API server. The
// test plays the rest of the control plane, and Kubernetes's controllers.
type world struct {
	*testing.T
	admin     *rest.Config
	api       client.Client
	namespace string
	config    *Config
	term      runtime.Term
	stop      func()

	mu       sync.Mutex
	requests []string // Method and path, except lists and watches.
	reports  map[string]*metav1.Condition
	admitted map[types.UID]string
	revoked  []string
	budget   int // How many more writes Leads allows. Negative means any number.
	refusals int // How many it has refused.

	order     workloads.Order // For every RDEAgent.
	reordered func(types.NamespacedName)
	observed  []workloads.Observation // Those of this term.
}

func newWorld(t *testing.T, admin *rest.Config, namespace string) *world {
	api, err := client.New(withoutRateLimit(admin), client.Options{})
	must.Do(t, err)
	w := &world{T: t, admin: admin, api: api, namespace: namespace, config: testConfig(), stop: func() {}, admitted: map[types.UID]string{}, budget: -1}
	own := namespace + "-system"
	for name, rules := range map[string]string{namespace: watchedRules, own: ownRules} {
		meta := metav1.ObjectMeta{Namespace: name, Name: "operator"}
		w.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
		w.create(&rbacv1.Role{ObjectMeta: meta, Rules: *parse[[]rbacv1.PolicyRule](t, rules)})
		w.create(&rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: namespace}}})
	}
	endpoints := metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: namespace}
	w.create(&rbacv1.Role{ObjectMeta: endpoints, Rules: *parse[[]rbacv1.PolicyRule](t, `[{apiGroups: [discovery.k8s.io], resources: [endpointslices], resourceNames: [kubernetes], verbs: [get]}]`)})
	w.create(&rbacv1.RoleBinding{ObjectMeta: endpoints, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: namespace}, Subjects: []rbacv1.Subject{{Kind: "User", Name: namespace}}})
	c := w.config
	c.Installation = kubestore.Installation{Namespace: own, Name: "warren", Watched: []string{namespace}}
	c.Installation.REST = rest.CopyConfig(admin)
	c.Installation.REST.Impersonate.UserName = namespace
	c.Installation.REST.Wrap(func(next http.RoundTripper) http.RoundTripper { return recorder{w, next} })
	c.networkInterval = time.Hour // Tests count its requests.
	c.AdmitToken = w.admit
	w.term = runtime.Term{CA: c.ca, Leads: w.leads, Report: w.report, Metrics: runtime.NewMetrics(nil), Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}
	t.Cleanup(func() { w.stop() })
	return w
}

// Workload implements runtime.Fleet.
func (w *world) Workload(name types.NamespacedName) (workload runtime.Workload, valid bool) {
	object := rdeAgent()
	if err := w.api.Get(context.Background(), name, object); err != nil || object.GetDeletionTimestamp() != nil {
		return workload, false
	}
	agent, err := kubestore.Decode(object)
	w.locked(func() { workload = runtime.Workload{Agent: agent, Order: w.order} })
	return workload, err == nil
}

// Watch implements runtime.Fleet. It announces only Orders, because the operator watches RDEAgents itself.
func (w *world) Watch(changed func(types.NamespacedName)) { w.locked(func() { w.reordered = changed }) }

// Observe implements runtime.Fleet.
func (w *world) Observe(_ types.UID, o workloads.Observation) {
	w.locked(func() { w.observed = append(w.observed, o) })
}

type recorder struct {
	w    *world
	next http.RoundTripper
}

func (r recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	_, rest, _ := strings.Cut(request.URL.Path, "/namespaces/")
	if request.Method != http.MethodGet || strings.Count(rest, "/") > 1 {
		r.w.locked(func() { r.w.requests = append(r.w.requests, request.Method+" "+rest) })
	}
	return r.next.RoundTrip(request)
}

func (w *world) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *world) leads(context.Context) (err error) {
	w.locked(func() {
		if w.budget == 0 {
			w.refusals++
			err = errors.New("deposed")
		} else {
			w.budget--
		}
	})
	return err
}

func (w *world) admit(_ context.Context, agent *crds.RDEAgent, token string) (err error) {
	w.locked(func() {
		if slices.Contains(w.revoked, token) {
			token, err = "", kubestore.ErrTokenRevoked
		}
		w.admitted[agent.UID] = token
	})
	return err
}

func (w *world) report(uid types.UID, kind string, condition *metav1.Condition) {
	w.locked(func() { w.reports[string(uid)+kind] = condition })
}

// start begins a new term, with what w.config says now.
func (w *world) start() {
	w.stop()
	w.locked(func() { w.requests, w.observed, w.reports, w.refusals = nil, nil, map[string]*metav1.Condition{}, 0 })
	ctx, cancel := context.WithCancel(context.Background())
	done, kube, term := make(chan error), must.Get(New(*w.config))(w.T), w.term
	term.Namespaces = w.config.Installation.Watched
	go func() { done <- runtime.Reconcile(ctx, kube, w, term) }()
	w.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			w.Errorf("Reconcile: %v", err)
		}
		if kube.operator != nil {
			w.Error("the operator's cache has outlasted its term")
		}
	})
}

// writes returns those of this term.
func (w *world) writes() (writes []string) {
	w.locked(func() {
		for _, request := range w.requests {
			if !strings.HasPrefix(request, "GET") {
				writes = append(writes, request)
			}
		}
	})
	return writes
}

// checkQuiet shows that a new term looks at the RDEAgent and writes nothing.
func (w *world) checkQuiet(agent *crds.RDEAgent) {
	w.Helper()
	w.start()
	w.awaitCondition(agent, crds.ConditionPodReady, "")
	w.awaitCondition(agent, crds.ConditionPortsExposed, "")
	equal(w.T, "a new term's writes", w.writes(), nil)
}

// await waits until got returns a text that contains want.
func (w *world) await(what, want string, got func() any) {
	w.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		text := fmt.Sprint(got())
		if strings.Contains(text, want) {
			return
		} else if time.Now().After(deadline) {
			w.Fatalf("%s: got %q, want %q", what, text, want)
		}
	}
}

// awaitCondition waits for a report on the RDEAgent's present generation that
// contains want, in the form "True Reason: Message" or "none".
func (w *world) awaitCondition(agent *crds.RDEAgent, kind, want string) {
	w.Helper()
	w.await(kind, "reported", func() (text any) {
		w.locked(func() {
			c, said := w.reports[string(agent.UID)+kind]
			got := "none"
			if c != nil {
				got = fmt.Sprintf("%s %s: %s", c.Status, c.Reason, c.Message)
				said = c.ObservedGeneration == agent.Generation || kind == crds.ConditionPortsExposed
			}
			text = got + ", not " + want
			if said && strings.Contains(got, want) {
				text = "reported"
			}
		})
		return text
	})
}

func (w *world) awaitPod(agent *crds.RDEAgent, want string) {
	w.Helper()
	w.awaitCondition(agent, crds.ConditionPodReady, want)
}

func (w *world) token(agent *crds.RDEAgent) (token string) {
	w.locked(func() { token = w.admitted[agent.UID] })
	return token
}

func (w *world) create(object client.Object) {
	w.Helper()
	must.Do(w.T, w.api.Create(w.Context(), object))
}

func (w *world) delete(object client.Object) {
	w.Helper()
	must.Do(w.T, w.api.Delete(w.Context(), object))
}

func (w *world) patch(object client.Object, patch string) {
	w.Helper()
	must.Do(w.T, w.api.Patch(w.Context(), object, client.RawPatch(types.MergePatchType, toJSON(w.T, patch))))
}

func (w *world) patchStatus(object client.Object, status string) {
	w.Helper()
	must.Do(w.T, w.api.Status().Patch(w.Context(), object, client.RawPatch(types.MergePatchType, toJSON(w.T, "status: "+status))))
}

// manifest creates an object from YAML, in the watched namespace unless it names one.
func (w *world) manifest(text string) *unstructured.Unstructured {
	w.Helper()
	object := parse[unstructured.Unstructured](w.T, text)
	if object.GetNamespace() == "" {
		object.SetNamespace(w.namespace)
	}
	w.create(object)
	return object
}

// get returns an object of the watched namespace, without a version if it is absent.
func get[T any, P interface {
	*T
	client.Object
}](w *world, name string) P {
	w.Helper()
	object := P(new(T))
	if err := w.api.Get(w.Context(), client.ObjectKey{Namespace: w.namespace, Name: name}, object); !apierrors.IsNotFound(err) {
		must.Do(w.T, err)
	}
	return object
}

func (w *world) deployment() *appsv1.Deployment { return get[appsv1.Deployment](w, "rdeagent-studio") }

func (w *world) object(agent *crds.RDEAgent) *unstructured.Unstructured {
	object := rdeAgent()
	object.SetNamespace(w.namespace)
	object.SetName(agent.Name)
	return object
}

func condition(kind string) string {
	return `{conditions: [{type: ` + kind + `, status: "True", reason: Test, message: "", lastTransitionTime: "2030-01-01T00:00:00Z"}]}`
}

// declare creates an RDEAgent as studio returns it, and gives it its first status.
func (w *world) declare(name, changes, status string) *crds.RDEAgent {
	w.Helper()
	agent := studio(w.T, changes)
	agent.Name, agent.Namespace = name, w.namespace
	object := w.object(agent)
	object.Object["spec"] = *parse[map[string]any](w.T, string(runtime.Encode(agent.Spec)))
	unstructured.RemoveNestedField(object.Object, "spec", "workloadContainer", "name")
	w.create(object)
	if status != "" {
		w.patchStatus(object, status)
	}
	agent.UID, agent.Generation = object.GetUID(), object.GetGeneration()
	return agent
}

func (w *world) studio(changes string) *crds.RDEAgent {
	w.Helper()
	return w.declare("studio", changes, condition(crds.ConditionPortsAssigned))
}

func (w *world) edit(agent *crds.RDEAgent, spec string) {
	w.Helper()
	object := w.object(agent)
	w.patch(object, "spec: "+spec)
	agent.Generation = object.GetGeneration()
}

// runPod does what Kubernetes would with the Deployment, up to a ready pod.
func (w *world) runPod(agent *crds.RDEAgent) *corev1.Pod {
	w.Helper()
	w.await("the Deployment", "true", func() any { return w.deployment().Annotations[storedAnnotation] != "" })
	pod := w.startPod()
	w.awaitPod(agent, "True")
	w.await("the pod's files", "true", func() any { return get[corev1.Pod](w, pod.Name).Annotations[filesAnnotation] != "" })
	return pod
}

func (w *world) startPod() *corev1.Pod {
	w.Helper()
	template := w.deployment().Spec.Template
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.GenerateName, pod.Spec.NodeName = w.namespace, "studio-", "node1"
	w.create(pod)
	w.patchStatus(pod, `{phase: Running, conditions: [{type: Ready, status: "True"}]}`)
	return pod
}

// endPod does the kubelet's part in a pod's deletion too.
func (w *world) endPod(pod *corev1.Pod) {
	w.Helper()
	must.Do(w.T, w.api.Delete(w.Context(), pod, client.GracePeriodSeconds(0)))
}
