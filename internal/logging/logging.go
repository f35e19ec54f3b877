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
	level, format string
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
	options := &slog.HandlerOptions{Level: level}
	switch f.format {
	case "text":
		return slog.New(slog.NewTextHandler(os.Stderr, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(os.Stderr, options)), nil
	}
	return nil, fmt.Errorf("--log-format %q: use text or json", f.format)
}
