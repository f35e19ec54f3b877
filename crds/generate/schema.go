package main

import (
	"log"
	"strings"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

type (
	schema = apiextensions.JSONSchemaProps
	// An edit changes one node of a schema.
	edit func(*schema)
)

// at applies edits to a field below s. In its path, * stands for a list's items.
func at(s *schema, path string, edits ...edit) {
	name, rest, _ := strings.Cut(path, ".")
	switch name {
	case "":
		all(edits...)(s)
	case "*":
		at(s.Items.Schema, rest, edits...)
	default:
		field, ok := s.Properties[name]
		if !ok {
			log.Fatalf("a rule names the field %q, which does not exist", name)
		}
		at(&field, rest, edits...)
		s.Properties[name] = field
	}
}

func all(edits ...edit) edit {
	return func(s *schema) {
		for _, apply := range edits {
			apply(s)
		}
	}
}

// replace swaps a node for another, and keeps its description.
func replace(with schema) edit {
	return func(s *schema) {
		with.Description = s.Description
		*s = with
	}
}

// rule requires a CEL expression to be true.
func rule(expression, message string) edit { return ruleOn("", expression, message) }

// ruleOn is a rule about several fields of an object, whose message is about one.
func ruleOn(field, expression, message string) edit {
	r := apiextensions.ValidationRule{Rule: strings.Join(strings.Fields(expression), " "), Message: message}
	if field != "" {
		r.FieldPath = "." + field
	}
	return func(s *schema) { s.XValidations = append(s.XValidations, r) }
}

// matches returns the CEL that tests self against a regular expression.
func matches(expression string) string { return "self.matches(r'" + expression + "')" }

func required(fields ...string) edit { return func(s *schema) { s.Required = fields } }
func pattern(expression string) edit { return func(s *schema) { s.Pattern = expression } }
func maxLength(n int64) edit         { return func(s *schema) { s.MaxLength = &n } }
func maxItems(n int64) edit          { return func(s *schema) { s.MaxItems = &n } }
func minimum(n float64) edit         { return func(s *schema) { s.Minimum = &n } }
func maximum(n float64) edit         { return func(s *schema) { s.Maximum = &n } }
