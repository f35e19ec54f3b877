package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warren-rde/warren/controlplane"
	etcdstore "github.com/warren-rde/warren/controlplane/store/etcd"
)

const defaultCertLifetime = 30 * 24 * time.Hour

type controlPlane struct {
	process
	config     controlplane.Config
	listen     string
	kubernetes clusterFlags
	etcd       etcdFlags
}

func controlPlaneCommand() *cobra.Command {
	var c controlPlane
	cmd := &cobra.Command{
		Use:   "controlplane",
		Short: "Run one replica of the control plane, on your etcd",
		Long: `Run one replica of the control plane, on your etcd.

Give all replicas the same flags, except for --name, --listen and --client-dir.
Only gateways and Envoys connect to a replica. Gateways pass it the users' API requests.

With --kubernetes, RDEAgents are custom resources, keys are Secrets, and the join
token is made and kept in the Secret INSTALLATION-join unless one is given.`,
		Args: cobra.NoArgs,
		RunE: c.runE(c.run),
	}
	flags := cmd.Flags()
	c.register(flags)
	c.logs.RegisterAudit(flags)
	c.registerSignIn(flags, &c.config.SignIn)
	registerSite(flags, &c.config)
	c.registerJoinToken(flags, &c.config.JoinToken)
	c.kubernetes.register(flags)
	flags.StringVar(&c.listen, "listen", "127.0.0.1:18000", "serve gateways and Envoys on this `address`, with mutual TLS")
	flags.StringVar(&c.config.Name, "name", "", "give this replica a `name` (default: the host name)")
	flags.StringVar(&c.config.ClientDir, "client-dir", "", "write ca.pem and an administrator's config to this `directory`")
	flags.DurationVar(&c.config.GatewayCertLifetime, "gateway-cert-lifetime", defaultCertLifetime, "issue gateway certificates that last this long; a gateway renews after a third of the time")
	c.etcd.register(flags)
	return cmd
}

func (c *controlPlane) run(ctx context.Context, flags *pflag.FlagSet) (err error) {
	config := c.config
	config.Exposed, config.HTTPOnLoopback = !allLoopback([]string{c.listen}), !flags.Changed("http-port")
	config.Name, config.Logger, config.Audit, config.Registerer = cmp.Or(config.Name, hostName()), c.log, c.audit, c.metrics
	if config.Cluster, err = c.kubernetes.cluster(c.log); err != nil {
		return err
	}
	if err := config.Check(); err != nil {
		return err
	}
	if len(c.etcd.Endpoints) == 0 {
		return errors.New("--etcd-endpoints is missing; for one machine with no etcd of its own, use warrend up")
	}
	if err := c.etcd.check(c.kubernetes.etcdCertificates); err != nil {
		return err
	}
	var server atomic.Pointer[controlplane.Server]
	ready := func() bool { return server.Load() != nil && server.Load().Ready() }
	c.dump = func(w io.Writer) error {
		if s := server.Load(); s != nil {
			return s.Dump(w)
		}
		_, err := io.WriteString(w, "{\"resources\": []}\n")
		return err
	}
	return c.withAdmin(ready, func() (err error) {
		if err := c.connect(ctx, &config); ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		defer config.Etcd.Close()
		if config.Listener, err = net.Listen("tcp", c.listen); err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		s, err := controlplane.New(config)
		if err != nil {
			return err
		}
		server.Store(s)
		return s.Run(ctx)
	})
}

// connect sets config.Etcd. On Kubernetes it first makes the Secrets that gateways
// and etcd need in order to start, and then waits for etcd however long it takes.
func (c *controlPlane) connect(ctx context.Context, config *controlplane.Config) (err error) {
	cluster := config.Cluster
	if cluster == nil {
		config.Etcd, err = etcdstore.Connect(c.etcd.Config)
		return err
	}
	if config.JoinToken == "" {
		if config.JoinToken, err = cluster.JoinToken(ctx); err != nil {
			return err
		}
	}
	if c.kubernetes.etcdCertificates {
		if c.etcd.TLS, err = cluster.EtcdTLS(ctx); err != nil {
			return err
		}
	}
	config.Etcd, err = etcdstore.AwaitConnect(ctx, c.etcd.Config, c.log)
	return err
}
