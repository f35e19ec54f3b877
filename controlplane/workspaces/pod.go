package workspaces

import (
	"encoding/json"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	kruntime "k8s.io/apimachinery/pkg/runtime"

	"github.com/warren-rde/warren/crds"
)

// podOf returns the pod's part of a valid spec's podTemplate.
func podOf(spec *crds.RDEAgentSpec) corev1.PodSpec {
	var pod corev1.PodTemplateSpec
	if spec.PodTemplate != nil {
		_ = json.Unmarshal(spec.PodTemplate.Raw, &pod) // Validate has decoded it too.
	}
	return pod.Spec
}

// addToPod appends the lists in more to those of a spec's podTemplate. It leaves the rest as the
// template wrote it, because an overlay tells an absent field from an empty one.
func addToPod(spec *crds.RDEAgentSpec, more corev1.PodSpec) error {
	pod, lists := map[string]any{}, map[string][]any{}
	err := json.Unmarshal([]byte(toJSON(more)), &lists)
	if spec.PodTemplate != nil {
		err = errors.Join(err, json.Unmarshal(spec.PodTemplate.Raw, &pod))
	}
	if err != nil {
		return err
	}
	fields, _ := pod["spec"].(map[string]any)
	if fields == nil {
		fields = map[string]any{}
	}
	for name, list := range lists {
		if own, _ := fields[name].([]any); len(list) > 0 {
			fields[name] = append(own, list...)
		}
	}
	// Storage that has no mountPath needs a podTemplate, even an empty one.
	if len(fields) > 0 || slices.ContainsFunc(spec.Storage, func(s crds.Storage) bool { return s.MountPath == "" }) {
		pod["spec"] = fields
		spec.PodTemplate = &kruntime.RawExtension{Raw: []byte(toJSON(pod))}
	}
	return nil
}
