package crds_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/manifest"
)

// kubectl apply keeps a copy in an annotation, as JSON.
func TestCRDFitsAnAnnotation(t *testing.T) {
	crd, err := os.ReadFile("../deploy/k8s/01-crd.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if crd, err = yaml.YAMLToJSON(crd); err != nil || len(crd) > 256<<10 {
		t.Errorf("the CRD has %d KiB: %v", len(crd)>>10, err)
	}
}

func TestExamples(t *testing.T) {
	files, _ := filepath.Glob("../examples/kubernetes/*.yaml")
	agents := map[string]*crds.RDEAgent{}
	for _, file := range files {
		objects, err := manifest.Read([]string{file}, nil, crds.DefaultNamespace)
		if err != nil {
			t.Fatal(err)
		}
		agents[filepath.Base(file)] = objects[0].RDEAgent
	}
	before, after := agents["local-target.yaml"], agents["local-target-converted.yaml"]
	want := before.Spec.EffectiveServices()[0]
	want.Access = crds.AccessPublic
	if diff := cmp.Diff(want, after.Spec.EffectiveServices()[0]); diff != "" || before.WorkloadID() != after.WorkloadID() {
		t.Errorf("the conversion would not keep the port:\n%s", diff)
	}
}
