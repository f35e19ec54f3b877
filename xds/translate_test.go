package xds

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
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

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/routing"
	"github.com/warren-rde/warren/test/must"
)

var update = flag.Bool("update", false, "rewrite the golden file")

func gatewayAt(id, address string) routing.Endpoint {
	return routing.Endpoint{GatewayID: id, Address: netip.MustParseAddrPort(address)}
}

func testSite() *routing.Site {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	der := must.Value(x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key.Public(), key))
	return &routing.Site{
		Domain: "dev.example.com", PublicHost: "warren.dev.example.com", HTTPPort: 8080, HTTPSPort: 8443,
		Certificate:  pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		Key:          pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must.Value(x509.MarshalPKCS8PrivateKey(key))}),
		QUICResetKey: bytes.Repeat([]byte{7}, 32),
		UserTokens:   &gatewaypb.UserTokens{Generations: map[string]int64{"alice": 1, "bob": 2, "carol": 3}},
		Gateways:     []routing.Endpoint{gatewayAt("a", "192.0.2.1:15443"), gatewayAt("b", "[2001:db8::2]:15443")},
	}
}

func testWorkload(name string, port uint16) *routing.Workload {
	id := "user-alice-" + name
	newer, older := gatewayAt("b", "[2001:db8::2]:15443"), gatewayAt("a", "192.0.2.1:15443")
	newer.SessionID, older.SessionID = "s2", "s1"
	return &routing.Workload{
		ID: id,
		Policy: &gatewaypb.Workload{
			Uid: "uid-" + name, Namespace: "default", Name: name, Owner: "alice", TokenHashes: [][]byte{[]byte("hash")},
			Services: []*gatewaypb.Service{
				{Name: "ssh", Port: 22, Protocol: gatewaypb.Protocol_PROTOCOL_TCP, Access: gatewaypb.Access_ACCESS_PUBLIC},
				{Name: "web", Port: 3000, Protocol: gatewaypb.Protocol_PROTOCOL_HTTP, Access: gatewaypb.Access_ACCESS_OWNER},
			},
		},
		Routes: []routing.Route{
			{Service: "ssh", Port: port},
			{Service: "web", Hosts: []string{"web." + id + ".dev.example.com", "web--" + id + ".dev.example.com"}},
		},
		Endpoints: []routing.Endpoint{newer, older},
	}
}

func TestResourcesAreValidAndMatchTheGoldenFiles(t *testing.T) {
	site := testSite()
	site.Certificate, site.Key = []byte("certificate"), []byte("key")
	site.Gateways[1].Draining = true
	gateways := translateSite(site)
	maps.Copy(gateways, translateWorkload(testWorkload("studio", 2222)))
	checkGolden(t, "testdata/gateway.yaml", gateways)

	envoy := translateEnvoySite(site, netip.IPv6Unspecified())
	maps.Copy(envoy, translateEnvoyPort(2222, netip.IPv6Unspecified()))
	checkGolden(t, "testdata/envoy.yaml", envoy)
}

func checkGolden(t *testing.T, golden string, all resources) {
	byName := map[string]json.RawMessage{}
	for k, r := range all {
		byName[path.Ext(k.typeURL)[1:]+" "+k.name] = must.Value(protojson.MarshalOptions{UseProtoNames: true}.Marshal(r))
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
			t.Errorf("%s: %v", k.name, err)
		}
	}

	got := must.Value(yaml.Marshal(byName))
	if *update {
		must.Value(0, os.WriteFile(golden, got, 0o600))
	}
	if diff := cmp.Diff(string(must.Value(os.ReadFile(golden))), string(got)); diff != "" {
		t.Errorf("if this is meant, run go test ./xds -update:\n%s", diff)
	}
}

func TestTranslationIsDeterministic(t *testing.T) {
	site := testSite()
	first := translateSite(site)
	for range 20 {
		for k, r := range translateSite(site) {
			if !proto.Equal(r, first[k]) {
				t.Fatalf("%s differs between runs", k.name)
			}
		}
	}
}
