// Package uplink is a gateway's connection to the control plane. It joins,
// follows the configuration, reports sessions, and moves to another replica
// when the current one fails.
package uplink

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/pki"
	"github.com/warren-rde/warren/internal/proxyconfig"
	xdsclient "github.com/warren-rde/warren/xds/client"
)

// attemptTimeout bounds reaching one replica, so that there is time to try the
// others before the gateway's lease runs out.
const attemptTimeout = 2 * time.Second

var errExiting = errors.New("the gateway is exiting")

// Config describes an uplink.
type Config struct {
	ID, Name      string
	MeshAddress   netip.AddrPort
	ControlPlanes []string
	JoinToken     string
	// Foreign, if set, takes the place of MeshAddress, ControlPlanes and JoinToken.
	Foreign *Foreign
	// Apply gets each change of configuration. Calls do not overlap.
	Apply  func(proxyconfig.Change)
	Logger *slog.Logger
}

// An Uplink is safe for concurrent use.
type Uplink struct {
	*reporter
	config  Config
	joinTLS *tls.Config
	xds     *xdsclient.Client

	identity  atomic.Pointer[identity]
	replica   atomic.Int64 // index into ControlPlanes
	connected atomic.Bool
}

// New checks config.
func New(config Config) (_ *Uplink, err error) {
	u := &Uplink{
		reporter: newReporter(&gatewaypb.Hello{GatewayId: config.ID, Name: config.Name, MeshAddress: config.MeshAddress.String()}),
		config:   config,
	}
	client := xdsclient.Config{Node: config.Name, Apply: config.Apply, Logger: config.Logger}
	if f := config.Foreign; f != nil {
		client.Foreign, client.StateOfTheWorld, u.config.ControlPlanes = true, !f.Delta, f.Addresses
		err = checkAddresses("--xds-server", f.Addresses)
	} else {
		err = checkAddresses("--control-plane", config.ControlPlanes)
		if err == nil {
			u.joinTLS, err = pki.JoinConfig(config.JoinToken)
		}
	}
	if err != nil {
		return nil, err
	}
	u.xds = xdsclient.New(client)
	u.replica.Store(rand.Int64N(int64(len(u.config.ControlPlanes)))) //nolint:gosec // It only spreads load.
	return u, nil
}

func checkAddresses(flag string, addresses []string) error {
	if len(addresses) == 0 {
		return fmt.Errorf("%s is missing: give the HOST:PORT of one or more replicas", flag)
	}
	for _, address := range addresses {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return fmt.Errorf("%s %q is not HOST:PORT", flag, address)
		}
	}
	return nil
}

// Dump writes the configuration as JSON, without its secrets.
func (u *Uplink) Dump(w io.Writer) error { return u.xds.Dump(w) }

// Connected reports whether changes are arriving and reports getting through.
func (u *Uplink) Connected() bool { return u.connected.Load() }

// Replica returns the address that is in use, or being tried.
func (u *Uplink) Replica() string { return u.address(0) }

func (u *Uplink) address(offset int) string {
	return u.config.ControlPlanes[(int(u.replica.Load())+offset)%len(u.config.ControlPlanes)]
}

// Run stays connected until its context ends, and then unregisters the gateway.
func (u *Uplink) Run(parent context.Context) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(parent))
	defer cancel(nil)
	defer context.AfterFunc(parent, func() { cancel(errExiting) })()

	pause := backoff.Backoff{Min: 50 * time.Millisecond, Max: time.Second}
	reasons := map[string]string{}
	for failures := 1; ; failures++ {
		address, began := u.Replica(), time.Now()
		err := u.follow(ctx, address)
		if ctx.Err() != nil {
			return
		}
		if u.connected.Swap(false) && time.Since(began) > time.Second {
			failures = 1
			pause.Reset()
			clear(reasons)
		}
		if reason := status.Convert(err).Message(); reason != reasons[address] {
			reasons[address] = reason
			u.config.Logger.Warn("no control plane at this address; serving from the last configuration", "address", address, "reason", reason)
		}
		u.replica.Add(1)
		if failures%len(u.config.ControlPlanes) == 0 && !pause.Wait(ctx) {
			return
		}
	}
}

// follow joins one replica, reports to it and takes its configuration,
// until that fails or ctx ends.
func (u *Uplink) follow(ctx context.Context, address string) error {
	if u.config.Foreign != nil {
		return u.followForeign(ctx, address)
	}
	// Joining each time costs little, and also finds a CA that has been replaced.
	if err := u.join(ctx, address); err != nil {
		return err
	}
	conn, err := connect(address, u.TLS(pki.ControlPlane))
	if err != nil {
		return err
	}
	defer conn.Close()

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		// Configuration waits for the first report to be stored, or it would say
		// that this gateway's own agents are gone.
		return u.report(ctx, gatewaypb.NewGatewayServiceClient(conn), func() {
			u.connected.Store(true)
			u.config.Logger.Info("connected to the control plane", "address", address)
			group.Go(func() error { return u.xds.Follow(ctx, conn, nil) })
		})
	})
	group.Go(func() error { return u.renew(ctx, address) })
	return group.Wait()
}

func connect(address string, config *tls.Config) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+address, grpc.WithNoProxy(), grpc.WithTransportCredentials(credentials.NewTLS(config)))
}

// DialAPI returns an HTTP/2 connection to the API of the current replica, or else
// of any.
func (u *Uplink) DialAPI(ctx context.Context) (conn net.Conn, err error) {
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: attemptTimeout}, Config: u.TLS(pki.ControlPlane)}
	dialer.Config.ServerName, dialer.Config.NextProtos = pki.APIServerName, []string{"h2"}
	for offset := range u.config.ControlPlanes {
		conn, err = dialer.DialContext(ctx, "tcp", u.address(offset))
		if err == nil {
			break
		}
	}
	return conn, err
}
