package core

import (
	"net/http"
	"strings"
	"time"

	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/usertoken"
)

// maxAuditedPath is above that of any resource.
const maxAuditedPath = 512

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

func pathOf(r *http.Request) string { return r.URL.Path[:min(len(r.URL.Path), maxAuditedPath)] }

// A refusal has a path only if it has a user, or strangers could fill the log.
type refusal struct{ user, client, method, path string }

// auditRefusal takes a nil caller for an unknown one, and ignores other failures than of access.
func (s *Server) auditRefusal(r *http.Request, caller *usertoken.Claims, status int) {
	if status != http.StatusUnauthorized && status != http.StatusForbidden {
		return
	}
	event := refusal{client: clientOf(r)}
	if caller != nil {
		event.user, event.method, event.path = caller.User, r.Method, pathOf(r)
	}
	if s.refusals.First(event, time.Now()) {
		s.Audit.Info("API request refused", "method", r.Method, "path", pathOf(r), "status", status, "by", event.user, "client", event.client)
	}
}

// auditForwarded covers the resources of every provider.
func (s *Server) auditForwarded(r *http.Request, caller *usertoken.Claims, answer *statusWriter) {
	if r.Method == http.MethodGet || answer.status == http.StatusForbidden {
		s.auditRefusal(r, caller, answer.status)
		return
	}
	s.Audit.Info("resource request", "method", r.Method, "path", pathOf(r), "dryRun", strings.EqualFold(r.URL.Query().Get("dryRun"), "true"),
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
