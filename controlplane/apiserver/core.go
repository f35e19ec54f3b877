// Package apiserver serves the resource API, the only way to manage an installation.
// Its HTTP side follows the Azure Resource Manager contract; see docs/reference/api.md.
package apiserver

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warren-rde/warren/controlplane/apiserver/arm"
	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/sleep/services"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/audit"
	"github.com/warren-rde/warren/internal/proxystatus"
	"github.com/warren-rde/warren/internal/usertoken"
)

// requestTimeout bounds the work for a request, also when it keeps losing races
// with other writers.
const requestTimeout = 30 * time.Second

// Config is what the API works with. Fields are required unless they say otherwise.
type Config struct {
	Store store.RDEAgents
	// Records has teams, providers and the built-in types' resources.
	Records   store.Records
	Authority *identity.Authority
	Scaler    Scaler
	Overview  Overview
	// PublicURL is where people reach the console.
	PublicURL string
	// Runtime restarts workloads and reads their logs. Stopping is closed to end the
	// logs that are being followed.
	Runtime  runtime.Runtime
	Stopping <-chan struct{}
	// Services is set if annotated Kubernetes Services are put to sleep.
	Services *services.Scaler
	// Proxies lists those of all replicas. XDSAddresses, which is optional, is where Envoys reach them.
	Proxies      func(context.Context) ([]proxystatus.Proxy, error)
	XDSAddresses []string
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
	Config
	routes    map[string]methods
	builtin   *builtin
	teams     cache[*team]
	providers cache[map[string]*registration]
	links     links
	refusals  audit.Repeats[refusal]
	metrics   metrics
}

// methods are the operations on one path.
type methods map[string]operation

type operation struct {
	handle func(*request) (arm.Response, error)
	// query lists the parameters that it takes beside api-version.
	query       []string
	alsoVersion string
	// forOwners opens it to an RDEAgent's owner, as every GET is but those forAdmins.
	forOwners, forAdmins bool
}

// New returns a Server. It serves the types other than rdeAgents only while Run runs.
func New(config Config) *Server {
	const (
		provider = "/providers/" + api.Provider
		team     = "/subscriptions/{team}"
		group    = team + "/resourceGroups/{namespace}"
		resource = group + provider + "/rdeAgents/{name}"
	)
	config.Audit = cmp.Or(config.Audit, config.Log)
	s := &Server{Config: config, links: links{all: map[linkKey]*linked{}}}
	s.builtin, s.metrics = s.newBuiltin(), newMetrics(config.Registerer, &s.links)
	dryRun := []string{"dryRun"}
	list := methods{http.MethodGet: {handle: s.list, query: arm.Paging}}
	s.routes = map[string]methods{
		team + provider + "/rdeAgents":  list,
		group + provider + "/rdeAgents": list,
		resource: {
			http.MethodGet:    {handle: s.get},
			http.MethodPut:    {handle: s.put, query: dryRun},
			http.MethodDelete: {handle: s.delete, query: dryRun},
		},
		resource + "/logs":                    {http.MethodGet: {handle: s.logs, query: []string{"container", "follow", "previous", "tailLines"}}},
		resource + "/restart":                 {http.MethodPost: {handle: s.restart, forOwners: true}},
		resource + "/wake":                    {http.MethodPost: {handle: s.wake, forOwners: true}},
		resource + "/sleep":                   {http.MethodPost: {handle: s.sleep, forOwners: true}},
		resource + "/stop":                    {http.MethodPost: {handle: s.stop, forOwners: true}},
		resource + "/start":                   {http.MethodPost: {handle: s.start, forOwners: true}},
		resource + "/createToken":             {http.MethodPost: {handle: s.createAgentToken, forOwners: true}},
		resource + "/revokeTokens":            {http.MethodPost: {handle: s.revokeAgentTokens, forOwners: true}},
		group + provider + "/services/{name}": {http.MethodGet: {handle: s.getService, forAdmins: true}},
		provider + "/me":                      {http.MethodGet: {handle: s.getCaller}},
		provider + "/proxies":                 {http.MethodGet: {handle: s.listProxies, forAdmins: true}},
		provider + "/createEnvoyCertificate":  {http.MethodPost: {handle: s.createEnvoyCertificate}},
		provider + "/revokeEnvoyCertificates": {http.MethodPost: {handle: s.revokeEnvoyCertificates}},
		provider + "/createUserToken":         {http.MethodPost: {handle: s.createUserToken}},
		provider + "/revokeUserTokens":        {http.MethodPost: {handle: s.revokeUserTokens}},
		provider + "/signOut":                 {http.MethodPost: {handle: s.signOut, forOwners: true}},
		provider + "/offboardUser":            {http.MethodPost: {handle: s.offboard}},
		provider + "/reinstateUser":           {http.MethodPost: {handle: s.reinstate}},
		provider + "/revokeToken":             {http.MethodPost: {handle: s.revokeToken}},

		api.TeamsPath: {http.MethodGet: {handle: s.listTeams}},
		api.TeamsPath + "/{name}": {
			http.MethodGet: {handle: s.getTeam},
			// The contract has this version for a subscription's lifecycle.
			http.MethodPut: {handle: s.putTeam, query: dryRun, alsoVersion: "2.0"},
		},
		api.ProvidersPath: {http.MethodGet: {handle: s.listProviders, forAdmins: true}},
		api.ProvidersPath + "/{provider}": {
			http.MethodGet:    {handle: s.getProvider, forAdmins: true},
			http.MethodPut:    {handle: s.putProvider, query: dryRun},
			http.MethodDelete: {handle: s.deleteProvider, query: dryRun},
		},
		api.ProvidersPath + "/{provider}/listToken": {http.MethodPost: {handle: s.getProviderToken}},
	}
	maps.Copy(s.routes, s.overviewRoutes())
	maps.Copy(s.routes, s.sshKeyRoutes())
	return s
}

// Run does the API's background work until ctx ends, and returns once the last
// request has been answered too, which the caller tells by closing served.
func (s *Server) Run(ctx context.Context, served <-chan struct{}) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { s.tendLinks(ctx) })
	running.Go(func() { s.consumeTeams(ctx) })
	running.Go(func() { s.exchangeEvents(ctx, api.Provider, s.builtin, context.Context.Err) })
	s.builtin.run(ctx, served)
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if r.URL.Path == "/" && (r.Method == http.MethodGet || r.Method == http.MethodHead) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprintln(w, `This is a Warren server. Run "warren get" for the addresses of your services, or "warren apply -f FILE" to add some.`)
		return
	}

	w = s.metrics.observe(w, r)
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	caller, unknown := s.authenticate(r.WithContext(ctx))
	result, err := s.serve(w, r.WithContext(ctx), caller, unknown)
	if err != nil {
		result = s.failure(r, err)
		s.auditRefusal(r, caller, result.Status)
	}
	result.ServeHTTP(w, r)
}

// serve takes the caller, or why they are not to be believed.
func (s *Server) serve(w http.ResponseWriter, r *http.Request, caller *usertoken.Claims, unknown error) (arm.Response, error) {
	allowed, values := s.route(r.URL.EscapedPath())
	d, provided := destinationOf(r.URL.EscapedPath())
	switch {
	case allowed == nil && !provided:
		return arm.Response{}, arm.ErrNoPath
	case unknown != nil:
		return arm.Response{}, unknown
	case allowed == nil:
		return s.forward(r, caller, d)
	}
	op, err := arm.Pick(w.Header(), r, allowed)
	if err != nil {
		return arm.Response{}, err
	}
	if (op.forAdmins || r.Method != http.MethodGet && !op.forOwners) && !caller.Admin {
		return arm.Response{}, arm.NotAdministrator(caller.User)
	}

	req := &request{Request: r, caller: caller, namespace: strings.ToLower(values["namespace"]), name: strings.ToLower(values["name"]), provider: values["provider"]}
	if req.query, err = arm.ParseQuery(r.URL.RawQuery, strings.Fields(api.Version+" "+op.alsoVersion), op.query); err != nil {
		return arm.Response{}, err
	}
	if err := checkPath(values); err != nil {
		return arm.Response{}, err
	}
	return op.handle(req)
}

func (s *Server) route(path string) (methods, map[string]string) {
	for pattern, allowed := range s.routes {
		if values, ok := arm.Match(pattern, path); ok {
			return allowed, values
		}
	}
	return nil, nil
}
