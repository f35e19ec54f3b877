package main

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warren-rde/warren/dataplane"
	"github.com/warren-rde/warren/internal/admin"
)

// defaultDrainDelay lets a load balancer that checks every second or two notice.
const defaultDrainDelay = 5 * time.Second

type dataPlane struct {
	process
	gateway                 gatewayFlags
	xds                     xdsFlags
	meshBind, meshAdvertise netip.Addr
	meshPort                uint16
}

func dataPlaneCommand() *cobra.Command {
	var d dataPlane
	cmd := &cobra.Command{
		Use:   "dataplane",
		Short: "Run one gateway",
		Long: `Run one gateway.

It gets a certificate from the control plane with the join token, and then its
ports and routes by xDS. It keeps nothing on disk.

With --xds-server it is a plain TCP and HTTP proxy for any xDS server instead.`,
		Args: cobra.NoArgs,
		RunE: d.runE(d.run),
	}
	flags := cmd.Flags()
	d.register(flags)
	d.logs.RegisterAudit(flags)
	d.gateway.register(flags, defaultDrainDelay)
	d.registerJoinToken(flags, &d.gateway.config.JoinToken)
	d.xds.register(flags)
	flags.StringSliceVar(&d.gateway.config.ControlPlanes, "control-plane", nil, "connect to the replicas, or their load balancer, at these `addresses` (HOST:PORT)")
	flags.StringVar(&d.gateway.config.Name, "name", "", "give this gateway a `name` (default: the host name)")
	flags.Uint16Var(&d.meshPort, "mesh-port", 15443, "serve other gateways and Envoys on this `port`, with mutual TLS")
	ipVar(flags, &d.meshBind, "mesh-bind", netip.Addr{}, "open the mesh port on this address (default: --bind)")
	ipVar(flags, &d.meshAdvertise, "mesh-advertise", netip.Addr{}, "tell other gateways to use this address (default: --mesh-bind, or else the address that reaches the control plane)")
	return cmd
}

func (d *dataPlane) run(ctx context.Context, _ *pflag.FlagSet) error {
	config, err := d.gateway.build(&d.process)
	if err != nil {
		return err
	}
	if config.Store, err = d.openStore(d.meshPort); err != nil {
		return err
	}
	defer config.Store.Close()
	config.Name = cmp.Or(config.Name, hostName())
	config.XDSServer, err = d.xds.server()
	if err == nil && config.XDSServer == nil {
		err = d.listenMesh(&config)
	}
	if err != nil {
		return err
	}
	gateway, err := dataplane.New(config)
	if err != nil {
		return err
	}
	d.dump = gateway.Dump
	return d.withAdmin(gateway.Ready, func() error {
		return withHeapFloor(func() error { return gateway.Run(ctx) })
	})
}

func (d *dataPlane) listenMesh(config *dataplane.Config) (err error) {
	bind := cmp.Or(d.meshBind, config.Bind)
	if config.Mesh, err = admin.Listen(bind, d.meshPort, "--mesh-port"); err != nil {
		return err
	}
	advertise := cmp.Or(d.meshAdvertise, bind)
	if advertise.IsUnspecified() {
		advertise = sourceAddress(config.ControlPlanes)
	}
	config.MeshAddress = netip.AddrPortFrom(advertise, config.Mesh.Addr().(*net.TCPAddr).AddrPort().Port())
	return nil
}

// sourceAddress returns the address from which this machine reaches one of the
// given ones, unless that is loopback. Connecting a UDP socket sends nothing.
func sourceAddress(to []string) netip.Addr {
	for _, address := range to {
		if conn, err := net.Dial("udp", address); err == nil {
			conn.Close()
			if ip := conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(); !ip.IsLoopback() {
				return ip
			}
		}
	}
	return netip.Addr{}
}
