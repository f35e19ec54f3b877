//go:build e2e && linux

package kube

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// testLabel is on the namespaces that the tests make. Its value is the top-level test.
const testLabel = "warren-e2e"

func topLevel(t *testing.T) string {
	name, _, _ := strings.Cut(t.Name(), "/")
	return name
}

// A cluster is changed with kubectl and helm, as people change it. The clients
// are for looking and patching, which the tests do too often to start a program each time.
type cluster struct {
	rig        *rig.Rig
	kubeconfig string
	config     *rest.Config
	client     *kubernetes.Clientset
	dynamic    *dynamic.DynamicClient
}

func connect(t *testing.T) *cluster {
	c := &cluster{rig: rigtest.New(t), kubeconfig: must.Get(filepath.Abs(os.Getenv(kubeconfigVariable)))(t)}
	c.config = must.Get(clientcmd.BuildConfigFromFlags("", c.kubeconfig))(t)
	c.config.QPS, c.config.WarningHandler = -1, rest.NoWarnings{}
	c.client = must.Get(kubernetes.NewForConfig(c.config))(t)
	c.dynamic = must.Get(dynamic.NewForConfig(c.config))(t)
	return c
}

// requireNoWarren makes sure that the cluster has no Warren, now and when t ends.
func (c *cluster) requireNoWarren(t *testing.T) {
	if found := c.kubectl(t, "get", "--ignore-not-found", "-o", "name", "crd/"+rdeAgents.GroupResource().String(), "namespace/"+releaseNamespace); found != "" {
		t.Fatalf("these tests would delete what the cluster already has:\n%s", found)
	}
	t.Cleanup(func() {
		c.kubectl(t, "delete", "--ignore-not-found", "--wait=false", "crd/"+rdeAgents.GroupResource().String(), "namespace/"+releaseNamespace)
		c.kubectl(t, "delete", "clusterroles,clusterrolebindings", "-l", "app.kubernetes.io/instance="+release)
		c.kubectl(t, "delete", "namespaces", "--wait=false", "-l", testLabel+"="+topLevel(t))
	})
}

// command spares the short-lived kubectl and helm most of their garbage collection.
func (c *cluster) command(program string, args ...string) rig.Command {
	return rig.Command{Program: program, Args: args, Env: []string{"KUBECONFIG=" + c.kubeconfig, "GOGC=400"}}
}

// run is rig.Output with a timeout that is long enough for a cluster.
func (c *cluster) run(t *testing.T, command rig.Command) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 2*clusterTimeout)
	defer cancel()
	cmd := c.rig.Cmd(ctx, command)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s%s", command.Program, command.Args, err, out, &stderr)
	}
	return string(out)
}

func (c *cluster) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return c.run(t, c.command("kubectl", args...))
}

func (c *cluster) apply(t *testing.T, namespace, manifest string) {
	t.Helper()
	command := c.command("kubectl", "apply", "-n", namespace, "-f", "-")
	command.Stdin = manifest
	c.run(t, command)
}

// namespace makes one that enforces a Pod Security level, for as long as t runs.
func (c *cluster) namespace(t *testing.T, prefix, level string) string {
	t.Helper()
	name := prefix + "-" + rand.String(5)
	namespaces := c.client.CoreV1().Namespaces()
	must.Get(namespaces.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: map[string]string{testLabel: topLevel(t), "pod-security.kubernetes.io/enforce": level},
	}}, metav1.CreateOptions{}))(t)
	t.Cleanup(func() {
		c.logOnFailure(t, name)
		must.Do(t, namespaces.Delete(context.Background(), name, metav1.DeleteOptions{}))
	})
	eventually(t, "the namespace's service account", func() error {
		_, err := c.client.CoreV1().ServiceAccounts(name).Get(t.Context(), "default", metav1.GetOptions{})
		return err
	})
	return name
}

// logOnFailure logs the state of a namespace if t has failed.
func (c *cluster) logOnFailure(t *testing.T, namespace string) {
	if !t.Failed() {
		return
	}
	show := func(args ...string) {
		result, err := c.rig.Run(c.command("kubectl", append(args, "-n", namespace)...))
		t.Logf("kubectl %s -n %s (%v)\n%s%s", strings.Join(args, " "), namespace, err, result.Stdout, result.Stderr)
	}
	show("get", "pods,services,persistentvolumeclaims", "-o", "wide")
	show("get", "rdeagents", "-o", `jsonpath={range .items[*]}{.metadata.name}: {.status}{"\n"}{end}`)
	show("events", "--types", "Warning")
	pods, _ := c.client.CoreV1().Pods(namespace).List(context.Background(), metav1.ListOptions{}) // kubectl has shown any error.
	for _, pod := range pods.Items {
		show("logs", pod.Name, "--all-containers", "--prefix", "--ignore-errors", "--tail", "30")
	}
}

func (c *cluster) core() corev1client.CoreV1Interface { return c.client.CoreV1() }

func (c *cluster) pods(t *testing.T, namespace, selector string) []corev1.Pod {
	t.Helper()
	return must.Get(c.core().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: selector}))(t).Items
}

// readyPods waits until exactly n pods match, and all are ready.
func (c *cluster) readyPods(t *testing.T, namespace, selector string, n int) (pods []corev1.Pod) {
	t.Helper()
	eventually(t, "the pods with "+selector, func() error {
		pods = c.pods(t, namespace, selector)
		err := equal("their number", len(pods), n)
		for _, pod := range pods {
			ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
				return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
			})
			if !ready || pod.DeletionTimestamp != nil {
				err = errors.Join(err, fmt.Errorf("%s is not ready", pod.Name))
			}
		}
		return err
	})
	return pods
}

// onNode runs a script as root among a node's processes and in its network.
func (c *cluster) onNode(t *testing.T, namespace, node, script string) {
	t.Helper()
	pods := c.core().Pods(namespace)
	pod := must.Get(pods.Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "on-node-"},
		Spec: corev1.PodSpec{
			NodeName: node, HostPID: true, HostNetwork: true, RestartPolicy: corev1.RestartPolicyNever,
			Containers: []corev1.Container{{
				Name: "script", Image: image("workspace:1"), Command: []string{"sh", "-exc", script},
				SecurityContext: &corev1.SecurityContext{RunAsUser: new(int64(0))},
				Resources:       corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("50m")}},
			}},
		},
	}, metav1.CreateOptions{}))(t)
	eventually(t, "a script on "+node, func() error {
		phase := must.Get(pods.Get(t.Context(), pod.Name, metav1.GetOptions{}))(t).Status.Phase
		if phase == corev1.PodFailed {
			return rig.ErrExited
		}
		return equal("its phase", phase, corev1.PodSucceeded)
	})
}

// checkNotFound takes the result of a Get, and fails unless the object is absent.
func checkNotFound[T any](_ T, err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return errors.Join(errors.New("it is still there"), err)
}
