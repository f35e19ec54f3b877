package main

import (
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/spf13/pflag"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// etcdFlags say how to reach etcd.
type etcdFlags struct {
	clientv3.Config
	tls      transport.TLSInfo
	password secretFlag
}

func (e *etcdFlags) register(flags *pflag.FlagSet) {
	flags.StringSliceVar(&e.Endpoints, "etcd-endpoints", nil, "the `URLs` of etcd's members")
	flags.StringVar(&e.tls.TrustedCAFile, "etcd-ca-file", "", "the PEM `file` with etcd's CA (default: the system's)")
	flags.StringVar(&e.tls.CertFile, "etcd-cert-file", "", "the PEM `file` with a client certificate for etcd")
	flags.StringVar(&e.tls.KeyFile, "etcd-key-file", "", "the PEM `file` with its key")
	flags.StringVar(&e.Username, "etcd-user", "", "the `user` in etcd")
	e.password.register(flags, "etcd-password", "that user's `password`")
}

// check completes the client's configuration. fromSecret says that TLS is to come from elsewhere.
func (e *etcdFlags) check(fromSecret bool) (err error) {
	config := &e.Config
	if config.Password, err = e.password.read(); err != nil {
		return err
	}
	if (config.Username == "") != (config.Password == "") {
		return errors.New("--etcd-user and --etcd-password go together")
	}
	if e.tls.TrustedCAFile != "" || !e.tls.Empty() {
		if fromSecret {
			return errors.New("give either --etcd-certificates or the files for etcd's TLS, not both")
		}
		if config.TLS, err = e.tls.ClientConfig(); err != nil {
			return fmt.Errorf("TLS for etcd: %w", err)
		}
		config.TLS.MinVersion = tls.VersionTLS12
	}
	return nil
}
