package docker

import (
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
)

const unsupported = "cannot be honoured by a container engine; remove it, or run this workload on Kubernetes"

// fields is an allow-list for a JSON object, or for each object in a list. A field that maps to nil is
// allowed with whatever is in it.
type fields map[string]fields

func allow(nested fields, names ...string) fields {
	all := fields{}
	maps.Copy(all, nested)
	for _, name := range names {
		all[name] = nil
	}
	return all
}

// These are all the fields that the translation reads. One that Kubernetes adds later is refused.
var (
	resourceFields  = allow(nil, "cpu", "memory", string(gpuResource))
	containerFields = allow(fields{
		"env":          allow(nil, "name", "value"),
		"ports":        allow(nil, "name", "containerPort", "protocol"), // They only inform, on Kubernetes too.
		"volumeMounts": allow(nil, "name", "mountPath", "readOnly"),
		"resources":    {"limits": resourceFields, "requests": resourceFields},
		"securityContext": allow(fields{"capabilities": allow(nil, "add", "drop"), "seccompProfile": allow(nil, "type")},
			"runAsUser", "runAsGroup", "runAsNonRoot", "privileged", "allowPrivilegeEscalation", "readOnlyRootFilesystem"),
	}, "name", "image", "imagePullPolicy", "command", "args", "workingDir", "stdin", "tty")
	templateFields = fields{
		"metadata": {"annotations": allow(nil, runtime.EgressAnnotation)},
		"spec": allow(fields{
			"containers":      containerFields,
			"initContainers":  allow(containerFields, "restartPolicy"),
			"volumes":         allow(fields{"emptyDir": allow(nil, "medium", "sizeLimit"), "hostPath": allow(nil, "path")}, "name"),
			"hostAliases":     allow(nil, "ip", "hostnames"),
			"securityContext": allow(fields{"seccompProfile": allow(nil, "type")}, "runAsUser", "runAsGroup", "runAsNonRoot", "fsGroup", "supplementalGroups"),
		}, "hostname", "terminationGracePeriodSeconds"),
	}
)

// refuseOthers names each field in decoded JSON that is not allowed.
func (allowed fields) refuseOthers(at *field.Path, value any) (errs field.ErrorList) {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			errs = append(errs, allowed.refuseOthers(at.Index(i), item)...)
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if nested, ok := allowed[name]; !ok && value[name] != nil {
				errs = append(errs, field.Forbidden(at.Child(name), unsupported))
			} else if nested != nil {
				errs = append(errs, nested.refuseOthers(at.Child(name), value[name])...)
			}
		}
	}
	return errs
}

func (allowed fields) check(at *field.Path, data []byte) field.ErrorList {
	var value any
	if err := json.Unmarshal(data, &value); err != nil {
		return field.ErrorList{field.Invalid(at, field.OmitValueType{}, err.Error())}
	}
	return allowed.refuseOthers(at, value)
}

// Check implements runtime.Runtime.
func (r *Runtime) Check(agent *crds.RDEAgent) field.ErrorList {
	if !manages(agent) {
		return nil
	}
	_, errs := newPod(agent)
	return errs
}

// checkFields names the fields that the Runtime cannot honour, whatever their values.
func checkFields(spec *crds.RDEAgentSpec) field.ErrorList {
	errs := containerFields.check(containerPath, runtime.Encode(spec.WorkloadContainer))
	if spec.PodTemplate != nil && len(spec.PodTemplate.Raw) > 0 {
		errs = append(errs, templateFields.check(templatePath, spec.PodTemplate.Raw)...)
	}
	if spec.AuthSecret != "" {
		errs = append(errs, field.Forbidden(specPath.Child("authSecret"), unsupported))
	}
	if spec.ServerURL != "" {
		errs = append(errs, field.Forbidden(specPath.Child("serverUrl"), unsupported))
	}
	for i, storage := range spec.Storage {
		if storage.StorageClass != "" {
			errs = append(errs, field.Forbidden(specPath.Child("storage").Index(i).Child("storageClass"), unsupported))
		}
	}
	return errs
}
