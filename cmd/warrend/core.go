package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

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
	token  secretFlag
	bind   ipFlag
	port   uint16
}

func coreCommand() *cobra.Command {
	c := &coreSidecar{bind: loopback()}
	cmd := &cobra.Command{
		Use:   "core --provider NAMESPACE --socket-dir DIR",
		Short: "Run beside a controller, as its storage, queue and API",
		Long: `Run beside a controller, as its storage, queue and API.

It serves gRPC on DIR/core.sock, and calls the controller on DIR/controller.sock.
With the token from "warren token provider NAMESPACE" it also serves the control
plane. Without one, a program can use just the store and the queue.

It stores in Kubernetes, or with --etcd-endpoints in etcd.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	c.register(flags)
	c.etcd.register(flags)
	c.token.register(flags, "provider-token", "the provider's `token`")
	flags.StringVar(&c.config.Namespace, "provider", "", "the provider's `namespace`, such as Example.Data")
	flags.StringVar(&c.config.SocketDir, "socket-dir", "", "the `directory` of the two sockets; whoever can enter it is the controller")
	flags.StringVar(&c.in.Namespace, "namespace", "", "the Kubernetes `namespace` of its CoreRecords (default: the pod's, or the kubeconfig's)")
	flags.Var(&c.bind, "bind", "address on which the control plane is served; 0.0.0.0 for all")
	flags.Uint16Var(&c.port, "port", 18100, "`port` for the control plane")
	flags.DurationVar(&c.config.Lease, "lease", provider.DefaultLease, "how long the work of a replica that died waits for another")
	flags.DurationVar(&c.config.OperationTTL, "operation-ttl", provider.DefaultOperationTTL, "how long an operation can be read after its end")
	flags.DurationVar(&c.config.RetryAfter, "retry-after", provider.DefaultRetryAfter, "how long clients are asked to wait between polls, in whole seconds")
	return cmd
}

func (c *coreSidecar) run(ctx context.Context) (err error) {
	config := &c.config
	switch {
	case config.Namespace == "" || config.SocketDir == "":
		return errors.New("give --provider and --socket-dir")
	case min(config.Lease, config.OperationTTL, config.RetryAfter) < time.Second:
		return errors.New("--lease, --operation-ttl and --retry-after must be at least 1s")
	}
	if err := cmp.Or(provider.CheckRegistrable(config.Namespace), c.start()); err != nil {
		return err
	}
	if config.Token, err = c.token.read(); err != nil {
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
		if config.Listener, err = admin.Listen(c.bind.Addr, c.port, "--port"); err != nil {
			return err
		}
	}
	s, err := sidecar.New(*config)
	if err != nil {
		return err
	}
	return c.withAdmin(s.Ready, func() error { return s.Run(ctx) })
}
