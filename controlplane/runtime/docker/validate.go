package docker

import (
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/internal/setup"
)

// This file does what the API server of Kubernetes does for a pod: it checks the fields' values.

const maxGraceSeconds = 600

var (
	hostNamePattern   = regexp.MustCompile(`^\w[\w.-]{0,252}$`)
	capabilityPattern = regexp.MustCompile(`^[A-Za-z_]+$`)
)

type validator struct{ errs field.ErrorList }

func (v *validator) require(ok bool, at *field.Path, value any, detail string) {
	if !ok {
		v.errs = append(v.errs, field.Invalid(at, value, detail))
	}
}

func (v *validator) name(at *field.Path, name string, taken map[string]bool) {
	v.require(len(validation.IsDNS1123Label(name)) == 0, at, name, "must be a DNS label")
	v.require(!taken[name], at, name, "is taken, by an earlier entry or by Warren itself")
	taken[name] = true
}

// mountPath refuses the characters with which a path could add options to a mount. Podman reads a
// mount as comma-separated text, even when it arrives as an object.
func (v *validator) mountPath(at *field.Path, text string) {
	plain := !strings.ContainsAny(text, `,:="`) && !strings.ContainsFunc(text, unicode.IsControl)
	v.require(path.IsAbs(text) && plain, at, text, `must be an absolute path without any of , : = "`)
}

func (v *validator) id(at *field.Path, id *int64) {
	if id != nil {
		v.require(len(validation.IsValidUserID(*id)) == 0, at, *id, "must be between 0 and 2147483647")
	}
}

func (v *validator) seccomp(at *field.Path, profile *corev1.SeccompProfile) {
	if profile != nil {
		ok := profile.Type == corev1.SeccompProfileTypeRuntimeDefault || profile.Type == corev1.SeccompProfileTypeUnconfined
		v.require(ok, at.Child("seccompProfile", "type"), profile.Type, "must be RuntimeDefault or Unconfined")
	}
}

// validate names an entry of podTemplate by its name, because merging may have changed its index.
func (p *pod) validate() field.ErrorList {
	var v validator
	at := templatePath.Child("spec")
	volumes := map[string]bool{shareVolume: true, keysVolume: true}
	for i, storage := range p.agent.Spec.Storage {
		v.name(specPath.Child("storage").Index(i).Child("name"), storage.Name, volumes)
	}
	for _, volume := range p.spec.Volumes {
		v.name(at.Child("volumes").Key(volume.Name).Child("name"), volume.Name, volumes)
		v.volume(at.Child("volumes").Key(volume.Name), volume)
	}
	names := map[string]bool{agentContainer: true, buildContainer: true}
	for _, m := range p.members {
		v.name(m.path.Child("name"), m.Name, names)
		v.require(m.Image != "" || m.role == roleWorkload && p.needsNoImage(), m.path.Child("image"), "", "is required")
		v.container(m.path, &m.Container, volumes)
	}
	for _, alias := range p.spec.HostAliases {
		ip, err := netip.ParseAddr(alias.IP)
		v.require(err == nil && ip.Zone() == "", at.Child("hostAliases").Key(alias.IP).Child("ip"), alias.IP, "must be an IP address")
		for _, name := range alias.Hostnames {
			v.require(hostNamePattern.MatchString(name), at.Child("hostAliases").Key(alias.IP).Child("hostnames"), name, "must be a host name")
		}
	}
	v.require(hostNamePattern.MatchString(p.spec.Hostname) && len(p.spec.Hostname) < 64, at.Child("hostname"), p.spec.Hostname, "must be a host name of at most 63 characters")
	v.require(p.grace() >= 0 && p.grace() <= maxGraceSeconds, at.Child("terminationGracePeriodSeconds"), p.grace(), "must be between 0 and 600")
	security, at := p.spec.SecurityContext, at.Child("securityContext")
	v.id(at.Child("runAsUser"), security.RunAsUser)
	v.id(at.Child("runAsGroup"), security.RunAsGroup)
	v.id(at.Child("fsGroup"), security.FSGroup)
	for i := range security.SupplementalGroups {
		v.id(at.Child("supplementalGroups").Index(i), &security.SupplementalGroups[i])
	}
	v.seccomp(at, security.SeccompProfile)
	return v.errs
}

func (v *validator) volume(at *field.Path, volume corev1.Volume) {
	if volume.HostPath != nil {
		v.require(volume.EmptyDir == nil, at, field.OmitValueType{}, "cannot be both an emptyDir and a hostPath")
		v.mountPath(at.Child("hostPath", "path"), volume.HostPath.Path)
	}
	if dir := volume.EmptyDir; dir != nil {
		inMemory := dir.Medium == corev1.StorageMediumMemory
		v.require(inMemory || dir.Medium == "", at.Child("emptyDir", "medium"), dir.Medium, "must be Memory, or not set")
		v.require(dir.SizeLimit == nil || inMemory && dir.SizeLimit.Sign() > 0, at.Child("emptyDir", "sizeLimit"), field.OmitValueType{},
			"must be above zero, and a container engine can enforce it only with medium: Memory")
	}
}

func (v *validator) container(at *field.Path, c *corev1.Container, volumes map[string]bool) {
	policies := []corev1.PullPolicy{"", corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever}
	v.require(slices.Contains(policies, c.ImagePullPolicy), at.Child("imagePullPolicy"), c.ImagePullPolicy, "must be Always, IfNotPresent or Never")
	v.require(c.WorkingDir == "" || path.IsAbs(c.WorkingDir), at.Child("workingDir"), c.WorkingDir, "must be an absolute path")
	if policy := c.RestartPolicy; policy != nil {
		v.require(*policy == corev1.ContainerRestartPolicyAlways, at.Child("restartPolicy"), *policy, "must be Always, or not set")
	}
	for _, variable := range c.Env {
		v.require(len(validation.IsRelaxedEnvVarName(variable.Name)) == 0, at.Child("env").Key(variable.Name).Child("name"), variable.Name, "must be printable ASCII without =")
	}
	targets := map[string]bool{"/": true}
	for _, mount := range c.VolumeMounts {
		at, target := at.Child("volumeMounts").Key(mount.Name), path.Clean(mount.MountPath)
		v.require(volumes[mount.Name], at.Child("name"), mount.Name, "is neither in storage nor among podTemplate's volumes")
		v.mountPath(at.Child("mountPath"), mount.MountPath)
		v.require(!targets[target], at.Child("mountPath"), mount.MountPath, "has something else mounted on it")
		v.require(!strings.HasPrefix(target, setup.ShareDir+"/"), at.Child("mountPath"), mount.MountPath, "is in Warren's own directory")
		targets[target] = true
	}
	v.resources(at.Child("resources"), c.Resources)
	security, at := c.SecurityContext, at.Child("securityContext")
	v.id(at.Child("runAsUser"), security.RunAsUser)
	v.id(at.Child("runAsGroup"), security.RunAsGroup)
	v.seccomp(at, security.SeccompProfile)
	if c := security.Capabilities; c != nil {
		for _, name := range slices.Concat(c.Add, c.Drop) {
			v.require(capabilityPattern.MatchString(string(name)), at.Child("capabilities"), name, "must be a name such as SYS_PTRACE")
		}
	}
}

func (v *validator) resources(at *field.Path, r corev1.ResourceRequirements) {
	for _, bounds := range []struct {
		name        corev1.ResourceName
		least, most string
	}{{corev1.ResourceCPU, "10m", "4096"}, {corev1.ResourceMemory, "6Mi", "1Pi"}, {gpuResource, "0", "64"}} {
		most, name := resource.MustParse(bounds.most), string(bounds.name)
		limit, limited := r.Limits[bounds.name]
		if limited {
			ok := limit.Cmp(resource.MustParse(bounds.least)) >= 0 && limit.Cmp(most) <= 0
			v.require(ok, at.Child("limits", name), limit.String(), "must be between "+bounds.least+" and "+bounds.most)
			most = limit
		}
		request := r.Requests[bounds.name]
		v.require(request.Sign() >= 0 && request.Cmp(most) <= 0, at.Child("requests", name), request.String(), "must be between 0 and "+most.String())
	}
}
