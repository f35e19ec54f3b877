// Package controlplane runs one replica of Warren's control plane. Every
// replica serves the API and xDS from what is stored in etcd, and in Kubernetes
// if it runs there; the one that is elected also allocates ports, writes status
// and runs the operator. One machine runs the same code, with a single replica on
// an embedded etcd.
package controlplane

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/warren-rde/warren/controlplane/apiserver"
	"github.com/warren-rde/warren/controlplane/auth/acmecert"
	"github.com/warren-rde/warren/controlplane/auth/httpscert"
	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/controlplane/auth/signin"
	"github.com/warren-rde/warren/controlplane/console"
	"github.com/warren-rde/warren/controlplane/core/storage"
	"github.com/warren-rde/warren/controlplane/election"
	"github.com/warren-rde/warren/controlplane/fleet"
	"github.com/warren-rde/warren/controlplane/registry"
	"github.com/warren-rde/warren/controlplane/sleep/services"
	"github.com/warren-rde/warren/controlplane/store"
	warrenapi "github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/pki"
	"github.com/warren-rde/warren/internal/proxystatus"
	xdsserver "github.com/warren-rde/warren/xds/server"
)

const (
	// retryDelay is the pause before etcd is tried again.
	retryDelay = 250 * time.Millisecond
	// upkeepInterval is how often things are looked at that take months to expire.
	upkeepInterval = time.Hour
	// adminSecretInterval is how soon the administrator's Secret gets a new token, and a
	// Secret of revocations that was lost is replaced.
	adminSecretInterval = 10 * time.Second
)

// A Server is one replica.
type Server struct {
	config   Config
	settings fleet.Settings
	joinTLS  *tls.Config
	// files is nil unless the user provides the HTTPS certificate.
	files *httpscert.Files
	// acme is nil unless hosts get certificates from an ACME CA.
	acme    *acmecert.Keeper
	xds     *xdsserver.Server
	metrics *metrics
	// services is nil unless annotated Services are to sleep.
	services *services.Scaler
	gate     gate
	// signIn is set before the gate first opens.
	signIn *signin.Server
}

// New checks the configuration and returns a replica. It does not use etcd yet.
func New(config Config) (*Server, error) {
	if config.Etcd == nil || config.Listener == nil || config.Logger == nil || config.Registerer == nil {
		return nil, errors.New("the control plane needs Etcd, Listener, Logger and Registerer")
	}
	s := &Server{config: config}
	var err error
	if s.settings, err = config.check(); err != nil {
		return nil, err
	}
	if s.joinTLS, err = pki.JoinConfig(config.JoinToken); err != nil {
		return nil, err
	}
	if config.TLSCertFile != "" {
		if s.files, err = httpscert.OpenFiles(config.TLSCertFile, config.TLSKeyFile, config.Logger); err != nil {
			return nil, err
		}
	}
	s.metrics = newMetrics(config.Registerer, config.Cluster != nil)
	if c := config.Cluster; c != nil && c.scaleServices {
		s.services, err = services.New(services.Config{
			REST: c.operator.REST, Etcd: config.Etcd, Name: config.Name, DryRun: config.SleepDryRun, KeepAwake: c.keepServicesAwake,
			WakeTimeout: s.settings.WakeTimeout, Logger: config.Logger, Registerer: config.Registerer,
		})
		if err != nil {
			return nil, err
		}
	}
	s.xds = xdsserver.New(config.Logger, config.Registerer)
	if hosts := acmecert.NewMetrics(config.Registerer); config.ACME != nil {
		s.acme, err = acmecert.New(acmecert.Config{
			Settings: *config.ACME, Site: acmeSite(s.settings), XDS: s.xds, Logger: config.Logger, Metrics: hosts,
		})
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Ready reports whether the replica has the whole configuration, is in touch
// with etcd and is not shutting down.
func (s *Server) Ready() bool { return s.gate.current() != nil }

// Dump writes the xDS resources of gateways as JSON, without their secrets.
func (s *Server) Dump(w io.Writer) error { return s.xds.Dump(w) }

func (s *Server) proxies() []proxystatus.Proxy {
	proxies := s.xds.Proxies()
	for i := range proxies {
		proxies[i].ControlPlane = s.config.Name
	}
	return proxies
}

// Run serves until ctx ends, and then returns nil. It waits for a store that is
// away, and fails if it cannot use the data there. It may be called only once.
func (s *Server) Run(ctx context.Context) error {
	defer s.config.Listener.Close()
	for complained := false; ctx.Err() == nil; backoff.Sleep(ctx, retryDelay) {
		st, authority, err := s.load(ctx)
		switch {
		case err == nil:
			return s.serve(ctx, st, authority)
		case ctx.Err() != nil:
		case !errors.Is(err, store.ErrUnavailable):
			return err
		case !complained:
			s.config.Logger.Warn("waiting for the store", "error", err)
			complained = true
		}
	}
	return nil
}

func (s *Server) load(ctx context.Context) (*store.Store, *identity.Authority, error) {
	st, err := store.Open(ctx, s.config.Etcd)
	if err != nil {
		return nil, nil, err
	}
	var credentials identity.Store = st
	if cluster := s.config.Cluster; cluster != nil {
		if err := st.ServeKubernetes(ctx, cluster.operator.Installation.ID()); err != nil {
			return nil, nil, err
		}
		credentials = cluster.store
	}
	authority, err := identity.Load(ctx, credentials)
	if err != nil {
		return nil, nil, err
	}
	return st, authority, s.writeAdminConfig(ctx, authority)
}

// writeAdminConfig leaves an administrator's client configuration wherever one is wanted.
func (s *Server) writeAdminConfig(ctx context.Context, authority *identity.Authority) error {
	server := cmp.Or(s.config.ClientServerURL, s.settings.PublicURL.String())
	if cluster := s.config.Cluster; cluster != nil {
		if err := cluster.writeAdminSecret(ctx, authority, server); err != nil {
			return err
		}
	}
	if s.config.ClientDir == "" {
		return nil
	}
	return writeClientDir(ctx, authority, s.config.ClientDir, server)
}

func (s *Server) serve(ctx context.Context, st *store.Store, authority *identity.Authority) error {
	logger, cluster := s.config.Logger, s.config.Cluster
	var certificates certificateSource = httpscert.NewIssued(authority, certificateHosts(s.settings, s.config.ExtraHosts))
	if s.files != nil {
		certificates = s.files
	}
	view := newView(s.settings, authority, certificates, s.xds, &s.gate, logger)
	view.acme = s.acme
	s.metrics.view.Store(view)
	leader := &leader{
		store: st, etcd: s.config.Etcd, cluster: cluster, authority: authority, view: view, portFree: s.config.PortFree,
		metrics: s.metrics, services: s.services, logger: logger,
	}

	// The mirrors outlast ctx, because the last API requests wait for them.
	mirroring, stopMirroring := context.WithCancel(context.WithoutCancel(ctx))
	defer stopMirroring()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	api := apiserver.Config{Store: st, Authority: authority, Scaler: asks{st, view}, Services: s.services, Settle: view.settle, Stopping: ctx.Done(), Log: logger}
	api.Audit, api.Registerer = cmp.Or(s.config.Audit, logger), s.config.Registerer
	board := st.NewProxyBoard(s.proxies)
	api.Proxies, api.XDSAddresses = board.All, s.config.XDSAddresses
	api.Records = storage.OnEtcd(s.config.Etcd, warrenapi.Provider)
	if cluster != nil {
		api.Records = cluster.records
		api.Store, api.DryRun, api.Pods = cluster.store, cluster.store.CheckRDEAgent, cluster.pods
		view.internals = httpscert.NewIssued(authority, cluster.internalHosts())
	}
	api.Overview, api.PublicURL = s.newOverview(leader), s.settings.PublicURL.String()
	leader.api = apiserver.New(api)
	var err error
	if s.signIn, err = s.newSignIn(api, view); err != nil {
		return err
	}
	port, err := newPort(s.config.Name, authority, s.joinTLS, s.signIn.Before(console.Before(leader.api)), &s.gate, logger)
	if err != nil {
		return err
	}
	s.xds.Register(port.grpc)
	gatewaypb.RegisterGatewayServiceServer(port.grpc,
		&registry.Service{Store: st, Authority: authority, CertificateLifetime: s.config.GatewayCertLifetime, Logger: logger})

	var campaigning, running sync.WaitGroup
	var clusterErr, mirrorErr, portErr error
	if cluster != nil {
		// Until every RDEAgent is here, nothing may be served.
		loading, loaded := context.WithCancel(ctx)
		running.Go(func() {
			defer stop()
			clusterErr = cluster.store.Follow(mirroring, func(changes []store.Change) {
				view.deliverFromCluster(changes)
				loaded()
			})
		})
		if <-loading.Done(); ctx.Err() != nil {
			stopMirroring()
			running.Wait()
			return clusterErr
		}
	}
	running.Go(func() {
		defer stop()
		mirrorErr = view.follow(mirroring, st)
	})
	running.Go(func() {
		defer stop()
		portErr = port.serve(s.config.Listener)
	})
	running.Go(func() { leader.api.Run(ctx, mirroring.Done()) })
	running.Go(func() { s.signIn.Run(ctx) })
	running.Go(func() { board.Run(ctx) })
	running.Go(func() { s.metrics.watchEtcd(ctx, st) })
	running.Go(func() { s.upkeep(ctx, authority, view) })
	if s.files != nil {
		running.Go(func() { s.files.Run(ctx, view.refresh) })
	}
	if s.acme != nil {
		running.Go(func() { s.acme.Run(ctx) })
	}
	campaigning.Go(func() { election.Run(ctx, s.config.Etcd, s.config.Name, logger, leader.lead) })

	<-ctx.Done()
	s.gate.retire()
	campaigning.Wait()
	port.shutdown()
	stopMirroring()
	running.Wait()
	if portErr != nil {
		return fmt.Errorf("serving on %s: %w", s.config.Listener.Addr(), portErr)
	}
	return errors.Join(clusterErr, mirrorErr)
}

// upkeep renews the HTTPS certificate and the administrator's token.
func (s *Server) upkeep(ctx context.Context, authority *identity.Authority, view *view) {
	interval := upkeepInterval
	if s.config.Cluster != nil {
		interval = adminSecretInterval
	}
	for refreshed := time.Now(); backoff.Sleep(ctx, interval); {
		if time.Since(refreshed) >= upkeepInterval {
			view.refresh()
			refreshed = time.Now()
		}
		if err := s.writeAdminConfig(ctx, authority); err != nil && ctx.Err() == nil {
			s.config.Logger.Warn("cannot renew the client configuration", "error", err)
		}
	}
}
