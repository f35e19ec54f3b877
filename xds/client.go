package xds

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/version"
)

// maxMessage is far above gRPC's default, which a fleet of some thousand
// workloads exceeds in its first response.
const maxMessage = 256 << 20

// A Client follows a gateway's configuration by delta ADS. It remembers what it
// has, so a new stream, to any replica, brings only the differences.
type Client struct {
	log   *slog.Logger
	node  *core.Node
	apply func(proxyconfig.Change)

	types   map[string]*subscription
	pending proxyconfig.Change
	warm    bool
}

// A subscription is the state of one resource type.
type subscription struct {
	names    map[string]bool
	versions map[string]string
	answered bool
}

// NewClient returns a Client that hands changes to apply. The first call comes
// only when there is a whole configuration.
func NewClient(log *slog.Logger, node string, apply func(proxyconfig.Change)) *Client {
	c := &Client{
		log:   log,
		apply: apply,
		node: &core.Node{
			Id:                   node,
			UserAgentName:        "warren",
			UserAgentVersionType: &core.Node_UserAgentVersion{UserAgentVersion: version.String()},
		},
		types: map[string]*subscription{},
	}
	for _, typeURL := range order {
		c.types[typeURL] = &subscription{names: map[string]bool{}, versions: map[string]string{}}
	}
	c.types[resource.ClusterType].names["*"] = true
	c.types[resource.ListenerType].names["*"] = true
	return c
}

// Follow runs one stream until it fails or ctx ends. Calls must not overlap.
func (c *Client) Follow(ctx context.Context, conn grpc.ClientConnInterface) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := discovery.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(ctx, grpc.MaxCallRecvMsgSize(maxMessage))
	if err != nil {
		return err
	}
	// Requests leave from a goroutine of their own. The server reads none while
	// it is sending, so two large messages in opposite directions would deadlock.
	outgoing := make(chan *discovery.DeltaDiscoveryRequest, 8*len(order))
	sent := make(chan struct{})
	defer func() { close(outgoing); cancel(); <-sent }()
	go func() {
		defer close(sent)
		for req := range outgoing {
			_ = stream.Send(req) // Recv returns the reason for any failure.
		}
	}()

	for requests := c.resume(); ; {
		for _, req := range requests {
			req.Node = c.node
			outgoing <- req
		}
		resp, err := stream.Recv()
		if err != nil {
			return err
		}
		requests = c.handle(resp)
	}
}

// resume returns the requests that open a stream.
func (c *Client) resume() (requests []*discovery.DeltaDiscoveryRequest) {
	for _, typeURL := range order {
		if sub := c.types[typeURL]; len(sub.names) > 0 {
			requests = append(requests, &discovery.DeltaDiscoveryRequest{
				TypeUrl:                 typeURL,
				ResourceNamesSubscribe:  slices.Sorted(maps.Keys(sub.names)),
				InitialResourceVersions: maps.Clone(sub.versions),
			})
		}
	}
	return requests
}

// handle takes a response whole or not at all. It returns the subscriptions
// that follow from it, and last the answer to it.
func (c *Client) handle(resp *discovery.DeltaDiscoveryResponse) []*discovery.DeltaDiscoveryRequest {
	answer := &discovery.DeltaDiscoveryRequest{TypeUrl: resp.GetTypeUrl(), ResponseNonce: resp.GetNonce()}
	requests, err := c.take(resp)
	if err != nil {
		c.log.Error("rejected a configuration and kept the last good one", "type", resp.GetTypeUrl(), "reason", err)
		answer.ErrorDetail = status.New(codes.InvalidArgument, err.Error()).Proto()
		return []*discovery.DeltaDiscoveryRequest{answer}
	}

	sub := c.types[resp.GetTypeUrl()]
	sub.answered = true
	for _, r := range resp.GetResources() {
		sub.versions[r.GetName()] = r.GetVersion()
	}
	for _, name := range resp.GetRemovedResources() {
		delete(sub.versions, name)
	}
	if c.warm = c.warm || c.allAnswered(); c.warm {
		c.apply(c.pending)
		c.pending = proxyconfig.Change{}
	}
	return append(requests, answer)
}

func (c *Client) allAnswered() bool {
	for _, sub := range c.types {
		if len(sub.names) > 0 && !sub.answered {
			return false
		}
	}
	return true
}

// take adds a response to the pending change, and subscribes to what it names.
func (c *Client) take(resp *discovery.DeltaDiscoveryResponse) (requests []*discovery.DeltaDiscoveryRequest, err error) {
	switch resp.GetTypeUrl() {
	case resource.ClusterType:
		got, err := decodeAll(resp, decodeCluster, &c.pending.Clusters)
		return c.subscribe(resource.EndpointType, present(got, "")), err
	case resource.RouteType:
		got, err := decodeAll(resp, decodeRoutes, new(map[string]*routes))
		return c.subscribe(resource.VirtualHostType, present(got, "/*")), err
	case resource.ListenerType:
		got, err := decodeAll(resp, decodeListener, &c.pending.Listeners)
		return c.followListeners(got), err
	case resource.EndpointType:
		_, err = decodeAll(resp, decodeEndpoints, &c.pending.Endpoints)
	case resource.VirtualHostType:
		_, err = decodeAll(resp, decodeVirtualHost, &c.pending.VirtualHosts)
	case resource.SecretType:
		_, err = decodeAll(resp, decodeSecret, &c.pending.Secrets)
	default:
		err = fmt.Errorf("%s was not asked for", resp.GetTypeUrl())
	}
	return nil, err
}

// followListeners subscribes to the routes and secrets that listeners name.
// There are only ever a few, so none is given up again.
func (c *Client) followListeners(listeners map[string]*proxyconfig.Listener) []*discovery.DeltaDiscoveryRequest {
	routes, secrets := map[string]bool{}, map[string]bool{}
	for _, l := range listeners {
		if l != nil && l.Routes != "" {
			routes[l.Routes], secrets[proxyconfig.UserTokensSecret] = true, true
		}
		if l != nil && l.Certificate != "" {
			secrets[l.Certificate] = true
		}
		if l != nil && l.ExtraCertificate != "" {
			secrets[l.ExtraCertificate] = true
		}
		if l != nil && l.QUIC {
			secrets[proxyconfig.QUICResetSecret] = true
		}
	}
	return append(c.subscribe(resource.SecretType, secrets), c.subscribe(resource.RouteType, routes)...)
}

// subscribe starts or ends subscriptions by name, and returns the request that
// says so unless nothing changes.
func (c *Client) subscribe(typeURL string, wanted map[string]bool) []*discovery.DeltaDiscoveryRequest {
	sub, req := c.types[typeURL], &discovery.DeltaDiscoveryRequest{TypeUrl: typeURL}
	for name, want := range wanted {
		if want && !sub.names[name] {
			sub.names[name] = true
			req.ResourceNamesSubscribe = append(req.ResourceNamesSubscribe, name)
		} else if !want && sub.names[name] {
			delete(sub.names, name)
			delete(sub.versions, name)
			req.ResourceNamesUnsubscribe = append(req.ResourceNamesUnsubscribe, name)
		}
	}
	if len(req.ResourceNamesSubscribe)+len(req.ResourceNamesUnsubscribe) == 0 {
		return nil
	}
	return []*discovery.DeltaDiscoveryRequest{req}
}

// present says, by name and suffix, which of the changed resources exist.
func present[T any](changed map[string]*T, suffix string) map[string]bool {
	names := make(map[string]bool, len(changed))
	for name, r := range changed {
		names[name+suffix] = r != nil
	}
	return names
}

// decodeAll returns a response's changes and adds them to pending, unless one of
// them is bad.
func decodeAll[M, T any, P message[M]](resp *discovery.DeltaDiscoveryResponse, decode func(P) (*T, error), pending *map[string]*T) (map[string]*T, error) {
	changed := make(map[string]*T, len(resp.GetResources()))
	for _, name := range resp.GetRemovedResources() {
		changed[name] = nil
	}
	for _, r := range resp.GetResources() {
		m := P(new(M))
		err := r.GetResource().UnmarshalTo(m)
		if err == nil {
			changed[r.GetName()], err = decode(m)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.GetName(), err)
		}
	}
	if *pending == nil {
		*pending = map[string]*T{}
	}
	maps.Copy(*pending, changed)
	return changed, nil
}
