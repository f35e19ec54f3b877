// Package kubernetes measures how soon many new RDEAgents on a real API server get their status.
package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/yaml"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// Suite is the kubernetes suite.
var Suite = harness.Suite{Name: "kubernetes", Rows: []string{"status"}, Systems: []string{harness.WarrenWSS}, Run: run}

const agentCount = 1000

var allHaveStatus = report.Cost("from the first create until each has its status", "s")

func run(b *harness.Bench) {
	if !b.HasKubernetes() {
		return
	}
	b.Paragraph("%d RDEAgents without pods, each with a TCP and an HTTP service, are created at once on a new API server. "+
		"A status counts once it has a port of its own and a URL.", agentCount)
	var table report.Table
	out := table.Column(harness.ControlPlane)
	b.EachRound(func(t *harness.Trial, _ int) { measure(t, out) })
	out.Limit(allHaveStatus, 60)
	b.Print(&table)
}

func measure(t *harness.Trial, out report.Column) {
	ctx, cancel := context.WithTimeout(context.Background(), harness.KubernetesTimeout)
	defer cancel()
	agents, control := start(ctx, t)
	before, began := t.Usage(control.Process), time.Now()
	watched := make(chan error, 1)
	go func() { watched <- watchStatuses(ctx, agents) }()
	must.Do(t, cmp.Or(load.Each(harness.Workers, agentCount, func(_, n int) error { return create(ctx, agents, manifest(n)) })...))
	out.Add(report.Cost("from the first create until the API server has them all", "s"), time.Since(began).Seconds())
	must.Do(t, <-watched)
	out.Add(allHaveStatus, time.Since(began).Seconds())
	after := t.Usage(control.Process)
	out.Add(report.Cost("CPU time of the control plane until then", "s"), after.CPU-before.CPU)
	out.Add(report.Cost("memory of the control plane then", "MB"), after.Memory/1e6)
}

// start returns the RDEAgents of a new API server, and a control plane that leads.
func start(ctx context.Context, t *harness.Trial) (dynamic.ResourceInterface, *rig.ControlPlane) {
	crd, err := os.ReadFile("deploy/k8s/01-crd.yaml")
	if err != nil {
		t.Fatalf("run this suite at the root of the checkout: %v", err)
	}
	config, host := t.StartAPIServer()
	client := must.Get(dynamic.NewForConfig(config))(t)
	definitions := client.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
	t.Eventually(func() error { return create(ctx, definitions, string(crd)) })
	agents := client.Resource(schema.GroupVersionResource{Group: "frp.byai.io", Version: "v1beta1", Resource: "rdeagents"}).Namespace(harness.Namespace)
	// The API server holds up the first writes to a new CRD, which is no part of the measurement.
	t.Eventually(func() error { return create(ctx, agents, manifest(0), metav1.DryRunAll) })

	control := t.InstallOn("", rig.Options{Site: must.Get(t.NewSite(agentCount))(t), Flags: []string{
		"--default-tcp-access", "public", "--kubernetes", "--namespace", harness.Namespace, "--installation", "warren", "--agent-image", "warren:bench",
	}}, []rig.Host{host}).ControlPlanes[0]
	must.Do(t, control.WaitMetric(1, "warren_controlplane_leader"))
	return agents, control
}

func manifest(n int) string {
	return rig.Manifest(fmt.Sprint("w", n), "alice", rig.Service{Name: "ssh", Port: 22, Protocol: "TCP"}, rig.Service{Name: "web", Port: 80, Protocol: "HTTP"})
}

func create(ctx context.Context, resource dynamic.ResourceInterface, manifest string, dryRun ...string) error {
	var object unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(manifest), &object); err != nil {
		return err
	}
	_, err := resource.Create(ctx, &object, metav1.CreateOptions{DryRun: dryRun})
	return err
}

// watchStatuses watches, because listing so many would load the API server.
func watchStatuses(ctx context.Context, agents dynamic.ResourceInterface) error {
	source := &cache.ListWatch{
		ListWithContextFunc:  func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return agents.List(ctx, o) },
		WatchFuncWithContext: agents.Watch,
	}
	holders := map[int]string{}
	done := map[string]bool{}
	_, err := watchtools.UntilWithSync(ctx, source, &unstructured.Unstructured{}, nil, func(event watch.Event) (bool, error) {
		var a rig.RDEAgent
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(event.Object.(runtime.Unstructured).UnstructuredContent(), &a); err != nil {
			return false, err
		}
		name, port := a.Metadata.Name, a.Service("ssh").Port
		if !a.Observed() || port == 0 || a.Service("web").URL == "" {
			return false, nil
		}
		if holder, taken := holders[port]; taken && holder != name {
			return false, fmt.Errorf("%s and %s both have port %d", holder, name, port)
		}
		holders[port], done[name] = name, true
		return len(done) == agentCount, nil
	})
	if err != nil {
		return fmt.Errorf("%d RDEAgents have their status: %w", len(done), err)
	}
	return nil
}
