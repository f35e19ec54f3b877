package resource

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/manifest"
	"github.com/warren-rde/warren/internal/restapi"
)

// A Target identifies one resource. Without a name it identifies a list.
type Target struct {
	Kind                  *Kind
	Team, Namespace, Name string
}

func (t Target) String() string { return t.Kind.Word + "/" + t.Name }

// Path returns the target's path in the API.
func (t Target) Path() string {
	if t.Kind.Namespaced() {
		return restapi.ResourcePath(cmp.Or(t.Kind.onlyTeam, t.Team), t.Namespace, t.Kind.apiType, t.Name)
	}
	return strings.TrimSuffix(t.Kind.listPath+"/"+t.Name, "/")
}

// ParseArgs reads "KIND [NAME...]", "KIND/NAME..." or "[NAME...]", where the last means RDEAgents.
func ParseArgs(args []string) (*Kind, []string, error) {
	if len(args) == 0 {
		return RDEAgent, nil, nil
	}
	word, _, hasSlash := strings.Cut(args[0], "/")
	kind := KindNamed(word)
	if kind == nil || kind == RDEAgent {
		names, err := ParseAgentNames(args)
		return RDEAgent, names, err
	}
	if !hasSlash {
		args = args[1:]
	}
	var names []string
	for _, arg := range args {
		name := strings.TrimPrefix(arg, word+"/")
		if !manifest.ResourceName.MatchString(name) {
			return nil, nil, fmt.Errorf("%q is not the name of a %s", arg, kind.Word)
		}
		names = append(names, name)
	}
	return kind, names, nil
}

// ParseAgentNames reads "NAME...", "rdeagents NAME..." or "rdeagent/NAME...".
func ParseAgentNames(args []string) ([]string, error) {
	if len(args) > 0 && KindNamed(args[0]) == RDEAgent {
		args = args[1:]
	}
	var names []string
	for _, arg := range args {
		name, err := ParseAgentName(arg)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, nil
}

// ParseAgentName reads "NAME" or "rdeagent/NAME".
func ParseAgentName(arg string) (string, error) {
	if prefix, name, ok := strings.Cut(arg, "/"); ok {
		if KindNamed(prefix) != RDEAgent {
			return "", fmt.Errorf("%q is not NAME or rdeagent/NAME; a namespace goes in -n", arg)
		}
		arg = name
	}
	return arg, CheckName("name", arg)
}

// CheckName returns an error about the field what, unless name is a DNS label.
func CheckName(what, name string) error {
	if errs := crds.ValidateName(field.NewPath(what), name); len(errs) > 0 {
		return errs[0]
	}
	return nil
}
