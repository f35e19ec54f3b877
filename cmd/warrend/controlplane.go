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
	"time"

	"github.com/spf13/cobra"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/warren-rde/warren/controlplane"
)

const defaultCertLifetime = 30 * 24 * time.Hour

type controlPlane struct {
	process
	config    controlplane.Config
	listen    string
	joinToken secretFlag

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
Only gateways connect to a replica. They pass it the users' API requests.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	c.register(flags)
	registerSite(flags, &c.config)
	c.joinToken.registerJoinToken(flags)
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
	if config.Etcd, err = c.connectEtcd(); err != nil {
		return err
	}
	defer config.Etcd.Close()
	if config.Listener, err = net.Listen("tcp", c.listen); err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	server, err := controlplane.New(config)
	if err != nil {
		return err
	}
	return c.withAdmin(server.Ready, func() error { return server.Run(ctx) })
}

func (c *controlPlane) connectEtcd() (_ *clientv3.Client, err error) {
	config := c.etcd
	if len(config.Endpoints) == 0 {
		return nil, errors.New("--etcd-endpoints is missing; for one machine with no etcd of its own, use warrend up")
	}
	if config.Password, err = c.etcdPassword.read(); err != nil {
		return nil, err
	}
	if (config.Username == "") != (config.Password == "") {
		return nil, errors.New("--etcd-user and --etcd-password go together")
	}
	if c.etcdTLS.TrustedCAFile != "" || !c.etcdTLS.Empty() {
		if config.TLS, err = c.etcdTLS.ClientConfig(); err != nil {
			return nil, fmt.Errorf("TLS for etcd: %w", err)
		}
		config.TLS.MinVersion = tls.VersionTLS12
	}
	// Keep-alives take a member that has gone silent out of use.
	config.DialTimeout, config.DialKeepAliveTime, config.DialKeepAliveTimeout = 5*time.Second, 10*time.Second, 3*time.Second
	config.Logger = zap.NewNop() // The control plane logs the errors that matter.
	client, err := clientv3.New(config)
	if err != nil {
		return nil, fmt.Errorf("connect to etcd at %s: %w", config.Endpoints[0], cmp.Or(diagnose(config), err))
	}
	return client, nil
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
