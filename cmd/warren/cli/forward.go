package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/tunnel"
)

// maxForwarded is a gateway's limit on connections for one user and workload. Further connections wait to be accepted.
const maxForwarded = 256

func (a *app) forwardCommand() *cobra.Command {
	var address, config string
	cmd := &cobra.Command{
		Use:   "forward NAME/SERVICE|NAME/PORT [LOCAL_PORT]",
		Short: "Make a workload's port a port of this machine",
		Long: `Listen on this machine, and pass each connection to a port of a workload, until interrupted.
By default the local port is the same as the workload's, if that is free. The local port 0 means any free port.
For a UDP service the local port is a UDP port.
A port that is no TCP or UDP service is reached through ssh, which keeps the workload awake.`,
		Example:           "  warren forward studio/postgres\n  warren forward studio/5173 8000",
		Args:              argumentCount(1, 2, "NAME/SERVICE or NAME/PORT, and at most a local port"),
		ValidArgsFunction: a.completeDestinations(crds.ProtocolTCP, crds.ProtocolUDP),
		RunE: func(_ *cobra.Command, args []string) error {
			ip, err := netip.ParseAddr(address)
			if err != nil {
				return fmt.Errorf("--address %q is not an IP address", address)
			}
			w, nameOrPort, err := a.lookUpDestination(args[0])
			if err != nil {
				return err
			}
			service, err := findPort(w, nameOrPort)
			if err != nil {
				return err
			}
			if service.Protocol == crds.ProtocolSSH {
				return errors.New(`built-in SSH asks for no password, so every user of this machine could use its port; run "warren config-ssh" instead`)
			}
			if service.Protocol == crds.ProtocolUDP {
				return a.forwardUDP(w, service, ip, args[1:])
			}
			listener, err := listenLocally("tcp", ip, service.Port, args[1:], listenTCP)
			if err != nil {
				return err
			}
			defer listener.Close()
			if !ip.IsLoopback() {
				a.stderr.Linef("warning: whoever can reach %s gets in as you", listener.Addr())
			}
			if service.Protocol == crds.ProtocolTCP {
				a.stdout.Linef("Forwarding %s to %s/%s", listener.Addr(), shortName(w), service.Name)
				defer a.hangUpOnSignal()()
				a.forward(listener, w.ID, service.Name)
				return nil
			}
			ssh, err := a.prepareSSH(w, defaultSSHService(w), config, nil)
			if err != nil {
				return fmt.Errorf("port %d is no TCP service, so it takes ssh: %w", service.Port, err)
			}
			a.stdout.Linef("Forwarding %s to port %d of %s, through ssh", listener.Addr(), service.Port, shortName(w))
			listener.Close()
			// At the level INFO, ssh says why a connection failed.
			return replaceProcess(ssh.command(a.ctx, []string{
				"-N", "-oExitOnForwardFailure=yes", "-oControlPath=none", "-oLogLevel=INFO", "-L", fmt.Sprintf("%s:localhost:%d", listener.Addr(), service.Port),
			}))
		},
	}
	addSSHConfigFlag(cmd, &config)
	a.addResumeFlag(cmd)
	cmd.Flags().StringVar(&address, "address", "127.0.0.1", "listen on this IP `address`")
	return cmd
}

// findPort returns the service with a name, or the TCP or else the UDP service with a port.
// For any other port it returns a service that has only the port.
func findPort(w restapi.Workload, what string) (restapi.WorkloadService, error) {
	named := find(w.Services, func(s restapi.WorkloadService) bool { return s.Name == what })
	withPort := func(protocol crds.Protocol) restapi.WorkloadService {
		return find(w.Services, func(s restapi.WorkloadService) bool { return s.Protocol == protocol && fmt.Sprint(s.Port) == what })
	}
	numbered := withPort(crds.ProtocolTCP)
	if numbered.Name == "" && withPort(crds.ProtocolHTTP).Name == "" {
		numbered = withPort(crds.ProtocolUDP)
	}
	port, err := strconv.ParseUint(what, 10, 16)
	switch {
	case named.Name != "":
		return named, nil
	case numbered.Name != "":
		return numbered, nil
	case what == "":
		return restapi.WorkloadService{}, fmt.Errorf("name a service or a port too, as in %s/5432", shortName(w))
	case errors.Is(err, strconv.ErrSyntax):
		return findService(w, what, crds.ProtocolTCP)
	case err != nil || port == 0:
		return restapi.WorkloadService{}, fmt.Errorf("%s is not a port from 1 to 65535", what)
	}
	return restapi.WorkloadService{Port: int32(port)}, nil
}

func listenTCP(network string, address netip.AddrPort) (*net.TCPListener, error) {
	return net.ListenTCP(network, net.TCPAddrFromAddrPort(address))
}

// listenLocally listens on the port in args, or else on the workload's, or else on any.
func listenLocally[L any](network string, ip netip.Addr, remote int32, args []string, open func(string, netip.AddrPort) (*L, error)) (*L, error) {
	if ip.Is4() {
		network += "4" // Otherwise 0.0.0.0 would become [::].
	}
	listen := func(port uint16) (*L, error) { return open(network, netip.AddrPortFrom(ip, port)) }
	if len(args) == 0 {
		if listener, err := listen(uint16(remote)); err == nil {
			return listener, nil
		}
		return listen(0)
	}
	port, err := strconv.ParseUint(args[0], 10, 16)
	if err != nil {
		return nil, fmt.Errorf("the local port %q is not a number from 0 to 65535", args[0])
	}
	listener, err := listen(uint16(port))
	if err != nil {
		return nil, fmt.Errorf("%w; choose another local port, or 0 for any", err)
	}
	return listener, nil
}

// forward serves the listener until the context ends. It holds nothing open between connections, so the workload can sleep.
func (a *app) forward(listener net.Listener, id, service string) {
	var running sync.WaitGroup
	defer running.Wait()
	defer context.AfterFunc(a.ctx, func() { listener.Close() })()
	slots, retry := make(chan struct{}, maxForwarded), backoff.Backoff{Min: 100 * time.Millisecond, Max: 5 * time.Second}
	for a.ctx.Err() == nil {
		conn, err := listener.Accept()
		if err != nil {
			Report(a.stderr, err)
			retry.Wait(a.ctx)
			continue
		}
		retry.Reset()
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			local := socket.Wrap(conn)
			if err := a.forwardOne(local, id, service); err != nil {
				Report(a.stderr, err)
				local.Abort()
			}
		})
	}
}

func (a *app) forwardOne(local *socket.Conn, id, service string) error {
	client, err := a.renewClient()
	if err != nil {
		return err
	}
	defer client.Close()
	// A client that disconnects during a wake must not keep its place at the gateway.
	ctx, cancel := context.WithCancel(a.ctx)
	defer cancel()
	watch := local.OnFailure(cancel)
	conn, err := a.dialService(ctx, client, id, service)
	watch.Stop()
	if err != nil && ctx.Err() != nil {
		local.Abort()
		return nil
	} else if err != nil {
		return err
	}
	defer a.hangUp(conn)
	_, _, _ = conn.Data.Splice(local) // conn.Wait gives a more exact error.
	// A reset is not reported, because it has been passed on and concerns only the two programs.
	if failure, ok := errors.AsType[*tunnel.Failure](conn.Wait()); ok && failure.Reason == tunnel.CutOff {
		return nil
	}
	return conn.Wait()
}
