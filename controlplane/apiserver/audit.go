package apiserver

import (
	"net/http"
	"strings"
	"time"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/usertoken"
)

// maxAudited is above the length of any resource's path.
const maxAudited = 512

// wrote follows every write to the store.
func (s *Server) wrote(r *request, revision int64, what string, attrs ...any) {
	s.audit(r, what, attrs...)
	s.Settle(r.Context(), revision)
}

func (s *Server) audit(r *request, what string, attrs ...any) {
	s.Audit.Info(what, append(attrs, "by", r.caller.User, "client", clientOf(r.Request))...)
}

// clientOf returns the address that the gateway saw.
func clientOf(r *http.Request) string { return r.Header.Get("X-Forwarded-For") }

// clip makes a copy, so that what is remembered does not keep the whole request alive.
func clip(text string) string { return strings.Clone(text[:min(len(text), maxAudited)]) }

// accessOf lists each service's level of access, and those with whom it is shared.
func (s *Server) accessOf(agent *crds.RDEAgent) map[string][]string {
	access := map[string][]string{}
	for _, service := range s.Overview.Settings.Access.Services(&agent.Spec) {
		access[service.Name] = append([]string{string(service.Access)}, service.SharedWith...)
	}
	return access
}

// A refusal has a path only if it has a user, or strangers could fill the log.
type refusal struct{ user, client, method, path string }

// auditRefusal takes a nil caller for an unknown one, and ignores other failures than of access.
func (s *Server) auditRefusal(r *http.Request, caller *usertoken.Claims, status int) {
	if status != http.StatusUnauthorized && status != http.StatusForbidden {
		return
	}
	event := refusal{client: clientOf(r)}
	if caller != nil {
		event.user, event.method, event.path = caller.User, clip(r.Method), clip(r.URL.Path)
	}
	if s.refusals.First(event, time.Now()) {
		s.Audit.Info("API request refused", "method", clip(r.Method), "path", clip(r.URL.Path), "status", status, "by", event.user, "client", event.client)
	}
}

// auditForwarded covers the resources of every provider.
func (s *Server) auditForwarded(r *http.Request, caller *usertoken.Claims, answer *statusWriter) {
	if r.Method == http.MethodGet || answer.status == http.StatusForbidden {
		s.auditRefusal(r, caller, answer.status)
		return
	}
	s.Audit.Info("resource request", "method", r.Method, "path", clip(r.URL.Path), "dryRun", strings.EqualFold(r.URL.Query().Get("dryRun"), "true"),
		"status", answer.status, "change", answer.Header().Get(api.ChangeHeader), "by", caller.User, "client", clientOf(r))
}

type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
