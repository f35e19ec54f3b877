package crds

import (
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/json"
)

// MaxSSHKeys bounds sshPublicKeys.
const MaxSSHKeys = 64

const (
	maxVolumes = 16
	maxPath    = 4096
	maxSSHKey  = 8192 // This is the longest line that sshd's manual promises to read.
)

var (
	uncleanPath = regexp.MustCompile(`//|/\.\.?(/|$)`)
	// A login name goes into ssh's arguments and configuration, so it must have no special meaning there.
	loginName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.@-]{0,63}$`)
)

// validatePod checks the fields that describe a pod. The finer rules for
// containers are Kubernetes's own, and are left to it.
func (s *RDEAgentSpec) validatePod(spec *field.Path) field.ErrorList {
	return slices.Concat(
		validateReference(spec.Child("authSecret"), s.AuthSecret),
		s.validateContainer(spec.Child("workloadContainer")),
		s.validateTemplate(spec.Child("podTemplate")),
		s.validateStorage(spec.Child("storage")),
		validateEach(spec.Child("sshPublicKeys"), s.SSHPublicKeys, MaxSSHKeys, validateSSHKey),
		validateLogin(spec.Child("sshUser"), s.SSHUser),
	)
}

func (s *RDEAgentSpec) validateContainer(at *field.Path) (errs field.ErrorList) {
	container := s.WorkloadContainer
	if container == nil {
		return nil
	}
	if container.Name != "" {
		errs = ValidateName(at.Child("name"), container.Name)
	}
	if container.Image == "" {
		errs = append(errs, field.Required(at.Child("image"), ""))
	}
	for i, port := range container.Ports {
		errs = append(errs, validatePort(at.Child("ports").Index(i).Child("containerPort"), port.ContainerPort)...)
	}
	return errs
}

func (s *RDEAgentSpec) validateTemplate(at *field.Path) field.ErrorList {
	if s.PodTemplate == nil {
		return nil
	}
	unknown, err := json.UnmarshalStrict(s.PodTemplate.Raw, new(corev1.PodTemplateSpec))
	if err := errors.Join(append(unknown, err)...); err != nil {
		return invalid(at, field.OmitValueType{}, "must be a pod template: "+strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return nil
}

func (s *RDEAgentSpec) validateStorage(at *field.Path) field.ErrorList {
	names, mounts := map[string]bool{}, map[string]bool{}
	return validateEach(at, s.Storage, maxVolumes, func(at *field.Path, volume Storage) field.ErrorList {
		errs := append(ValidateName(at.Child("name"), volume.Name), validateReference(at.Child("storageClass"), volume.StorageClass)...)
		if volume.Name != "" && names[volume.Name] {
			errs = append(errs, field.Duplicate(at.Child("name"), volume.Name))
		}
		if volume.Size.Sign() <= 0 {
			errs = append(errs, field.Invalid(at.Child("size"), volume.Size.String(), "must be a size such as 20Gi"))
		}
		if known := []ReclaimPolicy{ReclaimRetain, ReclaimDelete}; volume.ReclaimPolicy != "" && !slices.Contains(known, volume.ReclaimPolicy) {
			errs = append(errs, field.NotSupported(at.Child("reclaimPolicy"), string(volume.ReclaimPolicy), known))
		}
		mount := path.Clean(volume.MountPath)
		switch at := at.Child("mountPath"); {
		case volume.MountPath == "" && s.PodTemplate == nil:
			errs = append(errs, field.Required(at, "say where the volume goes in the container"))
		case volume.MountPath != "" && mounts[mount]:
			errs = append(errs, field.Duplicate(at, volume.MountPath))
		default:
			errs = append(errs, validatePath(at, volume.MountPath)...)
		}
		names[volume.Name], mounts[mount] = true, true
		return errs
	})
}

// validatePath checks an optional path in a container.
func validatePath(at *field.Path, name string) field.ErrorList {
	switch {
	case len(name) > maxPath:
		return field.ErrorList{field.TooLong(at, name, maxPath)}
	case name != "" && (!path.IsAbs(name) || uncleanPath.MatchString(name)):
		return invalid(at, name, `must be an absolute path, without ".", ".." or "//"`)
	}
	return nil
}

// validateReference checks the optional name of a Kubernetes object.
func validateReference(at *field.Path, name string) field.ErrorList {
	if name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		return invalid(at, name, "must be the name of a Kubernetes object: at most 253 lower-case letters, digits, hyphens and dots")
	}
	return nil
}

func validateLogin(at *field.Path, name string) field.ErrorList {
	if name != "" && !loginName.MatchString(name) {
		return invalid(at, name, `must be a login name: at most 64 letters, digits and "_.@-", not starting with one of ".@-"`)
	}
	return nil
}

// validateSSHKey never quotes the value, which may be a private key by mistake.
func validateSSHKey(at *field.Path, key string) field.ErrorList {
	switch line := strings.TrimSpace(key); {
	case len(key) > maxSSHKey:
		return field.ErrorList{field.TooLong(at, key, maxSSHKey)}
	case strings.Contains(key, "PRIVATE KEY"):
		return invalid(at, field.OmitValueType{}, "is a private key; give the contents of its .pub file")
	case strings.ContainsAny(line, "\r\n\x00") || !strings.ContainsAny(line, " \t"):
		return invalid(at, field.OmitValueType{}, `must be one line of an authorized_keys file, such as "ssh-ed25519 AAAA..."`)
	}
	return nil
}
