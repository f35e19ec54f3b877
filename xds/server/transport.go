package server

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
)

// service implements both protocols of ADS for a Server. The Server works with delta messages,
// and this file converts state-of-the-world messages to and from them.
type service struct {
	discovery.UnimplementedAggregatedDiscoveryServiceServer
	server *Server
}

func (s service) DeltaAggregatedResources(stream discovery.AggregatedDiscoveryService_DeltaAggregatedResourcesServer) error {
	return s.server.serve(stream, true)
}

func (s service) StreamAggregatedResources(stream discovery.AggregatedDiscoveryService_StreamAggregatedResourcesServer) error {
	return s.server.serve(stream, false)
}

// receive reads the next request. For a state-of-the-world request, ResourceNamesSubscribe holds
// the whole subscription.
func receive(rpc grpc.ServerStream, delta bool) (*discovery.DeltaDiscoveryRequest, error) {
	if delta {
		r := new(discovery.DeltaDiscoveryRequest)
		return r, rpc.RecvMsg(r)
	}
	r := new(discovery.DiscoveryRequest)
	err := rpc.RecvMsg(r)
	return &discovery.DeltaDiscoveryRequest{
		Node: r.GetNode(), TypeUrl: r.GetTypeUrl(), ResponseNonce: r.GetResponseNonce(), ErrorDetail: r.GetErrorDetail(),
		ResourceNamesSubscribe: r.GetResourceNames(),
	}, err
}

// toStateOfTheWorld converts a response that has all resources of its type.
func toStateOfTheWorld(r *discovery.DeltaDiscoveryResponse) *discovery.DiscoveryResponse {
	slices.SortFunc(r.Resources, func(a, b *discovery.Resource) int { return strings.Compare(a.GetName(), b.GetName()) })
	message, version := &discovery.DiscoveryResponse{TypeUrl: r.TypeUrl, Nonce: r.Nonce}, sha256.New()
	for _, resource := range r.Resources {
		message.Resources = append(message.Resources, resource.GetResource())
		version.Write([]byte(resource.GetVersion()))
	}
	message.VersionInfo = hex.EncodeToString(version.Sum(nil)[:10])
	return message
}
