package apiserver

import (
	"context"
	"net/http"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/apiserver/arm"
	"github.com/warren-rde/warren/controlplane/fleet"
	"github.com/warren-rde/warren/internal/api"
)

// Overview is where the API learns of the installation as a whole.
type Overview struct {
	// Entries is fleet.Fleet's. Changes wait while it calls keep.
	Entries      func(keep func(fleet.Entry) bool) []fleet.Entry
	History      func(context.Context, types.UID) (api.History, error)
	Installation func(context.Context) (api.Installation, error)
	Settings     fleet.Settings
	// Scopes are the namespaces of Kubernetes that are watched, where "" is all.
	Scopes []string
}

func (s *Server) overviewRoutes() map[string]methods {
	return map[string]methods{
		api.WorkloadsPath:    {http.MethodGet: {handle: s.listWorkloads, query: append([]string{"all", "name", "search"}, arm.Paging...)}},
		api.InstallationPath: {http.MethodGet: {handle: s.getInstallation, forAdmins: true}},

		api.ResourcePath("{team}", "", api.Provider+"/services", ""): {http.MethodGet: {handle: s.listServices, query: arm.Paging, forAdmins: true}},

		api.ResourcePath("{team}", "{namespace}", api.Provider+"/rdeAgents", "{name}/history"): {http.MethodGet: {handle: s.getHistory}},
	}
}

func (s *Server) getInstallation(r *request) (arm.Response, error) {
	installation, err := s.Overview.Installation(r.Context())
	installation.ScalesServices = s.Services != nil
	return arm.Response{Status: http.StatusOK, Body: installation}, err
}

func (s *Server) getHistory(r *request) (arm.Response, error) {
	agent, err := s.visible(r)
	if err != nil {
		return arm.Response{}, err
	}
	history, err := s.Overview.History(r.Context(), agent.UID)
	return arm.Response{Status: http.StatusOK, Body: history}, err
}
