package apiserver

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/warren-rde/warren/controlplane/apiserver/arm"
	"github.com/warren-rde/warren/controlplane/runtime/kube"
	"github.com/warren-rde/warren/controlplane/store"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/usertoken"
)

// recheckInterval is how long a log can be followed with a revoked token.
const recheckInterval = 2 * time.Second

func noPod(format string, args ...any) error {
	return arm.Refuse(http.StatusConflict, "NoPod", "", format, args...)
}

// podTarget returns the RDEAgent for an operation on its pod.
func (s *Server) podTarget(r *request) (*crds.RDEAgent, error) {
	agent, err := s.actionTarget(r)
	switch {
	case err != nil:
		return nil, err
	case s.Pods == nil:
		return nil, noPod("RDEAgent %s has no pod, because this server does not run on Kubernetes; go to the machine where its agent runs", r.resource())
	case agent.Spec.WorkloadContainer == nil:
		return nil, noPod("RDEAgent %s has no pod, because it has no workloadContainer; go to the machine where its agent runs", r.resource())
	case agent.Spec.Suspended:
		return nil, noPod("RDEAgent %s has no pod while spec.suspended is true", r.resource())
	}
	return agent, nil
}

func podError(r *request, agent *crds.RDEAgent, err error) error {
	switch absent := errors.Is(err, kube.ErrNoPod); {
	case absent && agent.Status.Phase == crds.PhaseSleeping:
		return noPod(`RDEAgent %s has no pod while it is asleep; "warren wake" starts a new one`, r.resource())
	case absent:
		return noPod(`RDEAgent %s has no pod at present; "warren describe" says why`, r.resource())
	}
	return kubestore.Translate(err)
}

func (s *Server) restart(r *request) (arm.Response, error) {
	agent, err := s.podTarget(r)
	if err != nil {
		return arm.Response{}, err
	}
	if err := s.mayStart(r, agent); err != nil {
		return arm.Response{}, err
	}
	if _, err := s.builtin.controller.Refresh(r.Context(), agent); err != nil && !errors.Is(err, store.ErrConflict) {
		return arm.Response{}, err
	}
	if err := s.Pods.Restart(r.Context(), agent); err != nil {
		return arm.Response{}, podError(r, agent, err)
	}
	s.audit(r, "RDEAgent restarted", "rdeagent", r.resource())
	return arm.Response{Status: http.StatusNoContent}, nil
}

func (r *request) logOptions() (options corev1.PodLogOptions, err error) {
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
	agent, err := s.podTarget(r)
	if err != nil {
		return arm.Response{}, err
	}
	// The request's time limit holds only until the log is open.
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	lift := context.AfterFunc(r.Context(), cancel)
	log, err := s.Pods.Logs(ctx, agent, options)
	lift()
	if err != nil {
		cancel()
		return arm.Response{}, podError(r, agent, err)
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
