package deploy

import (
	"bytes"
	"os"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/warren-rde/warren/test/must"
)

// The CRD is written by hand, and kubectl refuses a property that it lacks.
func TestTemplateCRDHasEveryProperty(t *testing.T) {
	type schema struct{ Properties map[string]schema }
	var api struct {
		Components struct{ Schemas map[string]schema }
	}
	must.Do(t, yaml.Unmarshal(must.Get(os.ReadFile("../controlplane/workspaces/templates.yaml"))(t), &api))
	var crd struct {
		Spec struct {
			Versions []struct {
				Schema struct{ OpenAPIV3Schema schema }
			}
		}
	}
	documents := bytes.Split(must.Get(os.ReadFile("helm/warren/crds/core.yaml"))(t), []byte("\n---\n"))
	must.Do(t, yaml.Unmarshal(documents[len(documents)-1], &crd))

	have, want := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties, api.Components.Schemas["Properties"].Properties
	if len(have) != len(want) {
		t.Errorf("the CRD has %d properties, and the API %d", len(have), len(want))
	}
	for name := range want {
		if _, ok := have[name]; !ok {
			t.Errorf("the CRD lacks %s", name)
		}
	}
}
