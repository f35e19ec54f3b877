// Package logging gives the long-running programs the same log flags.
package logging

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/pflag"
)

// Flags are the values of the log flags.
type Flags struct {
	level, format, auditFile string
}

// Register adds the flags to a command.
func (f *Flags) Register(flags *pflag.FlagSet) {
	flags.StringVar(&f.level, "log-level", "info", "least important messages to log: debug, info, warn or error")
	flags.StringVar(&f.format, "log-format", "text", "text or json")
}

// Logger returns a logger that writes to standard error.
func (f *Flags) Logger() (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(f.level)) != nil {
		return nil, fmt.Errorf("--log-level %q: use debug, info, warn or error", f.level)
	}
	return f.at(level)
}

// RegisterAudit adds the flag of a program that has an audit log.
func (f *Flags) RegisterAudit(flags *pflag.FlagSet) {
	flags.StringVar(&f.auditFile, "audit-log", "", "append the audit log to this `file`, as lines of JSON (default: the program's log, whatever its level)")
}

// Audit returns the audit log. Its file stays open until the process ends.
func (f *Flags) Audit() (*slog.Logger, error) {
	if f.auditFile == "" {
		logger, err := f.at(slog.LevelInfo)
		if err != nil {
			return nil, err
		}
		return logger.With("log", "audit"), nil
	}
	file, err := os.OpenFile(f.auditFile, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("--audit-log: %w", err)
	}
	return slog.New(slog.NewJSONHandler(file, nil)), nil
}

func (f *Flags) at(level slog.Level) (*slog.Logger, error) {
	options := &slog.HandlerOptions{Level: level}
	switch f.format {
	case "text":
		return slog.New(slog.NewTextHandler(os.Stderr, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(os.Stderr, options)), nil
	}
	return nil, fmt.Errorf("--log-format %q: use text or json", f.format)
}
