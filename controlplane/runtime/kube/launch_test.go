package kube

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/warren-rde/warren/controlplane/runtime"
)

func postStart(container corev1.Container) string {
	if container.Lifecycle == nil || container.Lifecycle.PostStart == nil {
		return ""
	}
	return strings.Join(container.Lifecycle.PostStart.Exec.Command, " ")
}

func TestHowTheProgramStarts(t *testing.T) {
	const ssh, program = "services: [{name: ssh, protocol: SSH}], ", "/opt/warren/warren-workspace"
	for changes, want := range map[string]struct{ command, hook string }{
		"setup: {}": {program, ""},
		ssh:         {"", program + " --detach"},
		"setup: {}, workloadContainer: {image: a, args: [serve]}":                                    {"", program + " --detach"},
		ssh + "workloadContainer: {image: a, command: [serve, -v]}":                                  {program + " --detach -- serve -v", ""},
		"setup: {}, podTemplate: {spec: {containers: [{name: workload, command: [serve]}]}}":         {program + " --detach -- serve", ""},
		ssh + "workloadContainer: {image: a, lifecycle: {postStart: {exec: {command: [own]}}}}":      {"", program + " --detach --hook own"},
		"setup: {}, workloadContainer: {image: a, lifecycle: {postStart: {exec: {command: [own]}}}}": {program, "own"},
	} {
		pod := render(t, testConfig(), studio(t, "{"+changes+"}")).Spec
		equal(t, "the command with "+changes, strings.Join(pod.Containers[0].Command, " "), want.command)
		equal(t, "the hook with "+changes, postStart(pod.Containers[0]), want.hook)
		equal(t, "the agent's hook with "+changes, postStart(pod.InitContainers[0]), "/warren-agent install /opt/warren")
	}
}

func TestInspectRunsOnlyWarrensImage(t *testing.T) {
	pod := render(t, testConfig(), studio(t, `
setup: {inspect: true}
podTemplate:
  spec:
    initContainers: [{name: ide, image: ide}, {name: warren-agent, imagePullPolicy: Never}]
    containers: [{name: db, image: db}, {name: workload, readinessProbe: {tcpSocket: {port: 80}}}]`)).Spec
	var got []string
	for _, c := range append(pod.InitContainers, pod.Containers...) {
		got = append(got, c.Name+" "+c.Image+" "+string(c.ImagePullPolicy))
	}
	equal(t, "the containers", got, []string{"warren-agent warren:1 Never", "workload warren:1 Never"})
	equal(t, "the probe", pod.Containers[0].ReadinessProbe, nil)
	equal(t, "the mounts", mounts(pod.Containers[0])[0], "home:/home/alice")
}

func TestVolumesOfASetup(t *testing.T) {
	pod := render(t, testConfig(), studio(t, `
setup: {}
storage: [{name: a, size: 1Gi}, {name: b, size: 1Gi}]
podTemplate: {spec: {containers: [{name: workload}, {name: db, image: db, volumeMounts: [{name: a, mountPath: /data}]}]}}`)).Spec
	equal(t, "the workload's mounts", mounts(pod.Containers[0]), []string{"warren-share:/opt/warren:ro", "warren-ssh:/etc/warren/ssh:ro"})
	equal(t, "the number of volumes", len(pod.Volumes), 5)
	equal(t, "fsGroup", *pod.SecurityContext.FSGroup, 100)

	pod = render(t, testConfig(), studio(t, `{setup: {}, podTemplate: {spec: {securityContext: {fsGroup: 7}}}}`)).Spec
	equal(t, "the template's fsGroup", *pod.SecurityContext.FSGroup, 7)
}

func TestRebuildAndSetupReplaceAPod(t *testing.T) {
	template := func(setup, rebuild string) *corev1.PodTemplateSpec {
		agent := studio(t, "setup: "+setup)
		agent.Annotations = map[string]string{runtime.RebuildAnnotation: rebuild}
		return render(t, testConfig(), agent)
	}
	running := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Template: *template("{}", "1")}}
	running.Annotations = map[string]string{storedAnnotation: runtime.Digest(running.Spec.Template)}
	equal(t, "no change", shouldReplace(running, template("{}", "1"), true), false)
	equal(t, "a new value", shouldReplace(running, template("{}", "2"), true), true)
	equal(t, "no value", shouldReplace(running, template("{}", ""), true), false)
	equal(t, "another setup", shouldReplace(running, template("{inspect: true}", "1"), true), true)
}
