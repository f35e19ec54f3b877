package provider

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/warren-rde/warren/controlplane/apiserver/arm"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/api"
)

const (
	requestTimeout = 30 * time.Second
	// startPatience lets a request that comes as the provider starts be served.
	startPatience = 2 * time.Second
)

// A Call is what the control plane vouches for with a request. It has also
// checked that the user is in the team, and that the team may do this.
type Call struct {
	User  string `json:"user"`
	Admin bool   `json:"admin,omitempty"`
	// Watched lists in lower case the types that anyone subscribes to. A GET comes without it.
	Watched []string `json:"watched"`
}

// A request is one whose path and query have been checked.
type request struct {
	*http.Request
	Call
	catalog *catalog
	path    map[string]string
	query   arm.Query
	// These are set if the path has a type.
	kind    *resourceType
	address address
	// name is in the client's case, without an owner's slug.
	name string
}

type endpoint struct {
	serve func(*Provider, *request) (arm.Response, error)
	// query lists the parameters that it takes beside api-version.
	query []string
}

type route struct {
	pattern string
	methods map[string]endpoint
}

const (
	inProvider = "/providers/{provider}"
	inTeam     = "/subscriptions/{team}" + inProvider
	inGroup    = "/subscriptions/{team}/resourceGroups/{namespace}" + inProvider
)

var routes = []route{
	{inGroup + "/{type}/{name}", map[string]endpoint{
		http.MethodGet:    {(*Provider).get, nil},
		http.MethodPut:    {(*Provider).put, []string{"dryRun"}},
		http.MethodPatch:  {(*Provider).put, []string{"dryRun"}},
		http.MethodDelete: {(*Provider).delete, []string{"dryRun"}},
	}},
	{inGroup + "/{type}/{name}/{action}", map[string]endpoint{http.MethodPost: {(*Provider).act, nil}}},
	{inGroup + "/{type}", map[string]endpoint{http.MethodGet: {(*Provider).list, arm.Paging}}},
	{inTeam + "/{type}", map[string]endpoint{http.MethodGet: {(*Provider).list, arm.Paging}}},
	{inTeam + statusesPath + "{operation}", map[string]endpoint{http.MethodGet: {(*Provider).getStatus, nil}}},
	{inTeam + resultsPath + "{operation}", map[string]endpoint{http.MethodGet: {(*Provider).getResult, nil}}},
	{inProvider + "/operations", map[string]endpoint{http.MethodGet: {(*Provider).listOperations, nil}}},
	{inProvider + "/openapi.json", map[string]endpoint{http.MethodGet: {(*Provider).getOpenAPI, nil}}},
}

// Serve answers a request whose path is in the provider's namespace.
func (p *Provider) Serve(w http.ResponseWriter, r *http.Request, call Call) {
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	response, err := p.serve(w.Header(), &request{Request: r.WithContext(ctx), Call: call})
	if err != nil {
		response = arm.Failure(p.Explain(err))
	}
	response.ServeHTTP(w, r)
}

// Do is Serve for a caller in this process that wants only to know whether it worked.
func (p *Provider) Do(r *http.Request, call Call) error {
	_, err := p.serve(http.Header{}, &request{Request: r, Call: call})
	return err
}

// Explain turns any error into one for a client.
func (p *Provider) Explain(err error) *api.Error {
	if refused, ok := errors.AsType[*api.Error](err); ok {
		return refused
	}
	if errors.Is(err, store.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return arm.Unavailable("%s cannot reach its store; try again (%v)", p.Namespace, err)
	}
	p.Log.Error("a request failed", "provider", p.Namespace, "error", err)
	return arm.Refuse(http.StatusInternalServerError, "InternalServerError", "", "%s failed; its log says why", p.Namespace)
}

func (p *Provider) serve(header http.Header, r *request) (_ arm.Response, err error) {
	if r.catalog, err = p.awaitCatalog(r.Context()); err != nil {
		return arm.Response{}, err
	}
	for _, route := range routes {
		var ok bool
		if r.path, ok = arm.Match(route.pattern, r.URL.EscapedPath()); !ok || len(r.catalog.versions) == 0 {
			continue
		}
		if !strings.EqualFold(r.path["provider"], p.Namespace) {
			return arm.Response{}, arm.Unavailable("the address that is registered for %.100s leads to the sidecar of %s", r.path["provider"], p.Namespace)
		}
		versions, err := p.locate(r)
		if err != nil {
			return arm.Response{}, err
		}
		e, err := arm.Pick(header, r.Request, route.methods)
		if err != nil {
			return arm.Response{}, err
		}
		if r.query, err = arm.ParseQuery(r.URL.RawQuery, versions, e.query); err != nil {
			return arm.Response{}, err
		}
		if r.Method != http.MethodGet && r.kind.GetShared() && !r.Admin {
			return arm.Response{}, arm.NotAdministrator(r.User)
		}
		return e.serve(p, r)
	}
	return arm.Response{}, arm.ErrNoPath
}

func (p *Provider) awaitCatalog(ctx context.Context) (*catalog, error) {
	if c := p.catalog.Load(); c != nil {
		return c, nil
	}
	patient, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	_ = p.awaitController(patient) // Describe says why.
	_, err := p.Describe(ctx)
	return p.catalog.Load(), err
}

// locate finds what a path is about, and returns the API versions that it has.
func (p *Provider) locate(r *request) (versions []string, _ error) {
	r.address = address{kind: strings.ToLower(r.path["type"]), team: strings.ToLower(r.path["team"]), group: strings.ToLower(r.path["namespace"])}
	if _, typed := r.path["type"]; !typed {
		return r.catalog.versions, nil
	}
	if r.kind = r.catalog.types[r.address.kind]; r.kind == nil {
		return nil, arm.ErrNoPath
	}
	if group, ok := r.path["namespace"]; ok {
		if err := arm.CheckName("namespace", group); err != nil {
			return nil, err
		}
	}
	r.address.slug = r.kind.slugOf(r.User)
	name, named := r.path["name"]
	if !named {
		return r.kind.versions, nil
	}
	if slug, rest, qualified := strings.Cut(name, "."); qualified && !r.kind.GetShared() && slugPattern.MatchString(slug) {
		if name, slug = rest, strings.ToLower(slug); r.Admin {
			r.address.slug = slug
		} else if slug != r.address.slug {
			return nil, arm.Refuse(http.StatusBadRequest, "InvalidResourceName", "name", "a name has no dots; only an administrator can name another user's resource as OWNER.NAME")
		}
	}
	r.name, r.address.name = name, strings.ToLower(name)
	return r.kind.versions, arm.CheckName("name", name)
}

func (r *request) what() string { return r.kind.GetName() + "/" + r.name }

func (r *request) notFound() error {
	return arm.Refuse(http.StatusNotFound, api.CodeNotFound, "", "%s not found in namespace %q", r.what(), r.address.group)
}
