package kube

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/warren-rde/warren/controlplane/runtime"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/must"
)

const studioSpec = `
owner: alice
services: [{name: ssh, port: 2222, protocol: TCP}]
workloadContainer: {image: "studio:1"}
storage: [{name: home, size: 1Gi, mountPath: /home/alice}]
`

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	must.Do(t, yaml.UnmarshalStrict([]byte(text), value))
	return value
}

func toJSON(t *testing.T, text string) []byte {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	must.Do(t, err)
	return data
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %s, want %s", what, runtime.Encode(got), runtime.Encode(want))
	}
}

// studio returns an RDEAgent of studioSpec, with the fields of changes in place of its own.
func studio(t *testing.T, changes string) *crds.RDEAgent {
	t.Helper()
	spec := *parse[map[string]any](t, studioSpec)
	for field, value := range *parse[map[string]any](t, changes) {
		spec[field] = value
	}
	return &crds.RDEAgent{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "studio", UID: "uid-1"},
		Spec:       *parse[crds.RDEAgentSpec](t, string(runtime.Encode(spec))),
	}
}

func testConfig() *Config {
	return &Config{

		Installation: kubestore.Installation{Namespace: "system", Name: "warren"},
		AgentImage:   "warren:1", ServerURL: "wss://warren.system.svc/ws", ca: []byte("a CA"), IsolatePods: true,
	}
}

func render(t *testing.T, config *Config, agent *crds.RDEAgent) *corev1.PodTemplateSpec {
	t.Helper()
	pod, err := config.podTemplate(agent, "")
	must.Do(t, err)
	return pod
}

func mounts(container corev1.Container) (paths []string) {
	for _, mount := range container.VolumeMounts {
		path := mount.Name + ":" + mount.MountPath
		if mount.ReadOnly {
			path += ":ro"
		}
		paths = append(paths, path)
	}
	slices.Sort(paths)
	return paths
}

func TestOnlyTheSidecarHasTheToken(t *testing.T) {
	pod := render(t, testConfig(), studio(t, `serverUrl: "ws://gateway/$(HOME)"`)).Spec
	equal(t, "the workload's mounts", mounts(pod.Containers[0]), []string{"home:/home/alice", "warren-share:/opt/warren:ro", "warren-ssh:/etc/warren/ssh:ro"})
	equal(t, "the sidecar's mounts", mounts(pod.InitContainers[0]), []string{"warren-agent:/var/run/warren:ro", "warren-share:/opt/warren"})
	equal(t, "the sidecar's arguments", pod.InitContainers[0].Args, []string{
		"--server=ws://gateway/$$(HOME)", "--workload=team/studio", "--token-file=/var/run/warren/token",
		"--share-dir=/opt/warren", "--ca-file=/var/run/warren/ca.pem",
	})
	equal(t, "the sidecar's restartPolicy", *pod.InitContainers[0].RestartPolicy, corev1.ContainerRestartPolicyAlways)
	equal(t, "automountServiceAccountToken", *pod.AutomountServiceAccountToken, false)
	equal(t, "shareProcessNamespace", pod.ShareProcessNamespace, nil)
}

func TestBusyAboveSharesProcesses(t *testing.T) {
	busy := render(t, testConfig(), studio(t, `busyAbove: 500m`))
	equal(t, "shareProcessNamespace", busy.Spec.ShareProcessNamespace, new(true))
	equal(t, "the pod with another value", render(t, testConfig(), studio(t, `busyAbove: 2`)), busy)
	measuresItself := render(t, testConfig(), studio(t, "busyAbove: 500m\nsetup: {}"))
	equal(t, "shareProcessNamespace with warren-workspace", measuresItself.Spec.ShareProcessNamespace, nil)
}

func TestLayers(t *testing.T) {
	config := testConfig()
	config.PodDefaults = toJSON(t, `
spec:
  nodeSelector: {pool: dev, disk: hdd}
  initContainers: [{name: warren-agent, resources: {limits: {memory: 1Gi}}}]
  containers: [{name: workload, workingDir: /default, resources: {limits: {cpu: 1, memory: 1Gi}}}]`)
	pod := render(t, config, studio(t, `
workloadContainer: {name: ide, image: "studio:1", resources: {limits: {memory: 8Gi}}}
podTemplate:
  metadata: {labels: {team: a, frp.byai.io/rdeagent: other, frp.byai.io/installation: other}}
  spec:
    automountServiceAccountToken: true
    nodeSelector: {disk: ssd}
    volumes:
    initContainers: []
    containers: [{name: ide, volumeMounts: null}, {name: db, image: "db:1"}]
    affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}}`))

	equal(t, "labels", pod.Labels, map[string]string{
		"team": "a", agentLabel: "studio", uidLabel: "uid-1", kubestore.InstallationLabel: "system.warren", "app.kubernetes.io/managed-by": "warren",
	})
	equal(t, "nodeSelector", pod.Spec.NodeSelector, map[string]string{"pool": "dev", "disk": "ssd"})
	equal(t, "automountServiceAccountToken", *pod.Spec.AutomountServiceAccountToken, true)
	equal(t, "containers and volumes", []int{len(pod.Spec.Containers), len(pod.Spec.Volumes)}, []int{2, 4})
	ide := pod.Spec.Containers[0]
	equal(t, "the workload", []string{ide.Name, ide.WorkingDir, string(runtime.Encode(ide.Resources.Limits))}, []string{"ide", "/default", `{"cpu":"1","memory":"8Gi"}`})
	equal(t, "its mounts", len(ide.VolumeMounts), 3)
	equal(t, "the default container", pod.Annotations[defaultContainerAnnotation], "ide")
	equal(t, "the sidecar's limit", pod.Spec.InitContainers[0].Resources.Limits.Memory().String(), "1Gi")
	equal(t, "anti-affinity", pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, []corev1.PodAffinityTerm{
		{TopologyKey: "zone"},
		{TopologyKey: "kubernetes.io/os", LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{agentLabel: "studio"}}},
	})
}

func TestMergingKeepsTheContainer(t *testing.T) {
	agent := studio(t, `
storage: null
podTemplate: {spec: {containers: [{name: workload, tty: true}]}}
workloadContainer:
  name: workload
  image: a
  tty: true
  ports: [{containerPort: 53, protocol: UDP}, {containerPort: 22}, {containerPort: 53}]
  env: [{name: B, value: "1"}, {name: A, value: $(B)}]
  securityContext: {runAsUser: 2147483647}`)
	got := render(t, testConfig(), agent).Spec.Containers[0]
	got.VolumeMounts = nil
	equal(t, "the container", &got, agent.Spec.WorkloadContainer)
}

func TestPodsThatCannotBeMade(t *testing.T) {
	for changes, want := range map[string]string{
		`workloadContainer: {name: warren-agent, image: a}`:                                "Warren's own container",
		`storage: [{name: warren-ssh, size: 1Gi, mountPath: /a}]`:                          "Warren's own volumes",
		`storage: [{name: a, size: 1Gi, mountPath: /etc/warren/ssh}]`:                      "two volumes",
		`workloadContainer: {image: a, volumeMounts: [{name: a, mountPath: /home/alice}]}`: "two volumes",
		`storage: [{name: warren-share, size: 1Gi, mountPath: /a}]`:                        "Warren's own volumes",
		`storage: [{name: a, size: 1Gi, mountPath: /opt/warren}]`:                          "two volumes",
		`sleepMode: freeze`:             "spec.sleepMode: Forbidden",
		`build: {context: /home/alice}`: "spec.build: Forbidden",
		`{services: [{name: ssh, protocol: SSH}], workloadContainer: {image: a, lifecycle: {postStart: {sleep: {seconds: 1}}}}}`: "lifecycle.postStart",
		`podTemplate: {spec: {nodeName: node1}}`:          "use nodeSelector",
		`podTemplate: {spec: {containers: [{image: a}]}}`: "merge key: name",
	} {
		if _, err := testConfig().podTemplate(studio(t, changes), ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", changes, err, want)
		}
	}
}

func TestCheckPodDefaults(t *testing.T) {
	for defaults, want := range map[string]string{
		``:     "",
		`null`: "",
		`{"spec": {"containers": [{"name": "workload", "tty": true}]}}`: "",
		`{"nodeSelector": {}}`:           `unknown field "nodeSelector"`,
		`{"spec": {"tolerations": "a"}}`: "tolerations",
		`{"spec": {"nodeName": "a"}}`:    "nodeName",
		`{`:                              "JSON",
	} {
		if err := checkPodDefaults([]byte(defaults)); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", defaults, err, want)
		}
	}
}

func TestWhatReplacesAPod(t *testing.T) {
	running := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Template: *render(t, testConfig(), studio(t, ""))}}
	running.Annotations = map[string]string{storedAnnotation: runtime.Digest(running.Spec.Template)}
	for changes, want := range map[string]bool{
		`services: [{name: web, port: 80, protocol: HTTP, access: public}]`: false,
		`sshPublicKeys: [ssh-ed25519 AAAA]`:                                 false,
		`ttl: 30m`:                                                          false,
		`storage: [{name: home, size: 2Gi, mountPath: /home/alice, reclaimPolicy: Delete}]`: false,
		`storage: [{name: home, size: 1Gi, mountPath: /data}]`:                              true,
		`workloadContainer: {image: "studio:2"}`:                                            true,
		`podTemplate: {spec: {volumes: [{name: a, emptyDir: {}}]}}`:                         true,
		`autoPorts: 8`:                           false,
		`setup: {}`:                              true,
		`services: [{name: ssh, protocol: SSH}]`: true,
		`busyAbove: 0`:                           false,
		`busyAbove: 500m`:                        true,
		`authSecret: mine`:                       true,
		`serverUrl: ws://gateway`:                true,
	} {
		equal(t, changes, shouldReplace(running, render(t, testConfig(), studio(t, changes)), true), want)
	}

	defaulted := running.DeepCopy()
	defaulted.Generation, defaulted.Spec.Template.Spec.SchedulerName = 7, "new-default"
	defaulted.Annotations[storedAnnotation] += "@7"
	equal(t, "a new default of the API server", shouldReplace(defaulted, &running.Spec.Template, true), false)
	defaulted.Generation++
	equal(t, "the same as an edit", shouldReplace(defaulted, &running.Spec.Template, true), true)

	upgraded := testConfig()
	upgraded.AgentImage, upgraded.ServerURL, upgraded.ca, upgraded.PodDefaults = "warren:2", "ws://new", nil, []byte(`{"spec": {"subdomain": "a"}}`)
	fresh := render(t, upgraded, studio(t, ""))
	equal(t, "an upgrade, at work", shouldReplace(running, fresh, true), false)
	equal(t, "an upgrade, between pods", shouldReplace(running, fresh, false), true)
}

// If these change, upgrading Warren restarts every workspace or leaves its data behind.
func TestStoredDigestsNeverChange(t *testing.T) {
	agent := studio(t, `podTemplate: {spec: {nodeSelector: {a: b}}}`)
	equal(t, "the spec's digest", specDigest(agent), "063db73b0182415e9c0ad916")
	equal(t, "the claim's name", claimName(agent, "home"), "studio-home-e53ca50e15")
	equal(t, "a template's digest", runtime.Digest(parse[corev1.PodTemplateSpec](t, `spec: {containers: [{name: a, ports: [{containerPort: 1}]}]}`)), "9a23c6f294d4d83282a81b4f")
}

func TestClaimNamesDiffer(t *testing.T) {
	name := func(owner, agent, storage string) string {
		return claimName(&crds.RDEAgent{ObjectMeta: metav1.ObjectMeta{Name: agent}, Spec: crds.RDEAgentSpec{Owner: owner}}, storage)
	}
	if a := name("alice", "a-b", "c"); a == name("alice", "a", "b-c") || a == name("bob", "a-b", "c") {
		t.Errorf("%s is the name of two claims", a)
	}
}

func TestFiles(t *testing.T) {
	agent := studio(t, `{services: null, localTarget: "localhost:22", sshPublicKeys: ["ssh-ed25519 AAAA a\n", "ssh-rsa BBBB"]}`)
	equal(t, "files", testConfig().files(agent), map[string]string{
		"services.json":   `{"services":[{"name":"default","port":22,"protocol":"TCP"}]}`,
		"authorized_keys": "ssh-ed25519 AAAA a\nssh-rsa BBBB\n",
		"ca.pem":          "a CA",
	})
}
