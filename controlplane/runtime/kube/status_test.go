package kube

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/warren-rde/warren/controlplane/runtime"
)

func checkProblem(t *testing.T, got *runtime.Problem, want string) {
	t.Helper()
	text := ""
	if got != nil {
		text = got.Reason + ": " + got.Message
	}
	// A want that ends a sentence is the whole text.
	if whole := want == "" || strings.HasSuffix(want, "."); !strings.HasPrefix(text, want) || whole && text != want {
		t.Errorf("got %q, want %q", text, want)
	}
}

func TestDiagnoseContainers(t *testing.T) {
	const (
		crashed = `{terminated: {exitCode: 3, startedAt: "2030-01-01T11:59:00Z", finishedAt: "2030-01-01T11:59:01Z"}}`
		looping = "CrashLoop: The container workload keeps exiting with status 3; see warren logs studio -n team -c workload --previous."
		pulling = `ImagePullFailed: The image "a:1" of the container workload cannot be pulled; check its name and the pod's imagePullSecrets.`
	)
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	for _, test := range []struct{ name, status, want string }{
		{"running", `state: {running: {}}`, ""},
		{"pull", `state: {waiting: {reason: ErrImagePull, message: dial tcp}}`, pulling},
		{"pull, backing off", `state: {waiting: {reason: ImagePullBackOff, message: Back-off}}`, pulling},
		{"first exit", `state: ` + crashed, ""},
		{"second exit", `restartCount: 1, state: ` + crashed, looping},
		{"backing off", `restartCount: 1, state: {waiting: {reason: CrashLoopBackOff, message: 10s}}, lastState: ` + crashed, looping},
		{"trying again", `restartCount: 2, state: {running: {startedAt: "2030-01-01T11:59:58Z"}}, lastState: ` + crashed, looping},
		{"recovered", `restartCount: 2, state: {running: {startedAt: "2030-01-01T11:59:30Z"}}, lastState: ` + crashed, ""},
		{"a rare exit", `restartCount: 5, state: {terminated: {exitCode: 1, startedAt: "2030-01-01T01:00:00Z", finishedAt: "2030-01-01T11:59:59Z"}}`, ""},
		{"no command", `restartCount: 1, state: {terminated: {exitCode: 0}}`, "CrashLoop: The container workload keeps exiting with status 0"},
		{"memory", `restartCount: 1, state: {terminated: {exitCode: 137, reason: OOMKilled}}`, "CrashLoop: The container workload keeps running out of memory"},
		{"no such program", `state: {waiting: {reason: RunContainerError}}, lastState: {terminated: {reason: StartError, message: not found}}`, "ContainerError: The container workload cannot start: not found."},
		{"secret", `state: {waiting: {reason: CreateContainerConfigError, message: 'secret "db" not found'}}`, `MissingSecret: The container workload needs a Secret: secret "db" not found.`},
		{"root", `state: {waiting: {reason: CreateContainerConfigError, message: image will run as root}}`, "ContainerError"},
	} {
		t.Run(test.name, func(t *testing.T) {
			pod := parse[corev1.Pod](t, `
metadata: {namespace: team, labels: {frp.byai.io/rdeagent: studio}}
spec: {nodeName: node1, initContainers: [{name: clone}]}
status:
  conditions: [{type: Ready, status: "True"}]
  initContainerStatuses: [{name: clone, restartCount: 1, state: {terminated: {exitCode: 0}}}]
  containerStatuses: [{name: workload, image: "a:1", `+test.status+`}]`)
			checkProblem(t, diagnose(&appsv1.Deployment{}, []corev1.Pod{*pod}, now), test.want)
		})
	}
}

func TestDiagnosePods(t *testing.T) {
	const ready = `spec: {nodeName: node1}, status: {conditions: [{type: Ready, status: "True"}]}`
	unscheduled := func(why string) string {
		return `{status: {conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: "` + why + `"}]}}`
	}
	evicted := func(at string) string {
		return `{spec: {nodeName: node1}, status: {phase: Failed, reason: Evicted, message: "Out of disk. ",
			conditions: [{type: Ready, status: "False", lastTransitionTime: "2030-01-01T` + at + `:00Z"}]}}`
	}
	const silent = `spec: {nodeName: node1}, status: {phase: Running, conditions: [{type: Ready, status: "False"}, {type: ContainersReady, status: "True"}]}`
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	for _, test := range []struct{ name, deployment, pods, want string }{
		{"none yet", "", "", "Starting: The pod is being created."},
		{"of an older spec", "", `{metadata: {name: old, annotations: {frp.byai.io/revision: x}}, ` + ready + `}`, "Starting: Waiting for the previous pod, old on the node node1,"},
		{"behind a deleted one", "", `{metadata: {name: old, deletionTimestamp: "2030-01-01T00:00:00Z"}, ` + ready + `}, ` + unscheduled("no"), "Starting: Waiting for the previous pod"},
		{"just after it", "", unscheduled("2 node(s) didn't match pod anti-affinity rules."), "Starting"},
		{"beside an evicted one", "", evicted("11:59") + `, {` + ready + `}`, ""},
		{"evicted", "", evicted("11:59") + `, {}`, "Evicted: The pod was evicted, and a new one is starting: Out of disk."},
		{"evicted long ago", "", evicted("01:00") + `, {}`, "Starting"},
		{"drained", "", `{metadata: {deletionTimestamp: "2030-01-01T12:00:00Z"}, spec: {nodeName: node1}, status: {conditions: [{type: DisruptionTarget, status: "True"}]}}`, "Evicted"},
		{"on a dead node", "", `{` + silent + `}`, "NodeNotReady: The pod's node, node1,"},
		{"behind one on a dead node", "", `{metadata: {deletionTimestamp: "2030-01-01T12:00:00Z"}, ` + silent + `}, {}`, "NodeNotReady"},
		{"from before a restart", `spec: {template: {metadata: {annotations: {kubectl.kubernetes.io/restartedAt: now}}}}`, `{` + ready + `}`, "Starting: Waiting for the previous pod"},
		{"scaled by hand", "", unscheduled("no") + `, {` + ready + `}, ` + unscheduled("no"), ""},
		{"probe fails", "", `{spec: {nodeName: node1}, status: {phase: Running}}`, "Starting: The pod runs but is not ready."},
		{"too big", "", unscheduled("2 Insufficient cpu. no new claims to deallocate, preemption: 0/2"), "Unschedulable: No node can run the pod: 2 Insufficient cpu."},
		{"no volume", "", unscheduled("unbound PersistentVolumeClaims. not found"), "VolumePending: The pod is waiting for its storage; check the storage class: unbound PersistentVolumeClaims."},
		{"quota", `status: {conditions: [{type: ReplicaFailure, status: "True", message: 'pods "a-x1" is forbidden: exceeded quota'}]}`, "", "Rejected: Kubernetes refused the pod: exceeded quota."},
		{"an earlier refusal", `{metadata: {generation: 2}, status: {observedGeneration: 1, conditions: [{type: ReplicaFailure, status: "True"}]}}`, "", "Starting"},
	} {
		t.Run(test.name, func(t *testing.T) {
			checkProblem(t, diagnose(parse[appsv1.Deployment](t, test.deployment), *parse[[]corev1.Pod](t, "["+test.pods+"]"), now), test.want)
		})
	}
}

func TestDiagnoseEvents(t *testing.T) {
	failed := func(message string) string {
		return `{type: Warning, reason: FailedMount, lastTimestamp: "2030-01-01T00:00:00Z", message: '` + message + `'}`
	}
	for events, want := range map[string]string{
		``:                                "",
		failed(`secret "db" not found`):   "MissingSecret",
		failed(`configmap "a" not found`): `VolumePending: The pod is waiting for a volume: configmap "a" not found.`,
		failed("timed out") + `, {type: Normal, reason: Pulling, lastTimestamp: "2030-01-01T00:00:01Z"}`: "",
	} {
		checkProblem(t, diagnoseEvents(*parse[[]corev1.Event](t, "["+events+"]")), want)
	}
}

func TestPodWithLogs(t *testing.T) {
	pods := *parse[[]corev1.Pod](t, `
- {metadata: {name: evicted, creationTimestamp: "2030-01-01T00:00:00Z"}, spec: {nodeName: node1}}
- {metadata: {name: stopping, creationTimestamp: "2030-01-02T00:00:00Z"}, spec: {nodeName: node1}}
- {metadata: {name: waiting, creationTimestamp: "2030-01-03T00:00:00Z"}}`)
	equal(t, "the pod", podWithLogs(pods).Name, "stopping")
}
