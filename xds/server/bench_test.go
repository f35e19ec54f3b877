package server

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"testing"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/types"
	"github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	serverv3 "github.com/envoyproxy/go-control-plane/pkg/server/v3"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/warren-rde/warren/internal/routing"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/xds"
	"github.com/warren-rde/warren/xds/internal/xdstest"
	"github.com/warren-rde/warren/xds/translate"
)

// BenchmarkChange is why Server is not go-control-plane's. It measures one cluster's
// change until a delta client has it.
func BenchmarkChange(b *testing.B) {
	clusterOf := func(w *routing.Workload) types.Resource {
		return translate.Workload(w)[xds.Key{Type: resource.ClusterType, Name: w.ID}]
	}
	// Each registers itself with a fleet, and returns a function that changes a workload.
	for name, start := range map[string]func(*grpc.Server, []*routing.Workload) func(*routing.Workload){
		"Server": func(to *grpc.Server, fleet []*routing.Workload) func(*routing.Workload) {
			r := replica{Server: New(slog.New(slog.DiscardHandler), prometheus.NewRegistry())}
			r.put(fleet...)
			r.Register(to)
			return func(w *routing.Workload) { r.put(w) }
		},
		"LinearCache": func(to *grpc.Server, fleet []*routing.Workload) func(*routing.Workload) {
			c := cache.NewLinearCache(resource.ClusterType)
			change := func(w *routing.Workload) { must.Value(0, c.UpdateResource(w.ID, clusterOf(w))) }
			for _, w := range fleet {
				change(w)
			}
			discovery.RegisterAggregatedDiscoveryServiceServer(to, serverv3.NewServer(b.Context(), c, nil))
			return change
		},
		"SnapshotCache": func(to *grpc.Server, fleet []*routing.Workload) func(*routing.Workload) {
			c, version := cache.NewSnapshotCache(false, cache.IDHash{}, nil), 0
			var all []types.Resource
			for _, w := range fleet {
				all = append(all, clusterOf(w))
			}
			change := func(w *routing.Workload) {
				all[0], version = clusterOf(w), version+1
				must.Value(0, c.SetSnapshot(context.Background(), "", must.Value(cache.NewSnapshot(fmt.Sprint(version), map[resource.Type][]types.Resource{resource.ClusterType: all}))))
			}
			change(fleet[0])
			discovery.RegisterAggregatedDiscoveryServiceServer(to, serverv3.NewServer(b.Context(), c, nil))
			return change
		},
	} {
		for _, n := range []int{100, 10_000} {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				l, grpcServer, workloads := must.Value(net.Listen("tcp", "127.0.0.1:0")), grpc.NewServer(), fleet(n)
				change := start(grpcServer, workloads)
				go func() { _ = grpcServer.Serve(l) }()
				defer grpcServer.Stop()
				conn := must.Value(grpc.NewClient(l.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
				defer conn.Close()
				stream := must.Value(discovery.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(b.Context(), grpc.MaxCallRecvMsgSize(256<<20)))
				answer := func(nonce string) {
					must.Value(0, stream.Send(&discovery.DeltaDiscoveryRequest{TypeUrl: resource.ClusterType, ResponseNonce: nonce}))
				}
				answer("")
				answer(must.Value(stream.Recv()).GetNonce())
				for i := 0; b.Loop(); i++ {
					w := xdstest.Workload("w00000", 10000)
					w.Policy.Owner = fmt.Sprint(i)
					change(w)
					answer(must.Value(stream.Recv()).GetNonce())
				}
			})
		}
	}
}
