package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/metadata"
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
	// Keep-alives take a member that has gone silent out of use.
	config.DialTimeout, config.DialKeepAliveTime, config.DialKeepAliveTimeout = 5*time.Second, 10*time.Second, 3*time.Second
	// gRPC's own pauses grow to two minutes, long after etcd is back.
	retry := backoff.DefaultConfig
	retry.BaseDelay, retry.MaxDelay = 200*time.Millisecond, 2*time.Second
	config.DialOptions = []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: config.DialTimeout})}
	config.Logger = zap.NewNop() // Its users log the errors that matter.
	return nil
}

// connect tries once, or with patience until ctx ends.
func (e *etcdFlags) connect(ctx context.Context, patience bool, logger *slog.Logger) (*clientv3.Client, error) {
	for ctx.Err() == nil {
		client, err := clientv3.New(e.Config)
		if err == nil {
			if e.Username != "" {
				client.Watcher = separateWatcher{client.Watcher}
			}
			return client, nil
		}
		err = fmt.Errorf("connect to etcd at %s: %w", e.Endpoints[0], cmp.Or(diagnose(e.Config), err))
		if !patience {
			return nil, err
		}
		logger.Warn("coordination error; waiting for etcd", "error", err)
		time.Sleep(time.Second)
	}
	return nil, ctx.Err()
}

// A separateWatcher gives each watch a gRPC stream of its own. etcd checks a new watch against
// the token with which its stream was opened, and that expires while the stream stays open.
// The client signs in again for each new stream, and for a request that was refused.
type separateWatcher struct{ clientv3.Watcher }

func (w separateWatcher) Watch(ctx context.Context, key string, options ...clientv3.OpOption) clientv3.WatchChan {
	// Watches share a stream only if their metadata is the same.
	return w.Watcher.Watch(metadata.AppendToOutgoingContext(ctx, "warren-watch", rand.Text()), key, options...)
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
