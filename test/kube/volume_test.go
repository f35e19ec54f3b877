//go:build e2e && linux

package kube

import (
	"crypto/rand"
	"errors"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/test/must"
)

// volumeOutlivesPods replaces a pod in every way, in a restricted namespace. The
// pods are slow to stop, and one that meets another on the volume leaves a mark.
// The host key is on the volume too, so ssh would refuse to connect without it.
func volumeOutlivesPods(t *testing.T, s *site) {
	const spec = sshAndFiles + homeVolume + `
  workloadContainer:
    image: $IMAGE
    env: [{name: SERVICES, value: ssh files}, {name: LINGER, value: "5"}]
    securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}`
	w := s.declare(t, s.namespace(t, "volume", "restricted"), "volume", spec)
	w.awaitServing(t)
	pod, draft := w.pod(t), rand.Text()
	w.shell(t, "echo "+draft+" >draft")

	sidecar := pod.Spec.InitContainers[0]
	must.Do(t, mentions(strings.Join(sidecar.Args, " "), "wss://frp-server.kuberde.svc/ws"))
	token := must.Get(s.core().Secrets(w.namespace).Get(t.Context(), "rdeagent-volume", metav1.GetOptions{}))(t).Data["token"]
	must.Do(t, errors.Join(
		mentions(string(token), "wra_"),
		equal("the workload's files with a token", w.shell(t, "grep -rls wra_ /etc /run /var /tmp /proc/1/environ; ls /var/run/secrets 2>/dev/null; true"), "")))

	for _, way := range []struct {
		name    string
		replace func()
	}{
		{"deleting the pod", func() { s.kubectl(t, "delete", "pod", pod.Name, "-n", w.namespace, "--wait=false") }},
		{"an update", func() { w.patch(t, "add", "/spec/workloadContainer/env/-", `{"name": "EDITOR", "value": "vi"}`) }},
		{"deleting and applying the RDEAgent", func() {
			s.kubectl(t, "delete", "rdeagent", w.name, "-n", w.namespace)
			s.declare(t, w.namespace, w.name, spec)
		}},
	} {
		t.Log("replacing the pod by", way.name)
		way.replace()
		pod = w.nextPod(t, pod)
		must.Do(t, equal("the draft", w.shell(t, "cat draft"), draft))
		must.Do(t, equal("the list of pods that met another", w.shell(t, "touch overlaps; cat overlaps"), ""))
	}

	// The mark is proof only if a second user of the volume does leave it.
	w.shell(t, "SERVICES= timeout 2 workspace >/dev/null 2>&1; test -s overlaps")
}
