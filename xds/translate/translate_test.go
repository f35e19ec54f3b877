package translate

import (
	"encoding/json"
	"flag"
	"maps"
	"net/netip"
	"os"
	"path"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"sigs.k8s.io/yaml"

	"github.com/warren-rde/warren/internal/routing"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/xds/internal/xdstest"
)

var update = flag.Bool("update", false, "rewrite the golden file")

func TestResourcesAreValidAndMatchTheGoldenFiles(t *testing.T) {
	site := xdstest.Site()
	site.Certificate, site.Key = []byte("certificate"), []byte("key")
	site.Gateways[1].Draining = true
	gateways := Site(site)
	studio := xdstest.Workload("studio", 2222)
	studio.Routes = append(studio.Routes, routing.Route{Service: "dns", Port: 2053, UDP: true})
	maps.Copy(gateways, Workload(studio))
	checkGolden(t, "testdata/gateway.yaml", gateways)

	envoy := EnvoySite(site, netip.IPv6Unspecified())
	maps.Copy(envoy, EnvoyPort(2222, netip.IPv6Unspecified()))
	checkGolden(t, "testdata/envoy.yaml", envoy)
}

func checkGolden(t *testing.T, golden string, all Resources) {
	byName := map[string]json.RawMessage{}
	for k, r := range all {
		byName[path.Ext(k.Type)[1:]+" "+k.Name] = must.Value(protojson.MarshalOptions{UseProtoNames: true}.Marshal(r))
		// Envoy's generated validation stops at an Any, and this walk does not.
		err := protorange.Range(r.ProtoReflect(), func(v protopath.Values) error {
			if m, ok := v.Index(-1).Value.Interface().(protoreflect.Message); ok {
				if validator, ok := m.Interface().(interface{ ValidateAll() error }); ok {
					return validator.ValidateAll()
				}
			}
			return nil
		})
		if err != nil {
			t.Errorf("%s: %v", k.Name, err)
		}
	}

	got := must.Value(yaml.Marshal(byName))
	if *update {
		must.Value(0, os.WriteFile(golden, got, 0o600))
	}
	if diff := cmp.Diff(string(must.Value(os.ReadFile(golden))), string(got)); diff != "" {
		t.Errorf("if this is meant, run go test ./xds/translate -update:\n%s", diff)
	}
}

func TestTranslationIsDeterministic(t *testing.T) {
	site := xdstest.Site()
	first := Site(site)
	for range 20 {
		for k, r := range Site(site) {
			if !proto.Equal(r, first[k]) {
				t.Fatalf("%s differs between runs", k.Name)
			}
		}
	}
}
