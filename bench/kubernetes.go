package main

import (
	"context"
	"fmt"
	"os/exec"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/warren-rde/warren/test/rig"
)

var kubernetesSuite = suite{name: "kubernetes", rows: []string{"status"}, contenders: []string{warrenWSS}, run: runKubernetes}

const (
	kubernetesAgents = 1000
	// kubernetesPatience is well above the target, so that a miss gets a figure.
	kubernetesPatience = 5 * time.Minute
)

var (
	allCreated    = metric{label: "from the first create until the API server has them all", unit: "s", lowerIsBetter: true}
	allHaveStatus = metric{label: "from the first create until each has its status", unit: "s", lowerIsBetter: true}
	controlCPU    = metric{label: "CPU time of the control plane until then", unit: "s", lowerIsBetter: true}
	controlMemory = metric{label: "memory of the control plane then", unit: "MB", lowerIsBetter: true}
)

// skipsKubernetes says so in the report if an API server cannot be run.
func (b *bench) skipsKubernetes() bool {
	for _, program := range []string{"etcd", "kube-apiserver"} {
		if _, err := exec.LookPath(program); err != nil {
			b.printf("\nSkipped: %s is not on PATH. `make tools` installs it.\n", program)
			return true
		}
	}
	return false
}

func runKubernetes(b *bench) (err error) {
	if b.skipsKubernetes() {
		return nil
	}
	b.printf("\n%s RDEAgents without pods, each with a TCP and an HTTP service, are created at once on a new API server. "+
		"A status counts once it has a port of its own and a URL.\n", number(kubernetesAgents))
	var res results
	for round := 0; round < b.rounds && err == nil; round++ {
		err = b.withRig(func(r *rig.Rig) error { return measureStatus(r, res.of(controlPlane)) })
	}
	b.figures(&res)
	b.targets([]target{limitOn(&res, allHaveStatus, controlPlane, 60)})
	return err
}

func measureStatus(r *rig.Rig, record recorder) error {
	ctx, cancel := context.WithTimeout(context.Background(), kubernetesPatience)
	defer cancel()
	server, err := startAPIServer(ctx, r)
	if err != nil {
		return err
	}
	control, err := server.startControlPlane(r, kubernetesAgents)
	if err != nil {
		return err
	}
	before, err := cpuTime(control.PID())
	if err != nil {
		return err
	}

	began := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return watchStatuses(ctx, server.rdeAgents) })
	var created time.Duration
	group.Go(func() error {
		defer func() { created = time.Since(began) }()
		return createAgents(ctx, server.rdeAgents)
	})
	if err := group.Wait(); err != nil {
		return err
	}
	record(allCreated, tally{}, created.Seconds())
	record(allHaveStatus, tally{}, time.Since(began).Seconds())

	after, err := cpuTime(control.PID())
	if err != nil {
		return err
	}
	record(controlCPU, tally{}, (after - before).Seconds())
	memory, err := resident(control.Process)
	if err != nil {
		return err
	}
	record(controlMemory, tally{}, memory/1e6)
	return nil
}

func createAgents(ctx context.Context, agents dynamic.ResourceInterface) error {
	var workers errgroup.Group
	workers.SetLimit(fleetWorkers)
	for i := range kubernetesAgents {
		workers.Go(func() error {
			return create(ctx, agents, rig.Manifest(fmt.Sprint("w", i), "alice",
				rig.Service{Name: "ssh", Port: 22, Protocol: "TCP"}, rig.Service{Name: "web", Port: 80, Protocol: "HTTP"}))
		})
	}
	return workers.Wait()
}

// watchStatuses watches, because listing so many would load the API server.
func watchStatuses(ctx context.Context, agents dynamic.ResourceInterface) error {
	source := &cache.ListWatch{
		ListWithContextFunc:  func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return agents.List(ctx, o) },
		WatchFuncWithContext: agents.Watch,
	}
	holders := map[int]string{}
	done := map[string]bool{}
	_, err := watchtools.UntilWithSync(ctx, source, &unstructured.Unstructured{}, nil, func(event apiwatch.Event) (bool, error) {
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
		return len(done) == kubernetesAgents, nil
	})
	if err != nil {
		return fmt.Errorf("%d RDEAgents have their status: %w", len(done), err)
	}
	return nil
}
