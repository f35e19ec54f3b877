package docker

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/setup"
)

// The names of containers and volumes are those of a pod, so that one podTemplate fits both.
const (
	workloadContainer = "workload"
	agentContainer    = "warren-agent"
	// buildContainer is the name under which Logs has the output of pulls and builds.
	buildContainer = "build"

	shareVolume = "warren-share"
	keysVolume  = "warren-ssh"
	keysDir     = "/etc/warren/ssh"
)

const defaultGraceSeconds = 10

var (
	specPath      = field.NewPath("spec")
	containerPath = specPath.Child("workloadContainer")
	templatePath  = specPath.Child("podTemplate")
)

// A pod is an RDEAgent's workloadContainer, storage and podTemplate, merged and checked.
type pod struct {
	agent *crds.RDEAgent
	// spec has no containers, and its SecurityContext is not nil.
	spec corev1.PodSpec
	// members are in the order in which they start. The workload's own container is the last.
	members     []member
	allowEgress []netip.Prefix
}

// A member is one of a pod's containers other than the agent's. Its SecurityContext is not nil.
type member struct {
	corev1.Container
	role string
	path *field.Path
}

func newPod(agent *crds.RDEAgent) (*pod, field.ErrorList) {
	if errs := checkFields(&agent.Spec); len(errs) > 0 {
		return nil, errs
	}
	own := agent.Spec.WorkloadContainer.DeepCopy()
	own.Name = cmp.Or(own.Name, workloadContainer)
	template := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Hostname: cmp.Or(agent.Spec.Alias, agent.Name), Containers: []corev1.Container{*own}}}
	var err error
	if layer := agent.Spec.PodTemplate; layer != nil {
		if template, err = runtime.Overlay(template, layer.Raw); err != nil {
			return nil, field.ErrorList{field.Invalid(templatePath, field.OmitValueType{}, err.Error())}
		}
	}
	p := &pod{agent: agent, spec: template.Spec}
	p.spec.SecurityContext = cmp.Or(p.spec.SecurityContext, &corev1.PodSecurityContext{})
	p.addMembers(own.Name)
	errs := p.validate()
	if p.allowEgress, err = runtime.AllowedEgress(template.Annotations); err != nil {
		errs = append(errs, field.Invalid(templatePath.Child("metadata", "annotations"), field.OmitValueType{}, err.Error()))
	}
	if len(errs) > 0 {
		return nil, errs
	}
	if p.inspects() {
		// Reading a repository needs no other container, and each would only delay it.
		p.members = p.members[len(p.members)-1:]
	}
	return p, nil
}

// addMembers moves the spec's containers to members.
func (p *pod) addMembers(workloadName string) {
	add := func(c corev1.Container, role string, path *field.Path) {
		c.SecurityContext = cmp.Or(c.SecurityContext, &corev1.SecurityContext{})
		p.members = append(p.members, member{c, role, path})
	}
	for _, c := range p.spec.InitContainers {
		role := roleInit
		if c.RestartPolicy != nil {
			role = roleInitSidecar
		}
		add(c, role, templatePath.Child("spec", "initContainers").Key(c.Name))
	}
	var own corev1.Container
	for _, c := range p.spec.Containers {
		if c.Name == workloadName {
			own = c
		} else {
			add(c, roleSidecar, templatePath.Child("spec", "containers").Key(c.Name))
		}
	}
	mounts := []corev1.VolumeMount{{Name: shareVolume, MountPath: setup.ShareDir, ReadOnly: true}, {Name: keysVolume, MountPath: keysDir, ReadOnly: true}}
	for _, storage := range p.agent.Spec.Storage {
		if storage.MountPath != "" {
			mounts = append(mounts, corev1.VolumeMount{Name: storage.Name, MountPath: storage.MountPath})
		}
	}
	own.VolumeMounts = append(mounts, own.VolumeMounts...)
	add(own, roleWorkload, containerPath)
	p.spec.InitContainers, p.spec.Containers = nil, nil
}

func (p *pod) workload() member { return p.members[len(p.members)-1] }

func (p *pod) inspects() bool { return p.agent.Spec.Setup != nil && p.agent.Spec.Setup.Inspect }

func (p *pod) needsNoImage() bool {
	return p.inspects() || p.agent.Spec.Build != nil && p.agent.Spec.Build.Dockerfile != ""
}

func (p *pod) rebuild() string { return p.agent.Annotations[runtime.RebuildAnnotation] }

func (p *pod) grace() int64 {
	return ptr.Deref(p.spec.TerminationGracePeriodSeconds, defaultGraceSeconds)
}

func (p *pod) sharesProcesses() bool { return runtime.SharesProcesses(p.agent) }

// launched returns the workload's own container as it is to run, and how warren-workspace starts in it.
func (p *pod) launched(agentImage string) (member, runtime.Launch) {
	m, merged := p.workload(), *p.agent
	merged.Spec.WorkloadContainer = new(m.Container)
	container, launch := runtime.Container(&merged, agentImage)
	m.Container = *container
	return m, launch
}

// digest covers exactly the settings whose change needs new containers.
func (p *pod) digest() string {
	var containers []corev1.Container
	for _, m := range p.members {
		m.Resources = corev1.ResourceRequirements{}
		containers = append(containers, m.Container)
	}
	var gpus []int
	for _, m := range p.members {
		gpus = append(gpus, gpuCount(m.Resources))
	}
	_, launch := p.launched("")
	return runtime.Digest(map[string]any{
		"pod": p.spec, "containers": containers, "gpus": gpus, "launch": launch,
		"setup": p.agent.Spec.Setup, "build": p.agent.Spec.Build, "sharesProcesses": p.sharesProcesses(),
	})
}

func (p *pod) memoryVolumes() []corev1.Volume {
	return slices.DeleteFunc(append([]corev1.Volume{}, p.spec.Volumes...), func(v corev1.Volume) bool {
		return v.EmptyDir == nil || v.EmptyDir.Medium != corev1.StorageMediumMemory
	})
}

// volume returns one of podTemplate's volumes, or nil.
func (p *pod) volume(name string) *corev1.Volume {
	if i := slices.IndexFunc(p.spec.Volumes, func(v corev1.Volume) bool { return v.Name == name }); i >= 0 {
		return &p.spec.Volumes[i]
	}
	return nil
}
