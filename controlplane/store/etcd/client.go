package etcd

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	grpcbackoff "google.golang.org/grpc/backoff"
	"google.golang.org/grpc/metadata"

	"github.com/warren-rde/warren/internal/backoff"
)

// Connect returns a client of an etcd in another process. It adds time limits to config.
func Connect(config clientv3.Config) (*clientv3.Client, error) {
	// Keep-alives take a member that has gone silent out of use.
	config.DialTimeout, config.DialKeepAliveTime, config.DialKeepAliveTimeout = 5*time.Second, 10*time.Second, 3*time.Second
	// gRPC's own pauses grow to two minutes, long after etcd is back.
	retry := grpcbackoff.DefaultConfig
	retry.BaseDelay, retry.MaxDelay = 200*time.Millisecond, 2*time.Second
	config.DialOptions = []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: config.DialTimeout})}
	config.Logger = zap.NewNop() // Its users log the errors that matter.

	client, err := clientv3.New(config)
	if err != nil {
		return nil, fmt.Errorf("connect to etcd at %s: %w", config.Endpoints[0], cmp.Or(diagnose(config), err))
	}
	if config.Username != "" {
		client.Watcher = separateWatcher{client.Watcher}
	}
	return client, nil
}

// AwaitConnect repeats Connect until it succeeds or ctx ends.
func AwaitConnect(ctx context.Context, config clientv3.Config, logger *slog.Logger) (*clientv3.Client, error) {
	for {
		client, err := Connect(config)
		if err == nil {
			return client, nil
		}
		logger.Warn("coordination error; waiting for etcd", "error", err)
		if !backoff.Sleep(ctx, time.Second) {
			return nil, ctx.Err()
		}
	}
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
