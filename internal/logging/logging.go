// Package logging provides the logs of the long-running programs, and their flags. Writing a log
// never blocks a program, even if the reader or the disk stalls.
package logging

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

// ExitTimeout is how long a program that is ending waits for one log's last lines.
const ExitTimeout = time.Second

// Stdout and Stderr write to the process's standard streams without blocking.
var (
	Stdout = NewWriter(os.Stdout)
	Stderr = NewWriter(os.Stderr)
)

// Exit ends the process once Stdout and Stderr have been written, or have stalled.
func Exit(status int) {
	Stdout.Flush(ExitTimeout)
	Stderr.Flush(ExitTimeout)
	os.Exit(status)
}

// Flags are the values of the log flags.
type Flags struct {
	level, format, auditFile string
}

// Register adds the flags to a command.
func (f *Flags) Register(flags *pflag.FlagSet) {
	flags.StringVar(&f.level, "log-level", "info", "least important messages to log: debug, info, warn or error")
	flags.StringVar(&f.format, "log-format", "text", "write the log in this `format`: text or json")
}

// RegisterAudit adds the flag of a program that has an audit log.
func (f *Flags) RegisterAudit(flags *pflag.FlagSet) {
	flags.StringVar(&f.auditFile, "audit-log", "", "append the audit log to this `file`, as lines of JSON (default: the program's log, whatever its level)")
}

// Logger returns a logger that writes to Stderr, and makes it the default one, which
// libraries use too. The program must end with Exit.
func (f *Flags) Logger() (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(f.level)) != nil {
		return nil, fmt.Errorf("--log-level %q: use debug, info, warn or error", f.level)
	}
	logger, err := f.logger(Stderr, level)
	if err != nil {
		return nil, err
	}
	// Without this, Go ends the program when the log's reader closes its pipe. Unlike
	// signal.Ignore, it is not inherited by the commands that an agent runs.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	slog.SetDefault(logger)
	return logger, nil
}

func (f *Flags) logger(out io.Writer, level slog.Level) (*slog.Logger, error) {
	options := &slog.HandlerOptions{Level: level}
	switch f.format {
	case "text":
		return slog.New(slog.NewTextHandler(out, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(out, options)), nil
	}
	return nil, fmt.Errorf("--log-format %q: use text or json", f.format)
}
