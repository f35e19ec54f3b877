package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/warren-rde/warren/controlplane"
	"github.com/warren-rde/warren/controlplane/auth/signin"
	"github.com/warren-rde/warren/controlplane/store/datadir"
	"github.com/warren-rde/warren/dataplane"
	"github.com/warren-rde/warren/internal/clientconfig"
	"github.com/warren-rde/warren/internal/logging"
)

type up struct {
	process
	dataDir string
	control controlplane.Config
	signIn  signInFlags
	gateway gatewayFlags
	acme    acmeFlags
	// These are for a stock Envoy.
	envoyBind         ipFlag
	xdsPort, meshPort uint16
}

func upCommand() *cobra.Command {
	u := up{envoyBind: loopback()}
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Run all of Warren on this machine",
		Long: `Run all of Warren on this machine: a control plane on embedded etcd, and a gateway.

The data directory gets ca.pem, the certificate of the built-in CA, and config,
with which the warren command acts as an administrator.

With --domain and --acme-email, the console and each HTTP service get a certificate
from Let's Encrypt. The defaults are then --bind 0.0.0.0 --https-port 443 --http-port 0.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := u.acme.apply(cmd.Flags(), &u.control); err != nil {
				return err
			}
			u.control.Exposed = !u.gateway.bind.IsLoopback() || !u.envoyBind.IsLoopback()
			u.control.HTTPOnLoopback = !cmd.Flags().Changed("http-port")
			return u.run(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&u.dataDir, "data-dir", "", "the `directory` that keeps all state (default: ~/.warren)")
	cmd.Flags().Var(&u.envoyBind, "mesh-bind", "this machine's address for the two ports that an Envoy in front needs, under mutual TLS")
	cmd.Flags().Uint16Var(&u.xdsPort, "xds-port", 0, "`port` for xDS (default: the one of last time, or else a free one)")
	cmd.Flags().Uint16Var(&u.meshPort, "mesh-port", 0, "`port` for what Envoy forwards (default: a free one)")
	u.register(cmd.Flags())
	u.logs.RegisterAudit(cmd.Flags())
	u.signIn.register(cmd.Flags())
	u.acme.register(cmd.Flags())
	registerSite(cmd.Flags(), &u.control)
	u.gateway.register(cmd.Flags(), 0)
	return cmd
}

func (u *up) run(ctx context.Context) (err error) {
	if err := u.start(); err != nil {
		return err
	}
	if u.dataDir, err = dataDirOr(u.dataDir); err != nil {
		return err
	}
	if err := u.signIn.apply(&u.control); err != nil {
		return err
	}
	gatewayConfig, err := u.gateway.build(&u.process)
	if err != nil {
		return err
	}
	config := u.controlConfig()
	if err := config.Check(); err != nil {
		return err
	}
	dir, err := datadir.Open(ctx, u.dataDir, u.log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	if err := dir.ServeReaders(); err != nil {
		u.log.Warn(`"warrend backup" will work only while this is stopped`, "error", err)
	}

	// The two halves talk as they do between machines, with a join token that nobody else has.
	controlListener, err := u.listenForXDS()
	if err != nil {
		return err
	}
	if gatewayConfig.Mesh, err = listen(u.envoyBind.Addr, u.meshPort, "--mesh-port"); err != nil {
		return err
	}
	gatewayConfig.MeshAddress = gatewayConfig.Mesh.Addr().(*net.TCPAddr).AddrPort()
	gatewayConfig.ControlPlanes = []string{controlListener.Addr().String()}
	gatewayConfig.Name, gatewayConfig.JoinToken = hostName(), rand.Text()+rand.Text()

	gateway, err := dataplane.New(gatewayConfig)
	if err != nil {
		return err
	}

	if acme := config.ACME; acme != nil {
		acme.Dir, acme.Bind, acme.Listening = dir.ACME(), gatewayConfig.Bind, gateway.Ready
	}
	config.Etcd, config.Listener, config.JoinToken = dir.Client, controlListener, gatewayConfig.JoinToken
	control, err := controlplane.New(config)
	if err != nil {
		return err
	}
	u.dump = gateway.Dump
	return u.withAdmin(func() bool { return control.Ready() && gateway.Ready() }, func() error {
		if config.ACME != nil {
			return u.serve(ctx, control, gateway, config.PublicURL)
		}
		return u.serve(ctx, control, gateway, config.ClientServerURL)
	})
}

// dataDirOr returns the value of --data-dir, or its default.
func dataDirOr(flag string) (string, error) {
	if flag != "" {
		return flag, nil
	}
	dir, err := clientconfig.DefaultDir()
	if err != nil {
		return "", fmt.Errorf("%w; set --data-dir", err)
	}
	return dir, nil
}

// listenForXDS keeps to one port from start to start, as Envoys' bootstraps name it.
func (u *up) listenForXDS() (net.Listener, error) {
	if u.envoyBind.IsUnspecified() {
		return nil, errors.New("--mesh-bind must be the one address at which Envoy reaches this machine")
	} else if u.xdsPort != 0 {
		return listen(u.envoyBind.Addr, u.xdsPort, "--xds-port")
	}
	record := filepath.Join(u.dataDir, "xds-port")
	text, _ := os.ReadFile(record) // Without it, any port will do.
	last, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 16)
	l, err := listen(u.envoyBind.Addr, uint16(last), "--xds-port")
	if err != nil && last != 0 {
		u.log.Warn("taking another port for xDS; any Envoy needs a new bootstrap", "error", err)
		l, err = listen(u.envoyBind.Addr, 0, "--mesh-bind")
	}
	if err != nil {
		return nil, err
	}
	return l, os.WriteFile(record, fmt.Appendln(nil, l.Addr().(*net.TCPAddr).Port), 0o600)
}

// serve starts the control plane first and stops it last.
func (u *up) serve(ctx context.Context, control *controlplane.Server, gateway *dataplane.Gateway, url string) error {
	controlCtx, stopControl := context.WithCancel(context.Background())
	defer stopControl()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return control.Run(controlCtx) })
	group.Go(func() error {
		defer stopControl()
		if !await(ctx, control.Ready) {
			return nil
		}
		group.Go(func() error {
			if await(ctx, gateway.Ready) {
				u.announce(ctx, control, url)
			}
			return nil
		})
		return gateway.Run(ctx)
	})
	return group.Wait()
}

func await(ctx context.Context, ready func() bool) bool {
	for tick := time.Tick(5 * time.Millisecond); !ready(); {
		select {
		case <-tick:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (u *up) announce(ctx context.Context, control *controlplane.Server, url string) {
	next := "warren apply -f FILE"
	if standard, _ := clientconfig.DefaultDir(); filepath.Clean(u.dataDir) != standard && os.Getenv("WARREN_CONFIG") == "" {
		next = "WARREN_CONFIG=" + filepath.Join(u.dataDir, clientconfig.FileName) + " " + next
	}
	if c := u.control; c.HTTPPort != 0 && c.HTTPOnLoopback && !u.gateway.bind.IsLoopback() {
		u.log.Info("plain HTTP is served only on loopback, because --http-port is not given", "port", c.HTTPPort)
	}
	u.log.Info("Warren is ready", "url", url, "next", next)
	// The link is a secret, so it stays out of the log.
	if link, err := control.SignInLink(ctx); err != nil && ctx.Err() == nil {
		u.log.Warn("cannot make a sign-in link", "error", err)
	} else if link != "" {
		fmt.Fprintf(logging.Stdout, "To sign in to the console, open this link within %.0f minutes. It works once.\n  %s\n", signin.LinkLifetime.Minutes(), link)
	}
}

func (u *up) controlConfig() controlplane.Config {
	config, bind := u.control, u.gateway.bind.Addr
	config.Name, config.Logger, config.Audit, config.Registerer = hostName(), u.log, u.audit, u.metrics
	config.ClientDir, config.GatewayCertLifetime = u.dataDir, defaultCertLifetime
	config.ExtraHosts = localHosts(bind)
	config.PortFree = func(port uint16) bool {
		l, err := net.Listen("tcp", netip.AddrPortFrom(bind, port).String())
		return err == nil && l.Close() == nil
	}

	// Where traffic leaves the machine, the addresses that are handed out are safe
	// ones.
	if config.PublicURL == "" && config.HTTPSPort != 0 && (config.TLSCertFile != "" || config.ACME != nil || !bind.IsLoopback()) {
		config.PublicURL = serverURL("https", config.Domain, config.HTTPSPort)
	}
	if config.PublicURL == "" && config.HTTPPort != 0 && !config.Exposed {
		config.PublicURL = serverURL("http", config.Domain, config.HTTPPort)
	}
	config.ClientServerURL = cmp.Or(u.control.PublicURL, localURL(&config, bind), config.PublicURL)
	if config.ACME != nil && !u.gateway.config.ProxyProtocol {
		// The administrator must get in while the CA refuses, or is one that nobody trusts.
		config.ClientServerURL = localURL(&config, bind)
	}
	return config
}

// localURL returns an address of the gateway that works on this machine before
// DNS is set up, or "" if there is no safe one.
func localURL(config *controlplane.Config, bind netip.Addr) string {
	host := bind.String()
	if bind.IsUnspecified() || bind == loopback().Addr {
		host = "localhost"
	}
	switch {
	case config.HTTPSPort == 0 && config.HTTPOnLoopback && !bind.IsLoopback():
		return serverURL("http", "localhost", config.HTTPPort)
	case config.HTTPPort != 0 && (bind.IsLoopback() || bind.IsUnspecified() || config.HTTPSPort == 0):
		return serverURL("http", host, config.HTTPPort)
	case config.TLSCertFile == "":
		return serverURL("https", host, config.HTTPSPort)
	}
	return ""
}

func serverURL(scheme, host string, port uint16) string {
	url := scheme + "://" + net.JoinHostPort(host, strconv.Itoa(int(port)))
	if scheme == "https" {
		return strings.TrimSuffix(url, ":443")
	}
	return url
}

// localHosts returns the addresses at which a gateway on bind is reached.
func localHosts(bind netip.Addr) []string {
	if !bind.IsUnspecified() {
		return []string{bind.String()}
	}
	var hosts []string
	addresses, _ := net.InterfaceAddrs() // Without them the domain still works.
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			hosts = append(hosts, network.IP.String())
		}
	}
	return hosts
}
