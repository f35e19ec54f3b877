//go:build e2e && linux

package kube

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

var rdeAgents = schema.GroupVersionResource{Group: "frp.byai.io", Version: "v1beta1", Resource: "rdeagents"}

// Parts of specs. What the image runs is in the folder workspace.
const (
	sshAndFiles = `
  owner: alice
  sshPublicKeys: [$KEY]
  services:
    - {name: ssh, port: 2222, protocol: TCP}
    - {name: files, port: 3000, protocol: HTTP, access: public}`
	smallContainer = `
  workloadContainer:
    image: $IMAGE
    resources: {requests: {cpu: 20m}}
    env: [{name: SERVICES, value: ssh files}]`
	homeVolume = `
  storage: [{name: home, size: 1Gi, mountPath: /home/dev}]
  podTemplate: {spec: {securityContext: {fsGroup: 1000}}}`
)

// A workspace is an RDEAgent, with or without a pod.
type workspace struct {
	*site
	namespace, name string
}

// manifest puts the workspace image in place of $IMAGE, and the owner's SSH key
// in place of $KEY.
func (w workspace) manifest(spec string) string {
	return fmt.Sprintf("apiVersion: frp.byai.io/v1beta1\nkind: RDEAgent\nmetadata: {name: %s, namespace: %s}\nspec:%s\n", w.name, w.namespace,
		strings.NewReplacer("$IMAGE", image("workspace:1"), "$KEY", w.publicKey).Replace(spec))
}

func (s *site) declare(t *testing.T, namespace, name, spec string) workspace {
	t.Helper()
	w := workspace{s, namespace, name}
	s.apply(t, namespace, w.manifest(spec))
	return w
}

// patch makes one change with a JSON patch.
func (w workspace) patch(t *testing.T, op, path, value string) {
	t.Helper()
	patch := fmt.Appendf(nil, `[{"op": %q, "path": %q, "value": %s}]`, op, path, value)
	must.Get(w.dynamic.Resource(rdeAgents).Namespace(w.namespace).Patch(t.Context(), w.name, types.JSONPatchType, patch, metav1.PatchOptions{FieldValidation: metav1.FieldValidationStrict}))(t)
}

// await returns the RDEAgent once ok accepts the status of its present spec.
func (w workspace) await(t *testing.T, ok func(rig.RDEAgent) error) (a rig.RDEAgent) {
	t.Helper()
	eventually(t, "the status of "+w.name, func() error {
		a = rig.RDEAgent{}
		object := must.Get(w.dynamic.Resource(rdeAgents).Namespace(w.namespace).Get(t.Context(), w.name, metav1.GetOptions{}))(t)
		must.Do(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &a))
		if !a.Observed() {
			return fmt.Errorf("it is of generation %d, not %d", a.Status.ObservedGeneration, a.Metadata.Generation)
		}
		return ok(a)
	})
	return a
}

func (w workspace) status(t *testing.T) rig.RDEAgent {
	t.Helper()
	return w.await(t, func(rig.RDEAgent) error { return nil })
}

// ready waits for that phase, with every service listening.
func (w workspace) ready(t *testing.T) rig.RDEAgent {
	t.Helper()
	return w.await(t, func(a rig.RDEAgent) error {
		if a.Status.Phase != "Ready" || a.Condition("ServicesListening").Status != "True" {
			return fmt.Errorf("it is %s: %+v", a.Status.Phase, a.Status.Conditions)
		}
		return nil
	})
}

func (w workspace) selector() string { return "frp.byai.io/rdeagent=" + w.name }

// pod waits until the workspace has one pod, which is ready.
func (w workspace) pod(t *testing.T) corev1.Pod {
	t.Helper()
	return w.readyPods(t, w.namespace, w.selector(), 1)[0]
}

// nextPod waits for the pod that replaces old, and until that serves.
func (w workspace) nextPod(t *testing.T, old corev1.Pod) corev1.Pod {
	t.Helper()
	eventually(t, "the end of "+old.Name, func() error {
		return checkNotFound(w.core().Pods(w.namespace).Get(t.Context(), old.Name, metav1.GetOptions{}))
	})
	pod := w.pod(t)
	w.awaitServing(t)
	return pod
}

// expectSamePod checks that pod is still the workspace's, and has never restarted.
func (w workspace) expectSamePod(t *testing.T, pod corev1.Pod) {
	t.Helper()
	now := w.pod(t)
	must.Do(t, equal("the pod", now.Name, pod.Name))
	for _, c := range slices.Concat(now.Status.InitContainerStatuses, now.Status.ContainerStatuses) {
		must.Do(t, equal("the restarts of "+c.Name, c.RestartCount, 0))
	}
}

// awaitServing waits until the services ssh and files both lead to this workspace from
// outside. A port reaches the load balancer a moment after the status has it.
func (w workspace) awaitServing(t *testing.T) {
	t.Helper()
	a := w.ready(t)
	eventually(t, "ssh to "+w.name, func() error { return w.checkSSH(a.Service("ssh").Port, w.keyFile) })
	eventually(t, "the files of "+w.name, func() error { return w.checkFiles(t, a.Service("files").HTTPSURL) })
}

func (w workspace) checkFiles(t *testing.T, url string) error {
	host, err := fetch(t.Context(), w.web, url+"/host", "", http.StatusOK)
	if err != nil {
		return err
	}
	return equal("the file server's host", host, w.name)
}
