package kube

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/setup"
)

// The annotations on a pod template.
const (
	// specAnnotation has the digest of what the RDEAgent says about its pod.
	specAnnotation = "frp.byai.io/spec"
	// revisionAnnotation has the digest of the template as it was rendered.
	revisionAnnotation = "frp.byai.io/revision"
	// These two belong to kubectl. Using them makes "kubectl rollout restart" and "kubectl logs" do
	// the same as the warren command.
	restartAnnotation          = "kubectl.kubernetes.io/restartedAt"
	defaultContainerAnnotation = "kubectl.kubernetes.io/default-container"
)

const (
	workloadContainer = "workload"
	agentContainer    = "warren-agent"
	agentUser         = 65532

	agentVolume = "warren-agent"
	agentDir    = "/var/run/warren"
	keysVolume  = "warren-ssh"
	keysDir     = "/etc/warren/ssh"
	// The agent puts itself and its socket here, for "warren-agent hold", and warren-workspace too.
	shareVolume = "warren-share"
	shareDir    = setup.ShareDir
)

// checkPodDefaults returns what is wrong with a value for Config.PodDefaults.
func checkPodDefaults(defaults []byte) error {
	config := Config{AgentImage: "agent", PodDefaults: defaults}
	_, err := config.podTemplate(&crds.RDEAgent{Spec: crds.RDEAgentSpec{WorkloadContainer: &corev1.Container{Image: "workload"}}}, "")
	return err
}

// specDigest covers exactly the fields whose change replaces a running pod.
func specDigest(agent *crds.RDEAgent) string {
	mounts := map[string]string{}
	for _, volume := range agent.Spec.Storage {
		mounts[volume.Name] = volume.MountPath
	}
	return runtime.Digest(map[string]any{
		"workloadContainer": agent.Spec.WorkloadContainer,
		"podTemplate":       agent.Spec.PodTemplate,
		"storage":           mounts,
		"authSecret":        agent.Spec.AuthSecret,
		"serverUrl":         agent.Spec.ServerURL,
		"sharesProcesses":   sharesProcesses(agent),
		"needsProgram":      needsProgram(agent),
		"setup":             agent.Spec.Setup,
		"volumeGroup":       volumeGroup(agent), // It tells an empty setup from none.
	})
}

// sharesProcesses returns true if the agent must see the workload's processes to measure them.
// Otherwise it returns nil, which a digest leaves out.
func sharesProcesses(agent *crds.RDEAgent) *bool {
	if !runtime.SharesProcesses(agent) {
		return nil
	}
	return new(true)
}

// podTemplate renders an RDEAgent's pod in layers: Warren's part, the
// installation's defaults, workloadContainer with its storage, and podTemplate.
func (c *Config) podTemplate(agent *crds.RDEAgent, restartedAt string) (*corev1.PodTemplateSpec, error) {
	// An RDEAgent that kubectl has applied has not been through Check.
	if refused := check(agent); len(refused) > 0 {
		return nil, refused.ToAggregate()
	}
	name := cmp.Or(agent.Spec.WorkloadContainer.Name, workloadContainer)
	if name == agentContainer {
		return nil, fmt.Errorf("workloadContainer.name: %q is the name of Warren's own container", name)
	}
	pod, err := runtime.Overlay(c.basePod(agent), c.PodDefaults)
	if err != nil {
		return nil, fmt.Errorf("the pod defaults: %w", err)
	}
	// The defaults know the workload's container by one name, whatever its own.
	for i, container := range pod.Spec.Containers {
		if container.Name == workloadContainer {
			pod.Spec.Containers[i].Name = name
		}
	}
	own, err := workloadPod(agent, name)
	if err != nil {
		return nil, err
	}
	if pod, err = runtime.Overlay(pod, runtime.Encode(own)); err != nil {
		return nil, fmt.Errorf("workloadContainer: %w", err)
	}
	if template := agent.Spec.PodTemplate; template != nil {
		if pod, err = runtime.Overlay(pod, template.Raw); err != nil {
			return nil, fmt.Errorf("podTemplate: %w", err)
		}
	}
	if pod.Spec.NodeName != "" {
		return nil, errors.New("a pod template must not set nodeName, with which a new pod could start before the old one has stopped; " +
			"use nodeSelector with " + corev1.LabelHostname)
	}
	if err := addProgram(&pod.Spec, agent, name); err != nil {
		return nil, err
	}

	allowOnlyOnePod(&pod.Spec, agent)
	pod.Labels = with(with(pod.Labels, objectLabels(c.Installation, agent)), podSelector(c.Installation, agent))
	pod.Annotations = with(pod.Annotations, map[string]string{specAnnotation: specDigest(agent), defaultContainerAnnotation: name})
	if restartedAt != "" {
		pod.Annotations[restartAnnotation] = restartedAt
	}
	if rebuild := agent.Annotations[runtime.RebuildAnnotation]; rebuild != "" {
		pod.Annotations[runtime.RebuildAnnotation] = rebuild
	}
	pod.Annotations[revisionAnnotation] = runtime.Digest(pod)
	return pod, nil
}

func (c *Config) basePod(agent *crds.RDEAgent) *corev1.PodTemplateSpec {
	config := corev1.LocalObjectReference{Name: objectName(agent)}
	return &corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		Hostname:                     cmp.Or(agent.Spec.Alias, agent.Name),
		AutomountServiceAccountToken: new(false),
		ShareProcessNamespace:        sharesProcesses(agent),
		// A Service's variables could be taken for the agent's WARREN_* settings.
		EnableServiceLinks: new(false),
		SecurityContext: &corev1.PodSecurityContext{
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			FSGroup:        volumeGroup(agent),
			// Otherwise fsGroup opens up SSH keys at every start, and ssh refuses them.
			FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch),
		},
		InitContainers: []corev1.Container{c.sidecar(agent)},
		Containers: []corev1.Container{{
			Name: workloadContainer,
			VolumeMounts: []corev1.VolumeMount{
				{Name: keysVolume, MountPath: keysDir, ReadOnly: true},
				{Name: shareVolume, MountPath: shareDir, ReadOnly: true},
			},
		}},
		Volumes: []corev1.Volume{
			{Name: agentVolume, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
				{Secret: &corev1.SecretProjection{LocalObjectReference: corev1.LocalObjectReference{Name: tokenSecretName(agent)}, Items: file(tokenKey)}},
				{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: config, Items: file(caKey)}},
			}}}},
			// It is there without keys too, so that the first one needs no restart.
			{Name: keysVolume, VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: config, Items: file(keysKey)}}},
			{Name: shareVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
		},
	}}
}

func file(key string) []corev1.KeyToPath { return []corev1.KeyToPath{{Key: key, Path: key}} }

func (c *Config) sidecar(agent *crds.RDEAgent) corev1.Container {
	args := []string{
		"--server=" + runtime.Escape(cmp.Or(agent.Spec.ServerURL, c.ServerURL)),
		"--workload=" + agent.Namespace + "/" + agent.Name,
		"--token-file=" + agentDir + "/" + tokenKey,
		"--share-dir=" + shareDir,
	}
	if len(c.ca) > 0 {
		args = append(args, "--ca-file="+agentDir+"/"+caKey)
	}
	return corev1.Container{
		Name:          agentContainer,
		Image:         c.AgentImage,
		Command:       []string{"/warren-agent"},
		Args:          args,
		RestartPolicy: new(corev1.ContainerRestartPolicyAlways),
		Env: []corev1.EnvVar{{Name: "SERVICES_CONFIG", ValueFrom: &corev1.EnvVarSource{ConfigMapKeyRef: &corev1.ConfigMapKeySelector{
			LocalObjectReference: corev1.LocalObjectReference{Name: objectName(agent)}, Key: servicesKey,
		}}}},
		VolumeMounts: []corev1.VolumeMount{{Name: agentVolume, MountPath: agentDir, ReadOnly: true}, {Name: shareVolume, MountPath: shareDir}},
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("32Mi"),
		}},
		SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot:             new(true),
			RunAsUser:                new(int64(agentUser)),
			RunAsGroup:               new(int64(agentUser)),
			AllowPrivilegeEscalation: new(false),
			ReadOnlyRootFilesystem:   new(true),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
}

// workloadPod returns the layer with workloadContainer and storage.
func workloadPod(agent *crds.RDEAgent, name string) (*corev1.PodTemplateSpec, error) {
	pod := &corev1.PodTemplateSpec{}
	container := agent.Spec.WorkloadContainer.DeepCopy()
	container.Name = name
	for _, volume := range agent.Spec.Storage {
		if slices.Contains([]string{agentVolume, keysVolume, shareVolume}, volume.Name) {
			return nil, fmt.Errorf("storage: %q is the name of one of Warren's own volumes", volume.Name)
		}
		if volume.MountPath != "" {
			container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: volume.Name, MountPath: volume.MountPath})
		}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: volume.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claimName(agent, volume.Name)},
		}})
	}
	// The merge would let one of two mounts at a path win in silence.
	paths := map[string]bool{keysDir: true, shareDir: true}
	for _, mount := range container.VolumeMounts {
		if paths[mount.MountPath] {
			return nil, fmt.Errorf("two volumes would be mounted at %q", mount.MountPath)
		}
		paths[mount.MountPath] = true
	}
	pod.Spec.Containers = []corev1.Container{*container}
	return pod, nil
}

// allowOnlyOnePod makes the scheduler hold a pod back until the previous one is gone. The Recreate
// strategy does that only for a new template, not for a pod that is deleted or evicted, or whose
// RDEAgent is created again. All Linux nodes share one value of this topology key, and the rule holds
// even while no control plane runs.
func allowOnlyOnePod(pod *corev1.PodSpec, agent *crds.RDEAgent) {
	pod.Affinity = cmp.Or(pod.Affinity, &corev1.Affinity{})
	anti := cmp.Or(pod.Affinity.PodAntiAffinity, &corev1.PodAntiAffinity{})
	anti.RequiredDuringSchedulingIgnoredDuringExecution = append(anti.RequiredDuringSchedulingIgnoredDuringExecution, corev1.PodAffinityTerm{
		LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{agentLabel: agent.Name}},
		TopologyKey:   corev1.LabelOSStable,
	})
	pod.Affinity.PodAntiAffinity = anti
}
