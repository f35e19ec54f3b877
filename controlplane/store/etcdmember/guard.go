package etcdmember

import (
	"context"
	"crypto/x509"
	"slices"
	"strings"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	grpcpeer "google.golang.org/grpc/peer"

	"github.com/warren-rde/warren/internal/coordination"
)

// A nodeGuard limits the clients that lack the members' CA to what a node daemon does: read
// /scale-to-zero/, and write heartbeats, activity and wakes there.
//
// etcd's own roles are data, so they would be off whenever it has lost that. They would
// also let any client keep another's lease alive.
type nodeGuard struct {
	members *x509.CertPool
	// server returns nil until it serves.
	server func() *etcdserver.EtcdServer
	// isMember has, by its bytes, whether a root that a handshake ended in is the members' CA.
	isMember sync.Map
}

func (g *nodeGuard) trusts(ctx context.Context) bool {
	from, _ := grpcpeer.FromContext(ctx)
	if from == nil {
		return false
	}
	info, _ := from.AuthInfo.(credentials.TLSInfo)
	return slices.ContainsFunc(info.State.VerifiedChains, func(chain []*x509.Certificate) bool {
		root := chain[len(chain)-1]
		verdict, known := g.isMember.Load(string(root.Raw))
		if !known {
			_, err := root.Verify(x509.VerifyOptions{Roots: g.members, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}})
			verdict, _ = g.isMember.LoadOrStore(string(root.Raw), err == nil)
		}
		return verdict.(bool)
	})
}

func (g *nodeGuard) unary(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if !g.trusts(ctx) {
		if err := g.check(ctx, request); err != nil {
			return nil, err
		}
	}
	return handler(ctx, request)
}

func (g *nodeGuard) stream(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if !g.trusts(stream.Context()) {
		stream = guardedStream{stream, g}
	}
	return handler(server, stream)
}

type guardedStream struct {
	grpc.ServerStream
	guard *nodeGuard
}

func (s guardedStream) RecvMsg(request any) error {
	if err := s.ServerStream.RecvMsg(request); err != nil {
		return err
	}
	return s.guard.check(s.Context(), request)
}

// check refuses every kind of request that it does not know.
func (g *nodeGuard) check(ctx context.Context, request any) error {
	var allowed bool
	switch r := request.(type) {
	case *pb.RangeRequest:
		allowed = mayRead(r.GetKey(), r.GetRangeEnd())
	case *pb.WatchRequest:
		create := r.GetCreateRequest()
		allowed = create == nil || mayRead(create.GetKey(), create.GetRangeEnd())
	case *pb.PutRequest:
		allowed = mayWrite(r.GetKey())
	case *pb.TxnRequest:
		allowed = len(r.GetCompare()) == 0 && len(r.GetFailure()) == 0 &&
			!slices.ContainsFunc(r.GetSuccess(), func(op *pb.RequestOp) bool { return !mayWrite(op.GetRequestPut().GetKey()) })
	case *pb.LeaseGrantRequest:
		allowed = r.GetID() == 0
	case *pb.LeaseKeepAliveRequest:
		return g.checkLease(ctx, r.GetID())
	case *pb.LeaseRevokeRequest:
		return g.checkLease(ctx, r.GetID())
	case *pb.StatusRequest:
		allowed = true
	}
	if !allowed {
		return rpctypes.ErrGRPCPermissionDenied
	}
	return nil
}

// checkLease allows a lease that holds only keys which a node may write.
func (g *nodeGuard) checkLease(ctx context.Context, id int64) error {
	server := g.server()
	if server == nil {
		return rpctypes.ErrGRPCNoLeader
	}
	lease, err := server.LeaseTimeToLive(ctx, &pb.LeaseTimeToLiveRequest{ID: id, Keys: true})
	switch {
	case err != nil && strings.Contains(err.Error(), "lease not found"): // From another member it comes as text.
		return rpctypes.ErrGRPCLeaseNotFound
	case err != nil:
		return rpctypes.ErrGRPCNoLeader
	case slices.ContainsFunc(lease.GetKeys(), func(key []byte) bool { return !mayWrite(key) }):
		return rpctypes.ErrGRPCPermissionDenied
	}
	return nil
}

func mayRead(key, end []byte) bool {
	within := func(key []byte) bool { return strings.HasPrefix(string(key), coordination.Prefix) }
	return within(key) && (len(end) == 0 || within(end) || string(end) == clientv3.GetPrefixRangeEnd(coordination.Prefix))
}

func mayWrite(key []byte) bool {
	return slices.ContainsFunc([]coordination.Kind{coordination.Nodes, coordination.Activity, coordination.Wakes}, func(kind coordination.Kind) bool {
		return strings.HasPrefix(string(key), coordination.Prefix+string(kind))
	})
}
