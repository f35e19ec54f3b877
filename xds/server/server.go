// Package server serves the routing model to gateways and Envoys over ADS.
package server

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
	"github.com/warren-rde/warren/xds"
	"github.com/warren-rde/warren/xds/translate"
)

const (
	// syncTimeout is how long a proxy may take to acknowledge a response. After that it
	// is out of sync, and WaitForAcks no longer waits for it.
	syncTimeout = time.Second
	// envoyAckTimeout is shorter, because an Envoy with many listeners is always slow.
	envoyAckTimeout = 100 * time.Millisecond
)

// A Server serves the routing model over ADS, delta and state-of-the-world.
//
// It replaces go-control-plane's server and caches, which go through a
// client's whole subscription for each change. Here a change only marks its own
// names in each stream, and each stream's goroutine sends what is marked.
type Server struct {
	log     *slog.Logger
	metrics serverMetrics

	// applyMu is locked before mu, and guards the inputs of the resource sets.
	applyMu   sync.Mutex
	site      *routing.Site
	siteKeys  []xds.Key
	workloads map[string]workloadResources

	mu       sync.Mutex
	gateways xds.Set
	// envoys has the resources for each address that a connected Envoy listens on.
	envoys      map[netip.Addr]*envoyResources
	revocations *usertoken.Verifier
	streams     map[*stream]bool
	// updates counts the calls of Apply.
	updates uint64
	// progress is closed, and replaced, whenever a stream makes progress.
	progress chan struct{}
}

// workloadResources lists the resources and TCP ports of one workload.
type workloadResources struct {
	keys  []xds.Key
	ports []uint16
}

// envoyResources is shared by the Envoys that listen on one address.
type envoyResources struct {
	set      xds.Set
	siteKeys []xds.Key
	streams  int
}

// New returns a Server with no resources.
func New(log *slog.Logger, metrics prometheus.Registerer) *Server {
	s := &Server{
		log: log, workloads: map[string]workloadResources{}, gateways: xds.NewSet(), envoys: map[netip.Addr]*envoyResources{},
		revocations: usertoken.NewVerifier(nil), streams: map[*stream]bool{}, progress: make(chan struct{}),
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
	changes, ports := changeSet{}, map[uint16]bool{}
	if update.Site != nil {
		s.site = update.Site
		s.siteKeys = changes.replace(s.siteKeys, translate.Site(update.Site))
	}
	for id, workload := range update.Workloads {
		old := s.workloads[id]
		delete(s.workloads, id)
		if workload != nil {
			s.workloads[id] = workloadResources{changes.add(translate.Workload(workload)), workload.Ports()}
		}
		changes.remove(old.keys)
		for _, port := range slices.Concat(old.ports, s.workloads[id].ports) {
			ports[port] = ports[port] || slices.Contains(s.workloads[id].ports, port)
		}
	}
	for prefix, byHost := range map[string]map[string]*routing.Certificate{
		proxyconfig.HostSecrets: update.Certificates, proxyconfig.ChallengeSecrets: update.Challenges,
	} {
		secrets, gone := translate.Certificates(prefix, byHost)
		changes.add(secrets)
		changes.remove(gone)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.updates++
	changed := map[netip.Addr][]xds.Key{{}: changes.applyTo(s.gateways)}
	for bind, envoy := range s.envoys {
		changed[bind] = envoy.update(bind, update.Site, ports)
	}
	if update.Site != nil {
		s.revocations = usertoken.NewVerifier(update.Site.UserTokens)
	}
	now := trigger{s.updates, time.Now()}
	for st := range s.streams {
		if st.envoy != nil && s.revocations.Revoked(st.envoy) {
			st.end(errRevoked)
		}
		st.mark(changed[st.bind], now)
	}
}

// update applies a site, if it is not nil, and opens or closes ports. It returns the changed keys.
func (envoy *envoyResources) update(bind netip.Addr, site *routing.Site, ports map[uint16]bool) []xds.Key {
	changes := changeSet{}
	if site != nil {
		envoy.siteKeys = changes.replace(envoy.siteKeys, translate.EnvoySite(site, bind))
	}
	for port, open := range ports {
		if open {
			changes.add(translate.EnvoyPort(port, bind))
		} else {
			changes.remove([]xds.Key{translate.TCPListenerKey(port)})
		}
	}
	return changes.applyTo(envoy.set)
}

// addStream registers a stream that has been identified.
func (s *Server) addStream(st *stream) error {
	s.applyMu.Lock()
	defer s.applyMu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	st.resources = s.gateways
	if st.envoy != nil {
		if s.revocations.Revoked(st.envoy) {
			return errRevoked
		}
		envoy := s.envoys[st.bind]
		if envoy == nil {
			envoy = &envoyResources{set: xds.NewSet()}
			ports := map[uint16]bool{}
			for _, w := range s.workloads {
				for _, port := range w.ports {
					ports[port] = true
				}
			}
			envoy.update(st.bind, s.site, ports)
			s.envoys[st.bind] = envoy
		}
		envoy.streams++
		st.resources = envoy.set
	}
	s.streams[st] = true
	return nil
}

func (s *Server) removeStream(st *stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.streams, st)
	if envoy := s.envoys[st.bind]; envoy != nil {
		envoy.streams--
		if envoy.streams == 0 {
			delete(s.envoys, st.bind)
		}
	}
	s.notifyProgress()
}

func (s *Server) notifyProgress() {
	close(s.progress)
	s.progress = make(chan struct{})
}

// WaitForAcks returns when the connected proxies have acknowledged all that was applied
// before the call, or when ctx ends. It does not wait for a proxy that has fallen behind.
func (s *Server) WaitForAcks(ctx context.Context) {
	s.mu.Lock()
	updates := s.updates
	s.mu.Unlock()
	for {
		var wait time.Duration
		s.mu.Lock()
		progress := s.progress
		for st := range s.streams {
			if oldest, unacked := st.oldestUnacked(); unacked && oldest.update <= updates {
				timeout := syncTimeout
				if st.envoy != nil {
					timeout = envoyAckTimeout
				}
				wait = max(wait, timeout-time.Since(oldest.at))
			}
		}
		s.mu.Unlock()
		if wait == 0 {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-progress:
		case <-time.After(wait):
		}
	}
}

// Dump writes what gateways are served as JSON, without its secrets.
func (s *Server) Dump(w io.Writer) error {
	s.mu.Lock()
	snapshot := s.gateways.Clone()
	s.mu.Unlock()
	return snapshot.Dump(w)
}
