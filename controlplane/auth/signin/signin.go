// Package signin signs people in, by an OpenID Connect provider or with a user token.
// A login is a user token: in a cookie for a browser, and in its configuration for the
// warren command. docs/reference/security.md says what each step guards against.
package signin

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/controlplane/core/storage"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/audit"
	"github.com/warren-rde/warren/internal/usertoken"
	"github.com/warren-rde/warren/internal/weblogin"
)

const (
	prefix       = "/auth/"
	loginPath    = prefix + "login"
	callbackPath = prefix + "callback"
	linkPath     = prefix + "link"
	devicePath   = prefix + "device"

	sessionCookie = weblogin.Cookie("session")
	// consoleHeader is on the console's calls of the API. No page of another origin can
	// send it, as no preflight is ever granted.
	consoleHeader = "X-Warren-Console"

	requestTimeout = 30 * time.Second
	maxForm        = 16 << 10
	workLease      = time.Minute
)

// Config is what a Server needs. All fields are required.
type Config struct {
	// Settings have passed their Check.
	Settings  Settings
	PublicURL *url.URL
	Authority *identity.Authority
	Records   storage.Store
	// Serving returns the UID of the workload with an identity if the origin is one of its
	// private HTTP services', and otherwise "".
	Serving func(workload string, origin *url.URL) string
	// Settle waits briefly until the gateways know of a write.
	Settle     func(ctx context.Context, revision int64)
	Log, Audit *slog.Logger
	Registerer prometheus.Registerer
}

// A Server serves the paths under /auth/. Those of all replicas are interchangeable.
type Server struct {
	Config
	provider *provider // nil if there is none
	routes   *http.ServeMux
	origins  http.CrossOriginProtection
	refusals audit.Repeats[[3]string]
	metrics  metrics
}

// New returns a Server. It does not contact the provider yet.
func New(config Config) (_ *Server, err error) {
	config.Settings = config.Settings.withDefaults()
	s := &Server{Config: config, routes: http.NewServeMux(), metrics: newMetrics(config.Registerer)}
	if config.Settings.Issuer != "" {
		if s.provider, err = newProvider(config.Settings, config.PublicURL.String()+callbackPath); err != nil {
			return nil, err
		}
		s.page("GET "+callbackPath, s.finishFlow)
	}
	s.page("GET "+loginPath, s.offerSignIn)
	s.page("POST "+loginPath, s.signInWithToken)
	s.page("GET "+linkPath, s.signInWithLink)
	s.page("POST "+prefix+"logout", s.signOut)
	s.page("GET "+weblogin.ServicePath, s.admitToService)
	s.page("GET "+devicePath, s.offerDevice)
	s.page("POST "+devicePath, s.confirmDevice)
	s.routes.HandleFunc("POST "+api.DeviceCodePath, s.startDevice)
	s.routes.HandleFunc("POST "+api.DeviceTokenPath, s.pollDevice)
	return s, nil
}

// Run keeps logins in step with the provider, and clears up, until ctx ends.
func (s *Server) Run(ctx context.Context) {
	queues := storage.NewQueues(s.Records, s.Log)
	var running sync.WaitGroup
	running.Go(func() { queues.Run(ctx) })
	running.Go(func() {
		queues.Consume(ctx, storage.Consumer{Queue: loginsQueue, Workers: 4, Lease: workLease, Handle: s.refresh})
	})
	queues.Consume(ctx, storage.Consumer{Queue: grantsQueue, Workers: 1, Lease: workLease, Handle: discardGrant})
	running.Wait()
	if s.provider != nil {
		s.provider.client.CloseIdleConnections()
	}
}

// Before serves its own paths and passes on all others, with the console's login as their token.
func (s *Server) Before(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, prefix) {
			ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
			defer cancel()
			w.Header().Set("Cache-Control", "no-store")
			r.Body = http.MaxBytesReader(w, r.Body, maxForm)
			s.routes.ServeHTTP(w, r.WithContext(ctx))
			return
		}
		if r.Header.Get(consoleHeader) != "" && r.Header.Get("Authorization") == "" && s.origins.Check(r) == nil {
			if token := sessionCookie.Get(r); token != "" {
				r.Header.Set("Authorization", "Bearer "+token)
			}
		}
		r.Header.Del("Cookie")
		next.ServeHTTP(w, r)
	})
}

// page adds a route for browsers.
func (s *Server) page(pattern string, handle func(http.ResponseWriter, *http.Request) error) {
	s.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		var err error
		switch {
		case !weblogin.Safe(r.Header.Get("X-Forwarded-Proto"), r.Host):
			err = refuse(http.StatusForbidden, "Signing in needs HTTPS", "Open this server's https address. Only localhost can do without.")
		case s.origins.Check(r) != nil:
			err = errCrossSite
		default:
			err = handle(w, r)
		}
		if err != nil {
			s.fail(w, r, err)
		}
	})
}

// session returns nil if the browser is not signed in.
func (s *Server) session(r *http.Request) (*usertoken.Claims, error) {
	claims, err := s.Authority.VerifyUserToken(r.Context(), sessionCookie.Get(r))
	if isBadToken(err) {
		return nil, nil
	}
	return claims, err
}

func isBadToken(err error) bool {
	return errors.Is(err, usertoken.ErrInvalid) || errors.Is(err, usertoken.ErrExpired) || errors.Is(err, usertoken.ErrRevoked)
}

// clientOf returns the address that the gateway saw.
func clientOf(r *http.Request) string { return r.Header.Get("X-Forwarded-For") }

func (s *Server) signedIn(r *http.Request, claims usertoken.Claims, how string) {
	s.metrics.logins.WithLabelValues(how).Inc()
	s.Audit.Info("signed in", "user", claims.User, "admin", claims.Admin, "with", how, "id", claims.ID, "expires", claims.Expires, "client", clientOf(r))
}
