package runtime

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/json"
)

// Overlay applies a partial template as a strategic merge patch. A null counts
// as absent: "volumes:" with nothing under it must not remove the home directory.
func Overlay(pod *corev1.PodTemplateSpec, layer []byte) (*corev1.PodTemplateSpec, error) {
	if len(layer) == 0 {
		return pod, nil
	}
	unknown, err := json.UnmarshalStrict(layer, new(corev1.PodTemplateSpec))
	if err := errors.Join(append(unknown, err)...); err != nil {
		return nil, err
	}
	patch := map[string]any{}
	if err := json.UnmarshalCaseSensitivePreserveInts(layer, &patch); err != nil {
		return nil, err
	}
	Prune(patch, func(field any) bool { return field == nil })
	return MergePatch(pod, Encode(patch))
}

// MergePatch returns a copy of an API object with a strategic merge patch applied.
func MergePatch[T any](value *T, patch []byte) (*T, error) {
	data, err := strategicpatch.StrategicMergePatch(Encode(value), patch, value)
	if err != nil {
		return nil, err
	}
	merged := new(T)
	return merged, json.UnmarshalCaseSensitivePreserveInts(data, merged)
}
