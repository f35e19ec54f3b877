package fleet

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/warren-rde/warren/crds"
)

// sleepErases reports whether ending w's pod would lose files that nobody has said may go.
func (f *Fleet) sleepErases(w *workload) bool {
	return f.hasPod(w) && !w.agent.Spec.Ephemeral && !hasPersistentVolume(&w.agent.Spec)
}

// hasPersistentVolume reports whether a pod can write somewhere that outlasts it.
func hasPersistentVolume(spec *crds.RDEAgentSpec) bool {
	if len(spec.Storage) > 0 {
		return true
	}
	var pod corev1.PodTemplateSpec
	if spec.PodTemplate == nil || json.Unmarshal(spec.PodTemplate.Raw, &pod) != nil {
		return false
	}
	mounts := slices.Clone(spec.WorkloadContainer.VolumeMounts)
	for _, container := range pod.Spec.Containers {
		mounts = append(mounts, container.VolumeMounts...)
	}
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		writable := func(m corev1.VolumeMount) bool { return m.Name == v.Name && !m.ReadOnly }
		return isPersistent(v.VolumeSource) && slices.ContainsFunc(mounts, writable)
	})
}

// isPersistent leaves hostPath out, as the next pod may start on another node.
func isPersistent(v corev1.VolumeSource) bool {
	return v.PersistentVolumeClaim != nil && !v.PersistentVolumeClaim.ReadOnly || v.NFS != nil && !v.NFS.ReadOnly
}
