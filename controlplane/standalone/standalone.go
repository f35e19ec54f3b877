// Package standalone runs all of Warren on one machine: a control plane on the etcd in a
// data directory, and a gateway. The two talk as they do between machines.
package standalone

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warren-rde/warren/controlplane"
	"github.com/warren-rde/warren/controlplane/auth/signin"
	"github.com/warren-rde/warren/controlplane/runtime/docker"
	"github.com/warren-rde/warren/controlplane/runtime/docker/network"
	"github.com/warren-rde/warren/controlplane/store/datadir"
	"github.com/warren-rde/warren/dataplane"
	"github.com/warren-rde/warren/internal/admin"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/clientconfig"
	"github.com/warren-rde/warren/internal/fdstore"
	"github.com/warren-rde/warren/internal/logging"
)

// Config describes the machine. New fills in the fields that connect Control and Gateway.
type Config struct {
	DataDir string
	Control controlplane.Config
	Gateway dataplane.Config
	// Containers is nil if the machine is to run no workloads.
	Containers *docker.Config
	// MeshBind is the address of the two ports that a stock Envoy needs. With a port of
	// zero, a free one is chosen.
	MeshBind          netip.Addr
	XDSPort, MeshPort uint16
	// Store, if set, keeps the users' ports and the agents' socket open across restarts.
	Store *fdstore.Store
}

// A Server is a control plane and a gateway.
type Server struct {
	config  Config
	logger  *slog.Logger
	dir     *datadir.Dir
	control *controlplane.Server
	gateway *dataplane.Gateway
}

// New opens the data directory and the internal ports. The caller must call Close.
func New(ctx context.Context, config Config) (_ *Server, err error) {
	control, bind := &config.Control, config.Gateway.Bind
	control.ClientDir, control.Exposed = config.DataDir, !bind.IsLoopback() || !config.MeshBind.IsLoopback()
	control.PortFree = func(port uint16, udp bool) bool {
		if udp {
			conn, err := net.ListenPacket("udp", netip.AddrPortFrom(bind, port).String())
			return err == nil && conn.Close() == nil
		}
		l, err := net.Listen("tcp", netip.AddrPortFrom(bind, port).String())
		return err == nil && l.Close() == nil
	}
	setAddresses(control, bind, config.Gateway.ProxyProtocol)
	if err := control.Check(); err != nil {
		return nil, err
	}

	config.Store = cmp.Or(config.Store, new(fdstore.Store))
	s := &Server{config: config, logger: control.Logger}
	if s.dir, err = datadir.Open(ctx, config.DataDir, s.logger); err != nil {
		return nil, err
	}
	if err := s.dir.ServeReaders(); err != nil {
		s.logger.Warn(`"warrend backup" will work only while this is stopped`, "error", err)
	}
	if err := s.openContainers(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if err := s.newServers(s.config.Control, s.config.Gateway); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// openContainers gives the control plane a runtime, and the gateway a socket for that runtime's agents.
func (s *Server) openContainers(ctx context.Context) (err error) {
	if s.config.Containers == nil {
		return nil
	}
	config, control := *s.config.Containers, &s.config.Control
	config.DataDir, config.Logger = s.config.DataDir, s.logger
	for _, port := range []uint16{control.HTTPPort, control.HTTPSPort} {
		if port != 0 {
			config.HostPorts = append(config.HostPorts, port)
		}
	}
	if control.Containers, err = docker.New(ctx, config); err != nil {
		return err
	}
	listen := func() (net.Listener, error) { return network.Listen(config.DataDir) }
	if s.config.Gateway.AgentListener, err = s.config.Store.ListenUnix(network.SocketPath(config.DataDir), listen); err != nil && config.Optional {
		s.logger.Info("running no containers", "reason", err)
		err, control.Containers = control.Containers.Close(), nil
	}
	return err
}

// newServers makes the control plane and the gateway, with a join token that nobody else has.
func (s *Server) newServers(control controlplane.Config, gateway dataplane.Config) (err error) {
	control.Etcd, control.JoinToken = s.dir.Client, rand.Text()+rand.Text()
	if control.Listener, err = s.listenForXDS(); err != nil {
		return err
	}
	if gateway.Mesh, err = admin.Listen(s.config.MeshBind, s.config.MeshPort, "--mesh-port"); err != nil {
		return err
	}
	gateway.MeshAddress = gateway.Mesh.Addr().(*net.TCPAddr).AddrPort()
	gateway.Name, gateway.JoinToken, gateway.ControlPlanes = control.Name, control.JoinToken, []string{control.Listener.Addr().String()}
	gateway.Store = s.config.Store
	if s.gateway, err = dataplane.New(gateway); err != nil {
		return err
	}
	if acme := control.ACME; acme != nil {
		acme.Dir, acme.Bind, acme.Listening = s.dir.ACME(), gateway.Bind, s.gateway.Ready
	}
	s.control, err = controlplane.New(control)
	return err
}

// listenForXDS keeps to one port from start to start, as Envoys' bootstraps name it.
func (s *Server) listenForXDS() (net.Listener, error) {
	bind := s.config.MeshBind
	if bind.IsUnspecified() {
		return nil, errors.New("--mesh-bind must be the one address at which Envoy reaches this machine")
	} else if s.config.XDSPort != 0 {
		return admin.Listen(bind, s.config.XDSPort, "--xds-port")
	}
	path := filepath.Join(s.config.DataDir, "xds-port")
	text, _ := os.ReadFile(path) // Without it, any port will do.
	last, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 16)
	l, err := admin.Listen(bind, uint16(last), "--xds-port")
	if err != nil && last != 0 {
		s.logger.Warn("taking another port for xDS; any Envoy needs a new bootstrap", "error", err)
		l, err = admin.Listen(bind, 0, "--mesh-bind")
	}
	if err != nil {
		return nil, err
	}
	return l, os.WriteFile(path, fmt.Appendln(nil, l.Addr().(*net.TCPAddr).Port), 0o600)
}

// Close closes the runtime and the data directory, once Run has returned.
func (s *Server) Close() (err error) {
	if containers := s.config.Control.Containers; containers != nil {
		err = containers.Close()
	}
	return errors.Join(err, s.dir.Close())
}

// Ready reports whether the control plane and the gateway are both ready.
func (s *Server) Ready() bool { return s.control.Ready() && s.gateway.Ready() }

// Dump writes the gateway's xDS resources as JSON.
func (s *Server) Dump(w io.Writer) error { return s.gateway.Dump(w) }

// Run serves until ctx ends. It starts the control plane first and stops it last.
func (s *Server) Run(ctx context.Context) error {
	controlCtx, stopControl := context.WithCancel(context.Background())
	defer stopControl()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.control.Run(controlCtx) })
	group.Go(func() error {
		defer stopControl()
		if !await(ctx, s.control.Ready) {
			return nil
		}
		group.Go(func() error {
			if await(ctx, s.gateway.Ready) {
				s.announce(ctx)
			}
			return nil
		})
		return s.gateway.Run(ctx)
	})
	return group.Wait()
}

func await(ctx context.Context, ready func() bool) bool {
	for !ready() {
		if !backoff.Sleep(ctx, 5*time.Millisecond) {
			return false
		}
	}
	return true
}

// announce tells the user where Warren is, and what to do next.
func (s *Server) announce(ctx context.Context) {
	control := s.config.Control
	url := control.ClientServerURL
	if control.ACME != nil {
		url = control.PublicURL
	}
	next := "warren apply -f FILE"
	if standard, _ := clientconfig.DefaultDir(); filepath.Clean(s.config.DataDir) != standard && os.Getenv("WARREN_CONFIG") == "" {
		next = "WARREN_CONFIG=" + filepath.Join(s.config.DataDir, clientconfig.FileName) + " " + next
	}
	if control.HTTPPort != 0 && control.HTTPOnLoopback && !s.config.Gateway.Bind.IsLoopback() {
		s.logger.Info("plain HTTP is served only on loopback, because --http-port is not given", "port", control.HTTPPort)
	}
	s.logger.Info("Warren is ready", "url", url, "next", next)
	// The link is a secret, so it stays out of the log.
	if link, err := s.control.SignInLink(ctx); err != nil && ctx.Err() == nil {
		s.logger.Warn("cannot make a sign-in link", "error", err)
	} else if link != "" {
		fmt.Fprintf(logging.Stdout, "To sign in to the console, open this link within %.0f minutes. It works once.\n  %s\n", signin.LinkLifetime.Minutes(), link)
	}
}
