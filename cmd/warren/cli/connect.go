package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/cmd/warren/output"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/tunnel"
)

// progressPrefix sets a wake's progress apart from what ssh and the workload print.
const progressPrefix = "warren: "

func (a *app) connectCommand() *cobra.Command {
	var byID bool
	cmd := &cobra.Command{
		Use:   "connect NAME/SERVICE",
		Short: "Join standard input and output to a TCP service",
		Long: `Join standard input and output to a TCP service over HTTPS, and wake its workload if it is asleep.
ssh runs this as its ProxyCommand. The connection is resumed after a change of network or a restart of the server.
Name someone else's workload as OWNER.NAME.`,
		Example:           "  echo PING | warren connect studio/redis",
		Args:              oneArgument("NAME/SERVICE"),
		ValidArgsFunction: a.completeDestinations(crds.ProtocolTCP),
		RunE: func(cmd *cobra.Command, args []string) error {
			to, err := parseDestination(args[0])
			if err == nil && to.service == "" {
				err = a.usagef("name a service too, as in %s/ssh", to.name)
			}
			if err := cmp.Or(err, a.connect()); err != nil {
				return err
			}
			id := to.name
			if !byID {
				w, err := a.findWorkload(a.ctx, to.name)
				if err == nil {
					_, err = findService(w, to.service, crds.ProtocolTCP)
				}
				if err != nil {
					return err
				}
				id = w.ID
			}
			defer a.hangUpOnSignal()()
			conn, err := a.dialService(a.ctx, a.client, id, to.service)
			if err != nil {
				return err
			}
			defer a.hangUp(conn)
			err = relay(conn, cmd.InOrStdin(), cmd.OutOrStdout())
			if errors.Is(err, syscall.EPIPE) {
				a.exitAsIfKilled(syscall.SIGPIPE)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&byID, "by-id", false, "read NAME as the workload's identity, user-OWNER-NAME; this works while the control plane is down")
	a.addResumeFlag(cmd)
	return cmd
}

// dialService connects to a service, and shows the progress of a wake. The caller calls hangUp.
func (a *app) dialService(ctx context.Context, client *restapi.Client, id, service string) (*tunnel.Connection, error) {
	start, waited := time.Now(), false
	options := restapi.ConnectOptions{Renew: a.renewClient}
	options.ResumeTimeout, options.OnResuming, options.AwaitLogin = a.resumeTimeout, a.showResuming, a.awaitLogin
	options.Progress = func(step string) {
		waited = true
		a.stderr.Linef("%s%s (%.1fs)", progressPrefix, step, time.Since(start).Seconds())
	}
	conn, err := client.Connect(ctx, id, service, options)
	if err != nil {
		return nil, err
	}
	if waited {
		a.stderr.Linef("%sConnected (%.1fs)", progressPrefix, time.Since(start).Seconds())
	}
	a.connections.Store(conn, nil)
	return conn, nil
}

// renewClient reads the configuration again, because a command may outlast a login. It uses
// a copy of the options, because NewClient writes to them.
func (a *app) renewClient() (*restapi.Client, error) {
	options := a.Options
	return options.NewClient()
}

// relay copies both ways until the service has read all the input, or stops reading.
// A read of the input may still be blocked when it returns.
func relay(conn *tunnel.Connection, in io.Reader, out io.Writer) error {
	inputErr := make(chan error, 1)
	go func() {
		if _, err := io.Copy(conn.Data, in); err == nil {
			_ = conn.Data.CloseWrite() // conn.Wait reports how the connection ended.
		} else if conn.Data.PeerErr() == nil {
			inputErr <- err
			conn.Data.Abort(tunnel.Aborted)
		}
	}()

	_, err := io.Copy(out, conn.Data)
	switch {
	case err != nil && conn.Data.PeerErr() == nil:
		// The fault is on this side.
		select {
		case err = <-inputErr:
		default:
		}
		return err
	case err == nil && output.IsTerminal(in):
		return nil // A user at a terminal would not expect to have to press Ctrl-D.
	}
	if closer, ok := out.(io.Closer); ok && err == nil {
		closer.Close() // This passes the half-close on.
	}
	err = cmp.Or(conn.Wait(), err)
	if errors.Is(err, tunnel.ErrLost) {
		return fmt.Errorf("the connection to the gateway broke: %w", err)
	}
	return err
}
