package manifest

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/crds"
)

// The kinds beside RDEAgent.
const (
	KindTeam      = "Team"
	KindProvider  = "ResourceProvider"
	KindTemplate  = "WorkspaceTemplate"
	KindWorkspace = "Workspace"
)

// ResourceKinds has them in an order in which none needs a later one. Only the server checks their specs.
var ResourceKinds = []string{KindTeam, KindProvider, KindTemplate, KindWorkspace}

// ResourceName matches what can stand for a resource in a path.
var ResourceName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]{0,319}$`)

// A Resource is the manifest of one of the ResourceKinds.
type Resource struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            map[string]any    `json:"spec"`
	Status          map[string]any    `json:"status,omitempty"`
}

func (d *decoder) resource(node *yaml.Node, namespace string) (Object, bool) {
	before := len(d.problems)
	var r Resource
	d.decode(node, &r)
	r.Metadata.Namespace = cmp.Or(r.Metadata.Namespace, namespace)
	object := Object{RDEAgent: &crds.RDEAgent{TypeMeta: r.TypeMeta, ObjectMeta: r.Metadata}, Properties: r.Spec, lines: d.lines}
	if r.APIVersion != crds.APIVersion {
		d.report(object.Problem("apiVersion", "must be "+crds.APIVersion))
	}
	for field, name := range map[string]string{"metadata.name": object.Name, "metadata.namespace": object.Namespace} {
		if !ResourceName.MatchString(name) && !d.isExcused(field) {
			d.report(object.Problem(field, "must be letters, digits and hyphens"))
		}
	}
	if object.Properties == nil {
		object.Properties = map[string]any{}
	}
	return object, len(d.problems) == before && !d.stopped
}

var plainNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d*[1-9])?$`)

// anything reads a value whose type is not known here. Only what would be written
// back the same is a number, so 3.10 and 0022 stay text.
func (d *decoder) anything(node *yaml.Node, path string) any {
	switch {
	case strings.Count(path, ".")+strings.Count(path, "[") > 2*maxDepth:
		d.fail(node, "", fmt.Sprintf("holds itself, or is nested more than %d deep", 2*maxDepth))
		d.stopped = true
		return nil
	case node.Kind == yaml.MappingNode:
		return d.mapping(node, reflect.TypeFor[map[string]any](), path)
	case node.Kind == yaml.SequenceNode:
		return d.list(node, reflect.TypeFor[any](), path)
	case node.Tag == "!!bool":
		value, _ := parseBool(node.Value)
		return value
	case (node.Tag == "!!int" || node.Tag == "!!float") && plainNumber.MatchString(node.Value):
		if number, err := strconv.ParseFloat(node.Value, 64); err == nil && math.Abs(number) < 1<<53 {
			return number
		}
	}
	return node.Value
}
