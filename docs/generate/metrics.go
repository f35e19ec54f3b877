//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/client-go/rest"

	"github.com/warren-rde/warren/agent"
	"github.com/warren-rde/warren/bpf/node"
	"github.com/warren-rde/warren/controlplane"
	"github.com/warren-rde/warren/controlplane/api"
	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/auth/signin"
	"github.com/warren-rde/warren/controlplane/core/sidecar"
	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/sleep/services"
	"github.com/warren-rde/warren/dataplane"
	"github.com/warren-rde/warren/internal/admin"
)

const metricsIntroduction = `# Metrics

[Monitoring](../guides/monitoring.md) says where each program serves these. No label names a workload, a user or a Service,
and every series exists from the time that its process is ready.
`

// subsystems are the page's sections, by what follows warren_ in a name.
var subsystems = []struct{ name, title, source string }{
	{"build", "Build", "Every program serves this. `warrend` also has the usual `go_*` and `process_*` metrics, and `warrend etcd` has etcd's own."},
	{"log", "Logs", "`warrend` serves all of these. The agent only counts dropped lines."},
	{"gateway", "Gateway", "`warrend dataplane` and `warrend up` serve these."},
	{"agent", "Agent", "`warren-agent` serves these with `--metrics-listen`."},
	{"controlplane", "Control plane", "`warrend controlplane` and `warrend up` serve these."},
	{"xds", "xDS", "The control plane serves these."},
	{"signin", "Signing in", "The control plane serves these."},
	{"operator", "Operator", "The control plane serves these with `--kubernetes`."},
	{"core", "Core", "The control plane serves these. `warrend core` serves those with a `provider` label, and those of the sidecar's calls."},
	{"service_scaler", "Scaler of Services", "The control plane serves these with `--scale-services`, and `warrend node` with `--scaler`."},
	{"node", "Node daemon", "`warrend node` serves these."},
}

// openLabels have values that depend on the installation.
var openLabels = []string{"provider", "version", "goversion"}

func metrics(out *bytes.Buffer) error {
	families, err := gather()
	if err != nil {
		return err
	}
	out.WriteString(metricsIntroduction)
	for _, s := range subsystems {
		fmt.Fprintf(out, "\n## %s\n\n%s\n\n| Metric | Type | Meaning | Labels |\n|---|---|---|---|\n", s.title, s.source)
		for _, name := range slices.Sorted(maps.Keys(families)) {
			if f := families[name]; strings.HasPrefix(name, "warren_"+s.name+"_") {
				fmt.Fprintf(out, "| `%s` | %s | %s | %s |\n", name, strings.ToLower(f.GetType().String()), f.GetHelp(), labelsOf(f))
				delete(families, name)
			}
		}
	}
	if len(families) > 0 {
		return fmt.Errorf("there is no section for %v", slices.Sorted(maps.Keys(families)))
	}
	return nil
}

func labelsOf(family *dto.MetricFamily) string {
	var labels []string
	for i, label := range family.GetMetric()[0].GetLabel() {
		text := "`" + label.GetName() + "`"
		if !slices.Contains(openLabels, label.GetName()) {
			values := map[string]bool{}
			for _, series := range family.GetMetric() {
				values[series.GetLabel()[i].GetValue()] = true
			}
			text += ": " + strings.Join(slices.Sorted(maps.Keys(values)), ", ")
		}
		labels = append(labels, text)
	}
	return strings.Join(labels, "; ")
}

// gather makes one of each component, runs none, and returns their metrics by name.
func gather() (map[string]*dto.MetricFamily, error) {
	a, err := agent.New(agent.Config{Server: "ws://localhost", Token: "docs"})
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(a.Metrics()))
	if err != nil {
		return nil, err
	}
	registry := prometheus.NewRegistry()
	if err := registerServers(registry); err != nil {
		return nil, err
	}
	servers, err := registry.Gather()
	for _, family := range servers {
		families[family.GetName()] = family
	}
	return families, err
}

func registerServers(registry prometheus.Registerer) error {
	sockets, err := os.MkdirTemp("", "warren-docs-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(sockets)

	token, nowhere, log := strings.Repeat("x", 32), new(net.TCPListener), slog.Default()
	_, controlErr := controlplane.New(controlplane.Config{
		Etcd: new(clientv3.Client), Listener: nowhere, Name: "docs", JoinToken: token, Domain: "localhost", HTTPPort: 80,
		TCPPorts: "2000", GatewayCertLifetime: time.Hour, Logger: log, Registerer: registry,
	})
	_, gatewayErr := dataplane.New(dataplane.Config{
		ControlPlanes: []string{"localhost:1"}, JoinToken: token, Bind: netip.IPv6Loopback(),
		Mesh: nowhere, MeshAddress: netip.MustParseAddrPort("[::1]:1"), Metrics: registry,
	})
	_, scalerErr := services.New(services.Config{REST: new(rest.Config), Registerer: registry})
	_, signInErr := signin.New(signin.Config{Registerer: registry})
	_, sidecarErr := sidecar.New(sidecar.Config{Config: provider.Config{Namespace: "Example.Data", Registerer: registry}, SocketDir: sockets})
	api.New(api.Config{Runtime: runtime.External{}, Log: log, Registerer: registry})
	none := func() int64 { return 0 }
	admin.CountLogs(registry, admin.Logs{Dropped: none, Diverted: none, Lost: none})
	node.DescribeMetrics(registry)
	return errors.Join(controlErr, gatewayErr, scalerErr, signInErr, sidecarErr, registry.Register(admin.BuildInfo()))
}
