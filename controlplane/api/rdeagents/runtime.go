package rdeagents

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/usertoken"
)

// recheckInterval is how long a log can be followed with a revoked token.
const recheckInterval = 2 * time.Second

// runtimeError turns a runtime.NotRunningError into a refusal.
func runtimeError(r *provider.Request, err error) error {
	if why, ok := errors.AsType[runtime.NotRunningError](err); ok {
		return arm.Refuse(http.StatusConflict, "NoPod", "", "RDEAgent %s %v", nameOf(r), why)
	}
	return err
}

func (a *API) restart(r *provider.Request, agent *crds.RDEAgent) (arm.Response, error) {
	if err := a.Runtime.Traits(agent).NotRunning; err != nil {
		return arm.Response{}, runtimeError(r, err)
	}
	if err := a.authorizeStart(r, agent); err != nil {
		return arm.Response{}, err
	}
	if _, err := a.Workspaces.Refresh(r.Context(), agent); err != nil && !errors.Is(err, store.ErrConflict) {
		return arm.Response{}, err
	}
	if err := a.Runtime.Restart(r.Context(), agent); err != nil {
		return arm.Response{}, runtimeError(r, err)
	}
	a.Audit.Write(r, "RDEAgent restarted", "rdeagent", nameOf(r))
	if agent.Status.Frozen() {
		return a.wake(r, agent)
	}
	return arm.NoContent(), nil
}

func logOptions(r *provider.Request) (options runtime.LogOptions, err error) {
	options.Container = r.Query["container"]
	if options.Follow, err = r.Query.Boolean("follow"); err != nil {
		return options, err
	}
	if options.Previous, err = r.Query.Boolean("previous"); err != nil {
		return options, err
	}
	if text, given := r.Query["tailLines"]; given {
		lines, err := strconv.ParseInt(text, 10, 64)
		if err != nil || lines < 0 {
			return options, arm.BadParameter("tailLines", "tailLines must be a whole number, zero or more")
		}
		options.TailLines = &lines
	}
	return options, nil
}

func (a *API) logs(r *provider.Request, agent *crds.RDEAgent) (arm.Response, error) {
	options, err := logOptions(r)
	if err != nil {
		return arm.Response{}, err
	}
	if err := a.Runtime.Traits(agent).NotRunning; err != nil {
		return arm.Response{}, runtimeError(r, err)
	}
	// The request's time limit holds only until the log is open.
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	stopTimeout := context.AfterFunc(r.Context(), cancel)
	log, err := a.Runtime.Logs(ctx, agent, options)
	stopTimeout()
	if err != nil {
		cancel()
		return arm.Response{}, runtimeError(r, err)
	}
	return arm.Response{Stream: func(w http.ResponseWriter, r *http.Request) {
		defer log.Close()
		defer cancel()
		go func() {
			defer cancel()
			a.awaitEnd(r)
		}()
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		out := flusher{w}
		_, _ = out.Write(nil) // The client learns at once that a quiet log is open.
		if _, err := io.Copy(out, log); err != nil {
			panic(http.ErrAbortHandler) // A log that was cut must not look complete.
		}
	}}, nil
}

// awaitEnd returns when a request is over, or must not go on.
func (a *API) awaitEnd(r *http.Request) {
	for tick := time.Tick(recheckInterval); ; {
		select {
		case <-r.Context().Done():
			return
		case <-a.Stopping:
			return
		case <-tick:
			if _, err := a.Authority.VerifyUserToken(r.Context(), arm.BearerToken(r)); errors.Is(err, usertoken.ErrRevoked) {
				return
			}
		}
	}
}

// A flusher sends each write on its way at once.
type flusher struct{ w http.ResponseWriter }

func (f flusher) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err == nil {
		err = http.NewResponseController(f.w).Flush()
	}
	return n, err
}
