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
// An empty variable counts as unset.
func Apply(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(f *pflag.Flag) {
		// WARREN_VERSION is what install scripts tend to call the release.
		if f.Changed || f.Name == "help" || f.Name == "version" {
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
