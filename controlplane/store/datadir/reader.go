package datadir

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// socketFile lets other processes read etcd. The directory's mode guards it.
const socketFile = "backup.sock"

// readOnly serves ranges of keys, and nothing else of etcd's API.
type readOnly struct {
	etcdserverpb.UnimplementedKVServer
	kv etcdserverpb.KVServer
}

func (r readOnly) Range(ctx context.Context, request *etcdserverpb.RangeRequest) (*etcdserverpb.RangeResponse, error) {
	return r.kv.Range(ctx, request)
}

// ServeReaders lets Read work in other processes until the directory is closed.
func (d *Dir) ServeReaders() error {
	path := filepath.Join(d.path, socketFile)
	_ = os.Remove(path) // A crash leaves it. If it is still there, listening fails.
	l, err := net.Listen("unix", path)
	if errors.Is(err, syscall.EINVAL) {
		return fmt.Errorf("the path %s is too long for a socket", path)
	} else if err != nil {
		return err
	}
	d.readers = grpc.NewServer(grpc.WaitForHandlers(true))
	etcdserverpb.RegisterKVServer(d.readers, readOnly{kv: v3rpc.NewKVServer(d.etcd.Server)})
	go d.readers.Serve(l) //nolint:errcheck // It ends with Close, and a reader learns of any other end.
	return nil
}

// Read calls read with a client of the etcd in an existing directory, whether or not
// another process has that open.
func Read(ctx context.Context, dir string, logger *slog.Logger, read func(*clientv3.Client) error) error {
	if fresh, err := checkFormat(dir); fresh {
		return fmt.Errorf("%s is not a Warren data directory", dir)
	} else if err != nil {
		return fmt.Errorf("data directory %s: %w", dir, err)
	}
	dial := func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(dir, socketFile))
	}
	if probe, err := dial(ctx, ""); err == nil {
		probe.Close()
		conn, err := grpc.NewClient("passthrough:warrend", grpc.WithContextDialer(dial), grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
		if err != nil {
			return err
		}
		defer conn.Close()
		client := clientv3.NewCtxClient(ctx, clientv3.WithZapLogger(zap.NewNop()))
		client.KV = clientv3.NewKVFromKVClient(etcdserverpb.NewKVClient(conn), nil)
		return read(client)
	} else if errors.Is(err, syscall.EINVAL) {
		logger.Warn("this path is too long for a socket, so the directory can be read only while warrend is stopped", "path", dir)
	}

	if info, err := os.Stat(dir); err == nil && int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return fmt.Errorf("warrend is not running on %s; run this as that directory's owner, who could not open the files that it may make", dir)
	}
	d, err := Open(ctx, dir, logger)
	if err != nil {
		return err
	}
	return errors.Join(read(d.Client), d.Close())
}
