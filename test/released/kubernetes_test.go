//go:build e2e

package released

import (
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

const (
	podDefaults   = `{spec: {nodeSelector: {pool: workspaces}}}`
	publicService = `{apiVersion: v1, kind: Service, metadata: {name: public, namespace: kuberde},
  spec: {selector: {app: gateway}, ports: [{name: https, port: 443, targetPort: 8443}]}}`
	ownSecret = `{apiVersion: v1, kind: Secret, metadata: {name: own-token, namespace: default}, stringData: {token: a-token-only-for-these-tests}}` //nolint:gosec // It protects nothing.
	// This template is a custom resource, unlike the one that warren applies.
	podTemplate = `{apiVersion: frp.byai.io/v1beta1, kind: WorkspaceTemplate, metadata: {name: python, namespace: default}, spec: {
  parameters: [{name: memory, type: integer, default: 2, minimum: 1, maximum: 16}],
  workload: {ttl: 30m, services: [{name: web, port: 19407, protocol: HTTP}], storage: [{name: home, size: 1Gi, mountPath: /home}],
    workloadContainer: {image: "example/python:1", resources: {limits: {memory: "${{ memory }}Gi"}}}}}}`
)

func TestKubernetes(t *testing.T) {
	writeFixtures(t, "kubernetes", func(s *site) { startCluster(s).write() })
	forEachRelease(t, "kubernetes", "objects", func(s *site) {
		c := startCluster(s)
		before := c.insert(c.savedObjects())
		c.startWarren(c.loadEtcd("etcd.json"))
		c.startProvider(c.host)
		c.check(liveFields)
		c.checkObjects(before)

		must.Get(c.rig.Connect(c.agent(c.secretValue("default", "rdeagent-pod", "token"))))(c)
		c.awaitApp(tcpURL(c.recordedRDEAgents()["pod"], "raw"), "", appPort)
	})
	forEachRelease(t, "kubernetes", "backup", func(s *site) {
		c := startCluster(s)
		// A backup leaves users' Secrets and other providers' records to their owners.
		c.create(ownSecret)
		c.insert(slices.DeleteFunc(c.savedObjects(), func(o *unstructured.Unstructured) bool { return o.GetNamespace() != sidecarNamespace }))
		c.restore(c.host, "--kubernetes")
		c.startWarren(c.startEtcd())
		c.startProvider(c.host)
		// The RDEAgents are new objects, and the sleeper's Deployment is new and so awake.
		c.check(liveFields + restoredFields + sleeperStatus + `|\.metadata\.(uid|creationTimestamp|generation)$|\.observedGeneration$`)
	})
}

func (c *cluster) write() {
	c.create(ownSecret)
	c.create(podTemplate)
	etcd := c.startEtcd()
	controlPlane := c.startWarren(etcd)
	c.populate()
	sidecar := c.startProvider(c.host)
	c.populateProvider()
	// With a ttl, a Deployment that is scaled to zero counts as asleep.
	c.await("root", rdeAgents+"sleeper", `"reason":"Starting"`)
	must.Get(c.objects("Deployment", "default").Patch(c.Context(), "rdeagent-sleeper", types.MergePatchType, []byte(`{"spec": {"replicas": 0}}`), metav1.PatchOptions{}))(c)
	c.recordAnswers()

	c.backUp(c.host, "--kubernetes", "--namespace", warrenNamespace)
	c.stop(controlPlane)
	c.stop(sidecar)
	c.saveEtcd("etcd.json", etcd)
	var objects []*unstructured.Unstructured
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		for _, object := range must.Get(c.objects(kind, "").List(c.Context(), metav1.ListOptions{}))(c).Items {
			if object.GetNamespace() != "kube-system" && object.GetName() != "kubernetes" {
				object.SetResourceVersion("") // The API server does not store it.
				objects = append(objects, &object)
			}
		}
	}
	c.saveJSON("objects.json", objects)
}

func (c *cluster) savedObjects() (objects []*unstructured.Unstructured) {
	c.loadJSON("objects.json", &objects)
	return objects
}

// startWarren starts a control plane, which it returns, and a gateway with the release's join token.
func (c *cluster) startWarren(etcd string) *rig.Process {
	installation := must.Get(c.rig.NewCluster(etcd, c.options(
		"--kubernetes", "--namespace", warrenNamespace, "--agent-image", "example/warren:1", "--default-tcp-access", "public",
		"--pod-defaults", must.Get(c.rig.WriteFile("pod.yaml", []byte(podDefaults)))(c),
		"--public-service", must.Get(c.rig.WriteFile("service.yaml", []byte(publicService)))(c),
	)))(c)
	installation.JoinToken = "" // The control plane then keeps one in a Secret.
	controlPlane := must.Get(installation.AddControlPlane(rig.Options{Host: c.host}))(c)
	if c.writing {
		c.JoinToken = c.secretValue(warrenNamespace, "warren-join", "token")
	}
	installation.JoinToken = c.JoinToken
	c.useGateway(must.Get(installation.AddGateway(rig.Options{}))(c))
	return controlPlane.Process
}

func (c *cluster) secretValue(namespace, name, key string) string {
	encoded, _, _ := unstructured.NestedString(must.Get(c.get("Secret", namespace, name))(c).Object, "data", key)
	return string(must.Get(base64.StdEncoding.DecodeString(encoded))(c))
}

// checkObjects wants the operator to leave what the release made for pods as it is.
//
// No pod runs here, so the operator is free to bring each template up to date, and
// any change in how it renders them shows. If one is meant, say so in CHANGELOG.md
// and allow for it here: it must then wait while a pod is at work.
func (c *cluster) checkObjects(before []*unstructured.Unstructured) {
	for _, old := range before {
		if old.GetKind() == "Deployment" {
			c.awaitReconciled(old.GetNamespace(), old.GetLabels()["frp.byai.io/rdeagent"])
		}
	}
	// The test has just changed authorized_keys.
	ignore := regexp.MustCompile(`^\.metadata\.(resourceVersion|managedFields)$|^\.data\.authorized_keys$`)
	for _, old := range before {
		kind, name := old.GetKind(), old.GetName()
		// The changelog says that NetworkPolicies now limit where pods can connect.
		if old.GetLabels()["frp.byai.io/rdeagent"] == "" || kind == "NetworkPolicy" {
			continue
		}
		now := must.Get(c.get(kind, old.GetNamespace(), name))(c)
		for _, problem := range missing("", old.Object, now.Object, ignore) {
			c.Errorf("%s %s: %s", kind, name, problem)
		}
		// In a spec, a new field is a change too.
		if diff := cmp.Diff(old.Object["spec"], now.Object["spec"]); diff != "" {
			c.Errorf("the spec of %s %s has changed (-release +today):\n%s", kind, name, diff)
		}
	}
}

// awaitReconciled returns once the operator has been through all of an RDEAgent's
// objects. It makes two changes that restart nothing: when the second has reached
// the ConfigMap, the pass for the first is over.
func (c *cluster) awaitReconciled(namespace, name string) {
	for _, comment := range []string{"first", "second"} {
		patch := fmt.Sprintf(`{"spec": {"sshPublicKeys": [%q]}}`, c.newPublicKey(comment))
		must.Get(c.objects("RDEAgent", namespace).Patch(c.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}))(c)
		c.eventually(func() error {
			files := must.Get(c.get("ConfigMap", namespace, "rdeagent-"+name))(c)
			if keys, _, _ := unstructured.NestedString(files.Object, "data", "authorized_keys"); !strings.Contains(keys, " "+comment) {
				return fmt.Errorf("the operator has not given %s its %s key", name, comment)
			}
			return nil
		})
	}
}
