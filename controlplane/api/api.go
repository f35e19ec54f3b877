// Package api serves the resource API, the only way to manage an installation. It follows
// the Azure Resource Manager contract; see docs/reference/api.md.
//
// This package authenticates a request, checks it against its team, and passes it to a
// provider: the built-in one, or a registered one's sidecar. The packages below this one
// have the built-in provider's types and actions. Their wire types are in internal/restapi.
package api

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/api/agentcalls"
	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/api/auditlog"
	"github.com/warren-rde/warren/controlplane/api/kubetemplates"
	"github.com/warren-rde/warren/controlplane/api/notifications"
	"github.com/warren-rde/warren/controlplane/api/overview"
	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/api/rdeagents"
	"github.com/warren-rde/warren/controlplane/api/registrations"
	"github.com/warren-rde/warren/controlplane/api/secrets"
	"github.com/warren-rde/warren/controlplane/api/sshkeys"
	"github.com/warren-rde/warren/controlplane/api/teams"
	"github.com/warren-rde/warren/controlplane/api/users"
	"github.com/warren-rde/warren/controlplane/auth/accounts"
	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/sleep/workloads/scaler"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/controlplane/store/queue"
	"github.com/warren-rde/warren/controlplane/workspaces"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

// accessTimeout bounds the reads that decide whether a request may go to a provider.
const accessTimeout = 30 * time.Second

// Config is what the API works with. Fields are required unless they say otherwise.
type Config struct {
	Store store.RDEAgents
	// Records has teams, providers and the built-in controller's resources.
	Records   store.Records
	Authority *identity.Authority
	Overview  overview.API
	// PublicURL is where people reach the console.
	PublicURL string
	// XDSAddresses, which is optional, is where Envoys reach the control planes.
	XDSAddresses []string

	// agentcalls.API describes this.
	AgentWithToken func(hash []byte) *crds.RDEAgent
	// rdeagents.API describes these.
	AgentCommand func(token string) string
	Scaler       *scaler.Scaler
	Runtime      runtime.Runtime
	Stopping     <-chan struct{}
	History      func(context.Context, types.UID) (restapi.History, error)

	// Settle is called after each write, with its revision. It waits briefly for
	// status and gateways to reflect the write, so that the caller can use what
	// it made as soon as it has the answer.
	Settle func(ctx context.Context, revision int64)
	// Audit gets a line for each write and each refusal, saying whose it was. It defaults to Log.
	Log, Audit *slog.Logger
	// Registerer is optional.
	Registerer prometheus.Registerer
}

// A Server is the API of one replica of the control plane.
type Server struct {
	// Templates is for the leader on Kubernetes to run.
	Templates *kubetemplates.Copier

	authority  *identity.Authority
	core       *provider.Provider
	routes     []provider.Route
	teams      *teams.Teams
	registry   *registrations.Registry
	notifier   *notifications.Notifier
	sshKeys    *sshkeys.API
	agentCalls *agentcalls.API
	audit      *auditlog.Log
	log        *slog.Logger
	metrics    metrics
}

// New returns a Server. It serves templates and workspaces only while Run runs.
func New(c Config) *Server {
	c.Audit = cmp.Or(c.Audit, c.Log)
	s := &Server{authority: c.Authority, audit: auditlog.New(c.Audit), log: c.Log, metrics: newMetrics(c.Registerer)}
	s.teams = teams.New(c.Records, s.audit)

	controller, access := new(workspaces.Controller), c.Overview.Settings.Access
	s.sshKeys = &sshkeys.API{Records: c.Records, Workspaces: controller, Audit: s.audit}
	userSecrets := &secrets.API{Records: c.Records, Authority: c.Authority, Audit: s.audit}
	s.agentCalls = &agentcalls.API{AgentWithToken: c.AgentWithToken, Workspaces: controller, Secrets: userSecrets, Audit: c.Audit}
	s.core = provider.New(provider.Config{
		Namespace: restapi.Provider, Store: c.Records, Queues: queue.New(c.Records, c.Log), Controller: controller, Log: c.Log, Registerer: c.Registerer,
		Builtins: provider.Builtins{Type: "templates", Properties: workspaces.BuiltinTemplates(), Namespaces: s.teams.Namespaces},
	})
	controller.Config = workspaces.Config{
		Core: s.core, Agents: c.Store, Runtime: c.Runtime, Quota: s.teams.Quota, Settle: c.Settle, SSHKeys: s.sshKeys.AuthorizedKeys,
		CheckSecrets: userSecrets.Check, Dotfiles: userSecrets.Dotfiles,
		Profile: func(ctx context.Context, user string) (accounts.Profile, error) {
			return accounts.ProfileOf(ctx, c.Records, user)
		},
		Access: access, Log: c.Log, Audit: c.Audit,
	}
	s.registry = registrations.New(registrations.Config{
		Records: c.Records, Authority: c.Authority, Builtin: s.core, BuiltinSubscriptions: workspaces.Subscriptions(),
		Audit: s.audit, Log: c.Log, Registerer: c.Registerer,
	})
	s.notifier = notifications.New(s.registry, s.core.Queues, c.Log, c.Registerer)
	s.Templates = &kubetemplates.Copier{Core: s.core, Teams: s.teams, Registry: s.registry}

	agents := &rdeagents.API{
		Store: c.Store, Authority: c.Authority, Scaler: c.Scaler, Runtime: c.Runtime, Stopping: c.Stopping, History: c.History, Access: access,
		Teams: s.teams, Workspaces: controller, Audit: s.audit, Settle: c.Settle, AgentCommand: c.AgentCommand,
	}
	userAPI := &users.API{
		Authority: c.Authority, Records: c.Records, RDEAgents: agents, SSHKeys: s.sshKeys, Secrets: userSecrets,
		PublicURL: c.PublicURL, XDSAddresses: c.XDSAddresses, Audit: s.audit, Settle: c.Settle,
	}
	s.routes = slices.Concat(agents.Routes(), s.teams.Routes(), s.registry.Routes(), userAPI.Routes(), s.sshKeys.Routes(), userSecrets.Routes(), c.Overview.Routes())
	for i, route := range s.routes {
		s.routes[i].Handle = s.explaining(route.Handle)
	}
	s.core.Mount(s.routes)
	return s
}

// Run does the API's background work until ctx ends.
func (s *Server) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	queues := s.core.Queues
	running.Go(func() { queues.Run(ctx) })
	running.Go(func() { s.registry.Run(ctx, s.notifier.Exchange) })
	running.Go(func() { teams.Worker{Publish: s.notifier.Publish, Purge: s.registry.Purge}.Run(ctx, queues) })
	running.Go(func() { s.sshKeys.Run(ctx, queues) })
	s.core.Run(ctx)
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if r.URL.Path == "/" && arm.IsRead(r) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprintln(w, `This is a Warren server. Run "warren get" for the addresses of your services, or "warren apply -f FILE" to add some.`)
		return
	}

	path, response := arm.ParsePath(r.URL.EscapedPath()), s.metrics.observe(w, r)
	if agentcalls.Serves(r) {
		s.serveAgent(response, r)
		s.audit.Refusal(r, nil, response.status)
		return
	}
	mounted := s.core.IsMounted(path)
	backend, call, err := s.route(r, path, mounted)
	if err != nil {
		arm.Failure(s.explain(r, err)).ServeHTTP(response, r)
	} else {
		backend.Serve(response, r, call)
	}
	// A mounted route audits its own writes, with more to say than the path.
	if err != nil || mounted || arm.IsRead(r) || response.status == http.StatusForbidden {
		s.audit.Refusal(r, call.Claims, response.status)
	} else {
		s.audit.ResourceWrite(r, call.Claims, response.status, w.Header())
	}
}

func (s *Server) serveAgent(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), accessTimeout)
	defer cancel()
	response, err := s.agentCalls.Serve(r.WithContext(ctx))
	if err != nil {
		response = arm.Failure(s.explain(r, err))
	}
	response.ServeHTTP(w, r)
}

// route decides all that concerns the caller and their team, and returns the provider that
// decides the rest. Even with an error, the call has the caller's claims if those are known.
func (s *Server) route(r *http.Request, path arm.Path, mounted bool) (_ registrations.Backend, call provider.Call, err error) {
	scope, token := path.Scope(), arm.BearerToken(r)
	if !mounted && scope.Provider == "" {
		return nil, call, arm.ErrNoPath
	} else if token == "" {
		return nil, call, arm.Refuse(http.StatusUnauthorized, "AuthenticationFailed", "", `send a user token as "Authorization: Bearer TOKEN"`)
	}
	ctx, cancel := context.WithTimeout(r.Context(), accessTimeout)
	defer cancel()
	if call.Claims, err = s.authority.VerifyUserToken(ctx, token); err != nil {
		return nil, call, err
	}
	call.User, call.Admin = call.Claims.User, call.Claims.Admin
	if mounted {
		return s.core, call, nil
	}

	if scope.Team != "" {
		if err := arm.CheckName("team", scope.Team); err != nil {
			return nil, call, err
		}
		if err := s.teams.Authorize(r.WithContext(ctx), call.Claims, strings.ToLower(scope.Team), strings.ToLower(scope.Namespace)); err != nil {
			return nil, call, err
		}
	}
	backend, err := s.registry.Backend(ctx, scope.Provider)
	if err == nil && !arm.IsRead(r) {
		call.Watched, err = s.registry.Watched(ctx)
	}
	return backend, call, err
}
