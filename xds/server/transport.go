package server

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/protobuf/proto"
)

// service implements both protocols of ADS for a Server.
type service struct {
	discovery.UnimplementedAggregatedDiscoveryServiceServer
	server *Server
}

func (s service) DeltaAggregatedResources(stream discovery.AggregatedDiscoveryService_DeltaAggregatedResourcesServer) error {
	return s.server.serve(stream.Context(), deltaTransport{stream}, true)
}

func (s service) StreamAggregatedResources(stream discovery.AggregatedDiscoveryService_StreamAggregatedResourcesServer) error {
	return s.server.serve(stream.Context(), sotwTransport{stream}, false)
}

type deltaTransport struct {
	discovery.AggregatedDiscoveryService_DeltaAggregatedResourcesServer
}

func (w deltaTransport) receive() (request, error) {
	r, err := w.Recv()
	return request{
		node: r.GetNode(), typeURL: r.GetTypeUrl(), nonce: r.GetResponseNonce(), rejection: r.GetErrorDetail(),
		names: r.GetResourceNamesSubscribe(), unsubscribe: r.GetResourceNamesUnsubscribe(), versions: r.GetInitialResourceVersions(),
	}, err
}

func (deltaTransport) encode(r response) proto.Message {
	return &discovery.DeltaDiscoveryResponse{TypeUrl: r.typeURL, Nonce: r.nonce, Resources: r.resources, RemovedResources: r.removed}
}

type sotwTransport struct {
	discovery.AggregatedDiscoveryService_StreamAggregatedResourcesServer
}

func (w sotwTransport) receive() (request, error) {
	r, err := w.Recv()
	return request{node: r.GetNode(), typeURL: r.GetTypeUrl(), nonce: r.GetResponseNonce(), rejection: r.GetErrorDetail(), names: r.GetResourceNames()}, err
}

func (sotwTransport) encode(r response) proto.Message {
	slices.SortFunc(r.resources, func(a, b *discovery.Resource) int { return strings.Compare(a.GetName(), b.GetName()) })
	message, version := &discovery.DiscoveryResponse{TypeUrl: r.typeURL, Nonce: r.nonce}, sha256.New()
	for _, resource := range r.resources {
		message.Resources = append(message.Resources, resource.GetResource())
		version.Write([]byte(resource.GetVersion()))
	}
	message.VersionInfo = hex.EncodeToString(version.Sum(nil)[:10])
	return message
}
