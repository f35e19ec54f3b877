package kube

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/setup"
)

// usersGroup owns the volumes of a workload with a setup, so that any user can write to them. Most
// images know it as "users".
const usersGroup = 100

// needsProgram returns true if warren-workspace runs in the workload's container. Otherwise it returns
// nil, which a digest leaves out.
func needsProgram(agent *crds.RDEAgent) *bool {
	if agent.Spec.Setup == nil && !agent.Spec.HasSSH() {
		return nil
	}
	return new(true)
}

func volumeGroup(agent *crds.RDEAgent) *int64 {
	if agent.Spec.Setup == nil {
		return nil
	}
	return new(int64(usersGroup))
}

// addProgram starts warren-workspace in the container called name. It takes a pod whose layers have been
// merged, because any of them can give that container a command or a hook.
func addProgram(pod *corev1.PodSpec, agent *crds.RDEAgent, name string) error {
	if needsProgram(agent) == nil {
		return nil
	}
	sidecar, workload := findContainer(pod.InitContainers, agentContainer), findContainer(pod.Containers, name)
	// The kubelet starts no further container until a hook has ended, so this needs no init container of its own.
	sidecar.Lifecycle = withPostStart(sidecar.Lifecycle, "/warren-agent", "install", shareDir)

	merged := *agent
	merged.Spec.WorkloadContainer = workload
	container, launch := runtime.Container(&merged, sidecar.Image)
	if launch == runtime.LaunchBeside {
		if err := launchBeside(container); err != nil {
			return err
		}
	}
	*workload = *container

	// The other containers may be what the user is about to correct.
	if agent.Spec.Setup != nil && agent.Spec.Setup.Inspect {
		workload.ImagePullPolicy = sidecar.ImagePullPolicy
		pod.InitContainers, pod.Containers = []corev1.Container{*sidecar}, []corev1.Container{*workload}
	}
	return nil
}

// launchBeside puts warren-workspace before the container's command. Only the node knows an image's own
// entry point, so without a command it takes the postStart hook.
func launchBeside(container *corev1.Container) error {
	switch lifecycle := container.Lifecycle; {
	case len(container.Command) > 0:
		container.Command = append([]string{setup.Program, "--detach", "--"}, container.Command...)
	case lifecycle == nil || lifecycle.PostStart == nil:
		container.Lifecycle = withPostStart(lifecycle, setup.Program, "--detach")
	case lifecycle.PostStart.Exec != nil:
		container.Lifecycle = withPostStart(lifecycle, append([]string{setup.Program, "--detach", "--hook"}, lifecycle.PostStart.Exec.Command...)...)
	default:
		return errors.New("workloadContainer.lifecycle.postStart: Warren needs this hook for SSH and setup, and can share it only with exec; use that, or give the container a command")
	}
	return nil
}

func withPostStart(lifecycle *corev1.Lifecycle, command ...string) *corev1.Lifecycle {
	if lifecycle == nil {
		lifecycle = &corev1.Lifecycle{}
	}
	lifecycle.PostStart = &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: command}}
	return lifecycle
}

// findContainer returns a container of the base layer, which no other layer can remove.
func findContainer(containers []corev1.Container, name string) *corev1.Container {
	return &containers[slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name })]
}
