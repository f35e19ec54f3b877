// Package signin signs people in, through an OpenID Connect provider or with a user token. A login
// is a user token, which a browser keeps in a cookie and the warren command keeps in its
// configuration. docs/reference/security.md says what each step guards against.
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
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/controlplane/store/queue"
	"github.com/warren-rde/warren/internal/audit"
	"github.com/warren-rde/warren/internal/restapi"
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
	// consoleHeader marks the console's API requests. A page of another origin cannot send it,
	// because no CORS preflight is ever granted.
	consoleHeader = "X-Warren-Console"

	requestTimeout = 30 * time.Second
	maxFormBytes   = 16 << 10
	workLease      = time.Minute
)

// Config is what a Server needs. All fields are required.
type Config struct {
	// Settings must have passed Check.
	Settings  Settings
	PublicURL *url.URL
	Authority *identity.Authority
	Records   store.Records
	// WorkloadUID returns the UID of the workload with the given ID if origin is one of that workload's
	// private HTTP services. Otherwise it returns "".
	WorkloadUID func(workload string, origin *url.URL) string
	// WaitForGateways waits briefly until the gateways know of a write.
	WaitForGateways func(ctx context.Context, revision int64)
	Log, Audit      *slog.Logger
	Registerer      prometheus.Registerer
}

// A Server serves the paths under /auth/. Any replica can serve any step of a sign-in.
type Server struct {
	Config
	provider *provider // nil without an identity provider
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
		s.handlePage("GET "+callbackPath, s.finishFlow)
	}
	s.handlePage("GET "+loginPath, s.showSignIn)
	s.handlePage("POST "+loginPath, s.signInWithToken)
	s.handlePage("GET "+linkPath, s.signInWithLink)
	s.handlePage("POST "+prefix+"logout", s.signOut)
	s.handlePage("GET "+weblogin.ServicePath, s.signInToService)
	s.handlePage("GET "+devicePath, s.showDevice)
	s.handlePage("POST "+devicePath, s.confirmDevice)
	s.routes.HandleFunc("POST "+restapi.DeviceCodePath, s.startDevice)
	s.routes.HandleFunc("POST "+restapi.DeviceTokenPath, s.pollDevice)
	return s, nil
}

// Run refreshes logins and deletes expired grants until ctx ends.
func (s *Server) Run(ctx context.Context) {
	queues := queue.New(s.Records, s.Log)
	var running sync.WaitGroup
	running.Go(func() { queues.Run(ctx) })
	running.Go(func() {
		queues.Consume(ctx, queue.Consumer{Queue: loginsQueue, Workers: 4, Lease: workLease, Handle: s.refresh})
	})
	queues.Consume(ctx, queue.Consumer{Queue: grantsQueue, Workers: 1, Lease: workLease, Handle: discardGrant})
	running.Wait()
	if s.provider != nil {
		s.provider.client.CloseIdleConnections()
	}
}

// Wrap returns a handler that serves the paths under /auth/ and passes other requests to next.
// For the console's requests, it turns the session cookie into a bearer token.
func (s *Server) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, prefix) {
			ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
			defer cancel()
			w.Header().Set("Cache-Control", "no-store")
			r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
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

// handlePage adds a route for browsers, which requires HTTPS and refuses cross-site writes.
func (s *Server) handlePage(pattern string, handle func(http.ResponseWriter, *http.Request) error) {
	s.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		var err error
		switch {
		case !weblogin.IsSecureOrigin(r.Header.Get("X-Forwarded-Proto"), r.Host):
			err = errorPage(http.StatusForbidden, "Signing in needs HTTPS", "Open this server's https address. Only localhost can do without.")
		case s.origins.Check(r) != nil:
			err = errorPage(http.StatusForbidden, "Another site sent this request", "Nothing was done. Start again from the console.")
		default:
			err = handle(w, r)
		}
		if err != nil {
			s.fail(w, r, err)
		}
	})
}

// session returns the browser's login, or nil if it is not signed in.
func (s *Server) session(r *http.Request) (*usertoken.Claims, error) {
	claims, err := s.Authority.VerifyUserToken(r.Context(), sessionCookie.Get(r))
	if isBadToken(err) {
		return nil, nil
	}
	return claims, err
}

// sessionOrRedirect is like session, but sends a browser that is not signed in to the sign-in
// page, from where it returns to next.
func (s *Server) sessionOrRedirect(w http.ResponseWriter, r *http.Request, next string) (*usertoken.Claims, error) {
	claims, err := s.session(r)
	if claims == nil && err == nil {
		weblogin.Redirect(w, signInURL(next))
	}
	return claims, err
}

func isBadToken(err error) bool {
	return errors.Is(err, usertoken.ErrInvalid) || errors.Is(err, usertoken.ErrExpired) || errors.Is(err, usertoken.ErrRevoked)
}

// clientAddress returns the client's address as the gateway saw it.
func clientAddress(r *http.Request) string { return r.Header.Get("X-Forwarded-For") }

func (s *Server) recordSignIn(r *http.Request, claims usertoken.Claims, method string) {
	s.metrics.logins.WithLabelValues(method).Inc()
	s.Audit.Info("signed in", "user", claims.User, "admin", claims.Admin, "with", method, "id", claims.ID, "expires", claims.Expires, "client", clientAddress(r))
}
