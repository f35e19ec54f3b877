package docker

import (
	"context"
	"fmt"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/warren-rde/warren/controlplane/runtime"
)

// The limits of a container whose spec sets none.
const (
	defaultMilliCPU = 4000
	defaultMemory   = 8 << 30
	maxProcesses    = 8192
)

const (
	gpuResource corev1.ResourceName = "nvidia.com/gpu"
	// cpuPeriod is in microseconds. Docker refuses the simpler NanoCPUs if it exceeds the machine's.
	cpuPeriod = 100_000
	// minMemory is the least that Docker accepts as a limit or a reservation.
	minMemory = 6 << 20
)

// limits translates what can change while a container runs. Every field gets a value, because an
// update leaves a field alone that is zero.
func limits(r corev1.ResourceRequirements) container.Resources {
	milliCPU, memory := max(defaultMilliCPU, r.Requests.Cpu().MilliValue()), max(defaultMemory, r.Requests.Memory().Value())
	if limit := r.Limits.Cpu(); !limit.IsZero() {
		milliCPU = limit.MilliValue()
	}
	if limit := r.Limits.Memory(); !limit.IsZero() {
		memory = limit.Value()
	}
	shares := int64(1024)
	if request := r.Requests.Cpu(); !request.IsZero() {
		shares = min(max(request.MilliValue()*1024/1000, 2), 262144)
	}
	return container.Resources{
		CPUPeriod: cpuPeriod, CPUQuota: milliCPU * cpuPeriod / 1000, CPUShares: shares,
		// MemorySwap is memory and swap together, so all of a frozen container fits in swap.
		Memory: memory, MemorySwap: 2 * memory, MemoryReservation: max(r.Requests.Memory().Value(), minMemory),
		PidsLimit: new(int64(maxProcesses)),
	}
}

func gpuCount(r corev1.ResourceRequirements) int {
	limit, request := r.Limits[gpuResource], r.Requests[gpuResource]
	return int(max(limit.Value(), request.Value()))
}

func sameLimits(a, b container.Resources) bool {
	return a.CPUQuota == b.CPUQuota && a.CPUShares == b.CPUShares && a.Memory == b.Memory && a.MemoryReservation == b.MemoryReservation
}

// unlimited says which limits the engine has left out, or is nil. Without a cgroup controller, as is
// common when it is rootless, it makes the container all the same.
func (all containers) unlimited() *runtime.Problem {
	for _, c := range all.members() {
		var missing []string
		if c.limits.CPUQuota <= 0 {
			missing = append(missing, "CPU")
		}
		if c.limits.Memory <= 0 {
			missing = append(missing, "memory")
		}
		if ptr.Deref(c.limits.PidsLimit, 0) <= 0 {
			missing = append(missing, "processes")
		}
		if len(missing) > 0 {
			return runtime.Problemf("NoLimits", "The engine has not limited the %s of the container %s. It needs the cgroup controllers cpu, memory and pids, "+
				"which systemd must delegate to a rootless engine; then rebuild", strings.Join(missing, " and "), c.name())
		}
	}
	return nil
}

// A limitUpdate is the result of asking the engine for a container's limits.
type limitUpdate struct {
	limits container.Resources
	err    error
}

// updateLimits changes the containers' limits in place, and returns why it could not. It asks once
// for each value, because an engine without some cgroup accepts a limit and then does not show it.
func (w *worker) updateLimits(ctx context.Context, p *pod) (refused *runtime.Problem) {
	for _, m := range p.members {
		c, want := w.containers.named(m.Name), limits(m.Resources)
		if c == nil {
			continue
		}
		last, asked := w.limitUpdates[c.id]
		if (!asked || last.err != nil) && sameLimits(c.limits, want) {
			delete(w.limitUpdates, c.id)
			continue
		}
		if !asked || !sameLimits(last.limits, want) {
			_, err := w.engine.ContainerUpdate(ctx, c.id, client.ContainerUpdateOptions{Resources: &want})
			if client.IsErrConnectionFailed(err) {
				return nil // The engine's return brings another sync.
			}
			last = limitUpdate{want, err}
			w.limitUpdates[c.id] = last
			w.stale.Store(true)
		}
		if last.err != nil {
			refused = outOfDate(p, fmt.Sprintf("The engine cannot change the limits of the container %s (%v)", m.Name, last.err))
		}
	}
	return refused
}
