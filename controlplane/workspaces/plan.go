package workspaces

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/warren-rde/warren/controlplane/allowlist"
	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/setup"
)

// These bound the text of a plan that people get to read.
const (
	maxLeftOut = 64
	maxLine    = 300
	maxProblem = 1000
)

var variableName = regexp.MustCompile(`^[A-Za-z_][\w.-]{0,254}$`)

// A planner turns a plan, of which it trusts nothing, into parts of a spec. What a workspace can do
// without, it leaves out with a note. It fails for what the repository's container cannot do without.
type planner struct {
	*template
	spec *crds.RDEAgentSpec
	// pod has the additions to the spec's podTemplate.
	pod     corev1.PodSpec
	leftOut []string
}

// applyPlan changes the spec only if it succeeds.
func (c *Controller) applyPlan(t *template, agent *crds.RDEAgent, origin *restapi.Origin, plan setup.Plan) error {
	if plan.Error != "" {
		return errors.New(plan.Error)
	}
	origin.File = oneLine(plan.File, maxLine)
	planned := agent.DeepCopy()
	p := &planner{template: t, spec: &planned.Spec}
	if err := cmp.Or(p.setImage(plan, c.Runtime.Traits(agent).Builds), p.addSidecars(plan)); err != nil {
		return err
	}
	container := p.spec.WorkloadContainer
	container.Env = p.withVariables(container.Env, plan.Env)
	p.addWorkloadVolumes(plan.Volumes)
	p.raiseResources(plan.Needs)
	p.grantPrivileges(plan.Privileges)
	if err := addToPod(p.spec, p.pod); err != nil {
		return err
	}
	if errs := slices.Concat(planned.Validate(), runtime.Refusals(c.Runtime, planned)); len(errs) > 0 {
		return fmt.Errorf("this server cannot run what %s asks for: %w", cmp.Or(origin.File, "the repository"), errs.ToAggregate())
	}

	agent.Spec = planned.Spec
	if isCleanPath(plan.Folder) {
		origin.Folder = plan.Folder
	}
	lines := slices.Concat(p.leftOut, plan.LeftOut)
	for _, line := range lines[:min(len(lines), maxLeftOut)] {
		origin.LeftOut = append(origin.LeftOut, oneLine(line, maxLine))
	}
	if more := len(lines) - maxLeftOut; more > 0 {
		origin.LeftOut = append(origin.LeftOut, fmt.Sprintf("and %d more", more))
	}
	return nil
}

func (p *planner) leaveOut(format string, args ...any) {
	p.leftOut = append(p.leftOut, fmt.Sprintf(format, args...))
}

// oneLine returns at most limit characters of text, none of which a terminal acts on.
func oneLine(text string, limit int) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return fmt.Sprintf("%.*s", limit, strings.Join(words, " "))
}

func isCleanPath(name string) bool {
	return path.IsAbs(name) && path.Clean(name) == name && name == oneLine(name, maxProblem)
}

func isWithin(name, dir string) bool {
	dir = path.Clean(dir)
	return name == dir || strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}

func directoryOf(spec *crds.RDEAgentSpec) string {
	return cmp.Or(spec.Setup.Directory, setup.DefaultDirectory)
}

// homeVolume returns the storage that has the clone, or nil.
func homeVolume(spec *crds.RDEAgentSpec) (home *crds.Storage) {
	for i, volume := range spec.Storage {
		if volume.MountPath != "" && isWithin(directoryOf(spec), volume.MountPath) && (home == nil || len(volume.MountPath) > len(home.MountPath)) {
			home = &spec.Storage[i]
		}
	}
	return home
}

const howToPrebuild = `build it with "devcontainer build --workspace-folder . --image-name IMAGE --push", ` +
	`and name that image in devcontainer.json, without build and features, or with --image`

func (p *planner) setImage(plan setup.Plan, canBuild bool) (err error) {
	needsBuild := plan.Build != nil || len(plan.Features) > 0
	switch {
	case plan.Image == "" && !needsBuild:
		return nil
	case len(p.Allow.Images) == 0:
		p.leaveOut("the repository's image, Dockerfile and features: %v", allowlist.ErrNoImages)
		return nil
	case needsBuild && !canBuild:
		return errors.New("the repository's image has to be built, and Warren builds nothing on Kubernetes; " + howToPrebuild)
	case needsBuild && !p.Allow.Builds:
		return errors.New("the repository's image has to be built, which the template does not allow; " + howToPrebuild)
	case plan.Build == nil && plan.Image != "":
		if p.spec.WorkloadContainer.Image, err = p.resolveImage(plan.Image); err != nil {
			return err
		}
	}
	p.spec.Build = nil
	if !needsBuild {
		return nil
	}
	build := new(crds.Build)
	if b := plan.Build; b != nil {
		for _, name := range []string{b.Context, b.Dockerfile} {
			if !isCleanPath(name) || !isWithin(name, directoryOf(p.spec)) {
				return fmt.Errorf("the build's path %.200q is outside %s", name, directoryOf(p.spec))
			}
		}
		build = &crds.Build{Context: b.Context, Dockerfile: b.Dockerfile, Target: b.Target, Args: b.Args, AllowedImages: p.Allow.Images}
	}
	build.Features = maps.Clone(plan.Features)
	for _, feature := range slices.Sorted(maps.Keys(plan.Features)) {
		if err := p.checkFeature(feature); err != nil {
			p.leaveOut("the feature %.100s: %v", feature, err)
			delete(build.Features, feature)
		}
	}
	if build.Dockerfile != "" || len(build.Features) > 0 {
		p.spec.Build = build
	}
	return nil
}

// checkFeature holds a feature to the rules for images, because it adds code to one.
func (t *template) checkFeature(feature string) (err error) {
	switch {
	case strings.HasPrefix(feature, "."):
		return errors.New("it is in the repository; publish it to a registry")
	case !strings.HasPrefix(feature, "https://"):
		_, err = t.resolveImage(feature)
	case !slices.Contains(t.Allow.Images, "*"):
		return errors.New("the template allows only features from its registries")
	}
	return err
}

// withVariables returns a container's variables with a repository's, which replace none.
func (p *planner) withVariables(env []corev1.EnvVar, more map[string]string) []corev1.EnvVar {
	own := env
	for _, name := range slices.Sorted(maps.Keys(more)) {
		switch {
		case !variableName.MatchString(name) || strings.ContainsRune(more[name], 0):
			p.leaveOut("the variable %.100q: no container can have it", name)
		case name == setup.ConfigVariable, name == setup.MetadataVariable, name == setup.UserVariable:
			p.leaveOut("the variable %s: it is Warren's own", name)
		case slices.ContainsFunc(own, func(v corev1.EnvVar) bool { return v.Name == name }):
			p.leaveOut("the variable %s: the template sets it", name)
		default:
			env = append(env, corev1.EnvVar{Name: name, Value: runtime.Escape(more[name])})
		}
	}
	return env
}

// raiseResources never lowers what the template gives, and adds no limit where it has none.
func (p *planner) raiseResources(needs setup.Resources) {
	raise := func(what string, have, most resource.Quantity, need *resource.Quantity) resource.Quantity {
		switch {
		case need.Cmp(have) <= 0:
			return have
		case need.Cmp(most) <= 0:
			return *need
		case most.Cmp(have) < 0:
			most = have
		}
		p.leaveOut("hostRequirements.%s of %v: the template allows %v", what, need, &most)
		return most
	}
	limits, most := p.spec.WorkloadContainer.Resources.Limits, p.Allow.Resources
	if cpu, ok := limits[corev1.ResourceCPU]; ok {
		limits[corev1.ResourceCPU] = raise("cpus", cpu, most.CPU, resource.NewQuantity(needs.CPUs, resource.DecimalSI))
	}
	if memory, ok := limits[corev1.ResourceMemory]; ok {
		limits[corev1.ResourceMemory] = raise("memory", memory, most.Memory, resource.NewQuantity(needs.Memory, resource.BinarySI))
	}
	if home := homeVolume(p.spec); home != nil {
		home.Size = raise("storage", home.Size, most.Storage, resource.NewQuantity(needs.Storage, resource.BinarySI))
	}
	isGPU := func(name corev1.ResourceName) bool { return strings.Contains(string(name), "gpu") }
	if needs.GPU && !slices.ContainsFunc(slices.Collect(maps.Keys(limits)), isGPU) {
		p.leaveOut("hostRequirements.gpu: the template has none")
	}
}

func (p *planner) grantPrivileges(asked setup.Privileges) {
	allowed, container := p.Allow.Privileges, p.spec.WorkloadContainer
	grants := func(what string, isAllowed bool) bool {
		if !isAllowed {
			p.leaveOut("%s: the template does not allow it", what)
		}
		return isAllowed
	}
	security := cmp.Or(container.SecurityContext, new(corev1.SecurityContext))
	if asked.Privileged && grants("privileged", allowed.Privileged) {
		security.Privileged, security.AllowPrivilegeEscalation = new(true), nil
	}
	if asked.Unconfined && grants("seccomp=unconfined", allowed.Unconfined) {
		security.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeUnconfined}
	}
	for _, name := range asked.Capabilities {
		if name = strings.TrimPrefix(strings.ToUpper(name), "CAP_"); grants("the capability "+name, slices.Contains(allowed.Capabilities, name) || slices.Contains(allowed.Capabilities, "CAP_"+name)) {
			security.Capabilities = cmp.Or(security.Capabilities, new(corev1.Capabilities))
			security.Capabilities.Add = append(security.Capabilities.Add, corev1.Capability(name))
		}
	}
	if *security != (corev1.SecurityContext{}) {
		container.SecurityContext = security
	}
	for i, mount := range asked.HostPaths {
		// Only the very path counts, because one below it could be a link to anywhere.
		if grants("the host's path "+mount.Source, slices.Contains(allowed.HostPaths, mount.Source)) && p.isFreeInWorkload(mount) {
			name := fmt.Sprintf("%shost-%d", repoPrefix, i)
			p.pod.Volumes = append(p.pod.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: mount.Source}}})
			container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: mount.Target, ReadOnly: mount.ReadOnly})
		}
	}
}
