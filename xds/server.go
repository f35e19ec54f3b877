package xds

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/types"
	"github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"github.com/envoyproxy/go-control-plane/pkg/server/v3"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/routing"
)

// order lists the types so that what is referred to comes first.
var order = []string{
	resource.SecretType, resource.ClusterType, resource.EndpointType,
	resource.ListenerType, resource.RouteType, resource.VirtualHostType,
}

// followedByAll names a resource of each type. Listeners are followed by wildcard.
var followedByAll = map[string]string{
	resource.SecretType:      proxyconfig.UserTokensSecret,
	resource.ClusterType:     proxyconfig.GatewaysCluster,
	resource.EndpointType:    proxyconfig.GatewaysCluster,
	resource.RouteType:       routesName,
	resource.VirtualHostType: routesName + "/warren",
}

// A Server serves the routing model over ADS.
type Server struct {
	log        *slog.Logger
	caches     map[string]*cache.LinearCache // by type
	rejections prometheus.Counter

	applyMu   sync.Mutex
	site      resources
	workloads map[string]resources

	mu      sync.Mutex
	streams map[int64]*subscriber
}

// A subscriber is an open stream.
type subscriber struct {
	node  string
	types map[string]bool
}

// NewServer returns a Server with no resources.
func NewServer(log *slog.Logger, metrics prometheus.Registerer) *Server {
	s := &Server{
		log:       log,
		caches:    map[string]*cache.LinearCache{},
		workloads: map[string]resources{},
		streams:   map[int64]*subscriber{},
	}
	for _, typeURL := range order {
		s.caches[typeURL] = cache.NewLinearCache(typeURL)
	}
	s.rejections = promauto.With(metrics).NewCounter(prometheus.CounterOpts{
		Name: "warren_xds_rejections_total", Help: "Responses that a gateway refused to apply.",
	})
	promauto.With(metrics).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "warren_xds_streams", Help: "Gateways that get their configuration from this replica.",
	}, func() float64 {
		s.mu.Lock()
		defer s.mu.Unlock()
		return float64(len(s.streams))
	})
	return s
}

// Register adds the discovery service to a gRPC server.
func (s *Server) Register(to grpc.ServiceRegistrar) {
	mux := &cache.MuxCache{
		Classify:      (*cache.Request).GetTypeUrl,
		ClassifyDelta: (*cache.DeltaRequest).GetTypeUrl,
		Caches:        map[string]cache.Cache{},
	}
	for typeURL, c := range s.caches {
		mux.Caches[typeURL] = c
	}
	callbacks := server.CallbackFuncs{StreamDeltaRequestFunc: s.onRequest, DeltaStreamClosedFunc: s.onClose}
	discovery.RegisterAggregatedDiscoveryServiceServer(to, server.NewServer(context.Background(), mux, callbacks))
}

// Apply publishes what an update changes. The caller must not change the update
// afterwards.
func (s *Server) Apply(update routing.Update) error {
	s.applyMu.Lock()
	defer s.applyMu.Unlock()
	before, after := resources{}, resources{}
	if update.Site != nil {
		maps.Copy(before, s.site)
		s.site = translateSite(update.Site)
		maps.Copy(after, s.site)
	}
	for id, workload := range update.Workloads {
		maps.Copy(before, s.workloads[id])
		delete(s.workloads, id)
		if workload != nil {
			s.workloads[id] = translateWorkload(workload)
			maps.Copy(after, s.workloads[id])
		}
	}

	var errs []error
	for _, typeURL := range order {
		changed, removed := diff(typeURL, before, after)
		if len(changed)+len(removed) > 0 {
			errs = append(errs, s.caches[typeURL].UpdateResources(changed, removed))
		}
	}
	return errors.Join(errs...)
}

func diff(typeURL string, before, after resources) (changed map[string]types.Resource, removed []string) {
	changed = map[string]types.Resource{}
	for k, r := range after {
		if k.typeURL == typeURL && !proto.Equal(r, before[k]) {
			changed[k.name] = r
		}
	}
	for k := range before {
		if k.typeURL == typeURL && after[k] == nil {
			removed = append(removed, k.name)
		}
	}
	return changed, removed
}

// Settle returns when the connected gateways have answered all that was applied
// before the call, or when ctx ends.
func (s *Server) Settle(ctx context.Context) {
	// A stream's watch is used up by a change, and opens again with its answer.
	// The cache's own total miscounts, so count those on a resource that every
	// gateway follows.
	pause := backoff.Backoff{Min: 200 * time.Microsecond, Max: 10 * time.Millisecond}
	for _, typeURL := range order {
		for s.caches[typeURL].NumWatches(followedByAll[typeURL]) < s.subscribers(typeURL) {
			if !pause.Wait(ctx) {
				return
			}
		}
	}
}

func (s *Server) subscribers(typeURL string) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, stream := range s.streams {
		if stream.types[typeURL] {
			n++
		}
	}
	return n
}

func (s *Server) onRequest(_ context.Context, id int64, req *discovery.DeltaDiscoveryRequest) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	stream := s.streams[id]
	if stream == nil {
		stream = &subscriber{node: req.GetNode().GetId(), types: map[string]bool{}}
		s.streams[id] = stream
	}
	if slices.Contains(order, req.GetTypeUrl()) {
		stream.types[req.GetTypeUrl()] = true
	}
	if nack := req.GetErrorDetail(); nack != nil {
		s.rejections.Inc()
		s.log.Error("a gateway rejected its configuration", "gateway", stream.node, "type", req.GetTypeUrl(), "reason", nack.GetMessage())
	}
	return nil
}

func (s *Server) onClose(_ context.Context, id int64, _ *core.Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.streams, id)
}
