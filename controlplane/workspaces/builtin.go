package workspaces

import (
	_ "embed"
	"encoding/json"
	"sync"

	"sigs.k8s.io/yaml"
)

//go:embed builtin.yaml
var builtinYAML []byte

// BuiltinTemplates returns the properties of the built-in templates, by name. The caller must not change them.
var BuiltinTemplates = sync.OnceValue(func() (templates map[string]json.RawMessage) {
	data, err := yaml.YAMLToJSON(builtinYAML)
	if err == nil {
		err = json.Unmarshal(data, &templates)
	}
	if err != nil {
		panic(err) // The file is part of the program.
	}
	return templates
})
