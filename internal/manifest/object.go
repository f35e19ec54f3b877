package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/warren-rde/warren/crds"
)

// DecodeJSON decodes one JSON object into the struct that into points to. It
// reports mistakes as Read does, but takes no value of the wrong type.
func DecodeJSON(data []byte, into any) Problems { return decodeJSON(data, into, true) }

// DecodeLoosely is DecodeJSON that, like Read, takes a number for text and text for a number.
func DecodeLoosely(data []byte, into any) Problems { return decodeJSON(data, into, false) }

func decodeJSON(data []byte, into any, exact bool) Problems {
	nodes, problems := jsonDocuments(data)
	switch {
	case problems != nil:
		return problems
	case len(nodes) != 1 || nodes[0].Kind != yaml.MappingNode || !utf8.Valid(data):
		return Problems{{Reason: "must be one JSON object, in UTF-8"}}
	}
	d := newDecoder(exact)
	d.decode(nodes[0], into)
	return d.problems
}

// items returns the objects of a document: none if it is empty, and several if
// it is a list.
func (d *decoder) items(document *yaml.Node) []*yaml.Node {
	switch document = resolve(document); {
	case isNull(document):
		return nil
	case document.Kind == yaml.SequenceNode:
		return document.Content
	case document.Kind != yaml.MappingNode:
		return []*yaml.Node{document}
	}
	if kind := d.peek(document, "kind").Value; kind != "List" && kind != crds.Kind+"List" {
		return []*yaml.Node{document}
	}
	var items []*yaml.Node
	known := []string{"apiVersion", "items", "kind", "metadata"}
	for _, entry := range d.entries(document, "", 0) {
		switch name := entry.key.Value; name {
		case "apiVersion", "kind", "metadata":
		case "items":
			if entry.value.Kind == yaml.SequenceNode {
				items = entry.value.Content
			} else if !isNull(entry.value) {
				d.fail(entry.key, name, "must be a list")
			}
		default:
			d.unknown(entry.key, "", known)
		}
	}
	return items
}

// peek returns a top-level field, or an empty node at the object's line. It
// leaves what is wrong with the mapping to be reported when that is decoded.
func (d *decoder) peek(object *yaml.Node, name string) *yaml.Node {
	quiet := newDecoder(d.exact)
	quiet.budget = d.budget
	defer func() { d.spend(object, d.budget-quiet.budget) }()
	for _, entry := range quiet.entries(object, "", 0) {
		if entry.key.Value == name {
			return entry.value
		}
	}
	return &yaml.Node{Line: object.Line}
}

// object decodes one of any kind, and validates an RDEAgent.
func (d *decoder) object(node *yaml.Node, namespace string) (Object, bool) {
	node = resolve(node)
	d.lines, d.excused = map[string]int{"": node.Line}, map[string]bool{}
	if node.Kind != yaml.MappingNode {
		d.fail(node, "", "expected an RDEAgent, with apiVersion, kind, metadata and spec")
		return Object{}, false
	}
	// The fields of another kind would only bury this under noise.
	if kind := d.peek(node, "kind"); slices.Contains(ResourceKinds, kind.Value) {
		return d.resource(node, namespace)
	} else if kind.Value != "" && kind.Value != crds.Kind {
		d.fail(kind, "kind", fmt.Sprintf("%s is not supported; must be %s, or one of %s", quote(kind.Value), crds.Kind, strings.Join(ResourceKinds, ", ")))
		return Object{}, false
	}

	before := len(d.problems)
	object := Object{RDEAgent: new(crds.RDEAgent), lines: d.lines}
	d.decode(node, object.RDEAgent)
	if spec := resolve(d.peek(node, "spec")); spec.Kind == yaml.MappingNode {
		if value := resolve(d.peek(spec, "suspended")); value.Kind == yaml.ScalarNode && !isNull(value) {
			object.Suspended = &object.Spec.Suspended
		}
	}
	refuse := func(field, reason string) {
		if !d.isExcused(field) {
			d.report(object.Problem(field, reason))
		}
	}
	if object.APIVersion != crds.APIVersion {
		refuse("apiVersion", "must be "+crds.APIVersion)
	}
	if object.Kind != crds.Kind {
		refuse("kind", "must be "+crds.Kind)
	}
	object.Namespace = cmp.Or(object.Namespace, namespace)
	object.Default()
	for _, err := range object.Validate() {
		refuse(err.Field, err.ErrorBody())
	}
	return object, len(d.problems) == before && !d.stopped
}

// isExcused reports whether a field could not be decoded, so that it would
// mislead to call it missing or zero as well.
func (d *decoder) isExcused(field string) bool {
	for ; field != ""; field = parent(field) {
		if d.excused[field] {
			return true
		}
	}
	return false
}
