//go:build e2e

package deploy

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/test/kubetest"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// A server is a real API server, with no controllers.
type server struct {
	client.Client
	config *rest.Config
	rig    *rig.Rig
	// root is the repository's root, where commands run.
	root string
}

// startServer takes the directory with Warren's programs, if the test runs them.
func startServer(t *testing.T, programs string) server {
	s := server{config: kubetest.Start(t)}
	s.config.QPS = -1
	var errClient, errRig, errRoot error
	s.Client, errClient = client.New(s.config, client.Options{FieldValidation: metav1.FieldValidationStrict})
	s.rig, errRig = rig.New(programs)
	s.root, errRoot = filepath.Abs("..")
	if err := errors.Join(errClient, errRig, errRoot); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.rig.Logs(25))
		}
		if err := s.rig.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func TestOnAPIServer(t *testing.T) {
	t.Parallel()
	s := startServer(t, "")
	t.Run("variants", s.testVariants)
	t.Run("plain manifests", s.testPlainManifests)
	t.Run("two installations", s.testTwoInstallations)
	t.Run("failed hook", s.testFailedHook)
	t.Run("rights for Services", s.testRightsForServices)
}

// command returns a command that acts as a user, or as the administrator if user is "".
func (s server) command(t *testing.T, user, program string, args ...string) rig.Command {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	err := clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: s.config.Host, CertificateAuthorityData: s.config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {ClientCertificateData: s.config.CertData, ClientKeyData: s.config.KeyData, Impersonate: user}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	}, path)
	if err != nil {
		t.Fatal(err)
	}
	return rig.Command{Program: program, Args: args, Env: []string{"KUBECONFIG=" + path}, Dir: s.root}
}

func (s server) run(t *testing.T, input, program string, args ...string) string {
	t.Helper()
	command := s.command(t, "", program, args...)
	command.Stdin = input
	out, err := s.rig.Output(command)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func (s server) install(t *testing.T, in install) {
	t.Helper()
	s.run(t, in.values, "helm", "install", in.release, "deploy/"+chart, "--namespace", in.namespace, "--create-namespace", "--values", "-")
}

// uninstall stands in for the Job controller, with runHook as the kubelet.
func (s server) uninstall(t *testing.T, release, namespace string, runHook func(corev1.PodSpec) error) error {
	helm, err := s.rig.Start(s.command(t, "", "helm", "uninstall", release, "--namespace", namespace))
	if err != nil {
		t.Fatal(err)
	}
	var job batchv1.Job
	rigtest.Eventually(t, func() error {
		return s.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: release + "-cleanup"}, &job)
	})
	job.Status.StartTime = &job.CreationTimestamp
	outcome := []batchv1.JobConditionType{batchv1.JobFailureTarget, batchv1.JobFailed}
	if runHook(job.Spec.Template.Spec) == nil {
		job.Status.CompletionTime = new(metav1.Now())
		outcome = []batchv1.JobConditionType{batchv1.JobSuccessCriteriaMet, batchv1.JobComplete}
	}
	for _, kind := range outcome {
		job.Status.Conditions = append(job.Status.Conditions, batchv1.JobCondition{Type: kind, Status: corev1.ConditionTrue})
	}
	if err := s.Status().Update(t.Context(), &job); err != nil {
		t.Fatal(err)
	}
	if code, err := helm.Wait(); err != nil {
		t.Fatal(err)
	} else if code != 0 {
		return fmt.Errorf("helm uninstall: %s", helm.Log())
	}
	return nil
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
				if group := object.GroupVersionKind().Group; group == "cert-manager.io" || group == "monitoring.coreos.com" {
					continue // Their CRDs are other projects'.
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
				admitted := pod.DeepCopy()
				if component == "node" {
					admitted.Namespace = metav1.NamespaceDefault // It enforces nothing.
				}
				if err := s.Create(t.Context(), admitted, client.DryRunAll); err != nil {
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
	files := match(t, manual, `kubectl apply -f '(deploy/k8s/\S+)'`)
	s.run(t, "", "kubectl", "apply", "--filename", files)
	// kubectl diff fails if there is a difference.
	s.run(t, "", "kubectl", "diff", "--filename", files)

	s.run(t, "", "sh", "-c", match(t, manual, `^(kubectl delete \$.*)`))
	if left := s.owned(t, "frp-server"); left != "" {
		t.Errorf("the manual's command leaves:\n%s", left)
	}
	s.run(t, "", "kubectl", "get", "crd/rdeagents.frp.byai.io", "namespace/kuberde")
}

// owned lists the objects of a release that exist.
func (s server) owned(t *testing.T, release string) string {
	const kinds = "all,configmaps,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,networkpolicies,pdb"
	return s.run(t, "", "kubectl", "get", kinds, "--all-namespaces", "--selector", "app.kubernetes.io/instance="+release, "--output", "name")
}

func (s server) testTwoInstallations(t *testing.T) {
	for _, team := range []string{"a", "b"} {
		s.restrictedNamespace(t, "team-"+team)
		s.install(t, install{"warren", "warren-" + team, "workspaces: {namespaces: [team-" + team + "]}"})
	}
	// The authorizer sees new bindings a moment later. Waiting for the granted rights first ensures
	// that the refusals below are not just that delay.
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
		rigtest.Eventually(t, func() error {
			review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User:               "system:serviceaccount:" + test.installation + ":warren-controlplane",
				ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: test.verb, Resource: test.resource, Namespace: test.namespace},
			}}
			if err := s.Create(t.Context(), review); err != nil || review.Status.Allowed == test.want {
				return err
			}
			return fmt.Errorf("%+v: got %v", test, review.Status.Allowed)
		})
	}
}

func (s server) testFailedHook(t *testing.T) {
	s.install(t, install{"doomed", "doomed", ""})
	if s.uninstall(t, "doomed", "doomed", func(corev1.PodSpec) error { return errors.New("no such image") }) == nil {
		t.Fatal("helm took no notice")
	}
	if left := strings.TrimSpace(s.owned(t, "doomed")); left != "job.batch/doomed-cleanup" {
		t.Errorf("want only the Job to be left, for its log; got:\n%s", left)
	}
}
