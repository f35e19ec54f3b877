package apiserver

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/warren-rde/warren/controlplane/apiserver/arm"
	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/usertoken"
)

// recheckInterval is how long a log can be followed with a revoked token.
const recheckInterval = 2 * time.Second

// runtimeError turns a runtime's word that nothing runs into a refusal.
func runtimeError(r *request, err error) error {
	if why, ok := errors.AsType[runtime.NotRunningError](err); ok {
		return arm.Refuse(http.StatusConflict, "NoPod", "", "RDEAgent %s %v", r.resource(), why)
	}
	return err
}

// runningTarget returns the RDEAgent for an operation on what the runtime runs for it.
func (s *Server) runningTarget(r *request) (*crds.RDEAgent, error) {
	agent, err := s.actionTarget(r)
	if err != nil {
		return nil, err
	}
	return agent, runtimeError(r, s.Runtime.Traits(agent).NotRunning)
}

func (s *Server) restart(r *request) (arm.Response, error) {
	agent, err := s.runningTarget(r)
	if err != nil {
		return arm.Response{}, err
	}
	if err := s.mayStart(r, agent); err != nil {
		return arm.Response{}, err
	}
	if _, err := s.builtin.controller.Refresh(r.Context(), agent); err != nil && !errors.Is(err, store.ErrConflict) {
		return arm.Response{}, err
	}
	if err := s.Runtime.Restart(r.Context(), agent); err != nil {
		return arm.Response{}, runtimeError(r, err)
	}
	s.audit(r, "RDEAgent restarted", "rdeagent", r.resource())
	return arm.Response{Status: http.StatusNoContent}, nil
}

func (r *request) logOptions() (options runtime.LogOptions, err error) {
	options.Container = r.query["container"]
	if options.Follow, err = r.query.Boolean("follow"); err != nil {
		return options, err
	}
	if options.Previous, err = r.query.Boolean("previous"); err != nil {
		return options, err
	}
	if text, given := r.query["tailLines"]; given {
		lines, err := strconv.ParseInt(text, 10, 64)
		if err != nil || lines < 0 {
			return options, arm.BadParameter("tailLines", "tailLines must be a whole number, zero or more")
		}
		options.TailLines = &lines
	}
	return options, nil
}

func (s *Server) logs(r *request) (arm.Response, error) {
	options, err := r.logOptions()
	if err != nil {
		return arm.Response{}, err
	}
	agent, err := s.runningTarget(r)
	if err != nil {
		return arm.Response{}, err
	}
	// The request's time limit holds only until the log is open.
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	lift := context.AfterFunc(r.Context(), cancel)
	log, err := s.Runtime.Logs(ctx, agent, options)
	lift()
	if err != nil {
		cancel()
		return arm.Response{}, runtimeError(r, err)
	}
	return arm.Response{Stream: func(w http.ResponseWriter, r *http.Request) {
		defer log.Close()
		defer cancel()
		go func() {
			defer cancel()
			s.awaitEnd(r)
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
func (s *Server) awaitEnd(r *http.Request) {
	for tick := time.Tick(recheckInterval); ; {
		select {
		case <-r.Context().Done():
			return
		case <-s.Stopping:
			return
		case <-tick:
			if _, err := s.authenticate(r); errors.Is(err, usertoken.ErrRevoked) {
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
