package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/warren-rde/warren/controlplane"
)

const defaultCertLifetime = 30 * 24 * time.Hour

type controlPlane struct {
	process
	config     controlplane.Config
	listen     string
	joinToken  secretFlag
	kubernetes clusterFlags

	etcd         clientv3.Config
	etcdTLS      transport.TLSInfo
	etcdPassword secretFlag
}

func controlPlaneCommand() *cobra.Command {
	var c controlPlane
	cmd := &cobra.Command{
		Use:   "controlplane",
		Short: "Run one replica of the control plane, on your etcd",
		Long: `Run one replica of the control plane, on your etcd.

Give all replicas the same flags, but for --name, --listen and --client-dir.
Only gateways connect to a replica. They pass it the users' API requests.

With --kubernetes, RDEAgents are custom resources, keys are Secrets, and the join
token is made and kept in the Secret INSTALLATION-join unless one is given.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	c.register(flags)
	registerSite(flags, &c.config)
	c.joinToken.registerJoinToken(flags)
	c.kubernetes.register(flags)
	flags.StringVar(&c.listen, "listen", "127.0.0.1:18000", "the `address` for gateways, under mutual TLS")
	flags.StringVar(&c.config.Name, "name", "", "this replica's `name` (default: the host name)")
	flags.StringVar(&c.config.ClientDir, "client-dir", "", "write ca.pem and an administrator's config to this `directory`")
	flags.DurationVar(&c.config.GatewayCertLifetime, "gateway-cert-lifetime", defaultCertLifetime, "how long a gateway's certificate lasts; it is renewed after a third of that")
	flags.StringSliceVar(&c.etcd.Endpoints, "etcd-endpoints", nil, "the `URLs` of etcd's members")
	flags.StringVar(&c.etcdTLS.TrustedCAFile, "etcd-ca-file", "", "the PEM `file` with etcd's CA (default: the system's)")
	flags.StringVar(&c.etcdTLS.CertFile, "etcd-cert-file", "", "the PEM `file` with a client certificate for etcd")
	flags.StringVar(&c.etcdTLS.KeyFile, "etcd-key-file", "", "the PEM `file` with its key")
	flags.StringVar(&c.etcd.Username, "etcd-user", "", "the `user` in etcd")
	c.etcdPassword.register(flags, "etcd-password", "that user's `password`")
	return cmd
}

func (c *controlPlane) run(ctx context.Context) (err error) {
	if err := c.start(); err != nil {
		return err
	}
	config := c.config
	config.Name, config.Logger, config.Registerer = cmp.Or(config.Name, hostName()), c.log, c.metrics
	if config.JoinToken, err = c.joinToken.read(); err != nil {
		return err
	}
	if config.Cluster, err = c.kubernetes.cluster(c.log); err != nil {
		return err
	}
	if err := config.Check(); err != nil {
		return err
	}
	if err := c.checkEtcd(); err != nil {
		return err
	}
	var server atomic.Pointer[controlplane.Server]
	ready := func() bool { return server.Load() != nil && server.Load().Ready() }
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

// checkEtcd completes the client's configuration from the flags.
func (c *controlPlane) checkEtcd() (err error) {
	config := &c.etcd
	if len(config.Endpoints) == 0 {
		return errors.New("--etcd-endpoints is missing; for one machine with no etcd of its own, use warrend up")
	}
	if config.Password, err = c.etcdPassword.read(); err != nil {
		return err
	}
	if (config.Username == "") != (config.Password == "") {
		return errors.New("--etcd-user and --etcd-password go together")
	}
	if c.etcdTLS.TrustedCAFile != "" || !c.etcdTLS.Empty() {
		if c.kubernetes.etcdCertificates {
			return errors.New("give either --etcd-certificates or the files for etcd's TLS, not both")
		}
		if config.TLS, err = c.etcdTLS.ClientConfig(); err != nil {
			return fmt.Errorf("TLS for etcd: %w", err)
		}
		config.TLS.MinVersion = tls.VersionTLS12
	}
	// Keep-alives take a member that has gone silent out of use.
	config.DialTimeout, config.DialKeepAliveTime, config.DialKeepAliveTimeout = 5*time.Second, 10*time.Second, 3*time.Second
	// gRPC's own pauses grow to two minutes, long after etcd is back.
	retry := backoff.DefaultConfig
	retry.BaseDelay, retry.MaxDelay = 200*time.Millisecond, 2*time.Second
	config.DialOptions = []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: config.DialTimeout})}
	config.Logger = zap.NewNop() // The control plane logs the errors that matter.
	return nil
}

// connect sets config.Etcd. On Kubernetes it first makes the Secrets that gateways
// and etcd need in order to start, and then waits for etcd however long it takes.
func (c *controlPlane) connect(ctx context.Context, config *controlplane.Config) (err error) {
	cluster := config.Cluster
	if cluster != nil && config.JoinToken == "" {
		if config.JoinToken, err = cluster.JoinToken(ctx); err != nil {
			return err
		}
	}
	if c.kubernetes.etcdCertificates {
		if c.etcd.TLS, err = cluster.EtcdTLS(ctx); err != nil {
			return err
		}
	}
	for ctx.Err() == nil {
		if config.Etcd, err = clientv3.New(c.etcd); err == nil {
			return nil
		}
		err = fmt.Errorf("connect to etcd at %s: %w", c.etcd.Endpoints[0], cmp.Or(diagnose(c.etcd), err))
		if cluster == nil {
			break
		}
		c.log.Warn("waiting for etcd", "error", err)
		time.Sleep(time.Second)
	}
	return err
}

// diagnose returns why etcd's first member cannot be reached, or nil. etcd's
// client reports every such failure as a time-out.
func diagnose(config clientv3.Config) error {
	client := http.Client{Timeout: 3 * time.Second, Transport: &http.Transport{TLSClientConfig: config.TLS, DisableKeepAlives: true}}
	member := config.Endpoints[0]
	if !strings.Contains(member, "://") && config.TLS != nil {
		member = "https://" + member
	} else if !strings.Contains(member, "://") {
		member = "http://" + member
	}
	resp, err := client.Get(member + "/version")
	if err != nil {
		return errors.Unwrap(err)
	}
	return resp.Body.Close()
}
