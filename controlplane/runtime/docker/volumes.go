package docker

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/volume"
	"github.com/moby/moby/client"
	corev1 "k8s.io/api/core/v1"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/backoff"
)

// volumes returns those with all of these labels. Podman's filter is content with any one of them.
func (e *engine) volumes(ctx context.Context, labels map[string]string) ([]volume.Volume, error) {
	listed, err := e.VolumeList(ctx, client.VolumeListOptions{Filters: withLabels(labels)})
	return slices.DeleteFunc(listed.Items, func(v volume.Volume) bool { return !hasLabels(v.Labels, labels) }), doing(err, "listing volumes")
}

func (e *engine) removeVolumes(ctx context.Context, names []string) error {
	return inParallel(names, func(name string) error {
		_, err := e.VolumeRemove(ctx, name, client.VolumeRemoveOptions{})
		return doing(ignoreNotFound(err), "removing the volume %s", name)
	})
}

// volumeOptions returns the requests for all the volumes of a pod.
func (t translation) volumeOptions() (all []client.VolumeCreateOptions) {
	var onDisk map[string]string
	if t.podman {
		onDisk = map[string]string{"o": "uid=0,gid=0"} // Otherwise Podman hands a volume to the first container's user.
	}
	scratch := func(name string, options map[string]string) {
		labels := t.labels(nameOf(t.agent), roleLabel, roleScratch, nameLabel, name)
		all = append(all, client.VolumeCreateOptions{Name: t.scratchName(t.agent, name), Labels: labels, DriverOpts: options})
	}
	scratch(shareVolume, onDisk)
	scratch(keysVolume, onDisk)
	for _, v := range t.spec.Volumes {
		switch dir := v.EmptyDir; {
		case dir != nil && dir.Medium == corev1.StorageMediumMemory:
			options := "uid=0,gid=0,mode=0777"
			if dir.SizeLimit != nil {
				// Podman would take "size" for a quota on the disk.
				options += ",nr_blocks=" + decimal((dir.SizeLimit.Value()-1)/int64(os.Getpagesize())+1)
			}
			scratch(v.Name, map[string]string{"type": "tmpfs", "device": "tmpfs", "o": options})
		case v.HostPath == nil:
			scratch(v.Name, onDisk)
		}
	}
	for _, storage := range t.agent.Spec.Storage {
		labels := t.labels(nameOf(t.agent), roleLabel, roleStorage, nameLabel, storage.Name, ownerLabel, t.agent.Spec.Owner)
		all = append(all, client.VolumeCreateOptions{Name: t.storageName(t.agent, storage.Name), Labels: labels, DriverOpts: onDisk})
	}
	return all
}

// ensureVolumes makes the volumes that are missing, and lets any user write to them.
func (w *worker) ensureVolumes(ctx context.Context, t translation) error {
	// A shutdown must not leave a volume that has been made but not opened, since that is never done later.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	return inParallel(t.volumeOptions(), func(options client.VolumeCreateOptions) error {
		found, err := w.engine.VolumeInspect(ctx, options.Name, client.VolumeInspectOptions{})
		switch {
		case err == nil && !hasLabels(found.Volume.Labels, options.Labels):
			return runtime.Problemf(runtime.ReasonNotOwned, "The engine has a volume named %s that Warren did not make for %q; remove it, or give the volume %q another name",
				options.Name, t.agent.Spec.Owner, options.Labels[nameLabel])
		case !cerrdefs.IsNotFound(err):
			return doing(err, "inspecting the volume %s", options.Name)
		}
		if _, err := w.engine.VolumeCreate(ctx, options); err != nil {
			return fmt.Errorf("creating the volume %s: %w", options.Name, err)
		}
		w.runtime.forgetUsage(options.Name)
		if name := options.Labels[nameLabel]; name == shareVolume || name == keysVolume || options.DriverOpts["type"] == "tmpfs" {
			return nil
		}
		if err := w.openVolume(ctx, t, options.Name); err != nil {
			return errors.Join(fmt.Errorf("making the volume %s writable: %w", options.Name, err), w.engine.removeVolumes(ctx, []string{options.Name}))
		}
		return nil
	})
}

// openVolume gives a new volume the mode of an emptyDir, and the pod's fsGroup. Unpacking a directory
// over it does that without running anything.
func (w *worker) openVolume(ctx context.Context, t translation, name string) error {
	parent, header := "/", &tar.Header{Typeflag: tar.TypeDir, Name: "volume/", Mode: 0o777}
	if group := t.spec.SecurityContext.FSGroup; group != nil {
		header.Gid, header.Mode = int(*group), 0o2777
	}
	if t.podman {
		// Podman reaches a volume only by a path within it, and takes the owner from the container.
		parent, header.Name = "/volume", "./"
	}
	host := &container.HostConfig{}
	addMount(host, mount.Mount{Type: mount.TypeVolume, Source: name, Target: "/volume"})
	config := &container.Config{Image: t.agentImage, User: fmt.Sprint("0:", header.Gid), Labels: w.helperLabels()}
	return w.engine.withHelper(ctx, config, host, func(id string) error { return w.engine.unpack(ctx, id, parent, header, "") })
}

// removeScratch removes the volumes that are not storage, except some by their names in the spec.
func (w *worker) removeScratch(ctx context.Context, except ...string) error {
	volumes, err := w.engine.volumes(ctx, w.runtime.labels(w.name, roleLabel, roleScratch))
	if err != nil {
		return err
	}
	var names []string
	for _, v := range volumes {
		if !slices.Contains(except, v.Labels[nameLabel]) {
			names = append(names, v.Name)
		}
	}
	return w.engine.removeVolumes(ctx, names)
}

// reclaimed names the volumes that are deleted with an RDEAgent. A volume's labels cannot change, so
// the policy is known only from the spec.
func (r *Runtime) reclaimed(agent *crds.RDEAgent) (names []string) {
	for _, storage := range agent.Spec.Storage {
		if storage.ReclaimPolicy == crds.ReclaimDelete {
			names = append(names, r.storageName(agent, storage.Name))
		}
	}
	return names
}

func (w *worker) reclaimVolumes(ctx context.Context, deletions []deletion) error {
	var names []string
	for _, d := range deletions {
		names = append(names, d.Volumes...)
	}
	if len(names) == 0 {
		return nil
	}
	ours, err := w.engine.volumes(ctx, w.runtime.labels(w.name, roleLabel, roleStorage))
	for _, v := range ours {
		if slices.Contains(names, v.Name) {
			err = errors.Join(err, w.engine.removeVolumes(ctx, []string{v.Name}))
		}
	}
	return err
}

// Volumes implements runtime.Runtime.
func (r *Runtime) Volumes(ctx context.Context, agent *crds.RDEAgent) ([]string, error) {
	e, err := r.connect(ctx)
	if e == nil && r.config.Optional && r.recordedHost() == "" {
		return nil, nil // No engine has ever been used.
	} else if err != nil {
		return nil, err
	}
	volumes, err := e.volumes(ctx, r.labels(nameOf(agent), roleLabel, roleStorage, ownerLabel, agent.Spec.Owner))
	names := map[string]bool{}
	for _, v := range volumes {
		names[v.Name] = true
	}
	for _, name := range r.reclaimed(agent) {
		delete(names, name)
	}
	return slices.Sorted(maps.Keys(names)), err
}

// DeleteVolumes implements runtime.Runtime.
func (r *Runtime) DeleteVolumes(ctx context.Context, agent *crds.RDEAgent) error {
	names, err := r.Volumes(ctx, agent)
	if err != nil || len(names) == 0 {
		return err
	}
	e := r.knownEngine()
	for killed := false; ; {
		err := errors.New("its containers have not been removed yet")
		if inUse, deletions := r.useOf(agent); !inUse {
			if len(deletions) > 0 && !killed {
				// Their files are to be deleted, so they need no grace period.
				all, err := r.list(ctx, e, nameOf(agent))
				if killed = err == nil; r.madeElsewhere(all) == "" {
					e.kill(ctx, all.members().where(func(c *containerState) bool { return isDeleted(c, deletions) }))
				}
			}
			// With no deletion left to carry out, no container will let go of them.
			if err = e.removeVolumes(ctx, names); !cerrdefs.IsConflict(err) || len(deletions) == 0 {
				return err
			}
		}
		if !backoff.Sleep(ctx, 50*time.Millisecond) {
			return fmt.Errorf("deleting %s: %w", strings.Join(names, ", "), err)
		}
	}
}

// useOf reports whether a worker still runs this owner's workload, and might make its volumes again.
// It also returns the deletions whose containers are being removed.
func (r *Runtime) useOf(agent *crds.RDEAgent) (inUse bool, _ []deletion) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch w := r.workers[nameOf(agent)]; {
	case w == nil:
		return false, nil
	case w.want != nil && manages(w.want.Agent):
		return w.want.Agent.Spec.Owner == agent.Spec.Owner, w.deletions
	default:
		return w.syncing.managed, w.deletions
	}
}
