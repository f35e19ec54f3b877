package xds

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/protobuf/proto"
)

// service puts the two protocols of ADS in a Server's terms.
type service struct {
	discovery.UnimplementedAggregatedDiscoveryServiceServer
	server *Server
}

func (s service) DeltaAggregatedResources(stream discovery.AggregatedDiscoveryService_DeltaAggregatedResourcesServer) error {
	return s.server.serve(stream.Context(), deltaWire{stream}, true)
}

func (s service) StreamAggregatedResources(stream discovery.AggregatedDiscoveryService_StreamAggregatedResourcesServer) error {
	return s.server.serve(stream.Context(), worldWire{stream}, false)
}

type deltaWire struct {
	discovery.AggregatedDiscoveryService_DeltaAggregatedResourcesServer
}

func (w deltaWire) receive() (request, error) {
	r, err := w.Recv()
	return request{
		node: r.GetNode(), typeURL: r.GetTypeUrl(), nonce: r.GetResponseNonce(), rejection: r.GetErrorDetail(),
		names: r.GetResourceNamesSubscribe(), unsubscribe: r.GetResourceNamesUnsubscribe(), versions: r.GetInitialResourceVersions(),
	}, err
}

func (deltaWire) encode(r response) proto.Message {
	return &discovery.DeltaDiscoveryResponse{TypeUrl: r.typeURL, Nonce: r.nonce, Resources: r.resources, RemovedResources: r.removed}
}

type worldWire struct {
	discovery.AggregatedDiscoveryService_StreamAggregatedResourcesServer
}

func (w worldWire) receive() (request, error) {
	r, err := w.Recv()
	return request{node: r.GetNode(), typeURL: r.GetTypeUrl(), nonce: r.GetResponseNonce(), rejection: r.GetErrorDetail(), names: r.GetResourceNames()}, err
}

func (worldWire) encode(r response) proto.Message {
	slices.SortFunc(r.resources, func(a, b *discovery.Resource) int { return strings.Compare(a.GetName(), b.GetName()) })
	message, version := &discovery.DiscoveryResponse{TypeUrl: r.typeURL, Nonce: r.nonce}, sha256.New()
	for _, resource := range r.resources {
		message.Resources = append(message.Resources, resource.GetResource())
		version.Write([]byte(resource.GetVersion()))
	}
	message.VersionInfo = hex.EncodeToString(version.Sum(nil)[:10])
	return message
}
