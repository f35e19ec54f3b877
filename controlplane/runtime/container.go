package runtime

import (
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/setup"
)

// A Launch says how warren-workspace is started in a workload's container.
type Launch int

// The ways to start it.
const (
	// LaunchNever is for a workload that has neither an SSH service nor a setup.
	LaunchNever Launch = iota
	// LaunchAsMain means that it is already the container's command.
	LaunchAsMain
	// LaunchBeside leaves it to the runtime to run "warren-workspace --detach" at each start.
	LaunchBeside
)

// Container returns the workloadContainer as it is to run, given Warren's own image.
func Container(agent *crds.RDEAgent, warrenImage string) (*corev1.Container, Launch) {
	container, spec := agent.Spec.WorkloadContainer.DeepCopy(), agent.Spec.Setup
	hasCommand := len(container.Command)+len(container.Args) > 0
	switch {
	case spec == nil && !agent.Spec.HasSSH():
		return container, LaunchNever
	case spec == nil:
		// Many images run a shell or an interpreter, which ends at once if it has no terminal.
		if !hasCommand {
			container.Stdin, container.TTY = true, true
		}
		return container, LaunchBeside
	}
	container.Env = append(container.Env, corev1.EnvVar{Name: setup.ConfigVariable, Value: Escape(setupConfig(agent))})
	switch {
	case spec.Inspect:
		container.Image, container.ImagePullPolicy, container.WorkingDir = warrenImage, "", ""
		container.StartupProbe, container.LivenessProbe, container.ReadinessProbe, container.Lifecycle = nil, nil, nil, nil
	case hasCommand:
		return container, LaunchBeside
	}
	container.Command, container.Args = []string{setup.Program}, nil
	return container, LaunchAsMain
}

// SharesProcesses reports whether the agent must see the workload's processes, to measure them for
// busyAbove. Where warren-workspace runs, that measures its own container instead.
func SharesProcesses(agent *crds.RDEAgent) bool {
	return agent.Spec.BusyAbove != nil && !agent.Spec.BusyAbove.IsZero() && agent.Spec.Setup == nil && !agent.Spec.HasSSH()
}

// Escape keeps $(NAME) in a container's command, arguments or variables from being expanded.
func Escape(text string) string { return strings.ReplaceAll(text, "$", "$$") }

func setupConfig(agent *crds.RDEAgent) string {
	spec := agent.Spec.Setup
	config := setup.Config{
		Directory: spec.Directory, Home: spec.Home, Repo: spec.Repo, Ref: spec.Ref, Dotfiles: spec.Dotfiles,
		GitName: spec.GitName, GitEmail: spec.GitEmail, Secrets: spec.Secrets, Inspect: spec.Inspect,
		ID: string(agent.UID), Rebuild: agent.Annotations[RebuildAnnotation], Image: agent.Spec.WorkloadContainer.Image,
	}
	for _, process := range spec.Processes {
		config.Processes = append(config.Processes, setup.Process(process))
	}
	data, _ := json.Marshal(config) // It has only strings.
	return string(data)
}
