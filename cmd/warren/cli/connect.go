package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/tunnel"
)

// progressPrefix sets a wake's progress apart from what ssh and the workload print.
const progressPrefix = "warren: "

func (o *options) connectCommand() *cobra.Command {
	var byID bool
	cmd := &cobra.Command{
		Use:   "connect NAME/SERVICE",
		Short: "Join standard input and output to a TCP service",
		Long: `Join standard input and output to a TCP service, over HTTPS, waking its workload if need be.
This is what ssh runs as its ProxyCommand. Someone else's workload is OWNER.NAME.`,
		Example:           "  echo PING | warren connect studio/redis",
		Args:              oneArgument("NAME/SERVICE"),
		ValidArgsFunction: o.completeDestinations(crds.ProtocolTCP),
		RunE: func(cmd *cobra.Command, args []string) error {
			to, err := parseDestination(args[0])
			if err == nil && to.service == "" {
				err = usageError(cmd, fmt.Errorf("name a service too, as in %s/ssh", to.name))
			}
			if err != nil {
				return err
			}
			client, err := o.connect()
			if err != nil {
				return err
			}
			defer client.Close()
			id := to.name
			if !byID {
				w, err := o.findWorkload(cmd.Context(), client, to.name)
				if err == nil {
					_, err = findService(w, to.service, crds.ProtocolTCP)
				}
				if id = w.ID; err != nil {
					return err
				}
			}
			conn, err := reach(cmd.Context(), client, id, to.service, cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			defer conn.Close()
			return relay(conn, cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}
	cmd.Flags().BoolVar(&byID, "by-id", false, "NAME is the workload's identity, user-OWNER-NAME, which works while the control plane is away")
	return cmd
}

// reach connects to a service, and shows the progress of a wake.
func reach(ctx context.Context, client *api.Client, id, service string, stderr io.Writer) (*tunnel.Connection, error) {
	began, waited := time.Now(), false
	conn, err := client.Connect(ctx, id, service, func(step string) {
		waited = true
		say(stderr, "%s%s (%.1fs)", progressPrefix, step, time.Since(began).Seconds())
	})
	if waited && err == nil {
		say(stderr, "%sConnected (%.1fs)", progressPrefix, time.Since(began).Seconds())
	}
	return conn, err
}

// relay copies both ways until the service has taken all of in, or takes no more. It
// may leave a read of in behind.
func relay(conn *tunnel.Connection, in io.Reader, out io.Writer) error {
	unreadable := make(chan error, 1)
	go func() {
		if _, err := io.Copy(conn.Data, in); err == nil {
			_ = conn.Data.CloseWrite() // Wait tells what became of the connection.
		} else if conn.Data.Lost() == nil {
			unreadable <- err
			conn.Data.Abort(tunnel.Aborted)
		}
	}()

	_, err := io.Copy(out, conn.Data)
	switch {
	case err != nil && conn.Data.Lost() == nil:
		// The fault is on this side.
		select {
		case err = <-unreadable:
		default:
		}
		return err
	case err == nil && isTerminal(in):
		return nil // Nobody would guess that it waits for Ctrl-D.
	}
	if closer, ok := out.(io.Closer); ok && err == nil {
		closer.Close() // The half-close.
	}
	if err = cmp.Or(conn.Wait(), err); errors.Is(err, tunnel.ErrLost) {
		return fmt.Errorf("the connection to the gateway broke: %w", err)
	}
	return err
}
