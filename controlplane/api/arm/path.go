package arm

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/crds"
)

// ErrNoPath refuses a path that is none of the API's.
var ErrNoPath = Refuse(http.StatusNotFound, "PathNotFound", "", "the API has no such path")

// CheckName refuses a part of a path that is not a DNS label, in any case.
func CheckName(part, value string) error {
	// Some letters outside ASCII have a lower case within it.
	if !strings.ContainsFunc(value, func(r rune) bool { return r > '~' }) {
		value = strings.ToLower(value)
	}
	if errs := crds.ValidateName(field.NewPath(part), value); len(errs) > 0 {
		return Refuse(http.StatusBadRequest, "InvalidResourceName", part, "%s", errs[0])
	}
	return nil
}

// maxSegments is above the number that any of the API's paths has.
const maxSegments = 16

// A Path is the unescaped segments of a URL's path. Unlike those of http.ServeMux, paths
// match without regard to case, as the contract asks, and are never redirected.
type Path []string

// ParsePath takes a path as it is on the wire. One that is malformed matches nothing.
func ParsePath(escaped string) Path {
	path := strings.SplitN(strings.TrimSuffix(strings.TrimPrefix(escaped, "/"), "/"), "/", maxSegments)
	for i, segment := range path {
		var err error
		if path[i], err = url.PathUnescape(segment); err != nil {
			return nil
		}
	}
	return path
}

// Match returns the values of a pattern's {wildcards}.
func (p Path) Match(pattern Path) (values map[string]string, ok bool) {
	if !slices.EqualFunc(p, pattern, func(got, want string) bool { return strings.HasPrefix(want, "{") || strings.EqualFold(got, want) }) {
		return nil, false
	}
	values = map[string]string{}
	for i, want := range pattern {
		if strings.HasPrefix(want, "{") {
			values[strings.Trim(want, "{}")] = p[i]
		}
	}
	return values, true
}

// A Scope is what a path says before its provider's own part. Any part that it lacks is empty.
type Scope struct{ Team, Namespace, Provider string }

// Scope reads [/subscriptions/TEAM[/resourceGroups/NAMESPACE]]/providers/PROVIDER/….
func (p Path) Scope() (s Scope) {
	take := func(word string) (value string) {
		if len(p) > 2 && p[1] != "" && strings.EqualFold(p[0], word) {
			value, p = p[1], p[2:]
		}
		return value
	}
	s.Team = take("subscriptions")
	if s.Team != "" {
		s.Namespace = take("resourceGroups")
	}
	s.Provider = take("providers")
	return s
}
