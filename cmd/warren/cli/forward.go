package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/tunnel"
)

// maxForwarded is a gateway's limit for one user and workload. More wait to be accepted.
const maxForwarded = 256

func (o *options) forwardCommand() *cobra.Command {
	var address, config string
	cmd := &cobra.Command{
		Use:   "forward NAME/SERVICE|NAME/PORT [LOCAL_PORT]",
		Short: "Make a workload's port a port of this machine",
		Long: `Listen on this machine, and pass each connection to a port of a workload, until interrupted.
The local port is the same as the workload's if that is free, and 0 asks for any.
A port that is no TCP service is reached through ssh, which keeps the workload awake.`,
		Example: "  warren forward studio/postgres\n  warren forward studio/5173 8000",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || len(args) > 2 {
				return usageError(cmd, errors.New("give NAME/SERVICE or NAME/PORT, and at most a local port"))
			}
			return nil
		},
		ValidArgsFunction: o.completeDestinations(crds.ProtocolTCP),
		RunE: func(cmd *cobra.Command, args []string) error {
			to, err := parseDestination(args[0])
			if err != nil {
				return err
			}
			ip, err := netip.ParseAddr(address)
			if err != nil {
				return fmt.Errorf("--address %q is not an IP address", address)
			}
			client, err := o.connect()
			if err != nil {
				return err
			}
			defer client.Close()
			w, err := o.findWorkload(cmd.Context(), client, to.name)
			if err != nil {
				return err
			}
			service, err := findPort(w, to.service)
			if err != nil {
				return err
			}
			listener, err := listenFor(ip, service.Port, args[1:])
			if err != nil {
				return err
			}
			defer listener.Close()
			if !ip.IsLoopback() {
				say(cmd.ErrOrStderr(), "warning: whoever can reach %s gets in as you", listener.Addr())
			}
			if service.Protocol == crds.ProtocolTCP {
				say(cmd.OutOrStdout(), "Forwarding %s to %s/%s", listener.Addr(), typedName(w), service.Name)
				return o.forward(cmd.Context(), listener, w.ID, service.Name, cmd.ErrOrStderr())
			}
			ssh, err := o.prepareSSH(cmd, client, w, sshService, config, nil)
			if err != nil {
				return fmt.Errorf("port %d is no TCP service, so it takes ssh: %w", service.Port, err)
			}
			say(cmd.OutOrStdout(), "Forwarding %s to port %d of %s, through ssh", listener.Addr(), service.Port, typedName(w))
			listener.Close()
			// At the level INFO, ssh says why a connection failed.
			return become(ssh.command(cmd.Context(), []string{
				"-N", "-oExitOnForwardFailure=yes", "-oControlPath=none", "-oLogLevel=INFO", "-L", fmt.Sprintf("%s:localhost:%d", listener.Addr(), service.Port),
			}))
		},
	}
	sshConfigFlag(cmd, &config)
	cmd.Flags().StringVar(&address, "address", "127.0.0.1", "the IP `address` to listen on")
	return cmd
}

// findPort returns the service with a name or port. For another port it has only that.
func findPort(w api.Workload, what string) (api.WorkloadService, error) {
	for _, fits := range []func(api.WorkloadService) bool{
		func(s api.WorkloadService) bool { return s.Name == what },
		func(s api.WorkloadService) bool {
			return s.Protocol == crds.ProtocolTCP && strconv.Itoa(int(s.Port)) == what
		},
	} {
		if i := slices.IndexFunc(w.Services, fits); i >= 0 {
			return w.Services[i], nil
		}
	}
	port, err := strconv.ParseUint(what, 10, 16)
	switch {
	case what == "":
		return api.WorkloadService{}, fmt.Errorf("name a service or a port too, as in %s/5432", typedName(w))
	case errors.Is(err, strconv.ErrSyntax):
		return findService(w, what, crds.ProtocolTCP)
	case err != nil || port == 0:
		return api.WorkloadService{}, fmt.Errorf("%s is not a port from 1 to 65535", what)
	}
	return api.WorkloadService{Port: int32(port)}, nil
}

// listenFor takes the port that was asked for, or else the workload's, or else any.
func listenFor(ip netip.Addr, remote int32, asked []string) (net.Listener, error) {
	network := "tcp"
	if ip.Is4() {
		network = "tcp4" // Or 0.0.0.0 would become [::].
	}
	listen := func(port uint16) (net.Listener, error) {
		return net.ListenTCP(network, net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, port)))
	}
	if len(asked) == 0 {
		if listener, err := listen(uint16(remote)); err == nil {
			return listener, nil
		}
		return listen(0)
	}
	port, err := strconv.ParseUint(asked[0], 10, 16)
	if err != nil {
		return nil, fmt.Errorf("the local port %q is not a number from 0 to 65535", asked[0])
	}
	listener, err := listen(uint16(port))
	if err != nil {
		return nil, fmt.Errorf("%w; choose another local port, or 0 for any", err)
	}
	return listener, nil
}

// forward holds nothing open between connections, so the workload can sleep.
func (o *options) forward(ctx context.Context, listener net.Listener, id, service string, stderr io.Writer) error {
	var running sync.WaitGroup
	defer running.Wait()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	// The configuration is read each time, as this may outlast a login.
	var mu sync.Mutex
	newClient := func() (*api.Client, error) {
		mu.Lock()
		defer mu.Unlock()
		return o.connect()
	}
	slots, pause := make(chan struct{}, maxForwarded), backoff.Backoff{Min: 100 * time.Millisecond, Max: 5 * time.Second}
	for ctx.Err() == nil {
		conn, err := listener.Accept()
		if err != nil {
			Report(stderr, err)
			pause.Wait(ctx)
			continue
		}
		pause.Reset()
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			local := socket.Wrap(conn)
			client, err := newClient()
			if err == nil {
				defer client.Close()
				err = forwardOne(ctx, client, id, service, local, stderr)
			}
			if err != nil {
				Report(stderr, err)
				local.Abort()
			}
		})
	}
	return nil
}

func forwardOne(ctx context.Context, client *api.Client, id, service string, local *socket.Conn, stderr io.Writer) error {
	// A client that goes during a wake must not keep its place at the gateway.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watch := local.OnFailure(cancel)
	conn, err := reach(ctx, client, id, service, stderr)
	if watch.Stop(); err != nil && ctx.Err() != nil {
		local.Abort()
		return nil
	} else if err != nil {
		return err
	}
	defer conn.Close()
	_, _, _ = conn.Data.Splice(local) // Wait knows more.
	// A reset has been passed on, and is the two programs' own business.
	if failure, ok := errors.AsType[*tunnel.Failure](conn.Wait()); ok && failure.Reason == tunnel.CutOff {
		return nil
	}
	return conn.Wait()
}
