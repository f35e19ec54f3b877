//go:build e2e && linux

package kube

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// operatorKilled has a quota stop the operator half-way through three RDEAgents,
// so that the kill is sure to find its work unfinished.
func operatorKilled(t *testing.T, persistent workspace) {
	s, persistentPod, sshAlive := persistent.site, persistent.pod(t), persistent.session(t)
	namespace, helpers := s.namespace(t, "killed", "baseline"), s.namespace(t, "nodes", "privileged")
	s.kubectl(t, "create", "quota", "brake", "-n", namespace, "--hard", "count/deployments.apps=1")
	s.kubectl(t, "wait", "quota/brake", "-n", namespace, "--for", "jsonpath={.status.used}", "--timeout", clusterTimeout.String())
	all := s.declareMany(t, namespace, "killed", 3, sshAndFiles+smallContainer+homeVolume)

	made := func(want map[string]int) (objects map[types.UID]string) {
		eventually(t, "the operator's objects", func() error {
			objects = s.inventory(t, namespace)
			var err error
			for prefix, n := range want {
				count := 0
				for _, name := range objects {
					if strings.HasPrefix(name, prefix) {
						count++
					}
				}
				err = errors.Join(err, equal("the number of "+prefix, count, n))
			}
			return err
		})
		return objects
	}
	half := made(map[string]int{"secrets/": 3, "persistentvolumeclaims/": 3, "deployments/": 1})

	for _, pod := range s.componentPods(t, "controlplane", 2) {
		s.kill(t, helpers, pod)
	}
	s.kubectl(t, "delete", "quota", "brake", "-n", namespace)

	for _, w := range all {
		w.awaitServing(t)
	}
	whole := made(map[string]int{"secrets/": 3, "persistentvolumeclaims/": 3, "deployments/": 3, "replicasets/": 3, "pods/rdeagent-": 3})
	for uid, name := range half {
		if whole[uid] == "" && strings.Contains(name, "killed") && !strings.HasPrefix(name, "events/") {
			t.Errorf("%s was not kept", name)
		}
	}
	for _, pod := range s.componentPods(t, "controlplane", 2) {
		last := pod.Status.ContainerStatuses[0].LastTerminationState.Terminated
		if last == nil || last.ExitCode != 128+9 {
			t.Errorf("%s was not killed: %+v", pod.Name, last)
		}
	}
	sshAlive()
	checkIntact(t, persistent)
	persistent.expectSamePod(t, persistentPod)
}

// kill is kill -9 of the process in a pod's container, which it finds by the
// container's ID. Deleting the pod would let the program stop in good order.
func (s *site) kill(t *testing.T, helpers string, pod corev1.Pod) {
	t.Helper()
	_, id, _ := strings.Cut(pod.Status.ContainerStatuses[0].ContainerID, "://")
	if id == "" {
		t.Fatalf("%s has no container", pod.Name)
	}
	s.onNode(t, helpers, pod.Spec.NodeName, "kill -9 $(grep -ls "+id+" /proc/[0-9]*/cgroup | cut -d/ -f3)")
}

// etcdLost deletes all three members with their volumes. Whatever must last is
// in Kubernetes, so users notice nothing.
func etcdLost(t *testing.T, persistent workspace, notes string) {
	s, persistentPod, sshAlive := persistent.site, persistent.pod(t), persistent.session(t)
	s.signIn(t, notes)
	stillAsleep := sleepThroughLoss(t, s)
	laptop := s.declareLaptop(t, "private", "owner")
	agentToken := laptop.agentToken(t, s.cli)
	kept, revoked := must.Get(s.cli.Token("user", "alice"))(t), must.Get(s.cli.Token("user", "alice"))(t)
	must.Get(s.cli.Output("token", "revoke", revoked))(t)

	const etcd, members = "statefulset/" + release + "-etcd", "app.kubernetes.io/component=etcd"
	s.kubectl(t, "scale", etcd, "-n", releaseNamespace, "--replicas", "0")
	s.componentPods(t, "etcd", 0)
	s.kubectl(t, "delete", "persistentvolumeclaims", "-n", releaseNamespace, "-l", members)
	must.Do(t, equal("the number of claims", len(must.Get(s.core().PersistentVolumeClaims(releaseNamespace).List(t.Context(), metav1.ListOptions{}))(t).Items), 0))
	sshAlive()
	must.Do(t, persistent.checkSSH(persistentPort, s.keyFile))
	s.kubectl(t, "scale", etcd, "-n", releaseNamespace, "--replicas", "3")
	s.componentPods(t, "etcd", 3)

	// Only a leader that the new etcd has elected can make this one Ready.
	newWorkspace := s.declare(t, laptop.namespace, "newcomer", sshAndFiles+smallContainer)
	newWorkspace.awaitServing(t)
	checkIntact(t, persistent)

	laptop.runAgent(t, rig.Agent{Server: s.tunnelURL(t), Token: agentToken})
	url := laptop.ready(t).Service("files").HTTPSURL + "/host"
	eventually(t, "the older user token", func() error {
		_, err := fetch(t.Context(), s.web, url, kept, http.StatusOK)
		return err
	})
	must.Get(fetch(t.Context(), s.web, url, revoked, http.StatusUnauthorized))(t)
	eventually(t, "the API", func() error {
		_, err := s.cli.WaitPhase(persistent.namespace+"/keeper", "Ready")
		return err
	})
	stillAsleep()
	sshAlive()
	persistent.expectSamePod(t, persistentPod)
}

// agentsAfterUpgrade checks the agents after a change of image. pod is the persistent workspace's
// pod from before the change.
func agentsAfterUpgrade(t *testing.T, persistent workspace, pod corev1.Pod) {
	s := persistent.site
	agentImage := func(pod corev1.Pod) string { return pod.Spec.InitContainers[0].Image }

	// Once the new operator has created this workspace, it has seen the persistent one too.
	newWorkspace := s.declare(t, s.namespace(t, "upgrade", "baseline"), "upgraded", sshAndFiles+smallContainer)
	newWorkspace.awaitServing(t)
	persistent.awaitServing(t)
	persistent.expectSamePod(t, pod)
	must.Do(t, errors.Join(
		equal("a new workspace's agent", agentImage(newWorkspace.pod(t)), image("warren:2")),
		equal("a running workspace's agent", agentImage(pod), image("warren:1"))))

	must.Get(s.cli.Output("restart", persistent.name, "-n", persistent.namespace))(t)
	must.Do(t, equal("the agent after a restart", agentImage(persistent.nextPod(t, pod)), image("warren:2")))
	checkIntact(t, persistent)
}
