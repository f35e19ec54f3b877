package main

import (
	"cmp"
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/controlplane/store/etcdmember"
	"github.com/warren-rde/warren/internal/admin"
)

type etcdMember struct {
	process
	config etcdmember.Config
	bind   ipFlag
}

func etcdCommand() *cobra.Command {
	e := etcdMember{bind: loopback()}
	cmd := &cobra.Command{
		Use:   "etcd",
		Short: "Run one member of an etcd cluster for the control planes",
		Long: `Run one member of an etcd cluster for the control planes, under mutual TLS.

Give all members the same --members. A member with no data waits until all the
others answer. Then it founds the cluster with them or, if it has lost its data,
takes its own place again and catches up. That needs both other members' data:
if two of three have lost theirs, empty the third's directory too.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return e.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	e.register(flags)
	flags.StringVar(&e.config.Name, "name", "", "this member's `name` in --members (default: the host name)")
	flags.StringSliceVar(&e.config.Members, "members", nil, "one or three members, each as `NAME=https://HOST:PORT`, where the others reach it")
	flags.StringVar(&e.config.DataDir, "data-dir", "", "the `directory` for this member's data")
	flags.StringVar(&e.config.CertDir, "cert-dir", "", "the `directory` with ca.crt, tls.crt and tls.key; the certificate serves as a client's too")
	flags.StringVar(&e.config.ClientCAFile, "client-ca-file", "", "a PEM `file` with ca.crt and further CAs, whose clients may do only what a node daemon does")
	flags.Var(&e.bind, "bind", "address on which clients and members are served; 0.0.0.0 for all")
	flags.Uint16Var(&e.config.ClientPort, "client-port", 2379, "`port` for clients")
	return cmd
}

func (e *etcdMember) run(ctx context.Context) error {
	if err := e.start(); err != nil {
		return err
	}
	// etcd puts its metrics in the default registry.
	if registry, ok := prometheus.DefaultGatherer.(*prometheus.Registry); ok {
		e.metrics = registry
		registry.MustRegister(admin.BuildInfo())
	}
	config := e.config
	config.Name, config.Bind, config.Logger = cmp.Or(config.Name, hostName()), e.bind.Addr, e.log
	member, err := etcdmember.New(config)
	if err != nil {
		return err
	}
	return e.withAdmin(member.Ready, func() error { return member.Run(ctx) })
}
