// Command generate writes the generated files of deploy/: the Grafana dashboards, the chart's copy
// of the alert rules, the plain manifests and an example of Envoy's bootstrap. It runs in deploy/,
// and needs helm.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strings"

	"github.com/warren-rde/warren/internal/envoyconfig"
)

// These names make the Service frp-server.kuberde.svc, which RDEAgents may name
// in their serverUrl.
const release, namespace = "frp-server", "kuberde"

// chartFiles holds copies of the dashboards and alerts, since Helm reads nothing outside a chart.
const chartFiles = "helm/warren/files/"

const header = "# Generated from deploy/helm/warren by \"go generate ./deploy\". DO NOT EDIT.\n"

// manifestFiles maps each template to its file in k8s/. kubectl applies files in the order of their
// names, so roles and policies exist before any pod. The 01 files hold the CRDs, and crds/
// generates the RDEAgent's.
var manifestFiles = map[string]string{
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
	if err := errors.Join(writeDashboards(), copyAlerts(), writeManifests(), writeEnvoyExample()); err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}

func writeFile(name string, data []byte) error {
	return os.WriteFile(name, data, 0o644) //nolint:gosec // These are source files.
}

func copyAlerts() error {
	rules, err := os.ReadFile("prometheus/alerts.yaml")
	if err != nil {
		return err
	}
	const header = "# Copied from deploy/prometheus by \"go generate ./deploy\". DO NOT EDIT.\n"
	return writeFile(chartFiles+"alerts.yaml", append([]byte(header), rules...))
}

func writeEnvoyExample() error {
	var text bytes.Buffer
	example := envoyconfig.Bootstrap{Name: "envoy", Bind: netip.IPv4Unspecified(), Dir: "/etc/envoy", ControlPlanes: []string{release + "-controlplane." + namespace + ".svc:18000"}}
	if err := example.Write(&text); err != nil {
		return err
	}
	return writeFile("envoy/envoy.yaml", text.Bytes())
}

func writeManifests() error {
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
		file, ok := manifestFiles[template]
		if !ok {
			return fmt.Errorf("the template %s has no place in the list of files", template)
		}
		manifests[file] += "---\n" + strings.TrimSpace(object) + "\n"
	}
	for template, file := range manifestFiles {
		if manifests[file] == "" {
			return fmt.Errorf("helm rendered nothing from %s", template)
		}
	}
	for file, manifest := range manifests {
		if err := writeFile("k8s/"+file, []byte(header+manifest)); err != nil {
			return err
		}
	}
	return nil
}
