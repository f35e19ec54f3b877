package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/manifest"
)

// A kind is a built-in type other than the RDEAgent.
type kind struct {
	// word names it on the command line, also in the plural, and manifest in a file.
	word, manifest string
	// apiType is set if it lives in a namespace, and otherwise root, the path of its list.
	apiType, root string
	columns       []string
	cells         func(api.Resource) []string
	// readOnly are the properties that a manifest has under status.
	readOnly []string
}

var (
	workspaceKind = kind{
		word: "workspace", manifest: manifest.KindWorkspace, apiType: api.WorkspaceType, readOnly: []string{"provisioningState", "rdeAgent"},
		columns: []string{"OWNER", "TEMPLATE", "STATE", "AGE", "PARAMETERS"},
		cells: func(r api.Resource) []string {
			w := propertiesOf[api.Workspace](r)
			var settings []string
			for _, name := range slices.Sorted(maps.Keys(w.Parameters)) {
				settings = append(settings, fmt.Sprintf("%s=%.30s", name, valueText(w.Parameters[name])))
			}
			return []string{r.SystemData.CreatedBy, w.Template, w.ProvisioningState, age(metav1.NewTime(r.SystemData.CreatedAt)), strings.Join(settings, " ")}
		},
	}
	templateKind = kind{
		word: "template", manifest: manifest.KindTemplate, apiType: api.TemplateType, readOnly: []string{"provisioningState"},
		columns: []string{"PARAMETERS", "DESCRIPTION"},
		cells: func(r api.Resource) []string {
			t := propertiesOf[api.Template](r)
			var parameters []string
			for _, p := range t.Parameters {
				if p.Default == nil {
					p.Default = "REQUIRED"
				}
				parameters = append(parameters, fmt.Sprintf("%s=%.30s", p.Name, valueText(p.Default)))
			}
			return []string{strings.Join(parameters, " "), t.Description}
		},
	}
	teamKind = kind{
		word: "team", manifest: manifest.KindTeam, root: api.TeamsPath,
		columns: []string{"STATE", "QUOTA", "NAMESPACES", "MEMBERS"},
		cells: func(r api.Resource) []string {
			t := propertiesOf[api.TeamProperties](r)
			return []string{r.State, fmt.Sprint(*cmp.Or(t.WorkspacesPerUser, new(int32))), strings.Join(t.Namespaces, ","), strings.Join(t.Members, ",")}
		},
	}
	providerKind = kind{
		word: "provider", manifest: manifest.KindProvider, root: api.ProvidersPath, readOnly: []string{"types", "subscriptions", "ready", "message"},
		columns: []string{"ADDRESS", "TYPES", "STATE"},
		cells: func(r api.Resource) []string {
			p := propertiesOf[api.ProviderProperties](r)
			return []string{p.Address, strings.Join(p.Types, ","), cmp.Or(p.Message, "Ready")}
		},
	}
	kinds = []kind{teamKind, providerKind, templateKind, workspaceKind}
)

// propertiesOf leaves empty what a newer server has in another form.
func propertiesOf[T any](r api.Resource) (properties T) {
	_ = json.Unmarshal(r.Properties, &properties)
	return properties
}

func valueText(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	data, _ := json.Marshal(value) // It came from JSON.
	return string(data)
}

func kindNamed(word string) (kind, bool) {
	word = strings.TrimSuffix(strings.ToLower(word), "s")
	i := slices.IndexFunc(kinds, func(k kind) bool { return word == k.word || strings.EqualFold(word, k.manifest) })
	return kinds[max(i, 0)], i >= 0
}

// A target is one resource, or without a name a list.
type target struct {
	kind
	team, namespace, name string
}

func (t target) String() string { return t.word + "/" + t.name }

func (t target) path() string {
	if t.apiType != "" {
		return api.ResourcePath(t.team, t.namespace, t.apiType, t.name)
	}
	return strings.TrimSuffix(t.root+"/"+t.name, "/")
}

// parseTargets reads "KIND [NAME...]" or "KIND/NAME...". It returns nil if they are RDEAgents.
func (o *options) parseTargets(args []string) (targets []target, _ error) {
	if len(args) == 0 {
		return nil, nil
	}
	word, _, slashed := strings.Cut(args[0], "/")
	k, ok := kindNamed(word)
	switch {
	case !ok:
		return nil, nil
	case !slashed && len(args) == 1:
		return []target{{k, o.team, o.namespace, ""}}, nil
	case !slashed:
		args = args[1:]
	}
	for _, arg := range args {
		name := strings.TrimPrefix(arg, word+"/")
		if !manifest.ResourceName.MatchString(name) {
			return nil, fmt.Errorf("%q is not the name of a %s", arg, k.word)
		}
		targets = append(targets, target{k, o.team, o.namespace, name})
	}
	return targets, nil
}

// targetOf reports whether an object of a manifest is of one of the kinds.
func (o *options) targetOf(object manifest.Object) (target, bool) {
	k, ok := kindNamed(object.Kind)
	return target{k, cmp.Or(object.Labels[api.TeamLabel], o.team), object.Namespace, object.Name}, ok
}

// bodyOf returns what to PUT for an object.
func bodyOf(object manifest.Object) map[string]any {
	body := map[string]any{"properties": object.Properties}
	if state, ok := object.Properties["state"]; ok && object.Kind == manifest.KindTeam {
		rest := maps.Clone(object.Properties)
		delete(rest, "state")
		if body["state"], body["properties"] = state, rest; len(rest) == 0 {
			delete(body, "properties")
		}
	}
	return body
}

// namespaceOf returns "" for a resource that is in none.
func namespaceOf(r api.Resource) string {
	_, rest, _ := strings.Cut(r.ID, "/resourceGroups/")
	namespace, _, _ := strings.Cut(rest, "/")
	return namespace
}

// manifestOf returns a resource in the form that apply takes back.
func (t target) manifestOf(r api.Resource) manifest.Resource {
	m := manifest.Resource{
		TypeMeta: metav1.TypeMeta{APIVersion: crds.APIVersion, Kind: t.manifest},
		Metadata: metav1.ObjectMeta{Name: r.Name, Namespace: namespaceOf(r)},
		Spec:     propertiesOf[map[string]any](r), Status: map[string]any{},
	}
	if t.apiType != "" && t.team != api.DefaultTeam {
		m.Metadata.Labels = map[string]string{api.TeamLabel: t.team}
	}
	if r.State != "" && m.Spec != nil {
		m.Spec["state"] = r.State
	}
	for _, name := range t.readOnly {
		if value, ok := m.Spec[name]; ok {
			m.Status[name] = value
			delete(m.Spec, name)
		}
	}
	return m
}
