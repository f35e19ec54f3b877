package docker

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
)

const (
	errNoContainer  = runtime.NotRunningError("has no container, because it has no workloadContainer; go to the machine where its agent runs")
	errNotTakenOver = runtime.NotRunningError(`has no container yet, because somebody runs its agent by hand; "warren restart --rebuild" makes one`)
	errSuspended    = runtime.NotRunningError("does not run while spec.suspended is true")
	errAsleep       = runtime.NotRunningError(`does not run while it is asleep; "warren wake" starts it`)
	errNotCreated   = runtime.NotRunningError(`has no container at present; "warren describe" says why`)
)

func unavailable(err error) error {
	return runtime.NotRunningError("cannot be reached, because " + err.Error())
}

// Restart implements runtime.Runtime. The same containers stop and start again, and frozen ones do so at their wake.
func (r *Runtime) Restart(_ context.Context, agent *crds.RDEAgent) error {
	if err := r.Traits(agent).NotRunning; err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch w := r.workers[nameOf(agent)]; {
	case agent.Spec.Suspended:
		return errSuspended
	case r.away != nil:
		return unavailable(r.away)
	case w == nil || w.want == nil || w.goal().uid != agent.UID || w.want.Barred:
		return errNotCreated
	case w.want.Order.Asleep && !w.want.Order.Freeze:
		return errAsleep
	default:
		w.restarts++
		w.wake()
		return nil
	}
}

// Logs implements runtime.Runtime. The engine keeps one log for all of a container's runs, which is
// divided here at the end of the previous one.
func (r *Runtime) Logs(ctx context.Context, agent *crds.RDEAgent, options runtime.LogOptions) (io.ReadCloser, error) {
	if err := r.Traits(agent).NotRunning; err != nil {
		return nil, err
	}
	e, err := r.connect(ctx)
	if err != nil {
		return nil, unavailable(err)
	}
	if options.Container == buildContainer {
		return e.images.Log(ctx, r.prefix(nameOf(agent)), attemptOf(agent), options)
	}
	all, err := r.list(ctx, e, nameOf(agent), uidLabel, string(agent.UID))
	if err != nil {
		return nil, err
	}
	c, err := all.forLogs(options.Container)
	if err != nil {
		return nil, err
	}
	request := client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true, Follow: options.Follow && !options.Previous}
	switch restarted := c.running && !c.finished.IsZero(); {
	case options.Previous && restarted:
		request.Until = c.finished.Format(time.RFC3339Nano)
	case options.Previous && c.finished.IsZero():
		return nil, runtime.NotRunningError("has no earlier run of the container " + c.name())
	case restarted:
		request.Since = c.finished.Format(time.RFC3339Nano)
	}
	if options.TailLines != nil && request.Until == "" {
		request.Tail = decimal(*options.TailLines)
	}
	log, err := e.openLog(ctx, c, request)
	if err != nil || options.TailLines == nil || request.Tail != "" {
		return log, err
	}
	// The engine would take the tail first, and then cut it off at Until.
	defer log.Close()
	text, err := io.ReadAll(log)
	return io.NopCloser(bytes.NewReader(lastLines(text, *options.TailLines))), err
}

// attemptOf is the same for all pulls and builds until the next rebuild.
func attemptOf(agent *crds.RDEAgent) string {
	return string(agent.UID) + "/" + agent.Annotations[runtime.RebuildAnnotation]
}

func (all containers) forLogs(name string) (*containerState, error) {
	c := all.withRole(roleWorkload)
	if c == nil && name != agentContainer {
		return nil, errNotCreated
	}
	if name != "" {
		c = all.named(name)
	}
	if c == nil {
		names := []string{buildContainer}
		for _, other := range all {
			names = append(names, other.name())
		}
		return nil, runtime.NotRunningError(fmt.Sprintf("has no container %q; it has %s", name, strings.Join(names, ", ")))
	}
	return c, nil
}

// openLog joins the two streams in which the engine sends the log of a container that has no terminal.
func (e *engine) openLog(ctx context.Context, c *containerState, request client.ContainerLogsOptions) (io.ReadCloser, error) {
	raw, err := e.ContainerLogs(ctx, c.id, request)
	switch {
	case ignoreNotFound(err) != nil:
		return nil, fmt.Errorf("reading the log: %w", err)
	case err != nil:
		return nil, errNotCreated
	case c.tty:
		return raw, nil
	}
	reader, writer := io.Pipe()
	go func() {
		_, err := stdcopy.StdCopy(writer, writer, raw)
		writer.CloseWithError(err)
	}()
	return pipedLog{reader, raw}, nil
}

// A pipedLog ends the goroutine that feeds it when it is closed.
type pipedLog struct {
	*io.PipeReader
	source io.Closer
}

func (l pipedLog) Close() error {
	l.PipeReader.Close()
	return l.source.Close()
}

func lastLines(text []byte, n int64) []byte {
	start := len(text)
	for ; n > 0 && start > 0; n-- {
		start = bytes.LastIndexByte(text[:start-1], '\n') + 1
	}
	return text[start:]
}
