//go:build e2e

package deploy

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

const (
	standalone    = "k8s/etcd-coordination.yaml"
	daemonAccount = "system:serviceaccount:scale-to-zero:scale-to-zero-controller"
)

// shop has objects with annotations and labels, and objects with none.
const shop = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop, labels: {team: a}, annotations: {note: a}}
spec:
  replicas: 3
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: main, image: "example/shop:1"}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: main, image: "example/db:1"}]}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec: {type: LoadBalancer, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: db, namespace: shop}
spec: {ports: [{port: 5432}]}
`

func TestStandalone(t *testing.T) {
	t.Parallel()
	s := startServer(t, "")
	s.run(t, "", "kubectl", "apply", "--warnings-as-errors", "--filename", "deploy/"+standalone)
	s.run(t, "", "kubectl", "diff", "--filename", "deploy/"+standalone)
	s.restrictedNamespace(t, "shop")
	s.run(t, shop, "kubectl", "create", "--filename", "-")

	// This comes first, so that the policies are known to be in force for the rest.
	t.Run("limits", s.testDaemonLimits)
	t.Run("certificate", func(t *testing.T) {
		in := kubestore.Installation{REST: s.as(daemonAccount), Namespace: "scale-to-zero", Name: "scale-to-zero"}
		secrets := must.Get(controlplane.NewSecrets(in, slog.New(slog.DiscardHandler)))(t)
		for range 2 { // The first daemon makes it, and the second reads it.
			config, err := secrets.StandaloneEtcdTLS(t.Context(), "etcd-coordination")
			if err != nil {
				t.Fatal(err)
			}
			if err := config.Certificates[0].Leaf.VerifyHostname("etcd-coordination-2.etcd-coordination.scale-to-zero.svc"); err != nil {
				t.Error(err)
			}
		}
	})
	t.Run("scaler", func(t *testing.T) { s.testScaler(t, daemonAccount, daemonAccount, nil) })
}

func (s server) as(user string) *rest.Config {
	config := rest.CopyConfig(s.config)
	config.Impersonate.UserName = user
	return config
}

func (s server) testDaemonLimits(t *testing.T) {
	daemon, err := client.New(s.as(daemonAccount), client.Options{DryRun: new(true)})
	if err != nil {
		t.Fatal(err)
	}
	// Policies and bindings take effect a moment after they are made.
	expect := func(what, refusal string, try func() error) {
		t.Helper()
		rigtest.Eventually(t, func() error {
			err := try()
			if refusal == "" && err == nil || refusal != "" && apierrors.IsForbidden(err) && strings.Contains(err.Error(), refusal) {
				return nil
			}
			return fmt.Errorf("%s: got %w, want %q", what, err, refusal)
		})
	}

	all := parse(t, shop)
	workloads, services := all[:2], all[2:3]
	const onlyReplicas, onlyConditions = "only spec.replicas", "only a Service's status.conditions"
	for _, test := range []struct {
		targets        objects
		patch, refusal string
	}{
		{workloads, `{"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "other"}]}}}}`, onlyReplicas},
		{workloads, `{"spec": {"replicas": 0, "minReadySeconds": 5}}`, onlyReplicas},
		{workloads, `{"metadata": {"labels": {"team": "b"}}}`, onlyReplicas},
		{workloads, `{"metadata": {"annotations": {"note": "b"}}}`, onlyReplicas},
		{workloads, `{"metadata": {"finalizers": ["example.com/stay"]}}`, onlyReplicas},
		{workloads, `{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "gone", "uid": "1"}]}}`, onlyReplicas},
		{workloads[:1], `{"metadata": {"labels": null}}`, onlyReplicas},
		{workloads[:1], `{"metadata": {"annotations": null}}`, onlyReplicas},
		{workloads, `{"metadata": {"annotations": {"scale-to-zero/previous-replicas": "3"}}, "spec": {"replicas": 0}}`, ""},
		{services, `{"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}}`, onlyConditions},
		{services, `{"metadata": {"labels": {"team": "b"}}}`, onlyConditions},
		{services, `{"metadata": {"annotations": {"scale-to-zero/previous-replicas": "3"}}}`, onlyConditions},
		{services, `{"status": {"conditions": [{"type": "SleepBlocked", "status": "True", "reason": "A", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}]}}`, ""},
	} {
		for _, target := range test.targets {
			patch := func(api client.Client, object *unstructured.Unstructured) error {
				change := client.RawPatch(types.MergePatchType, []byte(test.patch))
				if object.GetKind() == "Service" {
					return api.Status().Patch(t.Context(), object, change)
				}
				return api.Patch(t.Context(), object, change)
			}
			expect(target.GetKind()+" "+test.patch, test.refusal, func() error { return patch(daemon, target.DeepCopy()) })
			if err := patch(client.NewDryRunClient(s), target.DeepCopy()); err != nil {
				t.Errorf("an administrator is limited too: %v", err)
			}
		}
	}

	for _, test := range []struct {
		name    string
		kind    corev1.SecretType
		refusal string
	}{
		{"other", "", "only the Opaque Secret"},
		{"scale-to-zero-etcd", corev1.SecretTypeServiceAccountToken, "only the Opaque Secret"},
		{"scale-to-zero-etcd", "", ""},
	} {
		expect("the Secret "+test.name, test.refusal, func() error {
			return daemon.Create(t.Context(), &corev1.Secret{Type: test.kind, ObjectMeta: metav1.ObjectMeta{
				Namespace: "scale-to-zero", Name: test.name, Annotations: map[string]string{corev1.ServiceAccountNameKey: "default"},
			}})
		})
	}
	expect("reading another Secret", "cannot get", func() error {
		return daemon.Get(t.Context(), client.ObjectKey{Namespace: "scale-to-zero", Name: "other"}, &corev1.Secret{})
	})
}
