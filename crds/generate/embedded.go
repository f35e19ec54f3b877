package main

import (
	"log"
	"maps"
	"math"
	"reflect"
	"strings"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// schemaOf returns the schema of one of Kubernetes's own types: its fields and
// their types. controller-gen would add required fields, which an overlay leaves
// out, and defaults, which GitOps tools would show as drift.
func schemaOf(t reflect.Type, withDescriptions bool) schema {
	switch t {
	case reflect.TypeFor[resource.Quantity]():
		return quantity()
	case reflect.TypeFor[intstr.IntOrString]():
		return within32Bits(schema{XIntOrString: true})
	case reflect.TypeFor[metav1.Time]():
		return schema{Type: "string", Format: "date-time"}
	case reflect.TypeFor[metav1.FieldsV1]():
		return schema{Type: "object", XPreserveUnknownFields: new(true)}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem(), withDescriptions)
	case reflect.String:
		return schema{Type: "string"}
	case reflect.Bool:
		return schema{Type: "boolean"}
	case reflect.Int32:
		return within32Bits(schema{Type: "integer", Format: "int32"})
	case reflect.Int64:
		return schema{Type: "integer", Format: "int64"}
	case reflect.Slice:
		return schema{Type: "array", Items: &apiextensions.JSONSchemaPropsOrArray{Schema: new(schemaOf(t.Elem(), withDescriptions))}}
	case reflect.Map:
		return schema{Type: "object", AdditionalProperties: &apiextensions.JSONSchemaPropsOrBool{Schema: new(schemaOf(t.Elem(), withDescriptions))}}
	case reflect.Struct:
		return schema{Type: "object", Properties: fieldSchemas(t, withDescriptions)}
	}
	log.Fatalf("there is no schema for %s", t)
	return schema{}
}

// within32Bits adds the bounds, which the API server does not infer from a format.
func within32Bits(s schema) schema {
	at(&s, "", minimum(math.MinInt32), maximum(math.MaxInt32))
	return s
}

func fieldSchemas(t reflect.Type, withDescriptions bool) map[string]schema {
	var descriptions map[string]string
	if documented, ok := reflect.Zero(t).Interface().(interface{ SwaggerDoc() map[string]string }); ok && withDescriptions {
		descriptions = documented.SwaggerDoc()
	}
	fields := map[string]schema{}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		fieldSchema := schemaOf(field.Type, withDescriptions)
		if name == "" {
			maps.Copy(fields, fieldSchema.Properties)
			continue
		}
		fieldSchema.Description = descriptions[name]
		fields[name] = fieldSchema
	}
	return fields
}

// magnitude is a quantity without its sign. The exponent is short because
// parsing one such as e-999999999 would occupy the control plane for minutes.
const magnitude = `(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d\d?)?`

// quantity takes text or any number. The usual int-or-string would refuse
// "cpu: 0.5", which a pod accepts. A schema can name only one type, so this one
// names none. It excludes lists and objects with bounds that none can meet.
func quantity() schema {
	none, one := new(int64(0)), new(int64(1))
	return schema{
		XPreserveUnknownFields: new(true),
		Pattern:                `^[-+]?` + magnitude + `$`,
		Not:                    &schema{Enum: []apiextensions.JSON{{Raw: []byte("true")}, {Raw: []byte("false")}}},
		MinItems:               one, MaxItems: none,
		MinProperties: one, MaxProperties: none,
	}
}
