package client

import (
	"context"
	"maps"
	"slices"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/warren-rde/warren/xds"
)

// maxMessageSize is far above gRPC's default, which a fleet of some thousand
// workloads exceeds in its first response.
const maxMessageSize = 256 << 20

// An adsStream is one ADS stream in either protocol. It sends from its own goroutine, because a
// server may read nothing while it sends, and two large messages would then deadlock.
type adsStream struct {
	stream    grpc.ClientStream
	delta     bool
	requests  chan proto.Message
	responses chan *discovery.DeltaDiscoveryResponse
	failed    chan error
}

func (c *Client) dial(ctx context.Context, conn grpc.ClientConnInterface) (_ *adsStream, err error) {
	s := &adsStream{
		delta: !c.config.StateOfTheWorld, requests: make(chan proto.Message, 8*len(xds.Types)),
		responses: make(chan *discovery.DeltaDiscoveryResponse), failed: make(chan error, 1),
	}
	ads := discovery.NewAggregatedDiscoveryServiceClient(conn)
	if s.delta {
		s.stream, err = ads.DeltaAggregatedResources(ctx, grpc.MaxCallRecvMsgSize(maxMessageSize))
	} else {
		s.stream, err = ads.StreamAggregatedResources(ctx, grpc.MaxCallRecvMsgSize(maxMessageSize))
	}
	return s, err
}

func (s *adsStream) send(ctx context.Context, request proto.Message) {
	select {
	case s.requests <- request:
	case <-ctx.Done():
	}
}

func (s *adsStream) sendAll(ctx context.Context) {
	for {
		select {
		case request := <-s.requests:
			_ = s.stream.SendMsg(request) // Receiving returns the reason for any failure.
		case <-ctx.Done():
			return
		}
	}
}

func (s *adsStream) receiveAll(ctx context.Context) {
	for {
		r, err := s.receive()
		if err != nil {
			s.failed <- err
			return
		}
		select {
		case s.responses <- r:
		case <-ctx.Done():
		}
	}
}

// receive returns a response of either protocol as a delta response. Only a state-of-the-world
// response has a SystemVersionInfo: a delta server's value is meant only for debugging.
func (s *adsStream) receive() (*discovery.DeltaDiscoveryResponse, error) {
	if s.delta {
		r := new(discovery.DeltaDiscoveryResponse)
		err := s.stream.RecvMsg(r)
		r.SystemVersionInfo = ""
		return r, err
	}
	m := new(discovery.DiscoveryResponse)
	err := s.stream.RecvMsg(m)
	r := &discovery.DeltaDiscoveryResponse{TypeUrl: m.GetTypeUrl(), Nonce: m.GetNonce(), SystemVersionInfo: m.GetVersionInfo()}
	for _, packed := range m.GetResources() {
		r.Resources = append(r.Resources, &discovery.Resource{Resource: packed})
	}
	return r, err
}

// initialRequest returns a stream's first request for a type.
func (c *Client) initialRequest(typeURL string) proto.Message {
	if c.config.StateOfTheWorld {
		// Another server may use the same version for something else.
		c.types[typeURL].version = ""
		return c.request(typeURL, false, nil)
	}
	versions := make(map[string]string, len(c.resources[typeURL]))
	for name, r := range c.resources[typeURL] {
		versions[name] = r.GetVersion()
	}
	return &discovery.DeltaDiscoveryRequest{
		Node: c.node, TypeUrl: typeURL, ResourceNamesSubscribe: slices.Sorted(maps.Keys(c.types[typeURL].names)), InitialResourceVersions: versions,
	}
}

// request returns a request with a subscription's changes. With ack, it also acknowledges or
// rejects the last response.
func (c *Client) request(typeURL string, ack bool, rejection error) proto.Message {
	sub, detail := c.types[typeURL], (*status.Status)(nil)
	if rejection != nil {
		detail = status.New(codes.InvalidArgument, xds.Truncate(rejection.Error(), 4096))
	}
	changes := sub.changes
	sub.changes = nil
	if c.config.StateOfTheWorld {
		// An empty list is the only wildcard that every server understands.
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(sub.names)), func(name string) bool { return name == "*" })
		return &discovery.DiscoveryRequest{Node: c.node, TypeUrl: typeURL, ResourceNames: names, VersionInfo: sub.version, ResponseNonce: sub.nonce, ErrorDetail: detail.Proto()}
	}
	r := &discovery.DeltaDiscoveryRequest{Node: c.node, TypeUrl: typeURL, ErrorDetail: detail.Proto()}
	if ack {
		r.ResponseNonce = sub.nonce
	}
	for name, wanted := range changes {
		if wanted {
			r.ResourceNamesSubscribe = append(r.ResourceNamesSubscribe, name)
		} else {
			r.ResourceNamesUnsubscribe = append(r.ResourceNamesUnsubscribe, name)
		}
	}
	return r
}
