// Package auditlog records who changed what through the API, and who was refused.
package auditlog

import (
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/internal/audit"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/usertoken"
)

// maxText is above the length of any resource's path.
const maxText = 512

// A Log writes to a logger.
type Log struct {
	logger   *slog.Logger
	refusals audit.Repeats[refusal]
}

// A refusal has a path only if it has a user, or strangers could fill the log.
type refusal struct{ user, client, method, path string }

// New returns a Log.
func New(logger *slog.Logger) *Log { return &Log{logger: logger} }

// Write records what a request did.
func (l *Log) Write(r *provider.Request, what string, attrs ...any) {
	l.logger.Info(what, append(attrs, "by", r.User, "client", clientOf(r.Request))...)
}

// Refusal records an answer with the status 401 or 403, and ignores any other. The caller is nil if it is unknown.
func (l *Log) Refusal(r *http.Request, caller *usertoken.Claims, status int) {
	if status != http.StatusUnauthorized && status != http.StatusForbidden {
		return
	}
	event := refusal{client: clientOf(r)}
	if caller != nil {
		event.user, event.method, event.path = caller.User, clip(r.Method), clip(r.URL.Path)
	}
	if l.refusals.First(event, time.Now()) {
		l.logger.Info("API request refused", "method", clip(r.Method), "path", clip(r.URL.Path), "status", status, "by", event.user, "client", event.client)
	}
}

// ResourceWrite records a request to change a resource of any controller's types, with its answer.
func (l *Log) ResourceWrite(r *http.Request, caller *usertoken.Claims, status int, header http.Header) {
	l.logger.Info("resource request", "method", r.Method, "path", clip(r.URL.Path), "dryRun", isDryRun(r),
		"status", status, "change", header.Get(restapi.ChangeHeader), "by", caller.User, "client", clientOf(r))
}

// isDryRun ignores the case of the parameter's name, as the providers do.
func isDryRun(r *http.Request) bool {
	for name, values := range r.URL.Query() {
		if strings.EqualFold(name, "dryRun") {
			return strings.EqualFold(values[0], "true")
		}
	}
	return false
}

// clientOf returns the address that the gateway saw.
func clientOf(r *http.Request) string { return r.Header.Get("X-Forwarded-For") }

// clip makes a copy, so that what is remembered does not keep the whole request alive.
func clip(text string) string { return strings.Clone(text[:min(len(text), maxText)]) }
