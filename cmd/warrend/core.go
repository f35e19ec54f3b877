package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/core/sidecar"
	etcdstore "github.com/warren-rde/warren/controlplane/store/etcd"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/internal/admin"
)

// coreSidecar is `warrend core`.
type coreSidecar struct {
	process
	config sidecar.Config
	etcd   etcdFlags
	in     kubestore.Installation
	bind   netip.Addr
	port   uint16
}

func coreCommand() *cobra.Command {
	var c coreSidecar
	cmd := &cobra.Command{
		Use:   "core --provider NAMESPACE --socket-dir DIR",
		Short: "Run beside a controller, as its storage, queue and API",
		Long: `Run beside a controller, as its storage, queue and API.

It serves gRPC on DIR/core.sock, and calls the controller on DIR/controller.sock.
With the token from "warren token provider NAMESPACE" it also serves the control
plane. Without one, a program can use just the store and the queue.

It stores in Kubernetes, or with --etcd-endpoints in etcd.`,
		Args: cobra.NoArgs,
		RunE: c.runE(c.run),
	}
	flags := cmd.Flags()
	c.register(flags)
	c.etcd.register(flags)
	c.registerSecret(flags, &c.config.Token, "provider-token", "serve the control plane with this provider `token`")
	flags.StringVar(&c.config.Namespace, "provider", "", "act for the provider with this `namespace`, such as Example.Data")
	flags.StringVar(&c.config.SocketDir, "socket-dir", "", "put the two sockets in this `directory`; anyone who can enter it can act as the controller")
	flags.StringVar(&c.in.Namespace, "namespace", "", "keep CoreRecords in this Kubernetes `namespace` (default: the pod's, or the kubeconfig's)")
	ipVar(flags, &c.bind, "bind", loopback, "serve the control plane on this address; 0.0.0.0 means all addresses")
	flags.Uint16Var(&c.port, "port", 18100, "serve the control plane on this `port`")
	flags.DurationVar(&c.config.Lease, "lease", provider.DefaultLease, "let another replica take over the work of a dead one after this long")
	flags.DurationVar(&c.config.OperationTTL, "operation-ttl", provider.DefaultOperationTTL, "keep a finished operation readable for this long")
	flags.DurationVar(&c.config.RetryAfter, "retry-after", provider.DefaultRetryAfter, "ask clients to wait this long between polls, in whole seconds")
	return cmd
}

func (c *coreSidecar) run(ctx context.Context, _ *pflag.FlagSet) (err error) {
	config := &c.config
	switch {
	case config.Namespace == "" || config.SocketDir == "":
		return errors.New("give --provider and --socket-dir")
	case min(config.Lease, config.OperationTTL, config.RetryAfter) < time.Second:
		return errors.New("--lease, --operation-ttl and --retry-after must be at least 1s")
	}
	if err := provider.CheckRegistrable(config.Namespace); err != nil {
		return err
	}
	config.Log, config.Registerer = c.log, c.metrics
	if len(c.etcd.Endpoints) > 0 {
		if err := c.etcd.check(false); err != nil {
			return err
		}
		client, err := etcdstore.Connect(c.etcd.Config)
		if err != nil {
			return err
		}
		defer client.Close()
		config.Store = etcdstore.NewRecords(client, config.Namespace)
	} else {
		if err := c.in.FindCluster(c.log); err != nil {
			return fmt.Errorf("%w; or give --etcd-endpoints", err)
		}
		if config.Store, err = kubestore.NewRecords(c.in.REST, c.in.Namespace, config.Namespace); err != nil {
			return err
		}
	}
	if config.Token != "" {
		if config.Listener, err = admin.Listen(c.bind, c.port, "--port"); err != nil {
			return err
		}
	}
	s, err := sidecar.New(*config)
	if err != nil {
		return err
	}
	return c.withAdmin(s.Ready, func() error { return s.Run(ctx) })
}
