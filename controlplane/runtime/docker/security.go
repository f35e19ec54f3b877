package docker

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/moby/api/types/container"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/warren-rde/warren/controlplane/runtime"
)

// defaultCapabilities are what package managers, sudo and sshd need. Docker's own list also has MKNOD,
// and NET_RAW, with which a program could send packets past the egress rules.
var defaultCapabilities = []string{
	"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
}

// inspectUser reads a repository, unless the spec names a user.
const inspectUser = "65532:65532"

// capabilities returns all that a container has.
func capabilities(spec *corev1.Capabilities) []string {
	set := map[string]bool{}
	for _, name := range defaultCapabilities {
		set[name] = true
	}
	plain := func(c corev1.Capability) string { return strings.TrimPrefix(strings.ToUpper(string(c)), "CAP_") }
	spec = cmp.Or(spec, &corev1.Capabilities{})
	if slices.ContainsFunc(spec.Drop, func(c corev1.Capability) bool { return plain(c) == "ALL" }) {
		clear(set)
	}
	for _, c := range spec.Add {
		set[plain(c)] = true
	}
	for _, c := range spec.Drop {
		delete(set, plain(c))
	}
	return slices.Sorted(maps.Keys(set))
}

// confine applies the security contexts, apart from the user.
func (p *pod) confine(m member, host *container.HostConfig) {
	own, shared := m.SecurityContext, p.spec.SecurityContext
	host.Privileged, host.ReadonlyRootfs = ptr.Deref(own.Privileged, false), ptr.Deref(own.ReadOnlyRootFilesystem, false)
	if !host.Privileged {
		if host.CapAdd = capabilities(own.Capabilities); !slices.Contains(host.CapAdd, "ALL") {
			host.CapDrop = []string{"ALL"}
		}
	}
	if !ptr.Deref(own.AllowPrivilegeEscalation, true) {
		host.SecurityOpt = append(host.SecurityOpt, "no-new-privileges")
	}
	if profile := cmp.Or(own.SeccompProfile, shared.SeccompProfile); profile != nil && profile.Type == corev1.SeccompProfileTypeUnconfined {
		host.SecurityOpt = append(host.SecurityOpt, "seccomp=unconfined")
	}
	if shared.FSGroup != nil {
		host.GroupAdd = append(host.GroupAdd, decimal(*shared.FSGroup))
	}
	for _, group := range shared.SupplementalGroups {
		host.GroupAdd = append(host.GroupAdd, decimal(group))
	}
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

// user returns whom a container runs as, given its image's USER.
func (p *pod) user(m member, imageUser string) string {
	own, shared := m.SecurityContext, p.spec.SecurityContext
	if uid := cmp.Or(own.RunAsUser, shared.RunAsUser); uid != nil {
		imageUser = decimal(*uid)
	}
	if gid := cmp.Or(own.RunAsGroup, shared.RunAsGroup); gid != nil {
		name, _, _ := strings.Cut(imageUser, ":")
		return cmp.Or(name, "0") + ":" + decimal(*gid)
	}
	return imageUser
}

// checkNonRoot enforces runAsNonRoot as Kubernetes does, which trusts only a number.
func (p *pod) checkNonRoot(m member, user string) error {
	name, _, _ := strings.Cut(user, ":")
	if uid, _ := strconv.ParseUint(name, 10, 31); uid == 0 && p.mustNotBeRoot(m) {
		return runtime.Problemf(runtime.ReasonContainerError, "The container %s has runAsNonRoot, but its user %q is root or not a number; set runAsUser", m.Name, user)
	}
	return nil
}

func (p *pod) mustNotBeRoot(m member) bool {
	return ptr.Deref(cmp.Or(m.SecurityContext.RunAsNonRoot, p.spec.SecurityContext.RunAsNonRoot), false)
}

// mayStartAsRoot reports whether the spec leaves it to warren-workspace to become the image's user.
func (p *pod) mayStartAsRoot(m member) bool {
	own, shared := m.SecurityContext, p.spec.SecurityContext
	drops := own.Capabilities != nil && len(own.Capabilities.Drop) > 0
	return cmp.Or(own.RunAsUser, shared.RunAsUser, own.RunAsGroup, shared.RunAsGroup) == nil && !p.mustNotBeRoot(m) && !drops
}

// notIsolated says which container could get round the egress rules, or is nil.
func (p *pod) notIsolated() *runtime.Problem {
	escapes := func(name string) bool { return name == "ALL" || name == "NET_ADMIN" || name == "NET_RAW" }
	for _, m := range p.members {
		if ptr.Deref(m.SecurityContext.Privileged, false) || slices.ContainsFunc(capabilities(m.SecurityContext.Capabilities), escapes) {
			return runtime.Problemf("Privileged", "The container %s is privileged, or has NET_ADMIN or NET_RAW, so it can get round the limits of its network", m.Name)
		}
	}
	return nil
}
