package kube

import (
	"cmp"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/warren-rde/warren/crds"
)

// hasPersistentVolume reports whether the workload's own container can write somewhere that outlasts it.
func hasPersistentVolume(spec *crds.RDEAgentSpec, podDefaults []byte) bool {
	var volumes []corev1.Volume
	for _, volume := range spec.Storage {
		if volume.MountPath != "" {
			return true
		}
		volumes = append(volumes, corev1.Volume{Name: volume.Name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}})
	}
	mounts := slices.Clone(spec.WorkloadContainer.VolumeMounts)
	addLayer := func(layer []byte, name string) {
		var pod corev1.PodTemplateSpec
		_ = json.Unmarshal(layer, &pod) // A layer that is absent or invalid has no volumes.
		volumes = append(volumes, pod.Spec.Volumes...)
		for _, container := range pod.Spec.Containers {
			if container.Name == name {
				mounts = append(mounts, container.VolumeMounts...)
			}
		}
	}
	addLayer(podDefaults, workloadContainer)
	if spec.PodTemplate != nil {
		addLayer(spec.PodTemplate.Raw, cmp.Or(spec.WorkloadContainer.Name, workloadContainer))
	}
	return slices.ContainsFunc(volumes, func(v corev1.Volume) bool {
		writable := func(m corev1.VolumeMount) bool { return m.Name == v.Name && !m.ReadOnly }
		return isPersistent(v.VolumeSource) && slices.ContainsFunc(mounts, writable)
	})
}

// isPersistent leaves hostPath out, as the next pod may start on another node.
func isPersistent(v corev1.VolumeSource) bool {
	return v.PersistentVolumeClaim != nil && !v.PersistentVolumeClaim.ReadOnly || v.NFS != nil && !v.NFS.ReadOnly
}
