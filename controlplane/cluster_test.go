//go:build e2e

package controlplane

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	clientv3 "go.etcd.io/etcd/client/v3"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/controlplane/runtime/kube"
	"github.com/warren-rde/warren/controlplane/store"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/clientconfig"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/usertoken"
	"github.com/warren-rde/warren/test/etcdtest"
	"github.com/warren-rde/warren/test/kubetest"
	"github.com/warren-rde/warren/test/must"
)

// A site is a real API server, without nodes, on which replicas are started.
type site struct {
	t       *testing.T
	rest    *rest.Config
	clients kubernetes.Interface
	agents  dynamic.NamespaceableResourceInterface
}

// TestKubernetes runs its subtests in turn, on one API server.
func TestKubernetes(t *testing.T) {
	config := kubetest.Start(t)
	for _, name := range []string{"warren", "other"} {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
		must.Get(kubernetes.NewForConfigOrDie(config).CoreV1().Namespaces().Create(t.Context(), namespace, metav1.CreateOptions{}))(t)
	}
	run := func(name string, test func(*testing.T, *site)) {
		t.Run(name, func(t *testing.T) { test(t, newSite(t, config)) })
	}
	run("outlasts etcd", testOutlastsEtcd)
	run("problems stay with their RDEAgent", testProblemsStayWithTheirRDEAgent)
	run("tokens follow the Secret", testTokensFollowTheSecret)
	run("API", testAPIOnKubernetes)
	run("templates follow their objects", testTemplatesFollowTheirObjects)
	run("leader copes with what it cannot see", testLeaderCopesWithWhatItCannotSee)
	run("losing the revocations ends all user tokens", testLostRevocations)
	run("replica stops when its keys go", testReplicaStopsWhenItsKeysGo)
	run("annotated Services are listed in pages", testAnnotatedServicesAreListedInPages)
}

// newSite removes what the test and its replicas have made, once those have stopped.
func newSite(t *testing.T, config *rest.Config) *site {
	objects := dynamic.NewForConfigOrDie(config)
	warren := kubestore.Kind.GroupVersion()
	t.Cleanup(func() {
		for _, resource := range []schema.GroupVersionResource{
			warren.WithResource("rdeagents"), warren.WithResource("corerecords"), appsv1.SchemeGroupVersion.WithResource("deployments"),
			corev1.SchemeGroupVersion.WithResource("secrets"), corev1.SchemeGroupVersion.WithResource("configmaps"), corev1.SchemeGroupVersion.WithResource("events"),
			networkingv1.SchemeGroupVersion.WithResource("networkpolicies"), rbacv1.SchemeGroupVersion.WithResource("rolebindings"),
		} {
			for _, namespace := range []string{"default", "warren", "other"} {
				must.Do(t, objects.Resource(resource).Namespace(namespace).DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
			}
		}
	})
	return &site{t: t, rest: config, clients: kubernetes.NewForConfigOrDie(config), agents: objects.Resource(warren.WithResource("rdeagents"))}
}

func (s *site) config(etcd *clientv3.Client, changes ...func(*kubestore.Installation)) Config {
	config := testConfig(s.t, etcd)
	in := kubestore.Installation{REST: rest.CopyConfig(s.rest), Namespace: "warren", Name: "edge"}
	for _, change := range changes {
		change(&in)
	}
	cluster, err := NewCluster(ClusterConfig{Installation: in, Flags: kube.Flags{AgentImage: "warren:test"}}, config.Logger)
	must.Do(s.t, err)
	config.Cluster, config.ReservedPorts = cluster, []string{"15443"}
	return config
}

// create does what kubectl would.
func (s *site) create(agent *crds.RDEAgent) {
	s.t.Helper()
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(agent)
	must.Do(s.t, err)
	_, err = s.agents.Namespace(agent.Namespace).Create(s.t.Context(), &unstructured.Unstructured{Object: object}, metav1.CreateOptions{})
	must.Do(s.t, err)
}

func (s *site) await(namespace, name string, phase crds.Phase) (agent *crds.RDEAgent) {
	s.t.Helper()
	must.Await(s.t, name+" is "+string(phase), func() bool {
		object, err := s.agents.Namespace(namespace).Get(s.t.Context(), name, metav1.GetOptions{})
		must.Do(s.t, err)
		agent, _ = kubestore.Decode(object)
		return agent.Status.Phase == phase && agent.Status.ObservedGeneration == agent.Generation
	})
	return agent
}

func (s *site) awaitEvent(namespace, name, reason, mention string) {
	s.t.Helper()
	must.Await(s.t, name+" has the Event "+reason, func() bool {
		events, err := s.clients.CoreV1().Events(namespace).List(s.t.Context(), metav1.ListOptions{})
		must.Do(s.t, err)
		return slices.ContainsFunc(events.Items, func(e corev1.Event) bool {
			return e.InvolvedObject.Name == name && e.Reason == reason && strings.Contains(e.Message, mention)
		})
	})
}

func (s *site) secret(namespace, name string) map[string][]byte {
	secret, err := s.clients.CoreV1().Secrets(namespace).Get(s.t.Context(), name, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return secret.Data
}

// admits reports whether a token fits studio.
func admits(token []byte) func(proxyconfig.Change) bool {
	hash := sha256.Sum256(token)
	return func(c proxyconfig.Change) bool {
		return c.Clusters[studio] != nil &&
			slices.ContainsFunc(c.Clusters[studio].Workload.GetTokenHashes(), func(h []byte) bool { return bytes.Equal(h, hash[:]) })
	}
}

func (g *gateway) createToken(r *replica, name string) []byte {
	g.t.Helper()
	status, answer := g.call(r, http.MethodPost, name+"/createToken", struct{}{})
	var token restapi.Token
	if err := json.Unmarshal(answer, &token); err != nil || status != http.StatusOK {
		g.t.Fatalf("createToken: %d %s", status, answer)
	}
	return []byte(token.Token)
}

func testOutlastsEtcd(t *testing.T, s *site) {
	r := start(t, s.config(etcdtest.New(t)))
	g := newGateway(r, "edge")
	g.follow(r)
	made := g.apply(r, "studio")
	token := g.createToken(r, "studio")
	g.report(r, session("one", made))
	before, admin := s.await("default", "studio", crds.PhaseReady), s.secret("warren", "edge-admin")
	port := before.Status.Services[0].Port
	if want := fmt.Sprintf("ssh=localhost:%d web=http://web.user-alice-studio.localhost:8080", port); before.Status.Addresses != want {
		t.Errorf("addresses are %q, want %q", before.Status.Addresses, want)
	}
	s.awaitEvent("default", "studio", "Serving", "")
	must.Do(t, r.stop())

	// Another range would give another port, were the first forgotten.
	config := s.config(etcdtest.New(t))
	config.TCPPorts = "4000-4999"
	r = start(t, config)
	g = newGateway(r, "edge")
	g.follow(r)
	g.await("the port is routed", routesPort(port))
	g.await("the token fits", admits(token))
	if after := s.await("default", "studio", crds.PhaseOffline); after.Status.Services[0].Port != port {
		t.Errorf("the port moved from %d to %d", port, after.Status.Services[0].Port)
	}
	client, err := clientconfig.Parse(s.secret("warren", "edge-admin")["config"])
	if err != nil || client.Token == "" || !bytes.Equal(client.Marshal(), admin["config"]) {
		t.Errorf("the administrator's configuration has changed (%v)", err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(admin["ca.pem"])
	g.await("the Service's name has a certificate", func(c proxyconfig.Change) bool {
		secret := c.Secrets[c.Listeners["https"].ExtraCertificate]
		if secret == nil {
			return false
		}
		_, err := secret.Certificate.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "edge.warren.svc"})
		return err == nil
	})

	if status, answer := g.call(r, http.MethodDelete, "studio", nil); status != http.StatusOK {
		t.Fatalf("DELETE: %d %s", status, answer)
	}
	must.Await(t, "the record of its tokens is gone", func() bool { return s.secret("warren", "edge-tokens-"+string(made.UID)) == nil })
}

func testProblemsStayWithTheirRDEAgent(t *testing.T, s *site) {
	etcd := etcdtest.New(t)
	r, standby := start(t, s.config(etcd)), start(t, s.config(etcd))
	g := newGateway(standby, "edge")
	g.follow(standby)

	withPort := func(name string, port int32) *crds.RDEAgent {
		agent := manifest(name)
		agent.Spec.Services[0].ExternalPort = port
		return agent
	}
	s.create(withPort("studio", 2222))
	s.await("default", "studio", crds.PhasePending)
	twin, invalid := manifest("studio"), manifest("invalid")
	twin.Namespace = "other"
	// A schema cannot limit the size of the whole.
	invalid.Spec.WorkloadContainer = &corev1.Container{Image: "studio:1", Args: []string{strings.Repeat("x", 513<<10)}}
	for _, agent := range []*crds.RDEAgent{twin, invalid, withPort("late", 2222), withPort("mesh", 15443), withPort("fine", 2223)} {
		s.create(agent)
	}
	s.awaitEvent("other", "studio", "IdentityTaken", "default/studio")
	s.awaitEvent("default", "invalid", "InvalidSpec", "512 KiB")
	s.awaitEvent("default", "late", "PortTaken", "default/studio")
	s.awaitEvent("default", "mesh", "PortTaken", "reserved")
	g.await("the others are routed", routesPort(2223))

	// The next leader hands on what the deleted one had.
	if !r.leads() {
		r, standby = standby, r
	}
	must.Do(t, r.stop())
	must.Do(t, s.agents.Namespace("default").Delete(t.Context(), "studio", metav1.DeleteOptions{}))
	if twin = s.await("other", "studio", crds.PhasePending); meta.FindStatusCondition(twin.Status.Conditions, crds.ConditionConflict) != nil {
		t.Errorf("the conflict remains: %v", twin.Status.Conditions)
	}
	must.Await(t, "late has the port", func() bool { return s.await("default", "late", crds.PhasePending).Status.Services[0].Port == 2222 })
	if !standby.leads() {
		t.Error("the other replica does not lead")
	}
}

func testTokensFollowTheSecret(t *testing.T, s *site) {
	r := start(t, s.config(etcdtest.New(t)))
	g := newGateway(r, "edge")
	g.follow(r)

	agent := manifest("studio")
	agent.Spec.WorkloadContainer = &corev1.Container{Image: "studio:1"}
	s.create(agent)
	var first, second []byte
	must.Await(t, "a token is generated", func() bool { first = s.secret("default", "rdeagent-studio")["token"]; return first != nil })
	g.await("it fits", admits(first))

	if status, answer := g.call(r, http.MethodPost, "studio/revokeTokens", struct{}{}); status != http.StatusNoContent {
		t.Fatalf("revokeTokens: %d %s", status, answer)
	}
	must.Await(t, "it is replaced", func() bool {
		second = s.secret("default", "rdeagent-studio")["token"]
		return !bytes.Equal(first, second)
	})
	g.await("only the new one fits", func(c proxyconfig.Change) bool { return admits(second)(c) && !admits(first)(c) })
}

func testAPIOnKubernetes(t *testing.T, s *site) {
	r := start(t, s.config(etcdtest.New(t)))
	g := newGateway(r, "edge")
	created := g.apply(r, "studio")
	if len(created.Status.Services) != 2 {
		t.Errorf("the answer to a PUT has the status %+v", created.Status)
	}

	// A new status changes the object, and must not change the ETag.
	g.report(r, session("one", created))
	s.await("default", "studio", crds.PhaseReady)
	etag := func(method string, body any) string {
		_, answer := g.call(r, method, "studio", body)
		var resource restapi.RDEAgent
		must.Do(t, json.Unmarshal(answer, &resource))
		return resource.ETag
	}
	read, changed := etag(http.MethodGet, nil), manifest("studio")
	changed.Spec.Suspended = true
	if same, other := etag(http.MethodPut, restapi.FromObject(manifest("studio"))), etag(http.MethodPut, restapi.FromObject(changed)); read == "" || same != read || other == read || other == "" {
		t.Errorf("ETags: %s when read, %s after the same spec, %s after another", read, same, other)
	}
	s.await("default", "studio", crds.PhaseSuspended)

	if status, answer := g.call(r, http.MethodPost, "studio/restart", struct{}{}); status != http.StatusConflict || !bytes.Contains(answer, []byte("workloadContainer")) {
		t.Errorf("restart without a pod: %d %s", status, answer)
	}
	homeless := manifest("studio")
	homeless.Namespace = "absent"
	err := r.config.Cluster.store.CheckRDEAgent(t.Context(), homeless, nil)
	if refusal, ok := errors.AsType[*store.Refusal](err); !ok || !strings.Contains(refusal.Message, `"absent" not found`) {
		t.Errorf("a dry run in a namespace that does not exist: %v", err)
	}
}

func testTemplatesFollowTheirObjects(t *testing.T, s *site) {
	r := start(t, s.config(etcdtest.New(t)))
	ctx, objects := t.Context(), dynamic.NewForConfigOrDie(s.rest).Resource(kubestore.WorkspaceTemplates).Namespace("default")
	// awaitCopy waits for a text in the stored template, or with "" for there to be none.
	awaitCopy := func(text string) {
		t.Helper()
		must.Await(t, "the template has "+text, func() bool {
			stored := must.Get(store.Load(ctx, r.store.Records(), "resources/templates/default/-/default/plain"))(t)
			return strings.Contains(string(stored.Value), text) && (text != "" || stored.ETag == "")
		})
	}
	patch := func(spec string, accepted bool) {
		t.Helper()
		patched := must.Get(objects.Patch(ctx, "plain", types.MergePatchType, []byte(`{"spec": `+spec+`}`), metav1.PatchOptions{}))(t)
		must.Await(t, "the status describes "+spec, func() bool {
			status, _, _ := unstructured.NestedMap(must.Get(objects.Get(ctx, "plain", metav1.GetOptions{}))(t).Object, "status")
			return status["observedGeneration"] == patched.GetGeneration() && status["accepted"] == accepted
		})
	}

	object := new(unstructured.Unstructured)
	must.Do(t, object.UnmarshalJSON([]byte(`{"apiVersion": "frp.byai.io/v1beta1", "kind": "WorkspaceTemplate", "metadata": {"name": "plain"},
		"spec": {"description": "first", "workload": {"services": [{"name": "web", "port": 80, "protocol": "HTTP"}]}}}`)))
	must.Get(objects.Create(ctx, object, metav1.CreateOptions{}))(t)
	awaitCopy("first")
	patch(`{"description": "second"}`, true)
	awaitCopy("second")
	patch(`{"description": "third", "workload": {"ttl": "${{ undeclared }}"}}`, false)
	awaitCopy("second")
	must.Do(t, objects.Delete(ctx, "plain", metav1.DeleteOptions{}))
	awaitCopy("")
	if failures := testutil.ToFloat64(r.metrics.failures); failures != 0 {
		t.Errorf("the leader failed %v times", failures)
	}
}

// grant lets the user "replica" do anything in a namespace, until revoke is called.
func (s *site) grant(namespace string) (revoke func()) {
	bindings := s.clients.RbacV1().RoleBindings(namespace)
	_, err := bindings.Create(s.t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "replica"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: "replica"}},
	}, metav1.CreateOptions{})
	must.Do(s.t, err)
	must.Await(s.t, "the grant holds", func() bool {
		review, err := s.clients.AuthorizationV1().SubjectAccessReviews().Create(s.t.Context(), &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: "replica", ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: "get", Resource: "secrets"}},
		}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed
	})
	return func() { must.Do(s.t, bindings.Delete(s.t.Context(), "replica", metav1.DeleteOptions{})) }
}

func testLeaderCopesWithWhatItCannotSee(t *testing.T, s *site) {
	etcd := etcdtest.New(t)
	s.grant("warren")
	revoke := s.grant("default")
	watch := func(in *kubestore.Installation) { in.Watched = []string{"default", "deleted"} }
	restricted := start(t, s.config(etcd, watch, func(in *kubestore.Installation) { in.REST.Impersonate.UserName = "replica" }))
	agent := manifest("studio")
	agent.Spec.WorkloadContainer = &corev1.Container{Image: "studio:1"}
	s.create(agent)
	must.Await(t, "a namespace without a Role holds up no other", func() bool { return s.secret("default", "rdeagent-studio") != nil })

	other := start(t, s.config(etcd, watch))
	revoke()
	must.Await(t, "a blind leader makes way", func() bool { return other.leads() && !restricted.leads() })
}

func testReplicaStopsWhenItsKeysGo(t *testing.T, s *site) {
	r := start(t, s.config(etcdtest.New(t)))
	must.Do(t, s.clients.CoreV1().Secrets("warren").Delete(t.Context(), "edge-keys", metav1.DeleteOptions{}))
	must.Await(t, "the replica stops", func() bool { return !r.Ready() })
	if err := r.stop(); !errors.Is(err, store.ErrIncompatible) || !strings.Contains(err.Error(), "edge-keys") {
		t.Errorf("got %v, want an error that names the Secret", err)
	}
}

func testLostRevocations(t *testing.T, s *site) {
	r := start(t, s.config(etcdtest.New(t)))
	g := newGateway(r, "g")
	g.follow(r)
	authority := must.Get(identity.Load(t.Context(), r.config.Cluster.store))(t)
	issue := func() string {
		token, _, err := authority.IssueUserToken(t.Context(), "alice", false, time.Hour)
		must.Do(t, err)
		return token
	}
	expect := func(token string, want error) {
		t.Helper()
		if _, err := authority.VerifyUserToken(t.Context(), token); !errors.Is(err, want) {
			t.Fatalf("the control plane says %v, want %v", err, want)
		}
		g.await("the gateway to agree", func(c proxyconfig.Change) bool {
			secret := c.Secrets[proxyconfig.UserTokensSecret]
			_, err := usertoken.NewVerifier(cmp.Or(secret, new(proxyconfig.Secret)).UserTokens).Verify(token)
			return errors.Is(err, want)
		})
	}
	revoked, other := issue(), issue()
	must.Get(authority.RevokeToken(t.Context(), revoked))(t)
	expect(revoked, usertoken.ErrRevoked)
	expect(other, nil)

	must.Do(t, s.clients.CoreV1().Secrets("warren").Delete(t.Context(), "edge-revocations", metav1.DeleteOptions{}))
	expect(other, usertoken.ErrRevoked)
	expect(revoked, usertoken.ErrRevoked)
	expect(issue(), nil)
}
