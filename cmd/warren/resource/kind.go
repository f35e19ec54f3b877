// Package resource lets the warren command get, apply and delete every kind in the same
// way. The table in kind.go holds what differs between the kinds.
package resource

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/cmd/warren/output"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/manifest"
	"github.com/warren-rde/warren/internal/restapi"
)

// A Kind is one of the API's built-in types.
type Kind struct {
	// Word names the kind on the command line, and ManifestKind names it in a file.
	Word, ManifestKind string
	// Columns follow NAME in a table. Those that are also in WideColumns need "-o wide".
	Columns, WideColumns []string
	// Cells returns a value for each of the Columns. TCP ports are on tcpHost.
	Cells func(r restapi.Resource, tcpHost string) []string

	// A kind that lives in a namespace has an apiType. Any other has a listPath.
	apiType, listPath string
	// onlyTeam is set if the API serves the kind under one team alone.
	onlyTeam string
	// readOnly lists the properties that a manifest has under status.
	readOnly []string
	// propertiesAtRoot says that the properties are a manifest's metadata, spec and status. Otherwise they are its spec.
	propertiesAtRoot bool
	// putBody returns the body of a PUT for a manifest's object.
	putBody func(manifest.Object) any
	// deleteBody is set if the API deletes the kind by a PUT of this body.
	deleteBody any
}

// The kinds.
var (
	RDEAgent = &Kind{
		Word: "rdeagent", ManifestKind: crds.Kind, apiType: restapi.RDEAgentType, onlyTeam: restapi.DefaultTeam, propertiesAtRoot: true,
		putBody:     func(object manifest.Object) any { return restapi.PutBody(object.RDEAgent, object.Suspended) },
		Columns:     []string{"OWNER", "PHASE", "AGE", "HOST", "VERSION", "TRANSPORT", "GATEWAY", "ADDRESSES"},
		WideColumns: []string{"HOST", "VERSION", "TRANSPORT", "GATEWAY"},
		Cells: func(r restapi.Resource, tcpHost string) []string {
			agent := AsRDEAgent(r)
			var services []string
			for _, service := range agent.Status.Services {
				none := "-"
				if slices.ContainsFunc(agent.Spec.Services, func(s crds.Service) bool { return s.Name == service.Name && s.Protocol == crds.ProtocolSSH }) {
					none = "built-in"
				}
				services = append(services, service.Name+"="+cmp.Or(append(output.Addresses(service, tcpHost), none)...))
			}
			peer := cmp.Or(agent.Status.Agent, new(crds.AgentStatus))
			return []string{
				agent.Spec.Owner, output.Phase(agent), output.Age(agent.CreationTimestamp.Time),
				peer.Host, peer.Version, peer.Transport, peer.Gateway, strings.Join(services, " "),
			}
		},
	}
	Workspace = &Kind{
		Word: "workspace", ManifestKind: manifest.KindWorkspace, apiType: restapi.WorkspaceType, putBody: specBody, readOnly: []string{"provisioningState", "rdeAgent"},
		Columns: []string{"OWNER", "TEMPLATE", "STATE", "AGE", "PARAMETERS", "SOURCE"},
		Cells: func(r restapi.Resource, _ string) []string {
			w := Properties[restapi.Workspace](r)
			var settings []string
			for _, name := range slices.Sorted(maps.Keys(w.Parameters)) {
				settings = append(settings, fmt.Sprintf("%s=%.30s", name, output.Value(w.Parameters[name])))
			}
			source := strings.TrimSpace(strings.TrimSuffix(w.Repo+"#"+w.Ref, "#") + " " + w.Image)
			return []string{r.SystemData.CreatedBy, w.Template, w.ProvisioningState, output.Age(r.SystemData.CreatedAt), strings.Join(settings, " "), source}
		},
	}
	Template = &Kind{
		Word: "template", ManifestKind: manifest.KindTemplate, apiType: restapi.TemplateType, putBody: specBody, readOnly: []string{"provisioningState"},
		Columns: []string{"PARAMETERS", "DESCRIPTION"},
		Cells: func(r restapi.Resource, _ string) []string {
			t := Properties[restapi.Template](r)
			var parameters []string
			for _, p := range t.Parameters {
				if p.Default == nil {
					p.Default = "REQUIRED"
				}
				parameters = append(parameters, fmt.Sprintf("%s=%.30s", p.Name, output.Value(p.Default)))
			}
			if r.Tags[restapi.BuiltInTag] != "" {
				t.Description += " (built in)"
			}
			return []string{strings.Join(parameters, " "), t.Description}
		},
	}
	Team = &Kind{
		Word: "team", ManifestKind: manifest.KindTeam, listPath: restapi.TeamsPath, putBody: teamBody, deleteBody: restapi.Team{State: restapi.Deleted},
		Columns: []string{"STATE", "QUOTA", "NAMESPACES", "MEMBERS"},
		Cells: func(r restapi.Resource, _ string) []string {
			t := Properties[restapi.TeamProperties](r)
			return []string{r.State, fmt.Sprint(*cmp.Or(t.WorkspacesPerUser, new(int32))), strings.Join(t.Namespaces, ","), strings.Join(t.Members, ",")}
		},
	}
	Provider = &Kind{
		Word: "provider", ManifestKind: manifest.KindProvider, listPath: restapi.ProvidersPath, putBody: specBody, readOnly: []string{"types", "subscriptions", "ready", "message"},
		Columns: []string{"ADDRESS", "TYPES", "STATE"},
		Cells: func(r restapi.Resource, _ string) []string {
			p := Properties[restapi.ProviderProperties](r)
			return []string{p.Address, strings.Join(p.Types, ","), cmp.Or(p.Message, "Ready")}
		},
	}
)

func specBody(object manifest.Object) any { return map[string]any{"properties": object.Properties} }

// teamBody moves a team's state out of the spec, because the API has it beside the properties.
func teamBody(object manifest.Object) any {
	state, hasState := object.Properties["state"]
	if !hasState {
		return specBody(object)
	}
	properties := maps.Clone(object.Properties)
	delete(properties, "state")
	if len(properties) == 0 {
		return map[string]any{"state": state}
	}
	return map[string]any{"state": state, "properties": properties}
}

// manifestField returns the path in a manifest of a field of the kind's putBody.
func (k *Kind) manifestField(field string) string {
	switch after, isProperty := strings.CutPrefix(field, "properties"); {
	case isProperty && k.propertiesAtRoot:
		return strings.TrimPrefix(after, ".")
	case isProperty:
		return "spec" + after
	case field == "state":
		return "spec.state"
	}
	return field
}

// KindNamed returns the kind that a word names in the singular or plural, or nil.
// For RDEAgents it also accepts kubectl's names with the API group.
func KindNamed(word string) *Kind {
	word = strings.ToLower(word)
	if short, group, _ := strings.Cut(word, "."); strings.HasPrefix(short, RDEAgent.Word) && (group == "frp.byai.io" || group == "v1beta1.frp.byai.io") {
		word = short
	}
	word = strings.TrimSuffix(word, "s")
	for _, kind := range []*Kind{RDEAgent, Workspace, Template, Team, Provider} {
		if word == kind.Word || strings.EqualFold(word, kind.ManifestKind) {
			return kind
		}
	}
	return nil
}

// Namespaced reports whether resources of the kind live in a namespace.
func (k *Kind) Namespaced() bool { return k.apiType != "" }

// Properties decodes a resource's properties. It leaves empty what a newer server sends in another form.
func Properties[T any](r restapi.Resource) (properties T) {
	_ = json.Unmarshal(r.Properties, &properties)
	return properties
}

// AsRDEAgent decodes a resource of the kind RDEAgent.
func AsRDEAgent(r restapi.Resource) *crds.RDEAgent {
	return (&restapi.RDEAgent{Properties: Properties[restapi.Properties](r)}).Object()
}

// Namespace returns a resource's namespace, or "" if it is in none.
func Namespace(r restapi.Resource) string {
	_, after, _ := strings.Cut(r.ID, "/resourceGroups/")
	namespace, _, _ := strings.Cut(after, "/")
	return namespace
}

// Manifest returns one of a team's resources in the form that "warren apply" accepts.
func (k *Kind) Manifest(r restapi.Resource, team string) any {
	if k.propertiesAtRoot {
		return AsRDEAgent(r)
	}
	m := manifest.Resource{
		TypeMeta: metav1.TypeMeta{APIVersion: crds.APIVersion, Kind: k.ManifestKind},
		Metadata: metav1.ObjectMeta{Name: r.Name, Namespace: Namespace(r)},
		Spec:     Properties[map[string]any](r), Status: map[string]any{},
	}
	if k.Namespaced() && team != restapi.DefaultTeam {
		m.Metadata.Labels = map[string]string{restapi.TeamLabel: team}
	}
	if r.State != "" && m.Spec != nil {
		m.Spec["state"] = r.State
	}
	for _, name := range k.readOnly {
		if value, ok := m.Spec[name]; ok {
			m.Status[name] = value
			delete(m.Spec, name)
		}
	}
	return m
}
