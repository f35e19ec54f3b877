//go:build linux

package main

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

// borrowed are the fields whose own fields Kubernetes documents.
var borrowed = []string{"spec.podTemplate", "spec.workloadContainer", "status.conditions"}

func fields(out *bytes.Buffer) error {
	text, err := os.ReadFile("deploy/helm/warren/crds/rdeagents.yaml")
	if err != nil {
		return err
	}
	var crd apiextensions.CustomResourceDefinition
	if err := yaml.Unmarshal(text, &crd); err != nil {
		return err
	}
	version := crd.Spec.Versions[0]
	fmt.Fprintf(out, "# Fields of an RDEAgent\n\nThese are the fields of `%s/%s`, as `kubectl explain rdeagents` shows them. [RDEAgent](rdeagent.md) has examples and limits.\n\n", crd.Spec.Group, version.Name)
	out.WriteString("| Field | Type | Meaning |\n|---|---|---|\n")
	for _, name := range []string{"spec", "status"} {
		fieldRows(out, name, version.Schema.OpenAPIV3Schema.Properties[name])
	}
	return nil
}

// fieldRows adds a row for each field of an object, at any depth.
func fieldRows(out *bytes.Buffer, path string, object apiextensions.JSONSchemaProps) {
	for _, name := range slices.Sorted(maps.Keys(object.Properties)) {
		field, path := object.Properties[name], path+"."+name
		meaning := strings.Join(strings.Fields(field.Description), " ")
		if slices.Contains(object.Required, name) {
			meaning = "**Required.** " + meaning
		}
		kind, inner := cmp.Or(field.Type, "number or string"), path
		if field.Items != nil {
			field = *field.Items.Schema
			kind, inner = "list of "+field.Type+"s", path+"[]"
		}
		fmt.Fprintf(out, "| `%s` | %s | %s |\n", path, kind, meaning)
		if !slices.Contains(borrowed, path) {
			fieldRows(out, inner, field)
		}
	}
}
