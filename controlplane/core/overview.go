package core

import (
	"net/http"

	"github.com/warren-rde/warren/controlplane/core/internal/arm"
	"github.com/warren-rde/warren/controlplane/internal/fleet"
	"github.com/warren-rde/warren/internal/api"
)

// Overview is where the API learns of the installation as a whole.
type Overview struct {
	// Entries is fleet.Fleet's. Changes wait while it calls keep.
	Entries  func(keep func(fleet.Entry) bool) []fleet.Entry
	Settings fleet.Settings
}

func (s *Server) overviewRoutes() map[string]methods {
	return map[string]methods{
		api.WorkloadsPath: {http.MethodGet: {handle: s.listWorkloads, query: append([]string{"all", "name", "search"}, arm.Paging...)}},
	}
}
