package docker

import (
	"maps"
	"path"
	"slices"
	"strconv"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/runtime/docker/image"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/setup"
)

const metadataLabel = "devcontainer.metadata"

// logConfig bounds a container's log, in a form that both engines can read back.
func logConfig() container.LogConfig {
	return container.LogConfig{Type: "json-file", Config: map[string]string{"max-size": "10m", "max-file": "2"}}
}

// A translation turns a pod into requests to the engine. It does no I/O.
type translation struct {
	*Runtime
	*pod
	podman     bool
	agentImage string
}

// memberOptions returns the request for the pod's nth member, which joins the agent's container.
func (t translation) memberOptions(n int, from image.Image, agentID string) (options client.ContainerCreateOptions, err error) {
	m, launch := t.members[n], runtime.LaunchNever
	if m.role == roleWorkload {
		m, launch = t.launched(t.agentImage)
	}
	env, tooLong := newVariables(m.Env)
	if tooLong != "" {
		return options, runtime.Problemf(runtime.ReasonRejected, "The variable %s of the container %s is longer than the 128 KiB that Linux allows", tooLong, m.Name)
	}
	argv, err := commandLine(m, launch, env, from)
	if err != nil {
		return options, err
	}
	user := t.user(m, from.Config.User)
	switch {
	case t.inspects():
		user = t.user(m, inspectUser)
	case launch == runtime.LaunchAsMain && t.mayStartAsRoot(m) && user != "":
		// Only root can hand over a home that the previous container's user wrote.
		user, env[setup.UserVariable] = "0:0", user
	}
	if err := t.checkNonRoot(m, user); err != nil {
		return options, err
	}
	if launch != runtime.LaunchNever {
		env[setup.MetadataVariable] = from.Config.Labels[metadataLabel] // If it were unset, the registry would be asked.
	}

	config := &container.Config{
		Image: from.ID, Entrypoint: argv[:1], Cmd: argv[1:], User: user, WorkingDir: m.WorkingDir, OpenStdin: m.Stdin, Tty: m.TTY,
		StopTimeout: new(int(t.grace())), Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
		Labels: t.labels(nameOf(t.agent), uidLabel, string(t.agent.UID), roleLabel, m.role, nameLabel, m.Name, orderLabel, strconv.Itoa(n),
			specLabel, t.digest(), rebuildLabel, t.rebuild(), inspectLabel, strconv.FormatBool(t.inspects())),
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		config.Env = append(config.Env, name+"="+env[name])
	}
	host := &container.HostConfig{NetworkMode: container.NetworkMode("container:" + agentID), Resources: limits(m.Resources), LogConfig: logConfig()}
	if t.sharesProcesses() {
		host.PidMode = container.PidMode("container:" + agentID)
	}
	if t.podman {
		config.Hostname = t.spec.Hostname // Docker takes it from the network's owner, and refuses another.
	}
	if count := gpuCount(m.Resources); count > 0 && t.podman {
		return options, runtime.Problemf(runtime.ReasonRejected, "%s cannot be honoured by Podman's compatible socket", m.path.Child("resources", "limits", string(gpuResource)))
	} else if count > 0 {
		host.DeviceRequests = []container.DeviceRequest{{Count: count, Capabilities: [][]string{{"gpu"}}}}
	}
	t.confine(m, host)
	for _, mounted := range t.mounts(m) {
		addMount(host, mounted)
	}
	return client.ContainerCreateOptions{Name: t.containerName(nameOf(t.agent), m.Name), Config: config, HostConfig: host}, nil
}

// commandLine combines a container's command and args with its image's, as Kubernetes does.
func commandLine(m member, launch runtime.Launch, env variables, from image.Image) ([]string, error) {
	if slices.ContainsFunc(slices.Concat(m.Command, m.Args), func(word string) bool { return !env.fits(word) }) {
		return nil, runtime.Problemf(runtime.ReasonRejected, "An argument of the container %s is longer than the 128 KiB that Linux allows", m.Name)
	}
	command, args := env.expandAll(m.Command), env.expandAll(m.Args)
	if len(command) == 0 {
		if command = from.Config.Entrypoint; len(args) == 0 {
			args = from.Config.Cmd
		}
	}
	switch argv := slices.Concat(command, args); {
	case launch == runtime.LaunchBeside && len(argv) == 0:
		return []string{setup.Program}, nil
	case launch == runtime.LaunchBeside:
		return append([]string{setup.Program, "--detach", "--"}, argv...), nil
	case len(argv) == 0:
		return nil, runtime.Problemf(runtime.ReasonContainerError, "The container %s has no command, and neither has its image", m.Name)
	default:
		return argv, nil
	}
}

func (t translation) mounts(m member) (mounts []mount.Mount) {
	for _, given := range m.VolumeMounts {
		mounted := mount.Mount{Type: mount.TypeVolume, Source: t.scratchName(t.agent, given.Name), Target: path.Clean(given.MountPath), ReadOnly: given.ReadOnly}
		switch volume := t.volume(given.Name); {
		case given.Name == shareVolume || given.Name == keysVolume:
			mounted.ReadOnly = true // Only the agent's container may write there.
		case volume != nil && volume.HostPath != nil:
			mounted.Type, mounted.Source = mount.TypeBind, volume.HostPath.Path
		case slices.ContainsFunc(t.agent.Spec.Storage, func(s crds.Storage) bool { return s.Name == given.Name }):
			mounted.Source = t.storageName(t.agent, given.Name)
		}
		mounts = append(mounts, mounted)
	}
	return mounts
}

// addMount keeps the image's files and owner from being copied to an empty volume, as in a pod.
// Podman reads that option only in the older form of a mount.
func addMount(host *container.HostConfig, m mount.Mount) {
	switch {
	case m.Type != mount.TypeVolume:
		host.Mounts = append(host.Mounts, m)
	case m.ReadOnly:
		host.Binds = append(host.Binds, m.Source+":"+m.Target+":nocopy,ro")
	default:
		host.Binds = append(host.Binds, m.Source+":"+m.Target+":nocopy")
	}
}

// imageRequest asks for the members' images, with the workload's own first.
func (t translation) imageRequest() image.Request {
	own, _ := t.launched(t.agentImage)
	request := image.Request{
		Workload: t.prefix(nameOf(t.agent)), Attempt: string(t.agent.UID) + "/" + t.rebuild(),
		Images: []image.Source{{Name: own.Image, Policy: own.ImagePullPolicy}},
		User:   t.user(own, ""), Sandbox: t.sandbox(t.pod), Resources: limits(own.Resources),
	}
	if t.inspects() {
		request.Images[0].Policy = "Never"
	} else {
		request.Build = t.agent.Spec.Build
	}
	for _, m := range t.members[:len(t.members)-1] {
		request.Images = append(request.Images, image.Source{Name: m.Image, Policy: m.ImagePullPolicy})
	}
	for _, m := range t.mounts(own) {
		if m.Type == mount.TypeVolume && m.Target != setup.ShareDir && m.Target != keysDir {
			request.Volumes = append(request.Volumes, m)
		}
	}
	return request
}
