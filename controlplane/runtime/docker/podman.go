package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"

	"github.com/moby/moby/client"
)

var errInitialized = errors.New("the container has joined its namespaces already")

// startOnPodman starts members without ever letting them into a namespace that has no egress rules.
// Podman's start would first start an agent that has just ended, in a new namespace. So the members
// join in a step that starts nothing, and run only if the agent is then still the one with the rules.
func (w *worker) startOnPodman(ctx context.Context, due containers) error {
	e, agent := w.engine, w.containers.withRole(roleAgent)
	failures := make([]error, len(due))
	_ = inParallel(due, func(c *containerState) error {
		err := e.initialize(ctx, c.id)
		if errors.Is(err, errInitialized) { // Those may be an earlier agent's.
			e.uninitialize(ctx, c.id)
			err = e.initialize(ctx, c.id)
		}
		failures[slices.Index(due, c)] = err
		return nil
	})
	now := containerState{id: agent.id}
	if err := e.inspect(ctx, &now); err != nil {
		return fmt.Errorf("inspecting the agent's container: %w", err)
	}
	if !now.running || !now.started.Equal(agent.started) {
		return errors.New("starting the containers: their agent has just ended")
	}
	return w.startEach(ctx, due, func(ctx context.Context, c *containerState) error {
		if err := failures[slices.Index(due, c)]; err != nil {
			return err
		}
		return w.startContainer(ctx, c)
	})
}

// initialize has Podman prepare a container's process without running it. Docker's API has no such call.
func (e *engine) initialize(ctx context.Context, id string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://podman/v4.0.0/libpod/containers/"+id+"/init", nil)
	if err != nil {
		return err
	}
	dial := e.Dialer()
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) }}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusNoContent:
		return nil
	case http.StatusNotModified:
		return errInitialized
	}
	failure := struct{ Message string }{response.Status}
	_ = json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(&failure) // The status will do.
	return errors.New(failure.Message)
}

func (e *engine) uninitialize(ctx context.Context, id string) {
	_, _ = e.ContainerStop(ctx, id, client.ContainerStopOptions{Timeout: new(0)}) // If it fails, so does the next initialize.
}
