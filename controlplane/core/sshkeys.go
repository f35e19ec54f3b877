package core

import "context"

func (s *Server) sshKeyRoutes() map[string]methods { return nil }

// removeSSHKeys takes all of a user's keys from their account and their workspaces.
func (s *Server) removeSSHKeys(context.Context, string) error { return nil }
