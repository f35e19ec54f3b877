// Command warrend is Warren's server: the control plane, a gateway, or both.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/internal/descriptors"
	"github.com/warren-rde/warren/internal/envflag"
	"github.com/warren-rde/warren/internal/logging"
	"github.com/warren-rde/warren/internal/version"
)

func main() {
	root := &cobra.Command{
		Use:   "warrend",
		Short: "Run Warren, a gateway for remote development",
		Long: `Run Warren, a gateway for remote development. Start with "warrend up".

Every flag also reads WARREN_<FLAG>: --data-dir reads WARREN_DATA_DIR.`,
		Version:           version.String(),
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return envflag.Apply(cmd.Flags()) },
	}
	root.AddCommand(upCommand(), controlPlaneCommand(), dataPlaneCommand(), coreCommand(), nodeCommand(), etcdCommand(),
		backupCommand(), restoreCommand(), cleanupCommand(), wakeServicesCommand())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(logging.Stderr, "warrend:", descriptors.Explain(err))
		logging.Exit(1)
	}
	logging.Exit(0)
}
