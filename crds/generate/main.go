// Command generate writes the RDEAgent's CustomResourceDefinition to the files
// that it is given. Run it with go generate ./crds.
//
// controller-gen supplies the fields and their descriptions. This adds the
// schemas of the embedded Kubernetes types, and the rules.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

const notice = "# Written by make generate, from crds/.\n"

func main() {
	text, err := generate()
	if err != nil {
		log.Fatal(err)
	}
	for _, path := range os.Args[1:] {
		if err := os.WriteFile(path, append([]byte(notice), text...), 0o600); err != nil {
			log.Fatal(err)
		}
	}
}

func generate() ([]byte, error) {
	cmd := exec.Command("go", "tool", "-modfile=../tools/go.mod", "controller-gen", "crd", "paths=.", "output:stdout")
	cmd.Stderr = os.Stderr
	plain, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("running controller-gen: %w", err)
	}
	var crd apiextensions.CustomResourceDefinition
	if err := yaml.UnmarshalStrict(plain, &crd); err != nil {
		return nil, fmt.Errorf("reading controller-gen's output: %w", err)
	}
	constrain(crd.Spec.Versions[0].Schema.OpenAPIV3Schema)

	// The type's own empty status would show as drift in GitOps tools.
	encoded, err := json.Marshal(map[string]any{
		"apiVersion": crd.APIVersion,
		"kind":       crd.Kind,
		"metadata":   map[string]string{"name": crd.Name},
		"spec":       crd.Spec,
	})
	if err != nil {
		return nil, err
	}
	return yaml.JSONToYAML(encoded)
}
