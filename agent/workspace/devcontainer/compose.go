package devcontainer

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/warren-rde/warren/internal/setup"
)

// The settings of a service that are carried out, or that hold anyway for containers with one localhost.
var (
	commonSettings = []string{
		"image", "command", "entrypoint", "environment", "env_file", "volumes", "extends", "profiles", "depends_on",
		"container_name", "hostname", "links", "networks", "network_mode", "expose", "restart",
	}
	workloadSettings = []string{"build", "user", "privileged", "cap_add", "security_opt", "working_dir", "init", "tty", "stdin_open"}
)

// keepAlive matches the commands whose only purpose is that a container does not end.
var keepAlive = regexp.MustCompile(`^((/bin/)?(ba)?sh -c )?(sleep \w+|tail -[fF] /dev/null|while sleep \d+; do :; done|(/bin/)?(ba|z)?sh)?$`)

// readCompose fills r.plan from the Compose files, and returns the mounts of the workload's own service.
func (r *reader) readCompose(file value, dir string) []mount {
	property, own := file.get("dockerComposeFile"), file.get("service")
	var files []string
	for _, name := range property.texts() {
		files = append(files, resolve(dir, name))
	}
	if len(files) == 0 || !own.isSet() {
		r.fail(property.at(), "needs at least one file, and the property service")
		return nil
	}

	p := &project{reader: r, services: map[string]*service{}}
	projectDir, vars := path.Dir(files[0]), map[string]string{"PWD": r.Folder}
	p.readDefaultEnv(r.Folder, &vars)
	if projectDir != r.Folder {
		p.readDefaultEnv(projectDir, &vars)
	}
	p.load(property.at(), files, projectDir, vars)
	running := p.selectServices(own, file.get("runServices"))
	if r.err != nil {
		return nil
	}

	workload := p.services[own.text()]
	mounts := p.addWorkload(workload)
	for _, s := range running {
		if s != workload {
			p.addSidecar(s, running)
		}
	}
	if len(r.plan.Sidecars) > maxSidecars {
		r.fail(property.at(), "has more than %d other services; choose some with runServices", maxSidecars)
	}
	slices.Sort(r.plan.Hosts)
	r.plan.Hosts = slices.Compact(r.plan.Hosts)
	return mounts
}

// selectServices returns the services that Compose would start, by name.
func (p *project) selectServices(own, runServices value) []*service {
	selected := map[string]*service{}
	var add func(name string)
	add = func(name string) {
		s := p.services[name]
		if s == nil || selected[name] != nil {
			return
		}
		selected[name] = s
		for needed := range s.DependsOn {
			add(needed)
		}
		for _, link := range s.Links {
			needed, _, _ := strings.Cut(link, ":")
			add(needed)
		}
		if needed, ok := strings.CutPrefix(s.NetworkMode, types.ServicePrefix); ok {
			add(needed)
		}
	}
	for _, v := range append([]value{own}, runServices.list()...) {
		if p.services[v.text()] == nil {
			p.fail(v.at(), "the Compose file has no service %q", v.text())
		}
		add(v.text())
	}
	for name, s := range p.services {
		if !runServices.isSet() && len(s.Profiles) == 0 {
			add(name)
		}
	}
	return slices.SortedFunc(maps.Values(selected), func(a, b *service) int { return cmp.Compare(a.Name, b.Name) })
}

func (p *project) addWorkload(s *service) []mount {
	plan := &p.plan
	plan.Service, plan.User, plan.Env = dnsLabel(s.Name), s.User, p.environment(s)
	switch {
	case s.Build != nil:
		p.addBuild(s)
	case s.Image != "":
		plan.Image = p.checkImage(p.setting(s, "image"), s.Image)
	default:
		p.fail(p.at("services", s.Name), "needs an image or a build")
	}
	plan.Privileges.Privileged = s.Privileged
	p.addCapabilities(s.CapAdd...)
	p.addSecurityOptions(p.setting(s, "security_opt"), s.SecurityOpt...)
	checkCommand := func(key string, command []string) {
		if !keepAlive.MatchString(strings.Join(command, " ")) {
			p.leaveOut(p.setting(s, key), "Warren's own program is the main process; start this in postStartCommand")
		}
	}
	checkCommand("entrypoint", s.Entrypoint)
	checkCommand("command", s.Command)
	p.addCommon(s, workloadSettings)
	return slices.DeleteFunc(p.mounts(s), p.linkToClone)
}

func (p *project) addBuild(s *service) {
	at, build := p.setting(s, "build"), s.Build
	if !path.IsAbs(build.Context) || build.DockerfileInline != "" {
		p.fail(at, "the context and the Dockerfile must be files of the repository")
		return
	}
	p.plan.Build = &setup.Build{
		Context:    p.buildPath(at, build.Context, true),
		Dockerfile: p.buildPath(at, resolve(build.Context, cmp.Or(build.Dockerfile, "Dockerfile")), false),
		Target:     build.Target,
	}
	p.addVariables(at, s, build.Args, &p.plan.Build.Args)
	raw, _ := s.raw["build"].(map[string]any)
	if others := otherKeys(raw, []string{"context", "dockerfile", "target", "args"}); len(others) > 0 {
		p.leaveOut(at, "%s: %s", strings.Join(others, ", "), notSupported)
	}
}

func (p *project) addSidecar(s *service, running []*service) {
	at := p.at("services", s.Name)
	waitsForEnd := func(other *service) bool {
		return other.DependsOn[s.Name].Condition == types.ServiceConditionCompletedSuccessfully
	}
	switch {
	case s.Build != nil || s.Image == "":
		p.leaveOut(at, "only the workspace's own service is built; give this one an image and no build")
		return
	case slices.ContainsFunc(running, waitsForEnd):
		p.leaveOut(at, "it is meant to run once, but a sidecar would be started again; do its work in postCreateCommand")
		return
	}
	sidecar := setup.Sidecar{
		Name: dnsLabel(s.Name), Image: p.checkImage(p.setting(s, "image"), s.Image),
		Entrypoint: s.Entrypoint, Command: s.Command, Env: p.environment(s),
	}
	for _, m := range p.mounts(s) {
		p.addVolume(&sidecar.Volumes, m)
	}
	p.addCommon(s, nil)
	p.plan.Sidecars = append(p.plan.Sidecars, sidecar)
}

// addCommon adds a service's host names, and leaves out the settings that are neither common nor among known.
func (p *project) addCommon(s *service, known []string) {
	hosts := []string{s.Name, s.ContainerName, s.Hostname}
	for _, network := range s.Networks {
		if network != nil {
			hosts = append(hosts, network.Aliases...)
		}
	}
	for _, link := range s.Links {
		_, alias, _ := strings.Cut(link, ":")
		hosts = append(hosts, alias)
	}
	p.plan.Hosts = append(p.plan.Hosts, slices.DeleteFunc(hosts, func(host string) bool { return host == "" })...)

	if mode := s.NetworkMode; mode != "" && mode != "bridge" && !strings.HasPrefix(mode, types.ServicePrefix) {
		p.leaveOut(p.setting(s, "network_mode"), "%s: all services share the workspace's own network", mode)
	}
	for _, dependency := range s.DependsOn {
		if dependency.Condition == types.ServiceConditionHealthy {
			p.leaveOut(p.setting(s, "depends_on"), "all services start at once, and none waits for another's health")
		}
	}
	for _, key := range otherKeys(s.raw, slices.Concat(commonSettings, known)) {
		if key == "ports" {
			p.leaveOut(p.setting(s, key), "no port is published on the host; list it in forwardPorts to get a link")
		} else {
			p.leaveOut(p.setting(s, key), notSupported)
		}
	}
}

func (p *project) setting(s *service, key string) position { return p.at("services", s.Name, key) }

func otherKeys(raw map[string]any, known []string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(raw)), func(key string) bool {
		return slices.Contains(known, key) || strings.HasPrefix(key, "x-")
	})
}

func (p *project) mounts(s *service) (mounts []mount) {
	at := p.setting(s, "volumes")
	for _, v := range s.Volumes {
		if v.Volume != nil && v.Volume.Subpath != "" {
			p.leaveOut(at, "%s: only a whole volume can be mounted", v.Target)
			continue
		}
		mounts = append(mounts, mount{setup.Mount{Source: v.Source, Target: v.Target, ReadOnly: v.ReadOnly}, v.Type, at})
	}
	return mounts
}

func (p *project) environment(s *service) (env map[string]string) {
	for _, file := range s.EnvFiles {
		if at := p.setting(s, "env_file"); file.Format == "raw" {
			p.readRawEnvFile(at, file.Path, &env)
		} else {
			p.readDotEnv(at, file.Path, bool(file.Required), s.vars, &env)
		}
	}
	p.addVariables(p.setting(s, "environment"), s, s.Environment, &env)
	return env
}

// addVariables takes the value of a variable that has only a name from .env.
func (p *project) addVariables(at position, s *service, variables types.MappingWithEquals, into *map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		p.checkName(at, name)
		if text := variables[name]; text != nil {
			set(into, name, *text)
		} else if text, found := s.vars[name]; found {
			set(into, name, text)
		} else {
			p.leaveOut(at, "%s is not set, as a repository cannot read the host's variables", name)
		}
	}
}
