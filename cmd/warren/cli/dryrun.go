package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

// dryRunModes has every spelling of --dry-run's value, and the mode it means.
var dryRunModes = map[string]string{"none": "none", "false": "none", "server": "server", "true": "server", "client": "client"}

func addDryRunFlag(cmd *cobra.Command, value *string) {
	cmd.Flags().StringVar(value, "dry-run", "none", "only check: `mode` server says what would change, and client needs no server")
	cmd.Flags().Lookup("dry-run").NoOptDefVal = "server"
	completeFlag(cmd, "dry-run", choices("server", "client", "none"))
}

// dryRunMode returns none, server or client.
func dryRunMode(cmd *cobra.Command, value string) (string, error) {
	if mode, ok := dryRunModes[value]; ok {
		return mode, nil
	}
	return "", usageError(cmd, fmt.Errorf("--dry-run must be server, client or none, not %q", value))
}
