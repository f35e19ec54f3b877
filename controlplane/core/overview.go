package core

// Overview is where the API learns of the installation as a whole.
type Overview struct{}

func (s *Server) overviewRoutes() map[string]methods { return nil }
