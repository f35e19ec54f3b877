package provider

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/usertoken"
)

const (
	// requestTimeout bounds the work for a request, also when it keeps losing races with other writers.
	requestTimeout = 30 * time.Second
	// maxBody bounds a request's body, except for a controller's types, which have maxDocument.
	maxBody = 1 << 20
)

// A Call is what the control plane vouches for with a request. It has also
// checked that the user is in the team, and that the team may do this.
type Call struct {
	User  string `json:"user"`
	Admin bool   `json:"admin,omitempty"`
	// Watched lists in lower case the types that anyone subscribes to. A read comes without it.
	Watched []string `json:"watched"`
	// Claims are those of the user's token. They never leave the control plane.
	Claims *usertoken.Claims `json:"-"`
}

// A Request is one whose caller, path and query have been checked.
type Request struct {
	*http.Request
	Call
	// Params has the path's wildcards as the client wrote them.
	Params map[string]string
	// Team, Namespace and Name are the wildcards with those names in lower case, or empty.
	Team, Namespace, Name string
	Query                 arm.Query
}

// A Handler answers the requests for one route.
type Handler func(*Request) (arm.Response, error)

// WithBody returns a Handler that decodes a request's body for handle.
func WithBody[T any](handle func(*Request, T) (arm.Response, error)) Handler {
	return func(r *Request) (arm.Response, error) {
		var body T
		data, err := arm.ReadBody(r.Request, maxBody)
		if err := cmp.Or(err, arm.Decode(data, &body)); err != nil {
			return arm.Response{}, err
		}
		return handle(r, body)
	}
}

// A Route is one method on one path.
type Route struct {
	Method string
	// Path may have {wildcards}. The values of {namespace} and {name} must be DNS labels.
	Path   string
	Handle Handler
	// Query lists the parameters that the route takes beside api-version.
	Query []string
	// Versions lists the API versions. The default is that of the built-in types.
	Versions []string
	// AnyUser opens the route to those who are not administrators.
	AnyUser bool
}

// A router finds the routes for a path.
type router []pathRoutes

type pathRoutes struct {
	pattern  arm.Path
	byMethod map[string]Route
}

func newRouter(routes []Route) (r router) {
	byPath := map[string]map[string]Route{}
	for _, route := range routes {
		if byPath[route.Path] == nil {
			byPath[route.Path] = map[string]Route{}
			r = append(r, pathRoutes{arm.ParsePath(route.Path), byPath[route.Path]})
		}
		if route.Versions == nil {
			route.Versions = []string{restapi.Version}
		}
		byPath[route.Path][route.Method] = route
	}
	return r
}

// find returns no routes for a path that r does not have.
func (r router) find(path arm.Path) (byMethod map[string]Route, params map[string]string) {
	for _, routes := range r {
		if params, ok := path.Match(routes.pattern); ok {
			return routes.byMethod, params
		}
	}
	return nil, nil
}

// Mount gives the provider routes beside those of its controller's types, before it first
// serves. What they serve belongs to no team, so a {team} in their paths is the default one.
func (p *Provider) Mount(routes []Route) { p.mounted = newRouter(routes) }

// IsMounted reports whether a path is one that Mount was given.
func (p *Provider) IsMounted(path arm.Path) bool {
	byMethod, _ := p.mounted.find(path)
	return byMethod != nil
}

// Serve answers a request.
func (p *Provider) Serve(w http.ResponseWriter, r *http.Request, call Call) {
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	response, err := p.serve(w.Header(), &Request{Request: r.WithContext(ctx), Call: call})
	if err != nil {
		response = arm.Failure(p.Explain(err))
	}
	response.ServeHTTP(w, r)
}

// Do is Serve for a caller in this process that wants only to know whether it worked.
func (p *Provider) Do(r *http.Request, call Call) error {
	_, err := p.serve(http.Header{}, &Request{Request: r, Call: call})
	return err
}

// Explain turns any error into one for a client.
func (p *Provider) Explain(err error) *restapi.Error {
	if refused, ok := errors.AsType[*restapi.Error](err); ok {
		return refused
	}
	if errors.Is(err, store.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return arm.Unavailable("%s cannot reach its store; try again (%v)", p.Namespace, err)
	}
	p.Log.Error("a request failed", "provider", p.Namespace, "error", err)
	return arm.Refuse(http.StatusInternalServerError, "InternalServerError", "", "%s failed; its log says why", p.Namespace)
}

func (p *Provider) serve(header http.Header, r *Request) (_ arm.Response, err error) {
	path := arm.ParsePath(r.URL.EscapedPath())
	byMethod, params := p.mounted.find(path)
	mounted := byMethod != nil
	if !mounted {
		if byMethod, params, err = p.findInCatalog(r.Context(), path); err != nil {
			return arm.Response{}, err
		}
	}
	route, ok := byMethod[r.Method]
	if !ok {
		allowed := strings.Join(slices.Sorted(maps.Keys(byMethod)), ", ")
		header.Set("Allow", allowed)
		return arm.Response{}, arm.Refuse(http.StatusMethodNotAllowed, "MethodNotAllowed", "", "this path takes only %s", allowed)
	}
	if !route.AnyUser && !r.Admin {
		return arm.Response{}, arm.NotAdministrator(r.User)
	}
	if r.Query, err = arm.ParseQuery(r.URL.RawQuery, route.Versions, route.Query); err != nil {
		return arm.Response{}, err
	}
	if team, ok := params["team"]; ok && mounted && !strings.EqualFold(team, restapi.DefaultTeam) {
		return arm.Response{}, arm.Refuse(http.StatusNotFound, "SubscriptionNotFound", "team", "this type is only under the team %q, not %.63q", restapi.DefaultTeam, team)
	}
	if err := r.setParams(params); err != nil {
		return arm.Response{}, err
	}
	return route.Handle(r)
}

func (r *Request) setParams(params map[string]string) error {
	for _, part := range []string{"namespace", "name"} {
		if value, ok := params[part]; ok {
			if err := arm.CheckName(part, value); err != nil {
				return err
			}
		}
	}
	r.Params = params
	r.Team, r.Namespace, r.Name = strings.ToLower(params["team"]), strings.ToLower(params["namespace"]), strings.ToLower(params["name"])
	return nil
}

func (p *Provider) findInCatalog(ctx context.Context, path arm.Path) (byMethod map[string]Route, params map[string]string, err error) {
	c, err := p.awaitCatalog(ctx)
	if err != nil {
		return nil, nil, err
	}
	if named := path.Scope().Provider; named != "" && !strings.EqualFold(named, p.Namespace) {
		return nil, nil, arm.Unavailable("the address that is registered for %.100s leads to the sidecar of %s", named, p.Namespace)
	}
	byMethod, params = c.router.find(path)
	if byMethod == nil {
		return nil, nil, arm.ErrNoPath
	}
	return byMethod, params, nil
}
