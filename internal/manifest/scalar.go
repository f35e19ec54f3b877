package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// quantitySyntax is narrower than ParseQuantity's, which computes for minutes
// on an exponent such as e-999999999.
var quantitySyntax = regexp.MustCompile(`^[-+]?[0-9.]{1,40}([a-zA-Z]{0,2}|[eE][-+]?[0-9]{1,2})$`)

// isScalar reports whether t is written as a single value. That includes the structs
// with a JSON form of their own: quantities, times and IntOrString.
func isScalar(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Slice, reflect.Map:
		return false
	case reflect.Struct:
		return reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
	default:
		return true
	}
}

// parseScalar reads a node's text as a value of type t.
func parseScalar(node *yaml.Node, t reflect.Type, path string, strict bool) (any, error) {
	if node.Kind == yaml.ScalarNode && (!strings.HasPrefix(node.Tag, "!!") || node.Tag == "!!binary") {
		return nil, fmt.Errorf("the YAML tag %s is not supported; if it is text, put it in quotes", quote(node.Tag))
	}
	text := node.Value
	hasTag := func(tag string) bool { return !strict || node.Tag == tag }

	var value any
	var ok bool
	var want string
	switch {
	case t == reflect.TypeFor[intstr.IntOrString]():
		value, ok, want = text, hasTag("!!str"), "a whole number or text"
		if n, err := strconv.ParseInt(text, 10, 32); err == nil && node.Tag != "!!str" {
			value, ok = n, true
		}
	case t == reflect.TypeFor[resource.Quantity]():
		value, ok, want = text, isQuantity(text), "a quantity such as 500m, 2 or 20Gi"
	case t.Kind() == reflect.Struct:
		encoded, _ := json.Marshal(text)
		value, ok, want = text, json.Unmarshal(encoded, reflect.New(t).Interface()) == nil, "a time such as 2026-01-02T15:04:05Z"
	case t.Kind() == reflect.Bool:
		value, ok = parseBool(text)
		ok, want = ok && hasTag("!!bool"), "true or false"
	case t.Kind() == reflect.Int32 || t.Kind() == reflect.Int64:
		n, err := strconv.ParseInt(text, numberBase(path), t.Bits())
		if errors.Is(err, strconv.ErrRange) {
			return nil, fmt.Errorf("%s is out of range", clip(text))
		}
		value, ok, want = n, err == nil && hasTag("!!int"), "a whole number"
	default:
		value, ok, want = text, hasTag("!!str"), "text"
	}
	if !ok || node.Kind != yaml.ScalarNode {
		return nil, fmt.Errorf("must be %s, not %s", want, describe(node))
	}
	return value, nil
}

// numberBase returns 10, except for the file modes of a pod's volumes, where a
// leading zero does mean octal.
func numberBase(path string) int {
	if strings.HasSuffix(path, ".mode") || strings.HasSuffix(path, ".defaultMode") {
		return 0
	}
	return 10
}

func isQuantity(text string) bool {
	if !quantitySyntax.MatchString(text) {
		return false
	}
	_, err := resource.ParseQuantity(text)
	return err == nil
}

var plainNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d*[1-9])?$`)

// parseUntypedScalar returns a number only if it would be written back unchanged, so 3.10 and 0022 stay text.
func parseUntypedScalar(node *yaml.Node) any {
	switch {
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

// parseBool also accepts the words of YAML 1.1, as kubectl does.
func parseBool(text string) (value, ok bool) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	}
	return false, false
}
