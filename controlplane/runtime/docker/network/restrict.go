package network

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/warren-rde/warren/controlplane/runtime/docker/internal/helper"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/firewall"
)

const helperTimeout = time.Minute

// A Sandbox is one workload's part of the rules.
type Sandbox struct {
	// Network is the name that Ensure was given, and Image is Warren's own.
	Network, Image string
	// Allow has ranges that this workload may reach, although they would be closed.
	Allow []netip.Prefix
	// Labels go on helper containers.
	Labels map[string]string
}

func (s Sandbox) helper(job string, host container.HostConfig, args ...string) helper.Spec {
	host.CapAdd = []string{"NET_ADMIN"}
	return helper.Spec{Network: s.Network, Job: job, Image: s.Image, Labels: s.Labels, Host: host,
		Command: append([]string{"/warren-workspace", firewall.Command}, args...)}
}

func (n *Networks) encodedRules(ctx context.Context, s Sandbox) (string, error) {
	rules, err := n.Rules(ctx, s.Allow)
	data, errJSON := json.Marshal(rules)
	return string(data), errors.Join(err, errJSON)
}

// Restrict sets the rules in the network namespace of a running container, unless they are set.
//
// They last until that container stops, so the engine must not restart it or those that join it. A
// container that joins it must have neither NET_ADMIN nor NET_RAW, whose packets pass no filter.
func (n *Networks) Restrict(ctx context.Context, owner string, s Sandbox) error {
	ctx, cancel := context.WithTimeout(ctx, helperTimeout)
	defer cancel()
	found, err := n.config.Engine.ContainerInspect(ctx, owner, client.ContainerInspectOptions{})
	if err != nil {
		return err
	} else if !found.Container.State.Running { // Podman would start it.
		return fmt.Errorf("cannot set the network's rules, because the container %s does not run", owner)
	}
	rules, err := n.encodedRules(ctx, s)
	if err != nil {
		return err
	}
	state := [...]string{found.Container.ID, found.Container.State.StartedAt, rules}
	if last, _ := n.applied.Load(s.Network); last == state {
		return nil
	}
	host := container.HostConfig{NetworkMode: container.NetworkMode("container:" + found.Container.ID)}
	c, err := helper.Create(ctx, n.config.Engine, s.helper("rules", host, firewall.Apply, rules))
	if err != nil {
		return err
	}
	defer c.Remove(ctx)
	if err = c.Start(ctx); err == nil {
		err = c.Wait(ctx)
	}
	if err != nil {
		return fmt.Errorf("setting the network's rules: %w", err)
	}
	n.applied.Store(s.Network, state)
	return nil
}

// A BuildNetwork has two network namespaces. An engine gives a build's steps NET_RAW, so they run
// in the inner one, and the rules are in the router, through which all their packets must pass.
type BuildNetwork struct {
	// Inner and Router are the containers that own the namespaces.
	Inner, Router *helper.Container
	// InnerPID is that of Inner's process on the engine's machine.
	InnerPID int
}

// NewBuildNetwork returns a BuildNetwork with the workload's rules. The caller must call Remove.
func (n *Networks) NewBuildNetwork(ctx context.Context, s Sandbox) (*BuildNetwork, error) {
	ctx, cancel := context.WithTimeout(ctx, helperTimeout)
	defer cancel()
	b := &BuildNetwork{}
	if err := n.startBuildNetwork(ctx, b, s); err != nil {
		b.Remove(ctx)
		return nil, fmt.Errorf("making the build's network: %w", err)
	}
	return b, nil
}

func (n *Networks) startBuildNetwork(ctx context.Context, b *BuildNetwork, s Sandbox) error {
	rules, err := n.encodedRules(ctx, s)
	if err != nil {
		return err
	}
	// Podman keeps a container while another depends on it, so what a crash has left goes first.
	for _, job := range []string{"features", "router"} {
		helper.RemoveLeftover(ctx, n.config.Engine, s.Network, job)
	}
	if b.Inner, err = helper.Create(ctx, n.config.Engine, s.helper("build", container.HostConfig{NetworkMode: "none"}, firewall.Join)); err != nil {
		return err
	}
	host := container.HostConfig{
		NetworkMode: container.NetworkMode(s.Network), PidMode: container.PidMode("container:" + b.Inner.ID),
		Sysctls: map[string]string{"net.ipv4.ip_forward": "1"},
	}
	if b.Router, err = helper.Create(ctx, n.config.Engine, s.helper("router", host, firewall.Route, rules)); err != nil {
		return err
	}
	if err := errors.Join(b.Inner.Start(ctx), b.Router.Start(ctx)); err != nil {
		return err
	}
	for {
		ready := b.Inner.LastLine(ctx) == firewall.Ready
		inner, errInner := b.Inner.State(ctx)
		_, errRouter := b.Router.State(ctx)
		if err := errors.Join(errInner, errRouter); err != nil {
			return err
		} else if ready {
			b.InnerPID = inner.Pid
			return nil
		}
		backoff.Sleep(ctx, 20*time.Millisecond)
	}
}

// Remove removes the two containers.
func (b *BuildNetwork) Remove(ctx context.Context) {
	for _, c := range []*helper.Container{b.Router, b.Inner} {
		if c != nil {
			c.Remove(ctx)
		}
	}
}
