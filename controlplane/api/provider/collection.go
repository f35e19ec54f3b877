package provider

import (
	"errors"
	"net/http"
	"regexp"
	"strings"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/restapi"
)

const (
	inProvider = "/providers/{provider}"
	inTeam     = "/subscriptions/{team}" + inProvider
	inGroup    = "/subscriptions/{team}/resourceGroups/{namespace}" + inProvider
)

var slugPattern = regexp.MustCompile(`^[A-Za-z0-9]{1,256}$`)

// catalogRoutes returns the routes of a controller's types, and of their operations and documents.
func (p *Provider) catalogRoutes(c *catalog) (routes []Route) {
	if len(c.types) == 0 {
		return nil
	}
	for path, handle := range map[string]Handler{
		inTeam + statusesPath + "{operation}": p.getStatus, inTeam + resultsPath + "{operation}": p.getResult,
		inProvider + "/operations": p.listOperations, inProvider + "/openapi.json": p.getOpenAPI,
	} {
		routes = append(routes, Route{Method: http.MethodGet, Path: path, Handle: handle, Versions: c.versions, AnyUser: true})
	}
	for _, kind := range c.types {
		routes = append(routes, collection{p, kind}.routes()...)
	}
	return routes
}

// A collection serves one of a controller's types, whose resources are records.
type collection struct {
	*Provider
	kind *resourceType
}

// A target is the record that a request names, which may be empty.
type target struct {
	*record
	raw     store.Record
	address address
	// name is in the client's case, without an owner's slug.
	name string
}

func (c collection) asType() Type[target] {
	return Type[target]{
		Path: inGroup + "/" + c.kind.GetName() + "/{resource}", Versions: c.kind.versions, AnyReader: true, AnyWriter: !c.kind.GetShared(), MaxBody: maxDocument,
		Load: c.loadTarget, Label: c.label, NotFound: c.notFound, Put: c.put, Delete: c.delete,
		Render: func(r *Request, t target) (any, error) { return c.render(r, t.record) },
	}
}

func (c collection) routes() []Route {
	t, name, versions := c.asType(), "/"+c.kind.GetName(), c.kind.versions
	return append(t.Routes(),
		Route{Method: http.MethodPost, Path: t.Path + "/{action}", Handle: c.runAction, Versions: versions, AnyUser: t.AnyWriter},
		Route{Method: http.MethodGet, Path: inGroup + name, Handle: c.list, Query: arm.Paging, Versions: versions, AnyUser: true},
		Route{Method: http.MethodGet, Path: inTeam + name, Handle: c.list, Query: arm.Paging, Versions: versions, AnyUser: true},
	)
}

func (c collection) label(r *Request) string { return c.kind.GetName() + "/" + r.Params["resource"] }

func (c collection) notFound(r *Request) error {
	return arm.Refuse(http.StatusNotFound, restapi.CodeNotFound, "", "%s not found in namespace %q", c.label(r), r.Namespace)
}

// ownAddress returns that of all the user's own resources in the request's team and namespace.
func (c collection) ownAddress(r *Request) address {
	return address{kind: strings.ToLower(c.kind.GetName()), team: r.Team, slug: c.kind.slugOf(r.User), group: r.Namespace}
}

// locate reads a resource's name, which for an administrator may be OWNER.NAME.
func (c collection) locate(r *Request) (a address, name string, _ error) {
	a, name = c.ownAddress(r), r.Params["resource"]
	if slug, rest, qualified := strings.Cut(name, "."); qualified && !c.kind.GetShared() && slugPattern.MatchString(slug) {
		if !r.Admin && !strings.EqualFold(slug, a.slug) {
			return a, "", arm.Refuse(http.StatusBadRequest, "InvalidResourceName", "name", "a name has no dots; only an administrator can name another user's resource as OWNER.NAME")
		}
		a.slug, name = strings.ToLower(slug), rest
	}
	a.name = strings.ToLower(name)
	return a, name, arm.CheckName("name", name)
}

func (c collection) loadTarget(r *Request) (t target, etag string, err error) {
	if t.address, t.name, err = c.locate(r); err != nil {
		return t, "", err
	}
	if t.raw, err = store.Load(r.Context(), c.Store, t.address.key()); err != nil {
		return t, "", err
	}
	if t.record, err = decodeRecord(t.raw); err != nil {
		return t, "", err
	}
	if builtin := c.builtin(t.address); builtin != nil && !t.exists() && arm.IsRead(r.Request) {
		t.record = builtin
	}
	return t, t.etag(), nil
}

// render returns a resource as the request's user sees it, in the request's version.
func (p *Provider) render(r *Request, stored *record) (restapi.Resource, error) {
	shown, err := p.convert(r.Context(), stored, r.Query.Version())
	if err != nil {
		return restapi.Resource{}, err
	}
	properties, err := decodeObject(shown.Properties)
	if err != nil {
		return restapi.Resource{}, err
	}
	properties["provisioningState"] = shown.State
	id, name := p.resourceID(shown, r.User)
	return restapi.Resource{
		ID: id, Name: name, Type: p.Namespace + "/" + shown.Type, ETag: shown.etag(),
		Location: shown.Location, Tags: shown.Tags, Properties: encode(properties), SystemData: shown.System,
	}, nil
}

// list reads one page of the store, so a page can be short or empty. An administrator's
// page has all owners' resources, less those of other namespaces.
func (c collection) list(r *Request) (arm.Response, error) {
	size, err := r.Query.PageSize()
	if err != nil {
		return arm.Response{}, err
	}
	scope := c.ownAddress(r)
	if r.Admin && !c.kind.GetShared() {
		scope.slug = ""
	}
	var records []store.Record
	var next string
	if token := r.Query["$skipToken"]; c.kind.GetName() != c.Builtins.Type || !strings.HasPrefix(token, builtinToken) {
		records, next, err = c.Store.Query(r.Context(), scope.key(), token, size)
	}
	if errors.Is(err, store.ErrInvalid) {
		return arm.Response{}, arm.ErrSkipToken
	} else if err != nil {
		return arm.Response{}, err
	}
	page := restapi.Page[restapi.Resource]{Value: []restapi.Resource{}, NextLink: r.Query.NextLink(r.Request, size, next)}
	for _, raw := range records {
		stored, err := decodeRecord(raw)
		if err != nil {
			return arm.Response{}, err
		}
		if !stored.exists() || scope.group != "" && stored.Group != scope.group {
			continue
		}
		resource, err := c.render(r, stored)
		if err != nil {
			return arm.Response{}, err
		}
		page.Value = append(page.Value, resource)
	}
	if next == "" {
		err = c.fillWithBuiltins(r, scope, &page, size)
	}
	return arm.OK(page), err
}
