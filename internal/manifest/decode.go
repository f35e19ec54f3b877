package manifest

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/warren-rde/warren/crds"
)

const (
	// maxExpansion bounds the work for one file once its aliases are followed,
	// in bytes of text plus nodeCost for each node.
	maxExpansion = 8 * maxFileSize
	nodeCost     = 16
	// maxDepth bounds the nesting of JSON and of merge keys.
	maxDepth = 64
)

// A decoder converts nodes according to the Go type of each field. Following the
// field's type, and not YAML's guess, makes 0022 a port and 1234 an owner.
type decoder struct {
	// strict refuses a value whose JSON type is not the field's.
	strict bool

	// These cover the whole file.
	problems Problems
	budget   int
	stopped  bool

	// These cover the current object, and are keyed by field path.
	lines  map[string]int
	failed map[string]bool
}

func newDecoder(strict bool) *decoder {
	return &decoder{strict: strict, budget: maxExpansion, lines: map[string]int{}, failed: map[string]bool{}}
}

// report records a problem once, although aliases and kindOf may visit a node again.
func (d *decoder) report(p Problem) {
	if d.stopped || slices.Contains(d.problems, p) {
		return
	}
	if len(d.problems) == maxProblems {
		p.Field, p.Reason, d.stopped = "", fmt.Sprintf("stopped after %d problems", maxProblems), true
	}
	d.problems = append(d.problems, p)
}

func (d *decoder) fail(at *yaml.Node, path, reason string) {
	d.failed[path] = true
	d.report(Problem{Line: at.Line, Field: path, Reason: reason})
}

// spend charges the file's budget, and reports whether decoding may go on.
func (d *decoder) spend(at *yaml.Node, cost int) bool {
	d.budget -= cost
	if d.budget < 0 {
		d.report(Problem{Line: at.Line, Reason: fmt.Sprintf("with its aliases the file expands past the limit of %d MiB", maxExpansion>>20)})
		d.stopped = true
	}
	return !d.stopped
}

// decode fills in every field of into that is free of problems, and returns the fields as they were written.
func (d *decoder) decode(node *yaml.Node, into any) map[string]any {
	written, _ := d.value(node, reflect.TypeOf(into), "").(map[string]any)
	data, err := json.Marshal(written)
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		d.fail(node, "", err.Error())
	}
	return written
}

// value returns what to encode as JSON for a field of type t: nil if the node
// is null or wrong.
func (d *decoder) value(node *yaml.Node, t reflect.Type, path string) any {
	node = resolve(node)
	if !d.spend(node, nodeCost+len(node.Value)) || isNull(node) {
		return nil
	}
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch t {
	case reflect.TypeFor[crds.RDEAgentStatus](), reflect.TypeFor[[]metav1.ManagedFieldsEntry]():
		// These are skipped, because a newer server may have written them and no server reads them back.
		return nil
	case reflect.TypeFor[runtime.RawExtension]():
		t = reflect.TypeFor[corev1.PodTemplateSpec]() // spec.podTemplate is the only one.
	}

	switch {
	case t.Kind() == reflect.Interface:
		return d.untyped(node, path)
	case isScalar(t):
		value, err := parseScalar(node, t, path, d.strict)
		if err != nil {
			d.fail(node, path, err.Error())
			return nil
		}
		return value
	case t.Kind() == reflect.Slice:
		return d.list(node, t.Elem(), path)
	}
	return d.mapping(node, t, path)
}

// untyped converts a value whose Go type is not known.
func (d *decoder) untyped(node *yaml.Node, path string) any {
	switch {
	case strings.Count(path, ".")+strings.Count(path, "[") > 2*maxDepth:
		d.fail(node, "", fmt.Sprintf("holds itself, or is nested more than %d deep", 2*maxDepth))
		d.stopped = true
		return nil
	case node.Kind == yaml.MappingNode:
		return d.mapping(node, reflect.TypeFor[map[string]any](), path)
	case node.Kind == yaml.SequenceNode:
		return d.list(node, reflect.TypeFor[any](), path)
	}
	return parseUntypedScalar(node)
}

func (d *decoder) list(node *yaml.Node, element reflect.Type, path string) any {
	if node.Kind != yaml.SequenceNode {
		d.fail(node, path, "must be a list, not "+describe(node))
		return nil
	}
	list := []any{}
	for i := 0; i < len(node.Content) && !d.stopped; i++ {
		item, path := node.Content[i], fmt.Sprintf("%s[%d]", path, i)
		d.lines[path] = item.Line
		if isNull(resolve(item)) {
			d.fail(item, path, "is empty")
		}
		list = append(list, d.value(item, element, path))
	}
	return list
}

// mapping decodes a struct or a map.
func (d *decoder) mapping(node *yaml.Node, t reflect.Type, path string) any {
	if node.Kind != yaml.MappingNode {
		d.fail(node, path, "must be an object, not "+describe(node))
		return nil
	}
	object := map[string]any{}
	for _, entry := range d.entries(node, path, 0) {
		name := entry.key.Value
		var fieldType reflect.Type
		if t.Kind() == reflect.Map {
			fieldType = t.Elem()
		} else {
			fieldType = fieldsOf(t)[name]
		}
		if fieldType == nil {
			d.unknownField(entry.key, path, slices.Sorted(maps.Keys(fieldsOf(t))))
			continue
		}
		d.lines[join(path, name)] = entry.key.Line
		// A key without a value counts as absent. For a typed field, json.Unmarshal takes care of that.
		if value := d.value(entry.value, fieldType, join(path, name)); value != nil || fieldType.Kind() != reflect.Interface {
			object[name] = value
		}
	}
	return object
}

func (d *decoder) unknownField(key *yaml.Node, path string, known []string) {
	if d.stopped {
		return
	}
	reason := "unknown field"
	if meant := closest(key.Value, known); meant != "" {
		reason += fmt.Sprintf("; did you mean %q?", meant)
		d.failed[join(path, meant)] = true
	}
	d.fail(key, join(path, key.Value), reason)
}

type entry struct{ key, value *yaml.Node }

// entries returns a mapping's own entries, and then those that its merge keys
// add. The first entry with a given key wins.
func (d *decoder) entries(node *yaml.Node, path string, depth int) []entry {
	var entries []entry
	var merged []*yaml.Node
	seen := map[string]*yaml.Node{}
	for i := 0; i+1 < len(node.Content); i += 2 {
		key, value := resolve(node.Content[i]), resolve(node.Content[i+1])
		switch first := seen[key.Value]; {
		case !d.spend(key, nodeCost+len(key.Value)):
			return nil
		case key.Kind != yaml.ScalarNode:
			d.fail(key, path, "has a key that is not text; is this a template that was not rendered?")
		case first != nil:
			reason := "duplicate field"
			if first.Line > 0 {
				reason += fmt.Sprintf("; the first is on line %d", first.Line)
			}
			d.report(Problem{Line: key.Line, Field: join(path, key.Value), Reason: reason})
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		default:
			seen[key.Value] = key
			entries = append(entries, entry{key, value})
		}
	}
	for _, source := range merged {
		source = resolve(source)
		switch {
		case !d.spend(source, nodeCost):
			return nil
		case source.Kind != yaml.MappingNode:
			d.fail(source, join(path, "<<"), "must be an object, not "+describe(source))
		case depth == maxDepth:
			d.fail(source, join(path, "<<"), fmt.Sprintf("merges itself, or is nested more than %d deep", maxDepth))
		default:
			for _, entry := range d.entries(source, path, depth+1) {
				if d.spend(source, nodeCost) && seen[entry.key.Value] == nil {
					seen[entry.key.Value] = entry.key
					entries = append(entries, entry)
				}
			}
		}
	}
	return entries
}

// fieldCache holds the results of fieldsOf.
var fieldCache sync.Map

// fieldsOf returns the types of a struct's fields by their JSON names.
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.(map[string]reflect.Type)
	}
	fields := map[string]reflect.Type{}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" && field.Anonymous {
			maps.Copy(fields, fieldsOf(field.Type))
		} else if name != "" && name != "-" {
			fields[name] = field.Type
		}
	}
	fieldCache.Store(t, fields)
	return fields
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.Tag == "!!null"
}

func join(path, name string) string {
	if path == "" {
		return clip(name)
	}
	return path + "." + clip(name)
}

func parent(path string) string {
	return path[:max(0, strings.LastIndexAny(path, ".["))]
}
