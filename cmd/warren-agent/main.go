// Command warren-agent makes a workload's local services reachable through a
// Warren gateway.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/agent"
	"github.com/warren-rde/warren/internal/envflag"
	"github.com/warren-rde/warren/internal/logging"
	"github.com/warren-rde/warren/internal/version"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	if err := command().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "warren-agent:", err)
		os.Exit(1)
	}
}

func command() *cobra.Command {
	var config agent.Config
	var logs logging.Flags
	cmd := &cobra.Command{
		Use:   "warren-agent --server URL --token TOKEN",
		Short: "Make this machine's services reachable through a Warren gateway",
		Long: `Make this machine's services reachable through a Warren gateway.

The agent dials out, so it needs no open port. Its token decides which RDEAgent
it serves. It follows that RDEAgent's list of services, and connects only to
loopback. It respects HTTPS_PROXY, HTTP_PROXY and NO_PROXY.

Every flag also reads WARREN_<FLAG>: --token-file reads WARREN_TOKEN_FILE.`,
		Version:       version.String(),
		Args:          cobra.NoArgs,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := envflag.Apply(cmd.Flags()); err != nil {
				return err
			}
			if config.Logger, err = logs.Logger(); err != nil {
				return err
			}
			config.Services = os.Getenv("SERVICES_CONFIG")
			a, err := agent.New(config)
			if err != nil {
				return err
			}
			return a.Run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&config.Server, "server", "", "the gateway's `URL`, such as wss://warren.example.com/ws")
	flags.StringVar(&config.Token, "token", "", "the `token` from \"warren token agent NAME\"; other users can see it here, but not in WARREN_TOKEN")
	flags.StringVar(&config.TokenFile, "token-file", "", "read the token from this `file`, at each attempt to connect")
	flags.StringVar(&config.CAFile, "ca-file", "", "trust the certificates in this PEM `file` beside the system's")
	flags.StringVar(&config.Transport, "transport", "auto", "auto, websocket or quic")
	flags.StringVar(&config.AllowPorts, "allow-ports", "", "connect only to these `ports`, such as 22,3000-3999 (default: any)")
	flags.StringVar(&config.Workload, "workload", "", "refuse to serve any RDEAgent but this `[namespace/]name`")
	logs.Register(flags)
	return cmd
}
