package controlplane

import (
	"github.com/warren-rde/warren/controlplane/core"
	"github.com/warren-rde/warren/controlplane/internal/fleet"
)

func (s *Server) newOverview(l *leader) core.Overview {
	return core.Overview{Entries: l.view.entries, Settings: s.settings}
}

func (v *view) entries(keep func(fleet.Entry) bool) []fleet.Entry {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.fleet.Entries(keep)
}
