//go:build e2e && linux

package kube

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// problems declares one RDEAgent for each thing that can be wrong, while the
// other tests show that none of them is in the way.
func problems(t *testing.T, s *site) {
	const web = `
  owner: alice
  services: [{name: web, port: 3000, protocol: HTTP}]`
	const fixedPort = `
  owner: alice
  services: [{name: db, port: 5432, protocol: TCP, externalPort: 5432}]`
	namespace := s.namespace(t, "problems", "baseline")
	s.declare(t, s.namespace(t, "older", "baseline"), "twin", fixedPort).status(t)

	cases := []struct {
		name, spec               string
		phase, condition, reason string
		words                    []string
	}{
		{"image", web + "\n  workloadContainer: {image: 'localhost/absent:1'}",
			"Failed", "PodReady", "ImagePullFailed", []string{"localhost/absent:1"}},
		{"huge", web + "\n  workloadContainer: {image: $IMAGE, resources: {requests: {cpu: '4000'}}}",
			"Pending", "PodReady", "Unschedulable", []string{"Insufficient cpu"}},
		{"crash", web + "\n  workloadContainer: {image: $IMAGE, command: [sh, -c, exit 42]}",
			"Failed", "PodReady", "CrashLoop", []string{"42"}},
		{"secret", web + "\n  workloadContainer: {image: $IMAGE, envFrom: [{secretRef: {name: absent-env}}]}",
			"Failed", "PodReady", "MissingSecret", []string{"absent-env"}},
		{"token", web + "\n  authSecret: absent-token" + smallContainer,
			"Failed", "PodReady", "MissingSecret", []string{"absent-token"}},
		{"silent", web + "\n  workloadContainer: {image: $IMAGE, env: [{name: SERVICES, value: ssh}]}",
			"Ready", "ServicesListening", "NotListening", []string{"web", "3000"}},
		{"port", fixedPort, "Pending", "PortsAssigned", "PortTaken", []string{"5432"}},
		{"twin", web + smallContainer, "Failed", "Conflict", "IdentityTaken", []string{"user-alice-twin"}},
	}
	for _, c := range cases {
		s.declare(t, namespace, c.name, c.spec)
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			w := workspace{s, namespace, c.name}
			a := w.await(t, func(a rig.RDEAgent) error {
				got := a.Condition(c.condition)
				return errors.Join(equal("the phase", a.Status.Phase, c.phase), equal("the reason", got.Reason, c.reason), mentions(got.Message, c.words...))
			})
			t.Log(a.Condition(c.condition).Message)
			eventually(t, "a warning", func() error { return w.checkWarningEvent(t, c.reason, c.words) })
		})
	}
	must.Do(t, equal("the number of pods of the newer twin", len(s.pods(t, namespace, "frp.byai.io/rdeagent=twin")), 0))

	t.Log("supplying the missing Secret")
	s.kubectl(t, "create", "secret", "generic", "absent-token", "-n", namespace, "--from-literal", "token=a-token-that-came-late")
	workspace{s, namespace, "token"}.ready(t)
}

// evicted evicts a pod that is slow to stop, as draining its node would.
func evicted(t *testing.T, s *site) {
	w := s.declare(t, s.namespace(t, "evicted", "baseline"), "evicted", sshAndFiles+`
  podTemplate: {spec: {terminationGracePeriodSeconds: 600}}
  workloadContainer:
    image: $IMAGE
    env: [{name: SERVICES, value: ssh files}, {name: LINGER, value: "600"}]`)
	w.ready(t)
	old := w.pod(t)
	t.Cleanup(func() { // Otherwise a pod would hold up the end of the namespace.
		s.kubectl(t, "delete", "rdeagent", w.name, "-n", w.namespace)
		s.kubectl(t, "wait", "--for", "delete", "replicasets", "-l", w.selector(), "-n", w.namespace, "--timeout", clusterTimeout.String())
		s.kubectl(t, "delete", "pods", "--all", "-n", w.namespace, "--now", "--wait=false")
	})
	must.Do(t, s.core().Pods(w.namespace).EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: old.Name}}))
	w.await(t, func(a rig.RDEAgent) error { return equal("the reason", a.Condition("PodReady").Reason, "Evicted") })
	eventually(t, "a warning", func() error { return w.checkWarningEvent(t, "Evicted", []string{"evicted"}) })
}

// checkWarningEvent looks where `kubectl describe` does.
func (w workspace) checkWarningEvent(t *testing.T, reason string, words []string) error {
	events := must.Get(w.core().Events(w.namespace).List(t.Context(), metav1.ListOptions{
		FieldSelector: "type=Warning,involvedObject.kind=RDEAgent,involvedObject.name=" + w.name + ",reason=" + reason,
	}))(t).Items
	if !slices.ContainsFunc(events, func(e corev1.Event) bool { return mentions(e.Message, words...) == nil }) {
		return fmt.Errorf("none of %d Events with the reason %s mentions %q", len(events), reason, words)
	}
	return nil
}
