package uplink

import (
	"context"
	"crypto/tls"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
)

// Foreign is an xDS server that is not Warren's. A gateway neither joins it nor
// reports to it.
type Foreign struct {
	// Addresses are tried in turn.
	Addresses []string
	// TLS is nil for plain text.
	TLS   *tls.Config
	Delta bool
}

// followForeign takes the configuration from one address until that fails or ctx ends.
func (u *Uplink) followForeign(ctx context.Context, address string) error {
	security := insecure.NewCredentials()
	if config := u.config.Foreign.TLS; config != nil {
		security = credentials.NewTLS(config)
	}
	// By default, a gRPC server hangs up on a client that pings more often than this.
	pings := keepalive.ClientParameters{Time: 5*time.Minute + 10*time.Second}
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithNoProxy(), grpc.WithTransportCredentials(security), grpc.WithKeepaliveParams(pings))
	if err != nil {
		return err
	}
	defer conn.Close()
	return u.xds.Follow(ctx, conn, func() {
		if !u.connected.Swap(true) {
			u.config.Logger.Info("connected to the xDS server", "address", address)
		}
	})
}
