package main

import (
	"cmp"
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warren-rde/warren/controlplane/store/etcdmember"
	"github.com/warren-rde/warren/internal/admin"
)

type etcdMember struct {
	process
	config etcdmember.Config
}

func etcdCommand() *cobra.Command {
	var e etcdMember
	cmd := &cobra.Command{
		Use:   "etcd",
		Short: "Run one member of an etcd cluster for the control planes",
		Long: `Run one member of an etcd cluster for the control planes, under mutual TLS.

Give all members the same --members. A member with no data waits until all the
others answer. Then it founds the cluster with them or, if it has lost its data,
takes its own place again and catches up. That needs both other members' data:
if two of three have lost theirs, empty the third's directory too.`,
		Args: cobra.NoArgs,
		RunE: e.runE(e.run),
	}
	flags := cmd.Flags()
	e.register(flags)
	flags.StringVar(&e.config.Name, "name", "", "run the member that has this `name` in --members (default: the host name)")
	flags.StringSliceVar(&e.config.Members, "members", nil, "list one or three members, each as `NAME=https://HOST:PORT` with the address at which the others reach it")
	flags.StringVar(&e.config.DataDir, "data-dir", "", "keep this member's data in this `directory`")
	flags.StringVar(&e.config.CertDir, "cert-dir", "", "read ca.crt, tls.crt and tls.key from this `directory`; the certificate is also used as a client certificate")
	flags.StringVar(&e.config.ClientCAFile, "client-ca-file", "", "trust the CAs in this PEM `file`, which must include ca.crt; clients of the other CAs may do only what a node daemon does")
	ipVar(flags, &e.config.Bind, "bind", loopback, "serve clients and other members on this address; 0.0.0.0 means all addresses")
	flags.Uint16Var(&e.config.ClientPort, "client-port", 2379, "serve clients on this `port`")
	return cmd
}

func (e *etcdMember) run(ctx context.Context, _ *pflag.FlagSet) error {
	// etcd puts its metrics in the default registry.
	if registry, ok := prometheus.DefaultGatherer.(*prometheus.Registry); ok {
		e.metrics = registry
		registry.MustRegister(admin.BuildInfo())
	}
	config := e.config
	config.Name, config.Logger = cmp.Or(config.Name, hostName()), e.log
	member, err := etcdmember.New(config)
	if err != nil {
		return err
	}
	return e.withAdmin(member.Ready, func() error { return member.Run(ctx) })
}
