package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/controlplane/standalone"
	"github.com/warren-rde/warren/internal/clientconfig"
)

type up struct {
	process
	config   standalone.Config
	signIn   signInFlags
	gateway  gatewayFlags
	acme     acmeFlags
	meshBind ipFlag
}

func upCommand() *cobra.Command {
	u := up{meshBind: loopback()}
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Run all of Warren on this machine",
		Long: `Run all of Warren on this machine: a control plane on embedded etcd, and a gateway.

The data directory gets ca.pem, the certificate of the built-in CA, and config,
with which the warren command acts as an administrator.

With --domain and --acme-email, the console and each HTTP service get a certificate
from Let's Encrypt. The defaults are then --bind 0.0.0.0 --https-port 443 --http-port 0.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := u.acme.apply(cmd.Flags(), &u.config.Control); err != nil {
				return err
			}
			u.config.Control.HTTPOnLoopback = !cmd.Flags().Changed("http-port")
			return u.run(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&u.config.DataDir, "data-dir", "", "the `directory` that keeps all state (default: ~/.warren)")
	cmd.Flags().Var(&u.meshBind, "mesh-bind", "this machine's address for the two ports that an Envoy in front needs, under mutual TLS")
	cmd.Flags().Uint16Var(&u.config.XDSPort, "xds-port", 0, "`port` for xDS (default: the one of last time, or else a free one)")
	cmd.Flags().Uint16Var(&u.config.MeshPort, "mesh-port", 0, "`port` for what Envoy forwards (default: a free one)")
	u.register(cmd.Flags())
	u.logs.RegisterAudit(cmd.Flags())
	u.signIn.register(cmd.Flags())
	u.acme.register(cmd.Flags())
	registerSite(cmd.Flags(), &u.config.Control)
	u.gateway.register(cmd.Flags(), 0)
	return cmd
}

func (u *up) run(ctx context.Context) (err error) {
	if err := u.start(); err != nil {
		return err
	}
	config, control := &u.config, &u.config.Control
	config.MeshBind, control.Name, control.GatewayCertLifetime = u.meshBind.Addr, hostName(), defaultCertLifetime
	control.Logger, control.Audit, control.Registerer = u.log, u.audit, u.metrics
	if config.DataDir, err = dataDirOr(config.DataDir); err != nil {
		return err
	}
	if err := u.signIn.apply(control); err != nil {
		return err
	}
	if config.Gateway, err = u.gateway.build(&u.process); err != nil {
		return err
	}
	server, err := standalone.New(ctx, *config)
	if err != nil {
		return err
	}
	u.dump = server.Dump
	return errors.Join(u.withAdmin(server.Ready, func() error { return server.Run(ctx) }), server.Close())
}

// dataDirOr returns the value of --data-dir, or its default.
func dataDirOr(flag string) (string, error) {
	if flag != "" {
		return flag, nil
	}
	dir, err := clientconfig.DefaultDir()
	if err != nil {
		return "", fmt.Errorf("%w; set --data-dir", err)
	}
	return dir, nil
}
