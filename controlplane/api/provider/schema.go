package provider

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/getkin/kin-openapi/openapi3"
	kjson "sigs.k8s.io/json"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/internal/restapi"
)

// maxDocument bounds a request's body, a resource's properties and an action's result.
const maxDocument = 128 << 10

// An object is a JSON object whose whole numbers are kept exactly.
type object = map[string]any

// decodeObject treats empty data as an empty object.
func decodeObject(data []byte) (object, error) {
	decoded := object{}
	if len(bytes.TrimSpace(data)) == 0 {
		return decoded, nil
	}
	repeats, err := kjson.UnmarshalStrict(data, &decoded)
	if err != nil || decoded == nil || !utf8.Valid(data) {
		reason := "must be one JSON object, in UTF-8"
		if isSyntax, offset := kjson.SyntaxErrorOffset(err); isSyntax {
			reason += fmt.Sprintf(": %v at byte %d", err, offset)
		}
		return nil, arm.InvalidContent([]restapi.Error{arm.Detail("", reason)})
	}
	if depthOf(decoded) > maxNesting {
		return nil, arm.InvalidContent([]restapi.Error{arm.Detail("", fmt.Sprintf("may be nested at most %d deep", maxNesting))})
	}
	var details []restapi.Error
	for _, repeat := range repeats {
		if at, ok := errors.AsType[kjson.FieldError](repeat); ok {
			details = append(details, arm.Detail(at.FieldPath(), "duplicate field"))
		}
	}
	return decoded, arm.InvalidContent(details)
}

// maxNesting is far below the depth at which a record could be written but not read.
const maxNesting = 64

func depthOf(value any) (depth int) {
	items, isList := value.([]any)
	fields, isObject := value.(object)
	if !isList && !isObject {
		return 0
	}
	for _, item := range slices.AppendSeq(slices.Clip(items), maps.Values(fields)) {
		depth = max(depth, depthOf(item))
	}
	return depth + 1
}

// encode sorts keys, so that equal objects have equal bytes.
func encode(value any) json.RawMessage {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // Or a document could grow sixfold after its size was checked.
	_ = encoder.Encode(value)    // It has only what JSON has.
	return bytes.TrimSpace(text.Bytes())
}

// merge applies a JSON merge patch (RFC 7396) in place.
func merge(into, patch object) object {
	if into == nil {
		into = object{}
	}
	for name, value := range patch {
		switch value := value.(type) {
		case nil:
			delete(into, name)
		case object:
			old, _ := into[name].(object)
			into[name] = merge(old, value)
		default:
			into[name] = value
		}
	}
	return into
}

// envelope is the schema of every resource's body. What a GET adds may be sent back.
var envelope = func() *openapi3.Schema {
	text := openapi3.NewStringSchema().WithMaxLength(256)
	s := openapi3.NewObjectSchema().WithoutAdditionalProperties().
		WithProperty("location", text).
		WithProperty("tags", openapi3.NewObjectSchema().WithAdditionalProperties(text).WithMaxProperties(50).WithNullable()).
		WithProperty("properties", openapi3.NewObjectSchema())
	for _, name := range []string{"id", "name", "type", "etag"} {
		s.WithProperty(name, openapi3.NewStringSchema())
	}
	return s.WithProperty("systemData", openapi3.NewObjectSchema())
}()

// readOnlyProperties lists the properties that only Handle sets.
func readOnlyProperties(s *openapi3.Schema) []string {
	names := []string{"provisioningState"}
	for name, property := range s.Properties {
		if property.Value.ReadOnly {
			names = append(names, name)
		}
	}
	return names
}

// checkSchema fills in a value's defaults, and names each field at fault below a path.
func checkSchema(s *openapi3.Schema, value object, path string) error {
	err := s.VisitJSON(value, openapi3.MultiErrors(), openapi3.VisitAsRequest(), openapi3.DefaultsSet(func() {}))
	details := schemaDetails(err, path)
	slices.SortStableFunc(details, func(a, b restapi.Error) int { return cmp.Compare(a.Target, b.Target) })
	return arm.InvalidContent(details)
}

var unsupported = regexp.MustCompile(`^property (".*") is unsupported$`)

func schemaDetails(err error, path string) (details []restapi.Error) {
	switch err := err.(type) { //nolint:errorlint // These are the library's own, and nested.
	case nil:
	case openapi3.MultiError:
		for _, part := range err {
			details = append(details, schemaDetails(part, path)...)
		}
	case *openapi3.SchemaError:
		steps, reason := err.JSONPointer(), cmp.Or(err.Reason, "does not fit the schema's "+err.SchemaField)
		if match := unsupported.FindStringSubmatch(reason); match != nil {
			name, _ := strconv.Unquote(match[1]) // The library quoted it.
			steps = append(steps, name)
			reason = "unknown field; those here are " + cmp.Or(strings.Join(slices.Sorted(maps.Keys(err.Schema.Properties)), ", "), "none")
		}
		for _, step := range steps {
			if _, err := strconv.Atoi(step); err == nil {
				path += "[" + step + "]"
			} else {
				path += fmt.Sprintf(".%.63s", step)
			}
		}
		details = append(details, arm.Detail(strings.TrimPrefix(path, "."), reason))
	default:
		details = append(details, arm.Detail(path, err.Error()))
	}
	return details
}
