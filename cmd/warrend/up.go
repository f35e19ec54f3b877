package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warren-rde/warren/controlplane/auth/acmecert"
	"github.com/warren-rde/warren/controlplane/standalone"
	"github.com/warren-rde/warren/internal/clientconfig"
)

type up struct {
	process
	config     standalone.Config
	gateway    gatewayFlags
	acme       acmecert.Settings
	containers containerFlags
}

func upCommand() *cobra.Command {
	var u up
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Run all of Warren on this machine",
		Long: `Run all of Warren on this machine: a control plane on embedded etcd, and a gateway.

The data directory gets ca.pem, the certificate of the built-in CA, and config,
with which the warren command acts as an administrator.

Workloads run as containers if Docker or Podman answers, at DOCKER_HOST or at its
usual socket. They run on when this program ends.

With --domain and --acme-email, the console and each HTTP service get a certificate
from Let's Encrypt. The defaults are then --bind 0.0.0.0 --https-port 443 --http-port 0.`,
		Args: cobra.NoArgs,
		RunE: u.runE(u.run),
	}
	flags := cmd.Flags()
	flags.StringVar(&u.config.DataDir, "data-dir", "", "keep all state in this `directory` (default: ~/.warren)")
	ipVar(flags, &u.config.MeshBind, "mesh-bind", loopback, "open --xds-port and --mesh-port on this address, for an Envoy in front; both use mutual TLS")
	flags.Uint16Var(&u.config.XDSPort, "xds-port", 0, "serve xDS on this `port` (default: the port of the last run, or else a free one)")
	flags.Uint16Var(&u.config.MeshPort, "mesh-port", 0, "accept what Envoy forwards on this `port` (default: a free one)")
	u.register(flags)
	u.logs.RegisterAudit(flags)
	u.registerSignIn(flags, &u.config.Control.SignIn)
	flags.StringVar(&u.acme.Email, "acme-email", "", "get certificates from an ACME CA, with an account for this `address`; this accepts the CA's terms")
	flags.StringVar(&u.acme.Directory, "acme-directory", acmecert.DefaultDirectory, "use the ACME CA whose directory is at this `URL`")
	flags.StringVar(&u.acme.CAFile, "acme-ca-file", "", "trust the roots in this PEM `file` for --acme-directory, as well as the system's")
	u.containers.register(flags)
	registerSite(flags, &u.config.Control)
	u.gateway.register(flags, 0)
	return cmd
}

// applyACME also gives other flags the defaults of a machine that a CA can reach.
func (u *up) applyACME(flags *pflag.FlagSet) (err error) {
	if u.acme.Email == "" {
		if flags.Changed("acme-directory") || flags.Changed("acme-ca-file") {
			return errors.New("--acme-directory and --acme-ca-file need --acme-email")
		}
		return nil
	}
	u.config.Control.ACME = &u.acme
	// No challenge needs plain HTTP, on which tokens would travel in the clear.
	for name, value := range map[string]string{"bind": "0.0.0.0", "https-port": "443", "http-port": "0"} {
		if !flags.Changed(name) {
			err = errors.Join(err, flags.Set(name, value))
		}
	}
	return err
}

func (u *up) run(ctx context.Context, flags *pflag.FlagSet) (err error) {
	if err := u.applyACME(flags); err != nil {
		return err
	}
	config, control := &u.config, &u.config.Control
	control.Name, control.GatewayCertLifetime, control.HTTPOnLoopback = hostName(), defaultCertLifetime, !flags.Changed("http-port")
	control.Logger, control.Audit, control.Registerer = u.log, u.audit, u.metrics
	if config.DataDir, err = dataDirOr(config.DataDir); err != nil {
		return err
	}
	if config.Store, err = u.openStore(config.XDSPort, config.MeshPort); err != nil {
		return err
	}
	defer config.Store.Close()
	if config.Gateway, err = u.gateway.build(&u.process); err != nil {
		return err
	}
	if config.Containers, err = u.containers.build(); err != nil {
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
