package runtime

import (
	"context"
	"errors"
	"io"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/crds"
)

// External is the Runtime of a server that runs no workloads. People run every agent themselves.
type External struct{}

const errExternal = NotRunningError("has no pod, because this server does not run on Kubernetes and has no container engine; go to the machine where its agent runs")

// Traits implements Runtime.
func (External) Traits(*crds.RDEAgent) Traits { return Traits{NotRunning: errExternal} }

// Check implements Runtime.
func (External) Check(*crds.RDEAgent) field.ErrorList { return nil }

// Available implements Runtime.
func (External) Available(context.Context) error {
	return errors.New("this server has no container engine")
}

// Volumes implements Runtime.
func (External) Volumes(context.Context, *crds.RDEAgent) ([]string, error) { return nil, nil }

// DeleteVolumes implements Runtime.
func (External) DeleteVolumes(context.Context, *crds.RDEAgent) error { return nil }

// Logs implements Runtime.
func (External) Logs(context.Context, *crds.RDEAgent, LogOptions) (io.ReadCloser, error) {
	return nil, errExternal
}

// Restart implements Runtime.
func (External) Restart(context.Context, *crds.RDEAgent) error { return errExternal }

// Watch implements Runtime. It does not call reconcile, which would visit every RDEAgent in vain.
func (External) Watch(ctx context.Context, _ Term, _ func(types.NamespacedName), _ func(context.Context)) error {
	<-ctx.Done()
	return nil
}

// Start implements Runtime.
func (External) Start(context.Context, Workload) (workloads.Finding, error) {
	return workloads.NoFinding, nil
}

// Stop implements Runtime.
func (External) Stop(context.Context, Workload) (workloads.Finding, error) {
	return workloads.NoFinding, nil
}

// Ensure implements Runtime.
func (External) Ensure(context.Context, Workload) (*Problem, error) { return nil, nil }

// Status implements Runtime.
func (External) Status(context.Context, *crds.RDEAgent) (Status, error) { return Status{}, nil }

// Delete implements Runtime.
func (External) Delete(context.Context, types.NamespacedName) error { return nil }
