package xds

import (
	"context"
	"maps"
	"slices"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// This file has what differs between the two protocols for a Client.

// maxMessage is far above gRPC's default, which a fleet of some thousand
// workloads exceeds in its first response.
const maxMessage = 256 << 20

// received is a response with the version that only the older protocol has.
type received struct {
	response
	version string
}

// A line is a client's stream. It sends from a goroutine of its own: a server may
// read nothing while it sends, and two large messages would then deadlock.
type line struct {
	stream    grpc.ClientStream
	delta     bool
	requests  chan proto.Message
	responses chan received
	failed    chan error
}

func (c *Client) dial(ctx context.Context, conn grpc.ClientConnInterface) (_ *line, err error) {
	l := &line{delta: !c.config.StateOfTheWorld, requests: make(chan proto.Message, 8*len(order)), responses: make(chan received), failed: make(chan error, 1)}
	if ads := discovery.NewAggregatedDiscoveryServiceClient(conn); l.delta {
		l.stream, err = ads.DeltaAggregatedResources(ctx, grpc.MaxCallRecvMsgSize(maxMessage))
	} else {
		l.stream, err = ads.StreamAggregatedResources(ctx, grpc.MaxCallRecvMsgSize(maxMessage))
	}
	return l, err
}

func (l *line) send(ctx context.Context, request proto.Message) {
	select {
	case l.requests <- request:
	case <-ctx.Done():
	}
}

func (l *line) sendAll(ctx context.Context) {
	for {
		select {
		case request := <-l.requests:
			_ = l.stream.SendMsg(request) // Receiving returns the reason for any failure.
		case <-ctx.Done():
			return
		}
	}
}

func (l *line) receiveAll(ctx context.Context) {
	for {
		r, err := l.receive()
		if err != nil {
			l.failed <- err
			return
		}
		select {
		case l.responses <- r:
		case <-ctx.Done():
		}
	}
}

func (l *line) receive() (received, error) {
	if l.delta {
		m := new(discovery.DeltaDiscoveryResponse)
		err := l.stream.RecvMsg(m)
		return received{response: response{m.GetTypeUrl(), m.GetNonce(), m.GetResources(), m.GetRemovedResources()}}, err
	}
	m := new(discovery.DiscoveryResponse)
	err := l.stream.RecvMsg(m)
	r := received{response{typeURL: m.GetTypeUrl(), nonce: m.GetNonce()}, m.GetVersionInfo()}
	for _, packed := range m.GetResources() {
		r.resources = append(r.resources, &discovery.Resource{Resource: packed})
	}
	return r, err
}

// opening returns a stream's first request for a type.
func (c *Client) opening(typeURL string) proto.Message {
	if c.config.StateOfTheWorld {
		// Another server may use the same version for something else.
		c.types[typeURL].version = ""
		return c.request(typeURL, false, nil)
	}
	versions := make(map[string]string, len(c.held[typeURL]))
	for name, r := range c.held[typeURL] {
		versions[name] = r.GetVersion()
	}
	return &discovery.DeltaDiscoveryRequest{
		Node: c.node, TypeUrl: typeURL, ResourceNamesSubscribe: slices.Sorted(maps.Keys(c.types[typeURL].names)), InitialResourceVersions: versions,
	}
}

// request tells the server of a subscription's changes, and may answer its last response.
func (c *Client) request(typeURL string, answers bool, rejection error) proto.Message {
	sub, detail := c.types[typeURL], (*status.Status)(nil)
	if rejection != nil {
		detail = status.New(codes.InvalidArgument, clip(rejection.Error(), 4096))
	}
	changes := sub.changes
	sub.changes = nil
	if c.config.StateOfTheWorld {
		// Every server takes no names at all for a wildcard.
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(sub.names)), func(name string) bool { return name == "*" })
		return &discovery.DiscoveryRequest{Node: c.node, TypeUrl: typeURL, ResourceNames: names, VersionInfo: sub.version, ResponseNonce: sub.nonce, ErrorDetail: detail.Proto()}
	}
	r := &discovery.DeltaDiscoveryRequest{Node: c.node, TypeUrl: typeURL, ErrorDetail: detail.Proto()}
	if answers {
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
