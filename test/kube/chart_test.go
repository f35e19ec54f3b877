//go:build e2e && linux

package kube

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"

	"github.com/warren-rde/warren/test/must"
)

// TestChart follows one installation from its start to its end. Each step leaves
// it fit for the next, so -run can select any of them.
func TestChart(t *testing.T) {
	t.Parallel()
	s := &site{cluster: connect(t)}
	s.requireNoWarren(t)
	s.keyFile, s.publicKey = s.newKey(t)
	before := s.inventory(t, releaseNamespace)
	t.Cleanup(func() { s.logOnFailure(t, releaseNamespace) })
	notes := s.install(t)

	persistent := s.declarePersistent(t)

	step(t, "use", func(t *testing.T) {
		s.signIn(t, notes)
		runConcurrently(t, s, map[string]func(*testing.T, *site){
			"minimal": minimalRDEAgent, "studio": studio, "five": fiveWorkspaces, "volume": volumeOutlivesPods,
			"problems": problems, "evicted": evicted, "cli": commandLine, "outside": agentOutside, "isolation": isolation,
			"self-service": selfService, "repository": fromRepository, "built-in-ssh": builtInSSH,
		})
	})
	// These count on idle periods of seconds, so they do not start among the dozens of pods above.
	step(t, "sleep", func(t *testing.T) {
		s.signIn(t, notes)
		sleepAndWake(t, s)
	})
	step(t, "operator killed", func(t *testing.T) {
		sleepsAfterwards := neverVisited(t, s)
		operatorKilled(t, persistent)
		sleepsAfterwards()
	})
	step(t, "etcd lost", func(t *testing.T) { etcdLost(t, persistent, notes) })

	lockNodeDaemons(t)
	apps := s.newAppNamespace(t)
	var sleeper *app
	step(t, "upgrade", func(t *testing.T) {
		pod := persistent.pod(t)
		s.kubectl(t, "label", "--overwrite", "namespace", releaseNamespace, "pod-security.kubernetes.io/enforce=privileged")
		alive := persistent.resumableSession(t)
		s.upgrade(t, `image.tag="2"`, "node.enabled=true")
		alive()
		s.signIn(t, notes)
		runConcurrently(t, s, map[string]func(*testing.T, *site){
			"agents":   func(t *testing.T, _ *site) { agentsAfterUpgrade(t, persistent, pod) },
			"services": func(t *testing.T, s *site) { sleeper = chartScalesServices(t, s, apps) },
		})
		// This restarts kube-proxy, so nothing may run beside it.
		t.Run("iptables", func(t *testing.T) { underIPTables(t, apps) })
	})
	step(t, "node daemons off", func(t *testing.T) {
		if sleeper == nil {
			t.Skip("it needs the step before it")
		}
		sleeper.awaitAsleep(t)
		s.upgrade(t, "node.enabled=false")
		sleeper.awaitReplicas(t, 2)
		s.upgrade(t, "node.enabled=true")
		sleeper.awaitAsleep(t)
	})
	step(t, "proxy", func(t *testing.T) { behindProxy(t, persistent) }) // After this the notes' way to sign in is gone.
	step(t, "uninstall", func(t *testing.T) {
		uninstall(t, persistent, before)
		if sleeper != nil {
			sleeper.awaitReplicas(t, 2)
		}
		t.Run("plain manifests", func(t *testing.T) { plainManifests(t, persistent) })
	})
}

// install returns the chart's notes.
func (s *site) install(t *testing.T) string {
	s.kubectl(t, "create", "namespace", releaseNamespace)
	s.kubectl(t, "label", "namespace", releaseNamespace, "pod-security.kubernetes.io/enforce=restricted")
	notes := s.helm(t, "install", release, source(t, "deploy/helm/warren"),
		"--set-string", "image.repository="+image("warren")+",image.tag=1",
		"--set", "etcd.members=3,gateway.drainDelaySeconds=2,gateway.drainTimeoutSeconds=2",
		// Requests divide a busy node's processors, and etcd loses its leader if it gets too little.
		"--set", "etcd.resources.requests.cpu=200m,controlPlane.resources.requests.cpu=150m,gateway.resources.requests.cpu=150m")
	s.componentPods(t, "etcd", 3)
	for _, component := range []string{"controlplane", "gateway"} {
		if pods := s.componentPods(t, component, 2); pods[0].Spec.NodeName == pods[1].Spec.NodeName {
			t.Errorf("both pods of %s are on %s", component, pods[0].Spec.NodeName)
		}
	}
	s.findLoadBalancer(t)
	return notes
}

// persistentPort is outside the range, so only a record of it can keep it assigned.
const persistentPort = 3333

// declarePersistent returns a workspace with a draft file in it. Both must survive every step.
func (s *site) declarePersistent(t *testing.T) workspace {
	w := s.declare(t, s.namespace(t, "keeper", "baseline"), "keeper", sshAndFiles+smallContainer+homeVolume)
	w.patch(t, "add", "/spec/services/0/externalPort", fmt.Sprint(persistentPort))
	w.awaitServing(t)
	w.patch(t, "remove", "/spec/services/0/externalPort", "null")
	w.shell(t, "echo unsaved work >draft")
	return w
}

// checkIntact waits until the persistent workspace serves, and checks its port and its draft.
func checkIntact(t *testing.T, persistent workspace) {
	t.Helper()
	persistent.awaitServing(t)
	must.Do(t, equal("the keeper's port", persistent.status(t).Service("ssh").Port, persistentPort))
	must.Do(t, equal("the draft", persistent.shell(t, "cat draft"), "unsaved work"))
}

func uninstall(t *testing.T, persistent workspace, before map[types.UID]string) {
	persistent.helm(t, "uninstall", release)

	// The cluster makes these by itself.
	// CoreRecords, of which other steps may have left some, are users' data too.
	routine := []string{
		"apiservices/", "corerecords/", "events/", "ipaddresses/", "namespaces/", "persistentvolumes/", "serviceaccounts/default", "configmaps/kube-root-ca.crt",
		"secrets/" + release + "-tokens-",
	}
	want := []string{
		"customresourcedefinitions/corerecords.", "customresourcedefinitions/rdeagents.", "customresourcedefinitions/workspacetemplates.",
		"persistentvolumeclaims/keeper-home-", "rdeagents/keeper",
		"secrets/" + release + "-admin", "secrets/" + release + "-etcd", "secrets/" + release + "-etcd-node", "secrets/" + release + "-join",
		"secrets/" + release + "-keys", "secrets/" + release + "-revocations", "secrets/rdeagent-keeper",
	}
	eventually(t, "only the CRDs, the RDEAgent, its volume and the keys to be left", func() error {
		var left []string
		for uid, name := range persistent.inventory(t, releaseNamespace, persistent.namespace) {
			if before[uid] == "" && !slices.ContainsFunc(routine, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
				left = append(left, name)
			}
		}
		slices.Sort(left)
		if !slices.EqualFunc(left, want, strings.HasPrefix) {
			return fmt.Errorf("these are left: %q", left)
		}
		return nil
	})
	must.Do(t, equal("the phase", persistent.status(t).Status.Phase, "Offline"))
}

// inventory names every object, of any kind, in the namespaces or in none.
func (c *cluster) inventory(t *testing.T, namespaces ...string) map[types.UID]string {
	t.Helper()
	client := must.Get(metadata.NewForConfig(c.config))(t)
	lists := must.Get(c.client.ServerPreferredResources())(t)
	listable := discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists)
	all := map[types.UID]string{}
	for resource := range must.Get(discovery.GroupVersionResources(listable))(t) {
		for _, object := range must.Get(client.Resource(resource).List(t.Context(), metav1.ListOptions{}))(t).Items {
			if object.Namespace == "" || slices.Contains(namespaces, object.Namespace) {
				all[object.UID] = resource.Resource + "/" + object.Name
			}
		}
	}
	return all
}

// plainManifests installs Warren afresh without Helm. The RDEAgent that the last
// installation left comes back with its port and its files, under the same CA.
func plainManifests(t *testing.T, persistent workspace) {
	admin := func() string {
		return string(must.Get(persistent.core().Secrets(releaseNamespace).Get(t.Context(), release+"-admin", metav1.GetOptions{}))(t).Data["ca.pem"])
	}
	before := admin()

	// Only the image changes, as it does for anyone with a registry.
	dir := t.TempDir()
	for _, file := range must.Get(filepath.Glob(source(t, "deploy/k8s/0*.yaml")))(t) {
		text := regexp.MustCompile(`\bwarren:\d[\w.-]*`).ReplaceAll(must.Get(os.ReadFile(file))(t), []byte(image("warren:1")))
		must.Do(t, os.WriteFile(filepath.Join(dir, filepath.Base(file)), text, 0o600))
	}
	persistent.kubectl(t, "apply", "-f", dir)
	persistent.componentPods(t, "controlplane", 2)
	persistent.componentPods(t, "gateway", 2)
	persistent.findLoadBalancer(t)
	checkIntact(t, persistent)
	must.Do(t, equal("the CA", admin(), before))
}
