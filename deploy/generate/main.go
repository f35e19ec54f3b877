// Command generate renders the plain manifests in k8s/ from the chart, with its
// default values, and the example of Envoy's bootstrap. It runs in deploy/, and needs helm.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/warren-rde/warren/internal/envoyconfig"
)

// These names make the Service frp-server.kuberde.svc, which RDEAgents may name
// in their serverUrl.
const release, namespace = "frp-server", "kuberde"

const header = "# Generated from deploy/helm/warren by \"go generate ./deploy\". DO NOT EDIT.\n"

// files says where each template goes. kubectl applies them in the order of
// their names, so rights and policies are in place before any pod. 01 has the
// CRDs, of which crds/ generates the RDEAgent's.
var files = map[string]string{
	"rbac.yaml":            "02-rbac.yaml",
	"networkpolicies.yaml": "03-networkpolicies.yaml",
	"controlplane.yaml":    "04-controlplane.yaml",
	"etcd.yaml":            "05-etcd.yaml",
	"gateway.yaml":         "06-gateway.yaml",
}

const namespaceManifest = `---
apiVersion: v1
kind: Namespace
metadata:
  name: ` + namespace + `
  labels:
    pod-security.kubernetes.io/enforce: restricted
`

func main() {
	if err := errors.Join(run(), writeEnvoyExample()); err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}

func writeEnvoyExample() error {
	var text bytes.Buffer
	example := envoyconfig.Bootstrap{Name: "envoy", Bind: netip.IPv4Unspecified(), Dir: "/etc/envoy", ControlPlanes: []string{release + "-controlplane." + namespace + ".svc:18000"}}
	if err := example.Write(&text); err != nil {
		return err
	}
	return os.WriteFile("envoy/envoy.yaml", text.Bytes(), 0o644) //nolint:gosec // It is a source file.
}

func run() error {
	helm := exec.Command("helm", "template", release, "helm/warren", "--namespace", namespace, "--no-hooks", "--kube-version", "1.30.0")
	helm.Stderr = os.Stderr
	out, err := helm.Output()
	if err != nil {
		return fmt.Errorf("rendering the chart: %w", err)
	}

	coreCRDs, err := os.ReadFile("helm/warren/crds/core.yaml")
	if err != nil {
		return err
	}
	manifests := map[string]string{"00-namespace.yaml": namespaceManifest, "01-crd-core.yaml": string(coreCRDs)}
	for _, document := range strings.Split(string(out), "---\n# Source: warren/templates/")[1:] {
		template, object, _ := strings.Cut(document, "\n")
		file, ok := files[template]
		if !ok {
			return fmt.Errorf("the template %s has no place in the list of files", template)
		}
		manifests[file] += "---\n" + strings.TrimSpace(object) + "\n"
	}
	for template, file := range files {
		if manifests[file] == "" {
			return fmt.Errorf("helm rendered nothing from %s", template)
		}
	}
	for file, manifest := range manifests {
		if err := os.WriteFile(filepath.Join("k8s", file), []byte(header+manifest), 0o644); err != nil { //nolint:gosec // They are source files.
			return err
		}
	}
	return nil
}
