// Command warren-agent makes a workload's local services reachable through a
// Warren gateway.
package main

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/agent"
	"github.com/warren-rde/warren/internal/descriptors"
	"github.com/warren-rde/warren/internal/envflag"
	"github.com/warren-rde/warren/internal/logging"
	"github.com/warren-rde/warren/internal/version"
)

func main() {
	err := command().Execute()
	if err == nil {
		logging.Exit(0)
	}
	status := 1
	if e, ok := errors.AsType[exitError](err); ok {
		status, err = e.status, e.cause
	}
	if err != nil {
		fmt.Fprintln(logging.Stderr, "warren-agent:", descriptors.Explain(err))
	}
	logging.Exit(status)
}

// checkCommand accepts no arguments, or a command after "--".
func checkCommand(cmd *cobra.Command, args []string) error {
	switch dash := cmd.ArgsLenAtDash(); {
	case len(args) > 0 && dash != 0:
		return fmt.Errorf("unexpected argument %q: a command to run goes last, after --, as in \"%s\"", args[0], cmd.UseLine())
	case len(args) == 0 && dash == 0:
		return errors.New("the command after -- is missing")
	}
	return nil
}

func command() *cobra.Command {
	var config agent.Config
	var logs logging.Flags
	var metricsListen string
	var ca []byte
	cmd := &cobra.Command{
		Use:   "warren-agent --server URL --token TOKEN [flags] [-- COMMAND...]",
		Short: "Make this machine's services reachable through a Warren gateway",
		Long: `Make this machine's services reachable through a Warren gateway.

The agent dials out, so it needs no open port. Its token decides which RDEAgent
it serves. It follows that RDEAgent's list of services, and connects only to
loopback. It respects HTTPS_PROXY, HTTP_PROXY and NO_PROXY.

Given a COMMAND, the agent runs it, stops its process group when the workload
goes to sleep, and starts it again when a connection wakes the workload. COMMAND
must not leave that group, so run a server in the foreground. It gets the agent's
output and environment, but no input and no token.

Every flag also reads WARREN_<FLAG>: --token-file reads WARREN_TOKEN_FILE.`,
		Version:       version.String(),
		Args:          checkCommand,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if err := envflag.Apply(cmd.Flags()); err != nil {
				return err
			}
			if config.Logger, err = logs.Logger(); err != nil {
				return err
			}
			if len(ca) > 0 {
				config.CA = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca})
			}
			config.Services = os.Getenv("SERVICES_CONFIG")
			config.Command, config.OnConnection = args, manageThreads()
			a, err := agent.New(config)
			if err != nil {
				return err
			}
			if metricsListen != "" {
				stop, err := serveMetrics(metricsListen, a.Metrics)
				if err != nil {
					return err
				}
				defer stop()
			}
			debug.FreeOSMemory() // Reading the system's certificates left megabytes of garbage.
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			context.AfterFunc(ctx, stop) // A second signal ends the process at once.
			return a.Run(ctx)
		},
	}
	cmd.CompletionOptions.DisableDefaultCmd = true
	cmd.AddCommand(holdCommand(), installCommand())
	flags := cmd.Flags()
	flags.SetInterspersed(false) // A forgotten "--" is then the error, not the command's flags.
	flags.StringVar(&config.Server, "server", "", "the gateway's `URL`, such as wss://warren.example.com/ws")
	flags.StringVar(&config.ServerSocket, "server-socket", "", "in a container, reach --server through the Unix socket at this `path`")
	flags.StringVar(&config.Token, "token", "", "the `token` from \"warren token agent NAME\"; other users can see it here, but not in WARREN_TOKEN")
	flags.StringVar(&config.TokenFile, "token-file", "", "read the token from this `file`, at each attempt to connect")
	flags.StringVar(&config.CAFile, "ca-file", "", "trust the certificates in this PEM `file` beside the system's")
	flags.BytesBase64Var(&ca, "ca", nil, "trust this `certificate` too, in base64, as \"warren token agent NAME --command\" prints it")
	flags.StringVar(&config.Transport, "transport", "auto", "auto, websocket or quic")
	flags.StringVar(&config.AllowPorts, "allow-ports", "", "connect only to these `ports`, such as 22,3000-3999, or none (default: any)")
	flags.BoolVar(&config.SSH, "ssh", false, "give a shell, as this user, to everyone who may use the workload's SSH service")
	flags.StringVar(&config.AuthorizedKeys, "authorized-keys", "", "keep the workload's SSH keys in a marked block of this `file`, such as ~/.ssh/authorized_keys")
	flags.StringVar(&config.Workload, "workload", "", "refuse to serve any RDEAgent but this `[namespace/]name`")
	flags.StringVar(&config.ShareDir, "share-dir", "", "beside a workload's container, put this program and the sockets for \"hold\" and SSH in this `directory`")
	flags.StringVar(&metricsListen, "metrics-listen", "", "serve /metrics, with no login, at this `[IP:]port`; the IP is 127.0.0.1 unless given (default: nowhere)")
	logs.Register(flags)
	return cmd
}
