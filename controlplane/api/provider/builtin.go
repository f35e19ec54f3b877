package provider

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/internal/restapi"
)

// Builtins are resources of a shared type that can be read in every team and namespace without being
// stored. One that is stored under the same name takes their place.
type Builtins struct {
	// Type is the name of the type, and Properties has each resource's, by its name.
	Type       string
	Properties map[string]json.RawMessage
	// Namespaces returns those of a team.
	Namespaces func(ctx context.Context, team string) ([]string, error)
}

// builtinToken starts the skip token of a page that goes on in the built-in resources, which end a list.
const builtinToken = "builtin."

// builtin returns the record that stands in at an address, or nil.
func (c collection) builtin(a address) *record {
	properties, ok := c.Builtins.Properties[a.name]
	if !ok || c.kind.GetName() != c.Builtins.Type {
		return nil
	}
	sum := sha256.Sum256(properties)
	return &record{
		Type: c.kind.GetName(), Team: a.team, Group: a.group, Name: a.name, UID: "builtin", ETag: hex.EncodeToString(sum[:12]),
		Tags: map[string]string{restapi.BuiltInTag: "true"}, APIVersion: c.kind.storedVersion(), Properties: properties, State: restapi.Succeeded,
	}
}

// fillWithBuiltins adds built-in resources to the last page of those that are stored, or to one after that.
func (c collection) fillWithBuiltins(r *Request, scope address, page *restapi.Page[restapi.Resource], size int) (err error) {
	if c.kind.GetName() != c.Builtins.Type {
		return nil
	}
	var skip int
	if text, ok := strings.CutPrefix(r.Query["$skipToken"], builtinToken); ok {
		if skip, err = strconv.Atoi(text); err != nil || skip < 0 {
			return arm.ErrSkipToken
		}
	}
	groups := []string{scope.group}
	if scope.group == "" {
		if groups, err = c.Builtins.Namespaces(r.Context(), scope.team); err != nil {
			return err
		}
	}
	var all []address
	for _, scope.group = range groups {
		for _, scope.name = range slices.Sorted(maps.Keys(c.Builtins.Properties)) {
			all = append(all, scope)
		}
	}
	for i := skip; i < len(all); i++ {
		stored, err := c.load(r.Context(), all[i].key())
		switch {
		case err != nil:
			return err
		case stored.exists():
			continue
		case len(page.Value) == size:
			page.NextLink = r.Query.NextLink(r.Request, size, builtinToken+strconv.Itoa(i))
			return nil
		}
		resource, err := c.render(r, c.builtin(all[i]))
		if err != nil {
			return err
		}
		page.Value = append(page.Value, resource)
	}
	return nil
}
