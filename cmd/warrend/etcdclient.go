package main

import (
	"errors"

	"github.com/spf13/pflag"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// etcdFlags say how to reach etcd.
type etcdFlags struct {
	clientv3.Config
	tls      tlsFlags
	password *secretFlag
}

func (e *etcdFlags) register(flags *pflag.FlagSet) {
	flags.StringSliceVar(&e.Endpoints, "etcd-endpoints", nil, "connect to etcd's members at these `URLs`")
	e.tls.register(flags, "etcd", "etcd")
	flags.StringVar(&e.Username, "etcd-user", "", "sign in to etcd as this `user`")
	e.password = secretVar(flags, &e.Password, "etcd-password", "sign in to etcd with this `password`")
}

// check completes the client's configuration. fromSecret says that TLS is to come from elsewhere.
func (e *etcdFlags) check(fromSecret bool) (err error) {
	if err := e.password.load(); err != nil {
		return err
	}
	switch {
	case (e.Username == "") != (e.Password == ""):
		return errors.New("--etcd-user and --etcd-password go together")
	case e.tls.given() && fromSecret:
		return errors.New("give either --etcd-certificates or the files for etcd's TLS, not both")
	case e.tls.given():
		e.TLS, err = e.tls.load("etcd")
	}
	return err
}
