package cli

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/crds"
)

// isType reports whether a word is one of kubectl's names for the type.
func isType(word string) bool {
	resource, group, _ := strings.Cut(strings.ToLower(word), ".")
	return (resource == "rdeagent" || resource == "rdeagents") &&
		slices.Contains([]string{"", "frp.byai.io", "v1beta1.frp.byai.io"}, group)
}

// parseNames reads "NAME...", "rdeagents NAME..." or "rdeagent/NAME...".
func parseNames(args []string) ([]string, error) {
	if len(args) > 0 && isType(args[0]) {
		args = args[1:]
	}
	var names []string
	for _, arg := range args {
		name, err := parseName(arg)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, nil
}

// parseName reads "NAME" or "rdeagent/NAME".
func parseName(arg string) (string, error) {
	if prefix, name, ok := strings.Cut(arg, "/"); ok {
		if !isType(prefix) {
			return "", fmt.Errorf("%q is not NAME or rdeagent/NAME; a namespace goes in -n", arg)
		}
		arg = name
	}
	return arg, checkName("name", arg)
}

func checkName(what, name string) error {
	if errs := crds.ValidateName(field.NewPath(what), name); len(errs) > 0 {
		return errs[0]
	}
	return nil
}

// reference is how output names an RDEAgent, and a form that parseName reads.
func reference(name string) string { return "rdeagent/" + name }

// scope is the namespace to list, where "" means all.
func (o *options) scope(allNamespaces bool) string {
	if allNamespaces {
		return ""
	}
	return o.namespace
}
