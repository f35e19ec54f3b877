package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/warren-rde/warren/internal/corepb"
)

const (
	// propertiesSchema names a resource's schema in a type's OpenAPI document.
	propertiesSchema = "Properties"

	defaultTimeout  = 10 * time.Minute
	defaultAttempts = 10
)

var (
	wordPattern    = regexp.MustCompile(`^[a-z][A-Za-z0-9]{0,62}$`)
	versionPattern = regexp.MustCompile(`^\d{4}-\d\d-\d\d(-[a-z]{1,16})?$`)
	queuePattern   = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{0,62}(\.dead)?$`)
)

// A catalog is a controller's description, checked. It never changes.
type catalog struct {
	*corepb.DescribeResponse
	types map[string]*resourceType // by name in lower case
	// versions are those of any type.
	versions []string
	router   router
}

type resourceType struct {
	*corepb.ResourceType
	// versions starts with the one that is stored.
	versions []string
	schemas  map[string]openapi3.Schemas // by version
}

func newCatalog(description *corepb.DescribeResponse) (*catalog, error) {
	c := &catalog{DescribeResponse: description, types: map[string]*resourceType{}}
	for _, described := range description.GetTypes() {
		t, err := newResourceType(described)
		key := strings.ToLower(described.GetName())
		if err == nil && (c.types[key] != nil || key == "operations" || key == "locations") {
			err = errors.New("its name is taken")
		}
		if err != nil {
			return nil, fmt.Errorf("type %q: %w", described.GetName(), err)
		}
		c.types[key], c.versions = t, append(c.versions, t.versions...)
	}
	slices.Sort(c.versions)
	c.versions = slices.Compact(c.versions)
	for _, subscription := range description.GetSubscriptions() {
		if namespace, name, _ := strings.Cut(subscription, "/"); checkNamespace(namespace) != nil || !wordPattern.MatchString(name) {
			return nil, fmt.Errorf("the subscription %q is not a type such as Warren.Core/workspaces", subscription)
		}
	}
	for _, queue := range description.GetJobQueues() {
		if err := checkQueue(queue); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func checkQueue(name string) error {
	if !queuePattern.MatchString(name) {
		return fmt.Errorf("the queue's name %.70q is not up to 63 lower-case letters, digits, dots and hyphens", name)
	}
	return nil
}

func newResourceType(described *corepb.ResourceType) (*resourceType, error) {
	t := &resourceType{ResourceType: described, schemas: map[string]openapi3.Schemas{}}
	if !wordPattern.MatchString(t.GetName()) || len(t.GetVersions()) == 0 {
		return nil, errors.New("it needs a name in camel case, and a version")
	}
	for _, action := range t.GetActions() {
		if !wordPattern.MatchString(action.GetName()) {
			return nil, fmt.Errorf("the action %q needs a name in camel case", action.GetName())
		}
	}
	for _, version := range t.GetVersions() {
		name := version.GetName()
		if !versionPattern.MatchString(name) || t.schemas[name] != nil {
			return nil, fmt.Errorf("the version %q is given twice, or is not a date such as 2027-01-15", name)
		}
		schemas, err := loadSchemas(version.GetOpenapi())
		if err != nil {
			return nil, fmt.Errorf("version %s: %w", name, err)
		}
		t.versions, t.schemas[name] = append(t.versions, name), schemas
	}
	return t, nil
}

// loadSchemas follows no reference to another document.
func loadSchemas(text string) (openapi3.Schemas, error) {
	document, err := openapi3.NewLoader().LoadFromData([]byte(text))
	if err != nil {
		return nil, err
	}
	if document.Components == nil || document.Components.Schemas[propertiesSchema] == nil {
		return nil, fmt.Errorf("its OpenAPI document has no components.schemas.%s", propertiesSchema)
	}
	return document.Components.Schemas, document.Components.Validate(context.Background())
}

func (t *resourceType) storedVersion() string { return t.versions[0] }

func (t *resourceType) timeout() time.Duration {
	return cmp.Or(Seconds(t.GetTimeoutSeconds()), defaultTimeout)
}

func (t *resourceType) attempts() int { return cmp.Or(int(t.GetMaxAttempts()), defaultAttempts) }

func (t *resourceType) action(name string) *corepb.Action {
	for _, action := range t.GetActions() {
		if strings.EqualFold(action.GetName(), name) {
			return action
		}
	}
	return nil
}
