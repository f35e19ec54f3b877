package controlplane

import "github.com/warren-rde/warren/controlplane/core"

func (s *Server) newOverview(*leader) core.Overview { return core.Overview{} }
