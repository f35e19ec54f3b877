//go:build e2e

package deploy

import (
	"context"
	"path/filepath"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/internal/kubetest"
)

// A server is a real API server, with no controllers.
type server struct {
	client.Client
	kubeconfig string
}

func TestOnAPIServer(t *testing.T) {
	config := kubetest.Start(t)
	config.QPS = -1
	c, err := client.New(config, client.Options{FieldValidation: metav1.FieldValidationStrict})
	if err != nil {
		t.Fatal(err)
	}
	s := server{c, writeKubeconfig(t, config)}
	t.Run("variants", s.testVariants)
	t.Run("plain manifests", s.testPlainManifests)
	t.Run("two installations", s.testTwoInstallations)
}

func writeKubeconfig(t *testing.T, config *rest.Config) string {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	err := clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {ClientCertificateData: config.CertData, ClientKeyData: config.KeyData}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	}, path)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func (s server) run(t *testing.T, input, program string, args ...string) string {
	t.Helper()
	out, err := run(input, program, append(args, "--kubeconfig", s.kubeconfig)...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func (s server) restrictedNamespace(t *testing.T, name string) {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}}}
	if err := client.IgnoreAlreadyExists(s.Create(t.Context(), namespace)); err != nil {
		t.Fatal(err)
	}
}

func (s server) testVariants(t *testing.T) {
	for name, in := range variants {
		t.Run(name, func(t *testing.T) {
			all := in.render(t)
			for _, object := range all {
				if object.GetKind() == "Certificate" {
					continue // Its CRD is cert-manager's.
				}
				if namespace := object.GetNamespace(); namespace != "" {
					s.restrictedNamespace(t, namespace)
				}
				if err := s.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(object.DeepCopy()), client.FieldOwner("test"), client.DryRunAll); err != nil {
					t.Errorf("%s %s: %v", object.GetKind(), object.GetName(), err)
				}
			}
			// Pod Security judges pods, and only warns of templates.
			for component, pod := range all.pods(t) {
				if err := s.Create(t.Context(), pod.DeepCopy(), client.DryRunAll); err != nil {
					t.Errorf("a pod of %s: %v", component, err)
				}
				pod.Spec.SecurityContext = nil
				if err := s.Create(t.Context(), pod, client.DryRunAll); err == nil || !strings.Contains(err.Error(), "PodSecurity") {
					t.Errorf("Pod Security is not enforced: %v", err)
				}
				token := pod.Spec.AutomountServiceAccountToken
				if has := token == nil || *token; has != (component == "controlplane" || component == "cleanup") {
					t.Errorf("%s has a service-account token: %v", component, has)
				}
			}
		})
	}
}

func (s server) testPlainManifests(t *testing.T) {
	apply := []string{"apply", "--cache-dir", t.TempDir(), "--filename", "k8s"}
	s.run(t, "", "kubectl", apply...)
	// kubectl diff fails if there is a difference.
	s.run(t, "", "kubectl", append([]string{"diff"}, apply[1:]...)...)
	if err := s.Get(t.Context(), client.ObjectKey{Namespace: "kuberde", Name: "frp-server"}, new(corev1.Service)); err != nil {
		t.Error(err)
	}
}

func (s server) testTwoInstallations(t *testing.T) {
	var notes string
	for _, team := range []string{"a", "b"} {
		s.restrictedNamespace(t, "team-"+team)
		notes = s.run(t, "workspaces: {namespaces: [team-"+team+"]}",
			"helm", "install", "warren", chart, "--namespace", "warren-"+team, "--create-namespace", "--skip-crds", "--values", "-")
	}
	if want := "kubectl -n warren-b get secret warren-admin"; !strings.Contains(notes, want) {
		t.Errorf("the notes lack %q:\n%s", want, notes)
	}

	// The authorizer hears of bindings a moment later. Asking the second installation's
	// rights first, and waiting for them, gives the refusals below their meaning.
	for _, test := range []struct {
		installation, verb, resource, namespace string
		want                                    bool
	}{
		{"warren-b", "list", "secrets", "team-b", true},
		{"warren-b", "update", "services", "warren-b", true},
		{"warren-a", "list", "secrets", "team-a", true},
		{"warren-a", "list", "secrets", "team-b", false},
		{"warren-a", "get", "secrets", "warren-b", false},
		{"warren-a", "list", "secrets", "", false},
		{"warren-a", "update", "services", "team-a", false},
		{"warren-a", "create", "pods", "team-a", false},
	} {
		var allowed bool
		err := wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User:               "system:serviceaccount:" + test.installation + ":warren-controlplane",
				ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: test.verb, Resource: test.resource, Namespace: test.namespace},
			}}
			err := s.Create(ctx, review)
			allowed = review.Status.Allowed
			return allowed || !test.want, err
		})
		if err != nil || allowed != test.want {
			t.Errorf("%+v: got %v, %v", test, allowed, err)
		}
	}
}
