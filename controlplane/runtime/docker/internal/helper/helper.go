// Package helper runs the short-lived containers that do a job for a workload.
package helper

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

// Label marks a helper. Its value is the network of the workload that it works for.
const Label = "frp.byai.io/helper"

const removeTimeout = 30 * time.Second

// A Spec describes a helper. It runs as root, with no capability that Host does not add.
type Spec struct {
	// Network is the workload's. With Job it names the container, so a workload has one for each job.
	Network, Job string
	Image        string
	Command, Env []string
	Labels       map[string]string
	Host         container.HostConfig
}

// A Container is a helper that has been created.
type Container struct {
	ID     string
	engine *client.Client
}

// Create replaces any helper that an earlier run has left for the same job. The caller must call Remove.
func Create(ctx context.Context, engine *client.Client, spec Spec) (*Container, error) {
	labels := map[string]string{}
	maps.Copy(labels, spec.Labels)
	labels[Label] = spec.Network
	spec.Host.CapDrop, spec.Host.SecurityOpt = []string{"ALL"}, append(spec.Host.SecurityOpt, "no-new-privileges")
	options := client.ContainerCreateOptions{
		Name:       name(spec.Network, spec.Job),
		Config:     &container.Config{Image: spec.Image, Entrypoint: spec.Command, Env: spec.Env, User: "0:0", Labels: labels},
		HostConfig: &spec.Host,
	}
	RemoveLeftover(ctx, engine, spec.Network, spec.Job)
	created, err := engine.ContainerCreate(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("creating the container %s: %w", options.Name, err)
	}
	return &Container{created.ID, engine}, nil
}

func name(network, job string) string { return network + "-helper-" + job }

// RemoveLeftover removes the helper for a job, if there is one.
func RemoveLeftover(ctx context.Context, engine *client.Client, network, job string) {
	if old, err := engine.ContainerInspect(ctx, name(network, job), client.ContainerInspectOptions{}); err == nil && old.Container.Config.Labels[Label] == network {
		(&Container{old.Container.ID, engine}).Remove(ctx)
	}
}

// RemoveAll removes the helpers of a network's workload.
func RemoveAll(ctx context.Context, engine *client.Client, network string) error {
	list, err := engine.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: client.Filters{}.Add("label", Label+"="+network)})
	// The newest go first, because Podman keeps a container while another depends on it.
	slices.SortStableFunc(list.Items, func(a, b container.Summary) int { return cmp.Compare(b.Created, a.Created) })
	for _, found := range list.Items {
		// A container inherits its image's labels, so the label alone proves nothing.
		if len(found.Names) > 0 && strings.HasPrefix(found.Names[0], "/"+name(network, "")) {
			(&Container{found.ID, engine}).Remove(ctx)
		}
	}
	return err
}

// Remove works even after ctx has ended. If it fails, the next Create or RemoveAll tries again.
func (c *Container) Remove(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeTimeout)
	defer cancel()
	if _, err := c.engine.ContainerRemove(ctx, c.ID, client.ContainerRemoveOptions{}); err != nil && !errdefs.IsNotFound(err) {
		// Podman's forced removal first waits for a graceful stop.
		_, _ = c.engine.ContainerKill(ctx, c.ID, client.ContainerKillOptions{Signal: "KILL"})
		_, _ = c.engine.ContainerRemove(ctx, c.ID, client.ContainerRemoveOptions{Force: true})
	}
}

// Start starts the helper.
func (c *Container) Start(ctx context.Context) error {
	_, err := c.engine.ContainerStart(ctx, c.ID, client.ContainerStartOptions{})
	return err
}

// Wait returns nil once the helper has exited with 0. Otherwise its error has the last line of output.
func (c *Container) Wait(ctx context.Context) error {
	// Podman's own wait looks only four times a second, and a workload's start waits for this.
	for pause := 5 * time.Millisecond; ; pause = min(pause+pause/4, 250*time.Millisecond) {
		state, err := c.State(ctx)
		if err != nil || !state.Running {
			return err
		}
		time.Sleep(pause)
	}
}

// State fails as Wait does if the helper has failed.
func (c *Container) State(ctx context.Context) (*container.State, error) {
	found, err := c.engine.ContainerInspect(ctx, c.ID, client.ContainerInspectOptions{})
	if err != nil {
		return nil, err
	}
	state := found.Container.State
	if !state.Running && state.ExitCode != 0 {
		return nil, fmt.Errorf("exit code %d: %s", state.ExitCode, c.LastLine(ctx))
	}
	return state, nil
}

// LastLine returns the last line of output so far, or nothing.
func (c *Container) LastLine(ctx context.Context) string {
	var line strings.Builder
	_ = c.CopyOutput(ctx, &line, "1")
	return strings.TrimSpace(line.String())
}

// CopyOutput writes the last lines of output so far.
func (c *Container) CopyOutput(ctx context.Context, w io.Writer, lines string) error {
	logs, err := c.engine.ContainerLogs(ctx, c.ID, client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true, Tail: lines})
	if err != nil {
		return err
	}
	defer logs.Close()
	_, err = stdcopy.StdCopy(w, w, logs)
	return err
}
