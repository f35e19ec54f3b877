package workspaces

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/setup"
)

const (
	// repoPrefix keeps the names that a repository chooses apart from the template's and Warren's.
	repoPrefix     = "repo-"
	maxRepoVolumes = 8
	maxHosts       = 64
)

// addSidecars adds the other services of a Compose file.
func (p *planner) addSidecars(plan setup.Plan) error {
	allowed, own := p.Allow.Sidecars, podOf(p.spec)
	taken := []string{"workload", restapi.BuildLog, p.spec.WorkloadContainer.Name}
	for _, container := range slices.Concat(own.Containers, own.InitContainers) {
		taken = append(taken, container.Name)
	}
	for _, sidecar := range plan.Sidecars {
		if len(p.pod.Containers) >= allowed.Count {
			p.leaveOut("the service %.63s: the template allows %d sidecars", sidecar.Name, allowed.Count)
			continue
		}
		image, err := p.resolveImage(sidecar.Image)
		if err != nil {
			return fmt.Errorf("the service %.63s: %w", sidecar.Name, err)
		}
		// A container with another's name would be merged into that one.
		name := sidecar.Name
		if slices.Contains(taken, name) || strings.HasPrefix(name, "warren") {
			name = repoPrefix + name
		}
		if slices.Contains(taken, name) || crds.ValidateName(nil, name) != nil {
			return fmt.Errorf("a service cannot have the name %.63q", sidecar.Name)
		}
		taken = append(taken, name)
		container := corev1.Container{
			Name: name, Image: image, Command: escapeAll(sidecar.Entrypoint), Args: escapeAll(sidecar.Command), Env: p.withVariables(nil, sidecar.Env),
			SecurityContext: p.spec.WorkloadContainer.SecurityContext.DeepCopy(),
			Resources: corev1.ResourceRequirements{
				Limits: corev1.ResourceList{corev1.ResourceCPU: allowed.CPU, corev1.ResourceMemory: allowed.Memory},
				// Kubernetes would otherwise reserve the limits.
				Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(minSidecarCPU), corev1.ResourceMemory: resource.MustParse(minSidecarMemory)},
			},
		}
		for _, mount := range sidecar.Volumes {
			if p.isFree(mount, mountPaths(container.VolumeMounts)) && p.ensureVolume(mount) != nil {
				container.VolumeMounts = append(container.VolumeMounts, volumeMount(mount))
			}
		}
		p.pod.Containers = append(p.pod.Containers, container)
	}
	if len(p.pod.Containers) > 0 {
		p.addHosts(plan.Hosts)
	}
	return nil
}

// These are what a sidecar reserves, and so the least that a template can allow it.
const minSidecarCPU, minSidecarMemory = "10m", "32Mi"

// addHosts makes the services' names lead to localhost, which all of them share. The agent and the
// template's sidecars share the names too, so none has a dot, which could stand in for a real server.
func (p *planner) addHosts(hosts []string) {
	alias := corev1.HostAlias{IP: "127.0.0.1"}
	for _, host := range hosts {
		switch host = strings.ToLower(host); {
		case len(validation.IsDNS1123Label(host)) > 0, len(alias.Hostnames) == maxHosts:
			p.leaveOut("the host name %.63q: use localhost, which all the services share", host)
		case !slices.Contains(alias.Hostnames, host):
			alias.Hostnames = append(alias.Hostnames, host)
		}
	}
	if len(alias.Hostnames) > 0 {
		p.pod.HostAliases = append(p.pod.HostAliases, alias)
	}
}

func escapeAll(words []string) (escaped []string) {
	for _, word := range words {
		escaped = append(escaped, runtime.Escape(word))
	}
	return escaped
}

func (p *planner) addWorkloadVolumes(mounts []setup.Mount) {
	for _, mount := range mounts {
		if !p.isFreeInWorkload(mount) {
			continue
		}
		switch volume, container := p.ensureVolume(mount), p.spec.WorkloadContainer; {
		case volume == nil:
		case volume.MountPath == "" && !mount.ReadOnly:
			volume.MountPath = mount.Target
		default:
			container.VolumeMounts = append(container.VolumeMounts, volumeMount(mount))
		}
	}
}

func volumeMount(mount setup.Mount) corev1.VolumeMount {
	return corev1.VolumeMount{Name: repoPrefix + mount.Source, MountPath: mount.Target, ReadOnly: mount.ReadOnly}
}

func mountPaths(mounts []corev1.VolumeMount) (paths []string) {
	for _, mount := range mounts {
		paths = append(paths, mount.MountPath)
	}
	return paths
}

// ensureVolume returns the storage for a named volume, or nil if it is left out.
func (p *planner) ensureVolume(mount setup.Mount) *crds.Storage {
	name, count := repoPrefix+mount.Source, 0
	for i, volume := range p.spec.Storage {
		if volume.Name == name {
			return &p.spec.Storage[i]
		} else if strings.HasPrefix(volume.Name, repoPrefix) {
			count++
		}
	}
	switch home := homeVolume(p.spec); {
	case home == nil || p.Allow.VolumeSize.IsZero():
		p.leaveOut("the volume %.63s: the template allows none", mount.Source)
	case count >= maxRepoVolumes:
		p.leaveOut("the volume %.63s: a repository can have %d", mount.Source, maxRepoVolumes)
	case crds.ValidateName(nil, name) != nil:
		p.leaveOut("the volume %.63q: no volume can have that name", mount.Source)
	default:
		p.spec.Storage = append(p.spec.Storage, crds.Storage{Name: name, Size: p.Allow.VolumeSize, StorageClass: home.StorageClass, ReclaimPolicy: home.ReclaimPolicy})
		return &p.spec.Storage[len(p.spec.Storage)-1]
	}
	return nil
}

// isFreeInWorkload keeps a mount from hiding the user's files or Warren's.
func (p *planner) isFreeInWorkload(mount setup.Mount) bool {
	used := append(mountPaths(p.spec.WorkloadContainer.VolumeMounts), setup.ShareDir, "/etc/warren")
	for _, volume := range p.spec.Storage {
		if volume.MountPath != "" {
			used = append(used, volume.MountPath)
		}
	}
	return p.isFree(mount, used)
}

// isFree reports whether a mount is neither above nor below one of the paths in use. If it is, it is left out.
func (p *planner) isFree(mount setup.Mount, used []string) bool {
	if !isCleanPath(mount.Target) || strings.ContainsAny(mount.Target, ":,") {
		p.leaveOut("the mount at %.200q: that is no plain, absolute path", mount.Target)
		return false
	}
	for _, dir := range slices.Concat(used, []string{"/proc", "/sys", "/dev"}) {
		if isWithin(mount.Target, dir) || isWithin(dir, mount.Target) {
			p.leaveOut("the mount at %s: %s is mounted already", mount.Target, dir)
			return false
		}
	}
	return true
}
