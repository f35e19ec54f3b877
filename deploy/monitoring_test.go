//go:build e2e

package deploy

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

const alertTests = "prometheus/alerts_test.yaml"

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"check", "config", "prometheus/prometheus.yaml"}, {"test", "rules", alertTests}} {
		if _, err := run("", "promtool", args...); err != nil {
			t.Error(err)
		}
	}
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert               string
				Labels, Annotations map[string]string
			}
		}
	}
	if err := yaml.Unmarshal([]byte(read(t, "prometheus/alerts.yaml")), &file); err != nil || len(file.Groups) == 0 {
		t.Fatalf("no groups: %v", err)
	}
	tests, page := read(t, alertTests), read(t, "../docs/guides/monitoring.md")
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			if rule.Labels["severity"] == "" || rule.Annotations["summary"] == "" || rule.Annotations["description"] == "" {
				t.Errorf("%s needs a severity, a summary and a description that says what to do", rule.Alert)
			}
			if !strings.Contains(tests, fmt.Sprintf("alertname=%q", rule.Alert)) || !strings.Contains(page, "`"+rule.Alert+"`") {
				t.Errorf("%s fires in no test, or is not in the manual", rule.Alert)
			}
		}
	}
}

func chartRules(t *testing.T, in install) []byte {
	t.Helper()
	rules, err := yaml.Marshal(find[unstructured.Unstructured](t, in.render(t), "PrometheusRule", "warren-alerts").Object["spec"])
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

// The tests are given this release's job, and the fault in both that and another.
func TestChartAlertsOnlyForItsRelease(t *testing.T) {
	t.Parallel()
	const job = `job="warren/rde/warren"`
	faulty := regexp.MustCompile(`(?m)^      - \{series: .*job="warren".*\n`)
	tests := faulty.ReplaceAllStringFunc(read(t, alertTests), func(series string) string {
		return series + strings.Replace(series, `job="warren"`, `job="warren/rde/other"`, 1)
	})
	tests = strings.NewReplacer(`job="warren"`, job,
		"    input_series:\n", "    input_series:\n      - {series: 'up{"+job+`, component="agent", instance="any"}', values: 1x90}`+"\n").Replace(tests)

	dir := t.TempDir()
	for name, data := range map[string][]byte{"alerts.yaml": chartRules(t, variants["monitored"]), "tests.yaml": []byte(tests)} {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := run("", "promtool", "test", "rules", filepath.Join(dir, "tests.yaml")); err != nil {
		t.Error(err)
	}
}

func TestAlertsCanBeLeftOut(t *testing.T) {
	t.Parallel()
	rules := string(chartRules(t, withValues(`monitoring: {alerts: true, withoutAlerts: [WarrenNodeBlind]}`)))
	if strings.Contains(rules, "WarrenNodeBlind") || !strings.Contains(rules, "WarrenNodeWithoutEtcd") {
		t.Errorf("the rules are:\n%s", rules)
	}
}

// serviceMonitor has the fields of the Prometheus Operator's type that the chart uses.
type serviceMonitor struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Selector  metav1.LabelSelector `json:"selector"`
		Endpoints []struct {
			Port        string           `json:"port"`
			Relabelings []map[string]any `json:"relabelings"`
		} `json:"endpoints"`
	} `json:"spec"`
}

// scraped follows a ServiceMonitor through Services to pods, and returns each as JOB COMPONENT:PORT.
func (all objects) scraped(t *testing.T, monitor serviceMonitor) (targets []string) {
	endpoint, job := monitor.Spec.Endpoints[0], ""
	for _, rule := range endpoint.Relabelings {
		if rule["targetLabel"] == "job" {
			job = fmt.Sprint(rule["replacement"])
		}
	}
	for _, object := range all {
		if object.GetKind() != "Service" || !selects(&monitor.Spec.Selector, object.GetLabels()) {
			continue
		}
		service := convert[corev1.Service](t, object.Object).Spec
		for component, pod := range all.pods(t) {
			for _, port := range pod.Spec.Containers[0].Ports {
				leads := func(p corev1.ServicePort) bool { return p.Name == endpoint.Port && p.TargetPort.StrVal == port.Name }
				if selects(&metav1.LabelSelector{MatchLabels: service.Selector}, pod.Labels) && slices.ContainsFunc(service.Ports, leads) && flagOf(pod, "--admin-bind") == "0.0.0.0" {
					targets = append(targets, fmt.Sprintf("%s %s:%d", job, component, port.ContainerPort))
				}
			}
		}
	}
	return targets
}

func TestServiceMonitorsLeadToAdminPorts(t *testing.T) {
	t.Parallel()
	for in, want := range map[install]string{
		variants["defaults"]:  "",
		variants["monitored"]: "controlplane:9901 etcd:9901 gateway:9901 node:9910",
		withValues(`{monitoring: {serviceMonitors: true, labels: {release: stack}}, node: {enabled: true}, etcd: {external: {endpoints: ["https://a:2379"]}}}`): "controlplane:9901 gateway:9901",
	} {
		all := in.render(t)
		var got []string
		for _, object := range all {
			if object.GetKind() != "ServiceMonitor" {
				continue
			}
			targets := all.scraped(t, convert[serviceMonitor](t, object.Object))
			if len(targets) != 1 || object.GetLabels()["release"] != "stack" {
				t.Fatalf("%s has the labels %v, and scrapes %q", object.GetName(), object.GetLabels(), targets)
			}
			got = append(got, strings.TrimPrefix(targets[0], "warren/rde/warren "))
		}
		if slices.Sort(got); strings.Join(got, " ") != want {
			t.Errorf("%q scrapes %q, want %s", in.values, got, want)
		}
	}
}

func TestChartHasTheDashboards(t *testing.T) {
	t.Parallel()
	configMap := find[corev1.ConfigMap](t, variants["monitored"].render(t), "ConfigMap", "warren-dashboards")
	files, _ := filepath.Glob("grafana/*.json") // Only a bad pattern is an error.
	if len(files) == 0 || len(configMap.Data) != len(files) || configMap.Labels["grafana_dashboard"] != "1" {
		t.Fatalf("it has %d dashboards of %d, and the labels %v", len(configMap.Data), len(files), configMap.Labels)
	}
	for _, file := range files {
		want, err := json.Marshal(json.RawMessage(read(t, file)))
		if err != nil || strings.TrimSpace(configMap.Data[filepath.Base(file)]) != string(want) {
			t.Errorf("the chart's %s differs (%v)", file, err)
		}
	}
}
