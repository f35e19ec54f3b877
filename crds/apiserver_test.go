//go:build e2e

package crds_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/kubetest"
	"github.com/warren-rde/warren/test/must"
)

const (
	agentsPath = "/apis/" + crds.APIVersion + "/namespaces/default/rdeagents"
	crdPath    = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/rdeagents.frp.byai.io"
)

// apiServer sends documents as they are, which a typed client would not.
type apiServer struct{ client rest.Interface }

func startAPIServer(t *testing.T) apiServer {
	config := kubetest.Start(t)
	config.QPS = -1
	return apiServer{discovery.NewDiscoveryClientForConfigOrDie(config).RESTClient()}
}

// send converts YAML and asks for unknown fields to be refused, as kubectl does.
func send(t *testing.T, request *rest.Request, document string) ([]byte, error) {
	body, err := yaml.YAMLToJSONStrict([]byte(document))
	if err != nil {
		return nil, err
	}
	result := request.Param("fieldValidation", "Strict").Body(body).Do(t.Context())
	answer, _ := result.Raw()
	return answer, result.Error()
}

func (s apiServer) dryRun(t *testing.T, document string) ([]byte, error) {
	return send(t, s.client.Post().AbsPath(agentsPath).Param("dryRun", "All"), document)
}

func (s apiServer) create(t *testing.T, document string) ([]byte, error) {
	return send(t, s.client.Post().AbsPath(agentsPath), document)
}

func (s apiServer) patch(t *testing.T, path, patch string) ([]byte, error) {
	return send(t, s.client.Patch("application/merge-patch+json").AbsPath(path), patch)
}

func named(name, spec string) string {
	return "apiVersion: frp.byai.io/v1beta1\nkind: RDEAgent\nmetadata: {name: " + name + "}\nspec: {" + spec + "}"
}

func decode[T any](t *testing.T, document []byte) (value T) {
	t.Helper()
	if err := yaml.Unmarshal(document, &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestAPIServer(t *testing.T) {
	s := startAPIServer(t)
	t.Run("examples", s.testExamples)
	t.Run("owner", s.testOwnerIsImmutable)
	t.Run("columns", s.testColumns)
	t.Run("private key", s.testPrivateKeyIsNotQuoted)
	t.Run("parity", s.testParity)
	t.Run("status", s.testStatusOfInvalidObject) // It changes the CRD, so it comes last.
}

func (s apiServer) testExamples(t *testing.T) {
	files := must.Get(filepath.Glob("../examples/kubernetes/*.yaml"))(t)
	if len(files) == 0 {
		t.Fatal("there are no examples")
	}
	for _, file := range append(files, "../examples/studio.yaml") {
		document := must.Get(os.ReadFile(file))(t)
		if v := s.judge(t, string(document)); v.kubernetes != nil || v.warren != nil {
			t.Errorf("%s: %s", file, v)
			continue
		}
		stored := must.Get(s.dryRun(t, string(document)))(t)
		if diff := cmp.Diff(decode[map[string]any](t, document)["spec"], decode[map[string]any](t, stored)["spec"]); diff != "" {
			t.Errorf("%s would show as drift (-applied +stored):\n%s", file, diff)
		}
	}
}

func (s apiServer) testOwnerIsImmutable(t *testing.T) {
	must.Get(s.create(t, named("owned", base)))(t)
	must.Get(s.patch(t, agentsPath+"/owned", "spec: {ttl: 1d}"))(t)
	if _, err := s.patch(t, agentsPath+"/owned", "spec: {alias: other}"); err == nil || !strings.Contains(err.Error(), "cannot be changed") {
		t.Errorf("adding an alias: %v", err)
	}
	if _, err := s.patch(t, agentsPath+"/owned", "spec: {owner: bob}"); err == nil || !strings.Contains(err.Error(), "cannot be changed") {
		t.Errorf("changing the owner: %v", err)
	}
}

func (s apiServer) testColumns(t *testing.T) {
	must.Get(s.create(t, named("listed", base+"workloadContainer: {image: studio}")))(t)
	must.Get(s.patch(t, agentsPath+"/listed/status", `status: {phase: Ready, addresses: "ssh=h:2000", agent: {gateway: g1}, conditions: [
		{type: PodReady, status: "True", reason: R, message: other, lastTransitionTime: "2026-01-02T15:04:05Z"},
		{type: Ready, status: "True", reason: R, message: serving, lastTransitionTime: "2026-01-02T15:04:05Z"}]}`))(t)
	table := decode[metav1.Table](t, must.Get(s.client.Get().AbsPath(agentsPath, "listed").
		SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").DoRaw(t.Context()))(t))
	cells := slices.Delete(table.Rows[0].Cells, 4, 5) // The age.
	if diff := cmp.Diff([]any{"listed", "alice", "Ready", "ssh=h:2000", "studio", "g1", "serving"}, cells); diff != "" {
		t.Errorf("columns (-want +got):\n%s", diff)
	}
}

func (s apiServer) testPrivateKeyIsNotQuoted(t *testing.T) {
	for _, length := range []int{1, 2000} {
		_, err := s.dryRun(t, named("key", base+"sshPublicKeys: ['-----BEGIN PRIVATE KEY----- "+strings.Repeat("hush ", length)+"']"))
		if err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("got %.300v", err)
		}
	}
}

// An RDEAgent stored under an earlier CRD must still be told what is wrong with it.
func (s apiServer) testStatusOfInvalidObject(t *testing.T) {
	info := decode[version.Info](t, must.Get(s.client.Get().AbsPath("/version").DoRaw(t.Context()))(t))
	if !utilversion.MustParse(info.GitVersion).AtLeast(utilversion.MajorMinor(1, 33)) {
		t.Skip("before 1.33, Kubernetes holds a status write to the rules for the unchanged spec")
	}
	invalid := named("old.one", "owner: ' a', ttl: soon, services: [{name: A, port: 0}, {name: b, port: 1, protocol: SCTP, allowFrom: [office]}]")
	setCRD := func(patch string, accepts bool) {
		must.Get(s.patch(t, crdPath, patch))(t)
		if err := wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			_, err := s.dryRun(t, strings.Replace(invalid, "old.one", "probe", 1))
			return (err == nil) == accepts, nil
		}); err != nil {
			t.Fatalf("waiting for the CRD to take effect: %v", err)
		}
	}
	setCRD(`spec: {versions: [{name: v1beta1, served: true, storage: true,
		schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}`, true)
	must.Get(s.create(t, invalid))(t)
	setCRD(string(must.Get(os.ReadFile("../deploy/k8s/01-crd.yaml"))(t)), false)

	status := must.Get(json.Marshal(map[string]crds.RDEAgentStatus{"status": {
		Phase:    crds.PhaseFailed,
		Services: []crds.ServiceStatus{{Name: "A"}, {Name: "A"}},
		Conditions: []metav1.Condition{{
			Type: crds.ConditionReady, Status: metav1.ConditionFalse, Reason: "Invalid",
			Message: strings.Repeat("long ", 10000), LastTransitionTime: metav1.Now(),
		}},
	}}))(t)
	if stored := must.Get(s.patch(t, agentsPath+"/old.one/status", string(status)))(t); !strings.Contains(string(stored), `"phase":"Failed"`) {
		t.Errorf("stored %.300s", stored)
	}
}
