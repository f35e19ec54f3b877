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
	"log/slog"
	"sync"
	"time"

	"github.com/warren-rde/warren/controlplane/api"
	"github.com/warren-rde/warren/controlplane/api/overview"
	"github.com/warren-rde/warren/controlplane/auth/acmecert"
	"github.com/warren-rde/warren/controlplane/auth/httpscert"
	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/controlplane/auth/signin"
	"github.com/warren-rde/warren/controlplane/console"
	"github.com/warren-rde/warren/controlplane/election"
	"github.com/warren-rde/warren/controlplane/fleet"
	"github.com/warren-rde/warren/controlplane/registry"
	"github.com/warren-rde/warren/controlplane/sleep/workloads/scaler"
	"github.com/warren-rde/warren/controlplane/store"
	etcdstore "github.com/warren-rde/warren/controlplane/store/etcd"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/pki"
	"github.com/warren-rde/warren/internal/proxystatus"
	xdsserver "github.com/warren-rde/warren/xds/server"
)

const (
	// retryDelay is the pause before etcd is tried again.
	retryDelay = 250 * time.Millisecond
	// upkeepInterval is how often the replica checks what takes months to expire.
	upkeepInterval = time.Hour
)

// A Server is one replica.
type Server struct {
	config   Config
	settings fleet.Settings
	backend  backend
	logger   *slog.Logger
	joinTLS  *tls.Config
	// files is nil unless the user provides the HTTPS certificate.
	files *httpscert.Files
	// acme is nil unless hosts get certificates from an ACME CA.
	acme    *acmecert.Renewer
	xds     *xdsserver.Server
	metrics *metrics
	gate    gate

	// Run sets these before the gate first opens.
	store     store.Store
	live      *etcdstore.Live
	authority *identity.Authority
	view      *view
	scaler    *scaler.Scaler
	api       *api.Server
	signIn    *signin.Server
}

// New checks the configuration and returns a replica. It does not use etcd yet.
func New(config Config) (*Server, error) {
	if config.Etcd == nil || config.Listener == nil || config.Logger == nil || config.Registerer == nil {
		return nil, errors.New("the control plane needs Etcd, Listener, Logger and Registerer")
	}
	config.Audit = cmp.Or(config.Audit, config.Logger)
	s := &Server{config: config, logger: config.Logger}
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
	if s.backend, err = chooseBackend(config, s.settings); err != nil {
		return nil, err
	}
	s.settings.Traits = s.backend.runtime.Traits
	s.metrics = newMetrics(config.Registerer)
	s.xds = xdsserver.New(config.Logger, config.Registerer)
	acmeMetrics := acmecert.NewMetrics(config.Registerer) // They exist even without ACME.
	if config.ACME != nil {
		s.acme, err = acmecert.New(acmecert.Config{
			Settings: *config.ACME, Site: acmeSite(s.settings), XDS: s.xds, Logger: config.Logger, Metrics: acmeMetrics,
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
	for warned := false; ctx.Err() == nil; backoff.Sleep(ctx, retryDelay) {
		switch err := s.open(ctx); {
		case err == nil:
			return s.serve(ctx)
		case ctx.Err() != nil:
		case !errors.Is(err, store.ErrUnavailable):
			return err
		case !warned:
			s.logger.Warn("waiting for the store", "error", err)
			warned = true
		}
	}
	return nil
}

// open opens the store and loads the installation's keys, which it makes at the first start.
func (s *Server) open(ctx context.Context) error {
	etcd, err := etcdstore.Open(ctx, s.config.Etcd)
	if err != nil {
		return err
	}
	s.live = etcd.Live
	if s.store, err = s.backend.openStore(ctx, etcd); err != nil {
		return err
	}
	if s.authority, err = identity.Load(ctx, s.store); err != nil {
		return err
	}
	if s.backend.loaded != nil {
		s.backend.loaded(s.authority)
	}
	return s.writeAdminConfig(ctx)
}

func (s *Server) serve(ctx context.Context) error {
	// The view follows the store for longer than ctx lasts, because the last API requests wait for it.
	following, stopFollowing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopFollowing()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	proxies := s.live.NewProxyList(s.proxies)
	s.view = s.newView()
	s.metrics.view.Store(s.view)
	s.scaler = scaler.New(scaler.Config{Store: s.live, Await: s.view.await, Metrics: s.metrics.scaler, Logger: s.logger})
	s.api = s.newAPI(proxies, ctx.Done())
	var err error
	if s.signIn, err = s.newSignIn(); err != nil {
		return err
	}
	port, err := newPort(s.config.Name, s.authority, s.joinTLS, s.signIn.Wrap(console.Wrap(s.api)), &s.gate, s.logger)
	if err != nil {
		return err
	}
	s.xds.Register(port.grpc)
	gatewaypb.RegisterGatewayServiceServer(port.grpc,
		&registry.Service{Store: s.live, Authority: s.authority, CertificateLifetime: s.config.GatewayCertLifetime, Logger: s.logger})

	var campaigning, running sync.WaitGroup
	var storeErr, portErr error
	running.Go(func() {
		defer stop()
		storeErr = s.store.Follow(following, s.view, s.logger)
	})
	// Until every RDEAgent is here, nothing may be served.
	if s.view.mu.Await(ctx, func() bool { return s.view.loaded }) != nil {
		stopFollowing()
		running.Wait()
		return storeErr
	}
	running.Go(func() {
		defer stop()
		portErr = port.serve(s.config.Listener)
	})
	running.Go(func() { s.api.Run(ctx) })
	running.Go(func() { s.signIn.Run(ctx) })
	running.Go(func() { proxies.Run(ctx) })
	running.Go(func() { s.metrics.watchEtcd(ctx, s.live) })
	running.Go(func() { s.renewCredentials(ctx) })
	if s.files != nil {
		running.Go(func() { s.files.Run(ctx, s.view.refresh) })
	}
	if s.acme != nil {
		running.Go(func() { s.acme.Run(ctx) })
	}
	campaigning.Go(func() { election.Run(ctx, s.config.Etcd, s.config.Name, s.logger, s.lead) })

	<-ctx.Done()
	s.gate.drain()
	campaigning.Wait()
	port.shutdown()
	stopFollowing()
	running.Wait()
	if portErr != nil {
		return fmt.Errorf("serving on %s: %w", s.config.Listener.Addr(), portErr)
	}
	return storeErr
}

func (s *Server) newAPI(proxies *etcdstore.ProxyList, stopping <-chan struct{}) *api.Server {
	return api.New(api.Config{
		Store: s.store, Records: s.store.Records(), Authority: s.authority, Settle: s.settle, Stopping: stopping,
		Scaler: s.scaler, Runtime: s.backend.runtime, History: s.newHistories().get,
		XDSAddresses: s.config.XDSAddresses, PublicURL: s.settings.PublicURL.String(),
		AgentCommand: s.agentCommand,
		AgentWithToken: func(hash []byte) *crds.RDEAgent {
			return read(s.view, func(f *fleet.Fleet) *crds.RDEAgent { return f.AgentWithToken(hash) })
		},
		Overview: overview.API{
			Entries: func(keep func(fleet.Entry) bool) []fleet.Entry {
				return read(s.view, func(f *fleet.Fleet) []fleet.Entry { return f.Entries(keep) })
			},
			Installation: s.live.Installation, Proxies: proxies.All, Settings: s.settings, Services: s.backend.services, Scopes: s.backend.serviceScopes,
		},
		Log: s.logger, Audit: s.config.Audit, Registerer: s.config.Registerer,
	})
}

func (s *Server) settle(ctx context.Context, revision int64) { s.view.settle(ctx, s.store, revision) }

// renewCredentials keeps the HTTPS certificate and the administrator's token from expiring.
func (s *Server) renewCredentials(ctx context.Context) {
	for refreshed := time.Now(); backoff.Sleep(ctx, s.backend.adminConfigInterval); {
		if time.Since(refreshed) >= upkeepInterval {
			s.view.refresh()
			refreshed = time.Now()
		}
		if err := s.writeAdminConfig(ctx); err != nil && ctx.Err() == nil {
			s.logger.Warn("cannot renew the client configuration", "error", err)
		}
	}
}
