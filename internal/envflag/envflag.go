// Package envflag lets every command-line flag be set from the environment:
// --data-dir also reads WARREN_DATA_DIR.
package envflag

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

// Apply sets each flag that the command line left alone from its variable.
// An empty variable counts as unset. --X and --X-file are two ways to give one
// value, so typing either silences the variables of both.
func Apply(flags *pflag.FlagSet) error {
	// This is a pass of its own, as Set marks a flag as changed too.
	typed := map[string]bool{}
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Changed {
			typed[strings.TrimSuffix(f.Name, "-file")] = true
		}
	})

	var errs []error
	flags.VisitAll(func(f *pflag.Flag) {
		// WARREN_VERSION is what install scripts tend to call the release.
		if typed[strings.TrimSuffix(f.Name, "-file")] || f.Name == "help" || f.Name == "version" {
			return
		}
		name := "WARREN_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if value := os.Getenv(name); value != "" {
			if err := flags.Set(f.Name, value); err != nil {
				errs = append(errs, fmt.Errorf("environment variable %s: %w", name, err))
			}
		}
	})
	return errors.Join(errs...)
}
