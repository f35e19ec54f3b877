package controlplane

import (
	"github.com/warren-rde/warren/controlplane/apiserver"
	"github.com/warren-rde/warren/controlplane/fleet"
)

func (s *Server) newOverview(l *leader) apiserver.Overview {
	overview := apiserver.Overview{
		Entries: l.view.entries, History: l.newChronicle().history, Installation: l.store.Installation, Settings: s.settings,
	}
	if l.cluster != nil {
		overview.Scopes = l.cluster.operator.Installation.Scopes()
	}
	return overview
}

func (v *view) entries(keep func(fleet.Entry) bool) []fleet.Entry {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.fleet.Entries(keep)
}
