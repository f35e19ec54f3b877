// Package core serves the resource API, the only way to manage an installation.
// Its HTTP side follows the Azure Resource Manager contract; see docs/api.md.
package core

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/warren-rde/warren/controlplane/identity"
	"github.com/warren-rde/warren/controlplane/operator"
	"github.com/warren-rde/warren/controlplane/servicescaler"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/proxystatus"
	"github.com/warren-rde/warren/internal/usertoken"
)

// requestTimeout bounds the work for a request, also when it keeps losing races
// with other writers.
const requestTimeout = 30 * time.Second

// A Store keeps RDEAgents. Package store describes the methods.
type Store interface {
	GetRDEAgent(ctx context.Context, namespace, name string) (*crds.RDEAgent, error)
	ListRDEAgents(ctx context.Context, namespace, after string, limit int) (agents []*crds.RDEAgent, next string, err error)
	PutRDEAgent(ctx context.Context, agent, old *crds.RDEAgent) (stored *crds.RDEAgent, revision int64, err error)
	DeleteRDEAgent(ctx context.Context, old *crds.RDEAgent) (revision int64, err error)
}

// Config is what the API works with. Fields are required unless they say otherwise.
type Config struct {
	Store     Store
	Authority *identity.Authority
	Scaler    Scaler
	// DryRun is set if Store may refuse a valid RDEAgent, and says whether it would.
	DryRun func(ctx context.Context, agent, old *crds.RDEAgent) error
	// Pods is set on Kubernetes, and with it Stopping, which is closed to end the
	// logs that are being followed.
	Pods     *operator.Pods
	Stopping <-chan struct{}
	// Services is set if annotated Kubernetes Services are put to sleep.
	Services *servicescaler.Scaler
	// Proxies lists those of all replicas. XDSAddresses, which is optional, is where Envoys reach them.
	Proxies      func(context.Context) ([]proxystatus.Proxy, error)
	XDSAddresses []string
	// Settle is called after each write, with its revision. It waits briefly for
	// status and gateways to reflect the write, so that the caller can use what
	// it made as soon as it has the answer.
	Settle func(ctx context.Context, revision int64)
	// Log gets a line for each write, saying who made it.
	Log *slog.Logger
}

type server struct {
	Config
	routes map[string]methods
}

// methods are the operations on one path.
type methods map[string]operation

type operation struct {
	handle func(*request) (response, error)
	// query lists the parameters that it takes beside api-version.
	query []string
	// forOwners opens it to an RDEAgent's owner, as every GET is but those forAdmins.
	forOwners, forAdmins bool
}

type response struct {
	status int
	header map[string]string
	// body is sent as JSON unless it is nil.
	body any
	// stream, if set, takes the place of all that, and has no time limit.
	stream http.HandlerFunc
}

// New returns the API's handler.
func New(config Config) http.Handler {
	const (
		provider = "/providers/" + api.Provider
		team     = "/subscriptions/{team}"
		group    = team + "/resourceGroups/{namespace}"
		resource = group + provider + "/rdeAgents/{name}"
	)
	s := &server{Config: config}
	list := methods{http.MethodGet: {handle: s.list, query: []string{"$top", "$skipToken"}}}
	s.routes = map[string]methods{
		team + provider + "/rdeAgents":  list,
		group + provider + "/rdeAgents": list,
		resource: {
			http.MethodGet:    {handle: s.get},
			http.MethodPut:    {handle: s.put, query: []string{"dryRun"}},
			http.MethodDelete: {handle: s.delete, query: []string{"dryRun"}},
		},
		resource + "/logs":                    {http.MethodGet: {handle: s.logs, query: []string{"container", "follow", "previous", "tailLines"}}},
		resource + "/restart":                 {http.MethodPost: {handle: s.restart, forOwners: true}},
		resource + "/wake":                    {http.MethodPost: {handle: s.wake, forOwners: true}},
		resource + "/sleep":                   {http.MethodPost: {handle: s.sleep, forOwners: true}},
		resource + "/stop":                    {http.MethodPost: {handle: s.stop, forOwners: true}},
		resource + "/start":                   {http.MethodPost: {handle: s.start, forOwners: true}},
		resource + "/createToken":             {http.MethodPost: {handle: s.createAgentToken}},
		resource + "/revokeTokens":            {http.MethodPost: {handle: s.revokeAgentTokens}},
		group + provider + "/services/{name}": {http.MethodGet: {handle: s.getService, forAdmins: true}},
		provider + "/proxies":                 {http.MethodGet: {handle: s.listProxies, forAdmins: true}},
		provider + "/createEnvoyCertificate":  {http.MethodPost: {handle: s.createEnvoyCertificate}},
		provider + "/revokeEnvoyCertificates": {http.MethodPost: {handle: s.revokeEnvoyCertificates}},
		provider + "/createUserToken":         {http.MethodPost: {handle: s.createUserToken}},
		provider + "/revokeUserTokens":        {http.MethodPost: {handle: s.revokeUserTokens}},
		provider + "/revokeToken":             {http.MethodPost: {handle: s.revokeToken}},
	}
	return s
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if r.URL.Path == "/" && (r.Method == http.MethodGet || r.Method == http.MethodHead) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprintln(w, `This is a Warren server. Run "warren get" for the addresses of your services, or "warren apply -f FILE" to add some.`)
		return
	}

	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	result, err := s.serve(w, r.WithContext(ctx))
	if err != nil {
		result = s.failure(r, err)
	}
	if result.stream != nil {
		result.stream(w, r)
		return
	}
	for name, value := range result.header {
		if value != "" {
			w.Header().Set(name, value)
		}
	}
	if result.body == nil {
		w.WriteHeader(result.status)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(result.status)
	_ = json.NewEncoder(w).Encode(result.body) // It fails only if the client has gone.
}

func (s *server) serve(w http.ResponseWriter, r *http.Request) (response, error) {
	allowed, values := s.route(r.URL.EscapedPath())
	if allowed == nil {
		return response{}, refuse(http.StatusNotFound, "PathNotFound", "", "the API has no such path")
	}
	caller, err := s.authenticate(r)
	if err != nil {
		return response{}, err
	}
	op, ok := allowed[r.Method]
	if !ok {
		names := strings.Join(slices.Sorted(maps.Keys(allowed)), ", ")
		w.Header().Set("Allow", names)
		return response{}, refuse(http.StatusMethodNotAllowed, "MethodNotAllowed", "", "this path takes only %s", names)
	}
	if (op.forAdmins || r.Method != http.MethodGet && !op.forOwners) && !caller.Admin {
		return response{}, refuse(http.StatusForbidden, "AuthorizationFailed", "", "only an administrator can do this, and the token of %q is not an administrator's", caller.User)
	}

	req := &request{Request: r, caller: caller, namespace: values["namespace"], name: values["name"]}
	if req.query, err = parseQuery(r.URL.RawQuery, op.query); err != nil {
		return response{}, err
	}
	if err := checkPath(values); err != nil {
		return response{}, err
	}
	return op.handle(req)
}

func (s *server) route(path string) (methods, map[string]string) {
	for pattern, allowed := range s.routes {
		if values, ok := match(pattern, path); ok {
			return allowed, values
		}
	}
	return nil, nil
}

func (s *server) authenticate(r *http.Request) (*usertoken.Claims, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); token == "" || !strings.EqualFold(scheme, "Bearer") {
		return nil, refuse(http.StatusUnauthorized, "AuthenticationFailed", "", `send a user token as "Authorization: Bearer TOKEN"`)
	}
	return s.Authority.VerifyUserToken(r.Context(), token)
}

// wrote follows every write to the store.
func (s *server) wrote(r *request, revision int64, what string, attrs ...any) {
	s.audit(r, what, attrs...)
	s.Settle(r.Context(), revision)
}

func (s *server) audit(r *request, what string, attrs ...any) {
	s.Log.Info(what, append(attrs, "by", r.caller.User)...)
}
