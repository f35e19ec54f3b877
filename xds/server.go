package xds

import (
	"context"
	"io"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/routing"
	"github.com/warren-rde/warren/internal/usertoken"
)

// lagLimit is how long a proxy may take to answer before it counts as behind, and
// nobody waits for it.
const lagLimit = time.Second

// envoyPatience is shorter, because an Envoy with many listeners is always slow.
const envoyPatience = 100 * time.Millisecond

// A Server serves the routing model over ADS, delta and state-of-the-world.
//
// It stands in for go-control-plane's server and caches, which go through a
// client's whole subscription for each change. Here a change only marks its own
// names in each stream, and each stream's goroutine sends what is marked.
type Server struct {
	log     *slog.Logger
	metrics serverMetrics

	// applyMu comes before mu, and guards what the catalogs were made from.
	applyMu   sync.Mutex
	site      *routing.Site
	siteKeys  []key
	workloads map[string]published

	mu       sync.Mutex
	gateways catalog
	// envoys has a catalog for each address that some Envoy's listeners are on.
	envoys      map[netip.Addr]*envoyCatalog
	revocations *usertoken.Verifier
	streams     map[*stream]bool
	// updates counts the calls of Apply.
	updates uint64
	// answered is closed, and replaced, when a stream has got further.
	answered chan struct{}
}

// published is what one workload has put in the catalogs.
type published struct {
	keys  []key
	ports []uint16
}

type envoyCatalog struct {
	catalog
	siteKeys []key
	streams  int
}

// NewServer returns a Server with no resources.
func NewServer(log *slog.Logger, metrics prometheus.Registerer) *Server {
	s := &Server{
		log: log, workloads: map[string]published{}, gateways: catalog{}, envoys: map[netip.Addr]*envoyCatalog{},
		revocations: usertoken.NewVerifier(nil), streams: map[*stream]bool{}, answered: make(chan struct{}),
	}
	s.metrics = newServerMetrics(metrics, s.Proxies)
	return s
}

// Register adds the discovery service to a gRPC server. A stream is a gateway's
// unless its context is from AsEnvoy.
func (s *Server) Register(to grpc.ServiceRegistrar) {
	discovery.RegisterAggregatedDiscoveryServiceServer(to, service{server: s})
}

// Apply publishes what an update changes. The caller must not change the update
// afterwards.
func (s *Server) Apply(update routing.Update) {
	s.applyMu.Lock()
	defer s.applyMu.Unlock()
	changes, ports := edit{}, map[uint16]bool{}
	if update.Site != nil {
		old := s.siteKeys
		s.site, s.siteKeys = update.Site, changes.seal(translateSite(update.Site))
		changes.remove(old)
	}
	for id, workload := range update.Workloads {
		old := s.workloads[id]
		if delete(s.workloads, id); workload != nil {
			s.workloads[id] = published{changes.seal(translateWorkload(workload)), workload.Ports()}
		}
		changes.remove(old.keys)
		for _, port := range slices.Concat(old.ports, s.workloads[id].ports) {
			ports[port] = ports[port] || slices.Contains(s.workloads[id].ports, port)
		}
	}
	for folder, byHost := range map[string]map[string]*routing.Certificate{
		proxyconfig.HostSecrets: update.Certificates, proxyconfig.ChallengeSecrets: update.Challenges,
	} {
		secrets, gone := translateCertificates(folder, byHost)
		changes.seal(secrets)
		changes.remove(gone)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.updates++
	changed := map[netip.Addr][]key{{}: s.gateways.apply(changes)}
	for bind, c := range s.envoys {
		changed[bind] = c.update(bind, update.Site, ports)
	}
	if update.Site != nil {
		s.revocations = usertoken.NewVerifier(update.Site.UserTokens)
	}
	now := cause{s.updates, time.Now()}
	for st := range s.streams {
		if st.envoy != nil && s.revocations.Revoked(st.envoy) {
			st.end(errRevoked)
		}
		st.mark(changed[st.bind], now)
	}
}

// update takes a site unless that is nil, and ports that are now open or closed.
func (c *envoyCatalog) update(bind netip.Addr, site *routing.Site, ports map[uint16]bool) []key {
	changes := edit{}
	if site != nil {
		old := c.siteKeys
		c.siteKeys = changes.seal(translateEnvoySite(site, bind))
		changes.remove(old)
	}
	for port, open := range ports {
		if open {
			changes.seal(translateEnvoyPort(port, bind))
		} else {
			changes.remove([]key{tcpListenerKey(port)})
		}
	}
	return c.apply(changes)
}

// join adds a stream, whose first request has said who it is.
func (s *Server) join(st *stream) error {
	s.applyMu.Lock()
	defer s.applyMu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	st.catalog = s.gateways
	if st.envoy != nil {
		if s.revocations.Revoked(st.envoy) {
			return errRevoked
		}
		c := s.envoys[st.bind]
		if c == nil {
			c = &envoyCatalog{catalog: catalog{}}
			ports := map[uint16]bool{}
			for _, w := range s.workloads {
				for _, port := range w.ports {
					ports[port] = true
				}
			}
			c.update(st.bind, s.site, ports)
			s.envoys[st.bind] = c
		}
		c.streams++
		st.catalog = c.catalog
	}
	s.streams[st] = true
	return nil
}

func (s *Server) leave(st *stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.streams, st)
	if c := s.envoys[st.bind]; c != nil {
		if c.streams--; c.streams == 0 {
			delete(s.envoys, st.bind)
		}
	}
	s.advance()
}

func (s *Server) advance() {
	close(s.answered)
	s.answered = make(chan struct{})
}

// Settle returns when the connected proxies have answered all that was applied
// before the call, or when ctx ends. It waits for none that has fallen behind.
func (s *Server) Settle(ctx context.Context) {
	s.mu.Lock()
	updates := s.updates
	s.mu.Unlock()
	for {
		var wait time.Duration
		s.mu.Lock()
		answered := s.answered
		for st := range s.streams {
			if oldest, owes := st.oldest(); owes && oldest.update <= updates {
				patience := lagLimit
				if st.envoy != nil {
					patience = envoyPatience
				}
				wait = max(wait, patience-time.Since(oldest.at))
			}
		}
		s.mu.Unlock()
		if wait == 0 {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-answered:
		case <-time.After(wait):
		}
	}
}

// Dump writes what gateways are served as JSON, without its secrets.
func (s *Server) Dump(w io.Writer) error {
	s.mu.Lock()
	snapshot := s.gateways.clone()
	s.mu.Unlock()
	return dump(w, snapshot)
}
