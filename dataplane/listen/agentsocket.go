package listen

import (
	"net"
	"net/http"
	"path"
	"strings"

	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/socket"
)

// serveAgentSocket serves the agents in this machine's containers. They have no address, and must
// not pass for clients on loopback, so they count as 0.0.0.0.
func (s *Server) serveAgentSocket() *httpServer {
	h := s.startHTTPServer(&proxyconfig.Listener{Routes: proxyconfig.WarrenRoutes}, s.AgentListener.Addr(), false)
	all := h.server.Handler
	h.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isForAgents(r) {
			http.Error(w, "this socket serves only agents", http.StatusNotFound)
			return
		}
		all.ServeHTTP(w, r)
	})
	s.Workers.Go(func() {
		select {
		case <-s.configured: // Until then, every agent would be refused.
		case <-s.Context.Done():
			return
		}
		s.accept(s.AgentListener, func(conn *socket.Conn) {
			conn.SetRemoteAddr(&net.TCPAddr{IP: net.IPv4zero})
			h.serve(conn)
		})
	})
	return h
}

// isForAgents also checks the host, because a workload's host name would lead to that workload.
func isForAgents(r *http.Request) bool {
	return r.Host == "localhost" && (r.URL.Path == "/ws" || strings.HasPrefix(path.Clean(r.URL.Path), "/agent/"))
}
