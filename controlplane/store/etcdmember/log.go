package etcdmember

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/warren-rde/warren/internal/logging"
)

// newZapLogger passes etcd's log on. It repeats a message at most every ten
// seconds, as etcd has much to say about a member that is away.
func newZapLogger(logger *slog.Logger) *zap.Logger {
	return zap.New(zapcore.NewSamplerWithOptions(slogCore{logger.With("component", "etcd")}, 10*time.Second, 1, 0))
}

// routine matches the warnings and errors of a healthy start or stop.
var routine = regexp.MustCompile(`server on single port|simple token is not|missing term information|` +
	`http: Server closed|accept tcp .* use of closed network connection`)

type slogCore struct{ logger *slog.Logger }

func slogLevel(level zapcore.Level) slog.Level {
	switch {
	case level >= zapcore.ErrorLevel:
		return slog.LevelError
	case level == zapcore.WarnLevel:
		return slog.LevelWarn
	}
	return slog.LevelDebug // One start is a hundred lines of info.
}

func attributes(fields []zapcore.Field) (args []any) {
	values := zapcore.NewMapObjectEncoder()
	for _, field := range fields {
		field.AddTo(values)
	}
	for _, key := range slices.Sorted(maps.Keys(values.Fields)) {
		args = append(args, key, values.Fields[key])
	}
	return args
}

func (c slogCore) Enabled(level zapcore.Level) bool {
	// At debug level etcd logs the content of requests.
	return level > zapcore.DebugLevel && c.logger.Enabled(context.Background(), slogLevel(level))
}

func (c slogCore) With(fields []zapcore.Field) zapcore.Core {
	return slogCore{c.logger.With(attributes(fields)...)}
}

func (c slogCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.Enabled(entry.Level) {
		return checked
	}
	return checked.AddCore(entry, c)
}

func (c slogCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	level, args := slogLevel(entry.Level), attributes(fields)
	if entry.Level <= zapcore.ErrorLevel && routine.MatchString(fmt.Sprintln(entry.Message, args)) {
		level = slog.LevelDebug
	}
	c.logger.Log(context.Background(), level, entry.Message, args...)
	if entry.Level > zapcore.ErrorLevel { // etcd is about to end the process.
		logging.Stderr.Flush(logging.ExitTimeout)
	}
	return nil
}

func (slogCore) Sync() error { return nil }
