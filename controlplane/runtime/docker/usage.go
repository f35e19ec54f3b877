package docker

import (
	"context"
	"time"

	"github.com/moby/moby/client"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/backoff"
)

// An engine cannot hold a volume to its size, so the Runtime measures the volumes and reports those
// that have outgrown it. The engine has to walk through every file for that, so the pause after a
// measurement is at least usagePause times as long as that took.
const (
	usageInterval = 10 * time.Minute
	usagePause    = 50
)

// measureVolumes keeps r.usage current until ctx ends.
func (r *Runtime) measureVolumes(ctx context.Context, t *term, e *engine) {
	retries := backoff.Backoff{Min: time.Second, Max: usageInterval}
	for {
		began := time.Now()
		err := r.measureOnce(ctx, t, e)
		pause := max(usageInterval, usagePause*time.Since(began))
		if err == nil {
			retries.Reset()
		} else if ctx.Err() == nil {
			// It fails if any container is removed meanwhile.
			t.Logger.Warn("cannot measure the workloads' volumes", "error", err)
			pause = max(retries.Next(), time.Since(began))
		}
		if !backoff.Sleep(ctx, pause) {
			return
		}
	}
}

func (r *Runtime) measureOnce(ctx context.Context, t *term, e *engine) error {
	storage := map[string]string{installationLabel: r.installation, roleLabel: roleStorage}
	ours, err := e.volumes(ctx, storage)
	if err != nil || len(ours) == 0 {
		return err
	}
	result, err := e.DiskUsage(ctx, client.DiskUsageOptions{Volumes: true, Verbose: true})
	if err != nil {
		return err
	}
	usage := map[string]int64{}
	for _, v := range result.Volumes.Items { // Podman gives no labels here.
		if v.UsageData != nil {
			usage[v.Name] = v.UsageData.Size
		}
	}
	r.mu.Lock()
	r.usage = usage
	r.mu.Unlock()
	for _, v := range ours {
		t.changed(workloadName(v.Labels))
	}
	return nil
}

// overSize names a volume that held more than its size when it was last measured, or is nil.
func (r *Runtime) overSize(agent *crds.RDEAgent) *runtime.Problem {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, storage := range agent.Spec.Storage {
		if used := r.usage[r.storageName(agent, storage.Name)]; used > storage.Size.Value() {
			return runtime.Problemf("VolumeOverSize", "The volume %s holds %dMi, which is more than its size of %s. "+
				"The engine does not stop it from filling the machine's disk, so delete files or raise the size", storage.Name, (used-1)>>20+1, &storage.Size)
		}
	}
	return nil
}

// forgetUsage keeps a new volume from being taken for the deleted one of its name.
func (r *Runtime) forgetUsage(volume string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.usage, volume)
}
