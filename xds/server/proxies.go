package server

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/warren-rde/warren/internal/envoyconfig"
	"github.com/warren-rde/warren/internal/proxystatus"
	"github.com/warren-rde/warren/internal/usertoken"
	"github.com/warren-rde/warren/xds"
)

var errRevoked = status.Error(codes.PermissionDenied, `this Envoy's certificate is revoked; run "warren envoy-bootstrap" again`)

type envoyKey struct{}

// AsEnvoy marks the context of a stream whose certificate is an Envoy's. Such a
// stream gets nothing about workloads or users, whatever it asks for.
func AsEnvoy(ctx context.Context, certificate *usertoken.Claims) context.Context {
	return context.WithValue(ctx, envoyKey{}, certificate)
}

// identify fills in who is at the other end of a stream.
func (st *stream) identify(ctx context.Context, node *core.Node) (err error) {
	st.proxy.Name, st.proxy.Kind, st.proxy.Version = xds.Truncate(node.GetId(), 128), "gateway", xds.Truncate(node.GetUserAgentVersion(), 64)
	st.proxy.Connected = time.Now().UTC().Truncate(time.Second)
	if remote, ok := peer.FromContext(ctx); ok {
		st.proxy.Address = remote.Addr.String()
	}
	st.envoy, _ = ctx.Value(envoyKey{}).(*usertoken.Claims)
	if st.envoy == nil {
		return nil
	}
	st.proxy.Kind = "envoy"
	if v := node.GetUserAgentBuildVersion().GetVersion(); v != nil {
		st.proxy.Version = fmt.Sprintf("%d.%d.%d", v.GetMajorNumber(), v.GetMinorNumber(), v.GetPatch())
	}
	bind := cmp.Or(node.GetMetadata().GetFields()[envoyconfig.BindField].GetStringValue(), "127.0.0.1")
	st.bind, err = netip.ParseAddr(bind)
	if err != nil {
		return status.Errorf(codes.InvalidArgument, "node.metadata.%s is %.64q, which is not an IP address", envoyconfig.BindField, bind)
	}
	return nil
}

// Proxies lists the open streams.
func (s *Server) Proxies() (all []proxystatus.Proxy) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for st := range s.streams {
		p := st.proxy
		oldest, unacked := st.oldestUnacked()
		p.InSync = !unacked || time.Since(oldest.at) < syncTimeout
		for _, w := range st.watches {
			p.InSync = p.InSync && len(w.rejected) == 0
		}
		all = append(all, p)
	}
	slices.SortFunc(all, proxystatus.Proxy.Compare)
	return all
}
