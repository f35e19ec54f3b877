//go:build e2e

package deploy

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

const studio = `
apiVersion: frp.byai.io/v1beta1
kind: RDEAgent
metadata: {name: studio, namespace: team-a}
spec:
  owner: alice
  services: [{name: ssh, port: 2222, protocol: TCP}]
  workloadContainer: {image: "example/studio:1"}
  storage: [{name: home, size: 1Gi, mountPath: /home/alice}]
`

const keepsake = `
apiVersion: frp.byai.io/v1beta1
kind: CoreRecord
metadata: {name: keepsake, namespace: kuberde}
spec: {store: example.data, key: data/keepsake, value: aGk=}
---
apiVersion: frp.byai.io/v1beta1
kind: WorkspaceTemplate
metadata: {name: web, namespace: team-a}
spec:
  workload:
    services: [{name: web, port: 3000, protocol: HTTP}]
`

// testLifecycle runs the real control plane and hook with no more than the chart's
// Roles, on the user's etcd, through a backup, an uninstall and a restore.
func testLifecycle(t *testing.T, programs string) {
	s := startServer(t, programs)
	s.restrictedNamespace(t, "team-a")
	s.restrictedNamespace(t, "latecomers")
	controlPlane := s.installAndStart(t, "2000-2000")
	s.run(t, studio, "kubectl", "apply", "--filename", "-")
	s.awaitStudio(t, 2000)
	ca := s.ca(t)

	// This RDEAgent has the same identity, and comes first in a list. Ages count whole seconds.
	time.Sleep(time.Second)
	rival := strings.Replace(studio, "team-a", "latecomers", 1)
	s.run(t, rival, "kubectl", "apply", "--filename", "-")
	s.run(t, rival, "kubectl", "wait", "--for=condition=Conflict", "--timeout=1m", "--filename", "-")

	backups := t.TempDir()
	if err := os.Symlink(filepath.Join(s.root, "deploy"), filepath.Join(backups, "deploy")); err != nil {
		t.Fatal(err)
	}
	follow := func(firstLine string) {
		script := match(t, "../docs/guides/backup.md", "^("+firstLine+"[^`]*)```")
		s.run(t, "", "sh", "-ec", `cd "$1"; PATH=$2:$PATH; `+script, "sh", backups, programs)
	}
	rigtest.Eventually(t, func() error { return s.hasTokens(t, nil) })
	tokens := s.tokens(t)
	s.run(t, keepsake, "kubectl", "apply", "--filename", "-")
	follow("warrend backup --kubernetes")
	restore := s.command(t, "", "warrend", "restore", "--kubernetes", filepath.Join(backups, "warren.gz"))
	if _, err := s.rig.Output(restore); !strings.Contains(fmt.Sprint(err), "installation here already") {
		t.Errorf("restoring over the installation: %v", err)
	}

	controlPlane.Kill()
	err := s.uninstall(t, "frp-server", "kuberde", func(hook corev1.PodSpec) error {
		rigtest.Eventually(t, func() error { // Its rights are only a moment old.
			_, err := s.rig.Output(s.asPod(t, hook))
			return err
		})
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if s.ca(t) != ca {
		t.Error("uninstalling has changed the CA")
	}
	purge := match(t, "../docs/guides/kubernetes.md", "^warrend (cleanup .* --purge)$")
	s.run(t, "", "warrend", strings.Fields(purge)...)
	made := s.run(t, "", "kubectl", "get", "all,secrets,configmaps,networkpolicies", "--all-namespaces", "--selector", "frp.byai.io/installation", "--output", "name")
	if left := made + s.owned(t, "frp-server"); left != "" {
		t.Errorf("these are left:\n%s", left)
	}

	s.run(t, "", "kubectl", "delete", "rdeagents,corerecords,workspacetemplates", "--all", "--all-namespaces")
	follow("kubectl apply")
	s.run(t, keepsake, "kubectl", "get", "--filename", "-")
	if err := s.hasTokens(t, tokens); err != nil {
		t.Error(err)
	}
	// In another range, the port can only have come from the backup.
	s.installAndStart(t, "3000-3000")
	s.awaitStudio(t, 2000)
	if s.ca(t) != ca {
		t.Error("the CA has changed")
	}
	s.run(t, rival, "kubectl", "wait", "--for=condition=Conflict", "--timeout=1m", "--filename", "-")
}

// tokens returns the record of the tokens that gateways accept for studio, or nil.
func (s server) tokens(t *testing.T) []byte {
	uid := s.run(t, "", "kubectl", "get", "rdeagent/studio", "--namespace", "team-a", "--output", "jsonpath={.metadata.uid}")
	var record corev1.Secret
	if err := s.Get(t.Context(), client.ObjectKey{Namespace: "kuberde", Name: "frp-server-tokens-" + uid}, &record); client.IgnoreNotFound(err) != nil {
		t.Fatal(err)
	}
	return record.Data["tokens.json"]
}

// hasTokens returns an error unless the record equals want. If want is nil, any record will do.
func (s server) hasTokens(t *testing.T, want []byte) error {
	if got := s.tokens(t); got == nil || want != nil && !bytes.Equal(got, want) {
		return fmt.Errorf("studio has the tokens %s, want %s", got, want)
	}
	return nil
}

func (s server) installAndStart(t *testing.T, tcpPorts string) *rig.Process {
	etcd, err := s.rig.StartEtcd(rig.EtcdOptions{})
	if err != nil {
		t.Fatal(err)
	}
	in := install{"frp-server", "kuberde", fmt.Sprintf(`
tcpPorts: %s
workspaces: {namespaces: [team-a, latecomers], podDefaults: {spec: {nodeSelector: {pool: dev}}}}
etcd: {external: {endpoints: [%q]}}`, tcpPorts, etcd.URL)}
	s.install(t, in)

	all, dir := in.render(t), t.TempDir()
	for name, text := range find[corev1.ConfigMap](t, all, "ConfigMap", "frp-server-controlplane").Data {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	command := s.asPod(t, all.pods(t)["controlplane"].Spec)
	for i, arg := range command.Args {
		command.Args[i] = strings.Replace(arg, "/etc/warren/config", dir, 1)
	}
	command.Args = append(command.Args, "--listen=127.0.0.1:0", "--admin-port=0")
	process, err := s.rig.Start(command)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if refusals := process.Lines("forbidden"); len(refusals) > 0 {
			t.Errorf("the control plane lacks rights:\n%s", strings.Join(refusals, "\n"))
		}
	})
	return process
}

// asPod returns a pod's command, with its service account's rights.
func (s server) asPod(t *testing.T, pod corev1.PodSpec) rig.Command {
	argv := slices.Concat(pod.Containers[0].Command, pod.Containers[0].Args)
	return s.command(t, "system:serviceaccount:kuberde:"+pod.ServiceAccountName, strings.TrimPrefix(argv[0], "/"), argv[1:]...)
}

func (s server) awaitStudio(t *testing.T, port int32) {
	t.Helper()
	rigtest.Eventually(t, func() error {
		var deployment appsv1.Deployment
		var public corev1.Service
		err := errors.Join(
			s.Get(t.Context(), client.ObjectKey{Namespace: "team-a", Name: "rdeagent-studio"}, &deployment),
			s.Get(t.Context(), client.ObjectKey{Namespace: "kuberde", Name: "frp-server-public"}, &public))
		switch {
		case err != nil:
			return err
		case deployment.Spec.Template.Spec.NodeSelector["pool"] != "dev":
			return errors.New("the pod lacks the defaults")
		case !slices.ContainsFunc(public.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == port }):
			return fmt.Errorf("the public Service has %v, want port %d", public.Spec.Ports, port)
		}
		return nil
	})
}

// ca returns the certificate of the CA that the control plane has loaded.
func (s server) ca(t *testing.T) string {
	var admin corev1.Secret
	if err := s.Get(t.Context(), client.ObjectKey{Namespace: "kuberde", Name: "frp-server-admin"}, &admin); err != nil || len(admin.Data["ca.pem"]) == 0 {
		t.Fatalf("found no CA: %v", err)
	}
	return string(admin.Data["ca.pem"])
}
