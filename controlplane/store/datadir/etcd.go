package datadir

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/warren-rde/warren/internal/logging"
)

func startEtcd(ctx context.Context, dir string, logger *slog.Logger) (*embed.Etcd, error) {
	config := embed.NewConfig()
	config.Dir = dir
	config.ListenPeerUrls, config.ListenClientUrls, config.AdvertiseClientUrls = nil, nil, nil
	// A lone member still waits for an election timeout before it leads.
	config.TickMs, config.ElectionMs = 20, 100
	// Left alone, etcd keeps all history and stops when that reaches its quota.
	config.AutoCompactionMode, config.AutoCompactionRetention = embed.CompactorModePeriodic, "5m"
	config.BootstrapDefragThresholdMegabytes = 100
	// The log since the last snapshot stays in memory, for followers that do not
	// exist, and is replayed at every start.
	config.SnapshotCount, config.SnapshotCatchUpEntries = 1000, 100

	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message"})
	core := zapcore.NewCore(encoder, errorLog{logger}, zapcore.ErrorLevel)
	// etcd logs why it fails. The stack trace of a panic would only bury that message.
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(core, zap.WithPanicHook(zapcore.WriteThenFatal)))

	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return nil, err
	}
	select {
	case <-etcd.Server.ReadyNotify():
		return etcd, nil
	case <-etcd.Server.StopNotify():
		err = errors.New("it stopped before it was ready")
	case <-ctx.Done():
		err = ctx.Err()
	}
	etcd.Close()
	return nil, err
}

// errorLog passes etcd's log entries on.
type errorLog struct{ logger *slog.Logger }

func (l errorLog) Write(entry []byte) (int, error) {
	text := strings.TrimSpace(string(entry))
	switch {
	case strings.Contains(text, "cannot detect storage schema version: missing term information"):
		// A new etcd says this if it looks before its first commit, and then retries.
	case isDiskFull(text):
		l.logger.Error(spaceAdvice, "error", text)
	default:
		l.logger.Error("embedded etcd failed", "error", text)
	}
	return len(entry), nil
}

// Sync is called just before etcd ends the process.
func (errorLog) Sync() error {
	logging.Stderr.Flush(logging.ExitTimeout)
	return nil
}

// revokeLeases removes what the last process held. Only the process with the
// lock can hold a lease, so waiting for these to run out would merely delay
// the election and publish sessions that are gone.
func revokeLeases(ctx context.Context, client *clientv3.Client) error {
	list, err := client.Leases(ctx)
	if err != nil {
		return err
	}
	for _, lease := range list.Leases {
		if _, err := client.Revoke(ctx, lease.ID); err != nil && !errors.Is(err, rpctypes.ErrLeaseNotFound) {
			return err
		}
	}
	return nil
}
