package workspaces

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/internal/manifest"
	"github.com/warren-rde/warren/internal/restapi"
)

type template struct {
	restapi.Template
	// digest tells its versions apart.
	digest string
}

func parseTemplate(r *corepb.Resource) (*template, error) {
	sum := sha256.Sum256([]byte(r.GetProperties()))
	t := &template{digest: hex.EncodeToString(sum[:8])}
	if err := json.Unmarshal([]byte(r.GetProperties()), &t.Template); err != nil {
		return nil, invalid("properties", "%v", err)
	}
	return t, nil
}

// has reports whether the template's workload sets a field.
func (t *template) has(field string) bool { return t.Workload[field] != nil }

const workloadPath = "properties.workload"

var (
	placeholder = regexp.MustCompile(`\$\{\{\s*(.*?)\s*\}\}`)
	// inCommand matches the paths of words that may well be a shell's script.
	inCommand = regexp.MustCompile(`\.(command|args)\[\d+\]$`)
	// expanded matches the paths in which Kubernetes replaces $(VARIABLE).
	expanded = regexp.MustCompile(`[Cc]ontainer(s\[\d+\])?\.((command|args)\[\d+\]|env\[\d+\]\.value)$`)
)

// A rendering puts values into a template's tree. They replace only text that is a
// leaf, and are never parsed, so none can add a field.
type rendering struct {
	parameters map[string]parameter
	values     map[string]any
	// used has, by path, a parameter that went into it.
	used     map[string]string
	problems refusals
}

func (r *rendering) walk(node any, path string) any {
	switch node := node.(type) {
	case string:
		return r.fill(node, path)
	case []any:
		list := []any{}
		for _, item := range node {
			place := fmt.Sprintf("%s[%d]", path, len(list))
			// An entry that comes out empty is dropped, so that a list can have optional ones.
			if filled := r.walk(item, place); filled != "" || item == "" || inCommand.MatchString(place) {
				list = append(list, filled)
			}
		}
		return list
	case map[string]any:
		fields := map[string]any{}
		for _, name := range slices.Sorted(maps.Keys(node)) {
			if placeholder.MatchString(name) {
				r.problems = append(r.problems, invalid(workloadPath+path, "a parameter cannot be a field's name")...)
			}
			fields[name] = r.walk(node[name], path+"."+name)
		}
		return fields
	}
	return node
}

func (r *rendering) fill(text, path string) any {
	var whole any
	filled := placeholder.ReplaceAllStringFunc(text, func(found string) string {
		name := placeholder.FindStringSubmatch(found)[1]
		p, known := r.parameters[name]
		r.used[path] = name
		if !known {
			r.problems = append(r.problems, invalid(workloadPath+path, "the template has no parameter %.63q", name)...)
		} else if p.isFreeText() && inCommand.MatchString(path) {
			r.problems = append(r.problems, invalid(workloadPath+path, "%s could be read as code here; give it an enum, or pass it in env", name)...)
		}
		if found == text && p.Type != "string" {
			whole = r.values[name]
		}
		value := textOf(r.values[name])
		if expanded.MatchString(path) {
			return strings.ReplaceAll(value, "$", "$$")
		}
		return value
	})
	if whole != nil {
		return whole
	}
	return filled
}

// render fills in an RDEAgent's spec. It reports a fault at its place in the template,
// or if that has a parameter in it, as parameterFault returns it.
// It returns the services whose ports come from parameters.
func (t *template) render(agent *crds.RDEAgent, values map[string]any, parameterFault func(p parameter, place, reason string) refusals) (ownerPorts []string, _ error) {
	r := &rendering{parameters: map[string]parameter{}, values: values, used: map[string]string{}}
	for _, p := range t.Parameters {
		r.parameters[p.Name] = parameter(p)
	}
	tree := r.walk(t.Workload, "")
	if r.problems != nil {
		return nil, r.problems
	}
	report := func(path, reason string) {
		if name, ok := r.used[path]; ok {
			r.problems = append(r.problems, parameterFault(r.parameters[name], workloadPath+path, reason)...)
		} else {
			r.problems = append(r.problems, invalid(workloadPath+path, "%s", reason)...)
		}
	}
	undecodable := manifest.DecodeLoosely([]byte(toJSON(tree)), &agent.Spec)
	for _, problem := range undecodable {
		report("."+problem.Field, problem.Reason)
	}
	agent.Default()
	if undecodable == nil {
		for _, err := range agent.Validate() {
			report(strings.TrimPrefix(err.Field, "spec"), err.ErrorBody())
		}
	}
	for i, service := range agent.Spec.EffectiveServices() {
		const sshd = 22 // It is root's, and has a login of its own.
		if service.Port != sshd && (r.used[fmt.Sprintf(".services[%d].port", i)] != "" || r.used[".localTarget"] != "") {
			ownerPorts = append(ownerPorts, service.Name)
		}
	}
	return ownerPorts, r.problems.orNil()
}

// check tries a template with sample values.
func (t *template) check() error {
	var problems refusals
	values := map[string]any{}
	for i, p := range t.Parameters {
		path := fmt.Sprintf("properties.parameters[%d]", i)
		if _, twice := values[p.Name]; twice {
			problems = append(problems, invalid(path+".name", "%q is given twice", p.Name)...)
		} else if faults := parameter(p).checkDefinition(path); faults != nil {
			problems = append(problems, faults...)
		} else {
			values[p.Name] = parameter(p).sample()
		}
	}
	for _, name := range []string{"alias", "authSecret", "owner", "suspended"} {
		if _, ok := t.Workload[name]; ok {
			problems = append(problems, invalid(workloadPath+"."+name, "differs for each workspace, so a template cannot set it")...)
		}
	}
	problems = append(problems, t.checkAllow()...)
	if problems != nil {
		return problems
	}
	sample := newAgent(crds.DefaultNamespace, "sample", "sample")
	_, err := t.render(sample, values, func(p parameter, place, reason string) refusals {
		if p.isFreeText() && p.Default == nil {
			return nil // The sample was only a guess.
		}
		return invalid(place, "with %s = %s: %s", p.Name, textOf(values[p.Name]), reason)
	})
	if most := crds.MaxSSHKeys - MaxUserKeys; len(sample.Spec.SSHPublicKeys) > most && err == nil {
		err = invalid(workloadPath+".sshPublicKeys", "may have at most %d keys, which leaves room for the owner's", most)
	}
	for i, service := range sample.Spec.Services {
		if service.ExternalPort != 0 && err == nil {
			err = invalid(fmt.Sprintf("%s.services[%d].externalPort", workloadPath, i), "only one workspace could have it; leave it out, and each gets its own")
		}
	}
	if err != nil || sample.Spec.Setup == nil {
		return err
	}
	return t.checkSetup(&sample.Spec)
}

// checkAllow refuses what a template could not give to those who ask for it.
func (t *template) checkAllow() refusals {
	switch sidecars := t.Allow.Sidecars; {
	case t.IDE && !t.has("setup"):
		return invalid("properties.ide", "needs workload.setup, which runs the IDE; an empty one is enough")
	case len(t.Allow.Repositories) > 0 && !t.has("setup"):
		return invalid("properties.allow.repositories", "needs workload.setup, which clones the repository; an empty one is enough")
	case len(t.Allow.Images) > 0 && !t.has("workloadContainer"):
		return invalid("properties.allow.images", "needs workload.workloadContainer")
	case t.Allow.Builds && len(t.Allow.Images) == 0:
		return invalid("properties.allow.builds", "needs allow.images, which says what they may start from")
	case sidecars.Count > 0 && len(t.Allow.Images) == 0:
		return invalid("properties.allow.sidecars", "needs allow.images, which says what they may run")
	case sidecars.Count > 0 && (sidecars.CPU.Cmp(resource.MustParse(minSidecarCPU)) < 0 || sidecars.Memory.Cmp(resource.MustParse(minSidecarMemory)) < 0):
		return invalid("properties.allow.sidecars", "needs the limits of each: cpu of at least %s, and memory of at least %s", minSidecarCPU, minSidecarMemory)
	}
	return nil
}

// checkSetup checks a sample of a workload that has a setup.
func (t *template) checkSetup(spec *crds.RDEAgentSpec) error {
	switch services := spec.EffectiveServices(); {
	case len(spec.Setup.Secrets) > 0:
		return invalid(workloadPath+".setup.secrets", "only the owner of a workspace can give it their secrets")
	case spec.Setup.Inspect:
		return invalid(workloadPath+".setup.inspect", "is for Warren to set")
	case (len(t.Allow.Repositories) > 0 || spec.Setup.Repo != "") && homeVolume(spec) == nil:
		return invalid(workloadPath+".storage", "needs a volume that holds %s, or the clone would be lost with the container", directoryOf(spec))
	case t.IDE && (indexByName(services, ideName) >= 0 || indexByPort(services, restapi.WorkspaceService{Port: idePort}) >= 0):
		return invalid(workloadPath+".services", "the name %s and the port %d are the IDE's", ideName, idePort)
	}
	return nil
}
