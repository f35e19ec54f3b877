package manifest

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/crds"
)

// The kinds other than RDEAgent.
const (
	KindTeam      = "Team"
	KindProvider  = "ResourceProvider"
	KindTemplate  = "WorkspaceTemplate"
	KindWorkspace = "Workspace"
)

// ResourceKinds lists those kinds so that none depends on a later one. Only the server checks their specs.
var ResourceKinds = []string{KindTeam, KindProvider, KindTemplate, KindWorkspace}

// ResourceName matches the names that are safe in a resource's path.
var ResourceName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]{0,319}$`)

// A Resource is the manifest of one of the ResourceKinds.
type Resource struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            map[string]any    `json:"spec"`
	Status          map[string]any    `json:"status,omitempty"`
}

// An Object is a valid RDEAgent with its defaults, or a resource of one of the ResourceKinds.
type Object struct {
	// RDEAgent has only the kind and the metadata if the object is of one of the ResourceKinds.
	*crds.RDEAgent
	// Properties is the spec of an object of one of the ResourceKinds.
	Properties map[string]any
	// Suspended is an RDEAgent's spec.suspended, or nil if the manifest does not set it.
	Suspended *bool

	file string
	// lines maps the path of each written field to its line. The empty path is the object itself.
	lines map[string]int
}

// Problem returns a problem at the line of a field, or of the nearest enclosing field that was written.
func (o Object) Problem(field, reason string) Problem {
	at := field
	for at != "" && o.lines[at] == 0 {
		at = parent(at)
	}
	return Problem{File: o.file, Line: o.lines[at], Field: field, Reason: reason}
}

// items returns the objects of a document: none if it is empty, and several if it is a list.
func (d *decoder) items(document *yaml.Node) []*yaml.Node {
	document = resolve(document)
	if isNull(document) {
		return nil
	}
	if document.Kind == yaml.SequenceNode {
		return document.Content
	}
	if kind := d.kindOf(document).Value; kind != "List" && kind != crds.Kind+"List" {
		return []*yaml.Node{document}
	}
	var items []*yaml.Node
	known := []string{"apiVersion", "items", "kind", "metadata"}
	for _, entry := range d.entries(document, "", 0) {
		switch name := entry.key.Value; {
		case !slices.Contains(known, name):
			d.unknownField(entry.key, "", known)
		case name == "items" && entry.value.Kind == yaml.SequenceNode:
			items = entry.value.Content
		case name == "items" && !isNull(entry.value):
			d.fail(entry.key, name, "must be a list")
		}
	}
	return items
}

// kindOf returns the value of an object's field "kind", or an empty node.
func (d *decoder) kindOf(object *yaml.Node) *yaml.Node {
	if object.Kind == yaml.MappingNode {
		for _, entry := range d.entries(object, "", 0) {
			if entry.key.Value == "kind" && !isNull(entry.value) {
				return entry.value
			}
		}
	}
	return new(yaml.Node)
}

// object decodes and validates an object of any kind, and reports whether it is free of problems.
func (d *decoder) object(node *yaml.Node, namespace string) (Object, bool) {
	node = resolve(node)
	d.lines, d.failed = map[string]int{"": node.Line}, map[string]bool{}
	object := Object{RDEAgent: new(crds.RDEAgent), lines: d.lines}
	before := len(d.problems)
	switch kind := d.kindOf(node); {
	case node.Kind != yaml.MappingNode:
		d.fail(node, "", "expected an RDEAgent, with apiVersion, kind, metadata and spec")
	case slices.Contains(ResourceKinds, kind.Value):
		d.resource(node, &object, namespace)
	case kind.Value == "" || kind.Value == crds.Kind:
		d.rdeAgent(node, &object, namespace)
	default:
		// The fields of another kind are not decoded, because their errors would bury this one.
		d.fail(kind, "kind", fmt.Sprintf("%s is not supported; must be %s, or one of %s", quote(kind.Value), crds.Kind, strings.Join(ResourceKinds, ", ")))
	}
	return object, len(d.problems) == before && !d.stopped
}

func (d *decoder) rdeAgent(node *yaml.Node, object *Object, namespace string) {
	written := d.decode(node, object.RDEAgent)
	if spec, _ := written["spec"].(map[string]any); spec["suspended"] != nil {
		object.Suspended = &object.Spec.Suspended
	}
	if object.APIVersion != crds.APIVersion {
		d.invalid(object, "apiVersion", "must be "+crds.APIVersion)
	}
	if object.Kind != crds.Kind {
		d.invalid(object, "kind", "must be "+crds.Kind)
	}
	object.Namespace = cmp.Or(object.Namespace, namespace)
	object.Default()
	for _, err := range object.Validate() {
		d.invalid(object, err.Field, err.ErrorBody())
	}
}

func (d *decoder) resource(node *yaml.Node, object *Object, namespace string) {
	var r Resource
	d.decode(node, &r)
	object.TypeMeta, object.ObjectMeta, object.Properties = r.TypeMeta, r.Metadata, r.Spec
	if r.Spec == nil {
		object.Properties = map[string]any{}
	}
	if object.APIVersion != crds.APIVersion {
		d.invalid(object, "apiVersion", "must be "+crds.APIVersion)
	}
	object.Namespace = cmp.Or(object.Namespace, namespace)
	for field, name := range map[string]string{"metadata.name": object.Name, "metadata.namespace": object.Namespace} {
		if !ResourceName.MatchString(name) {
			d.invalid(object, field, "must be letters, digits and hyphens")
		}
	}
}

// invalid reports a field that fails validation. It skips a field that could not be
// decoded, because it would mislead to call that one missing or zero as well.
func (d *decoder) invalid(object *Object, field, reason string) {
	for path := field; path != ""; path = parent(path) {
		if d.failed[path] {
			return
		}
	}
	d.report(object.Problem(field, reason))
}
