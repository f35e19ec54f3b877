package registrations

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/restapi"
)

// A target is the registration that a request names, which is empty if there is none.
// Only a write has its record.
type target struct {
	registration
	record store.Record
}

// Routes returns the type's routes, which are all for administrators.
func (g *Registry) Routes() []provider.Route {
	const one = restapi.ProvidersPath + "/{provider}"
	routes := provider.Type[target]{
		Path: one, Load: g.load, Put: g.put, Delete: g.delete,
		Label:    func(r *provider.Request) string { return "provider " + r.Params["provider"] },
		NotFound: func(r *provider.Request) error { return notRegistered(r.Params["provider"]) },
		Render:   func(_ *provider.Request, t target) (any, error) { return g.render(&t.registration), nil },
	}.Routes()
	for i, route := range routes {
		if route.Method == http.MethodDelete {
			routes[i].Handle = g.thenDeleteInboxes(route.Handle)
		}
	}
	return append(routes,
		provider.Route{Method: http.MethodGet, Path: restapi.ProvidersPath, Handle: g.list},
		provider.Route{Method: http.MethodPost, Path: one + "/listToken", Handle: g.getToken})
}

func (g *Registry) load(r *provider.Request) (t target, etag string, err error) {
	namespace := r.Params["provider"]
	if arm.IsRead(r.Request) {
		var all map[string]*registration
		all, err = g.all(r.Context())
		t.registration = *cmp.Or(all[strings.ToLower(namespace)], new(registration))
	} else if provider.CheckRegistrable(namespace) == nil {
		t, err = g.loadRecord(r.Context(), namespace)
	}
	if err != nil || t.Salt == "" {
		return t, "", err
	}
	return t, t.etag(), nil
}

// etag leaves out what the provider says of itself.
func (r *registration) etag() string { return arm.ETagOf(r.Namespace, r.Address, r.Salt) }

func (g *Registry) loadRecord(ctx context.Context, namespace string) (t target, err error) {
	t.record, err = store.Load(ctx, g.Records, providerKey(namespace))
	if err == nil && t.record.ETag != "" {
		err = json.Unmarshal(t.record.Value, &t.registration)
	}
	return t, err
}

// save stores a target's registration. It returns store.ErrConflict if the record has changed since it was loaded.
func (g *Registry) save(ctx context.Context, t target) (err error) {
	defer g.cache.Clear()
	if t.record.Value, err = json.Marshal(t.registration); err == nil {
		_, err = g.Records.Save(ctx, t.record)
	}
	return err
}

func (g *Registry) render(r *registration) restapi.ResourceProvider {
	state := g.stateOf(r)
	return restapi.ResourceProvider{
		ID: restapi.ProvidersPath + "/" + r.Namespace, Name: r.Namespace, Type: restapi.ProviderType,
		Properties: restapi.ProviderProperties{Address: r.Address, Subscriptions: r.Subscriptions, Types: state.types, Ready: state.problem == "", Message: state.problem},
	}
}

func (g *Registry) list(r *provider.Request) (arm.Response, error) {
	all, err := g.all(r.Context())
	list := []restapi.ResourceProvider{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		list = append(list, g.render(all[name]))
	}
	return arm.OK(restapi.Page[restapi.ResourceProvider]{Value: list}), err
}

var hostPattern = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9.-]{0,252})$`)

func (g *Registry) checkRegistration(r *provider.Request, address string) error {
	if err := provider.CheckRegistrable(r.Params["provider"]); err != nil {
		return arm.Refuse(http.StatusBadRequest, "InvalidResourceName", "name", "%v", err)
	}
	host, port, _ := net.SplitHostPort(address) // The checks below cover it.
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || net.ParseIP(host) == nil && !hostPattern.MatchString(host) {
		return arm.InvalidContent([]restapi.Error{arm.Detail("properties.address", "must be the HOST:PORT of its sidecars, such as databases.platform.svc:18100")})
	}
	all, err := g.all(r.Context())
	if err == nil && len(all) >= maxProviders && all[strings.ToLower(r.Params["provider"])] == nil {
		return arm.Refuse(http.StatusBadRequest, "RequestRefused", "", "at most %d providers can be registered", maxProviders)
	}
	return err
}

func (g *Registry) put(r *provider.Request, t target, data []byte, dryRun bool) (arm.Response, error) {
	var body restapi.ResourceProvider
	if err := arm.Decode(data, &body); err != nil {
		return arm.Response{}, err
	}
	namespace, address := r.Params["provider"], body.Properties.Address
	if err := g.checkRegistration(r, address); err != nil {
		return arm.Response{}, err
	}
	if r.Method == http.MethodPatch {
		namespace = t.Namespace // Only a PUT changes the case of a name.
	}
	change := restapi.Configured
	if t.Salt == "" {
		change, t.Salt = restapi.Created, rand.Text()
	} else if t.Address == address && t.Namespace == namespace {
		change = restapi.Unchanged
	}
	t.Namespace, t.Address = namespace, address
	if change == restapi.Unchanged || dryRun {
		g.cache.Clear() // A read must not show something older than this answer.
	} else {
		if err := g.save(r.Context(), t); err != nil {
			return arm.Response{}, err
		}
		g.Audit.Write(r, "provider "+string(change), "provider", namespace, "address", address)
	}
	return arm.Written(change, t.etag(), g.render(&t.registration)), nil
}

// delete leaves the provider's resources in its own store.
func (g *Registry) delete(r *provider.Request, t target, dryRun bool) (arm.Response, error) {
	if !dryRun {
		defer g.cache.Clear()
		if err := g.Records.Delete(r.Context(), t.record.Key, t.record.ETag); err != nil {
			return arm.Response{}, err
		}
		g.Audit.Write(r, "provider deleted", "provider", r.Params["provider"])
	}
	return arm.Response{Status: http.StatusOK}, nil
}

// thenDeleteInboxes deletes the events that wait for a provider even if it is gone already,
// so that repeating a DELETE completes one that failed half-way.
func (g *Registry) thenDeleteInboxes(deleteProvider provider.Handler) provider.Handler {
	return func(r *provider.Request) (arm.Response, error) {
		ctx, namespace := r.Context(), r.Params["provider"]
		dryRun, _ := r.Query.Boolean("dryRun") // deleteProvider refuses a bad one.
		response, err := deleteProvider(r)
		if err != nil || dryRun || provider.CheckRegistrable(namespace) != nil {
			return response, err
		}
		return response, store.Each(ctx, g.Records, provider.InboxPrefix(namespace), func(inbox store.Record) error {
			return g.Records.Delete(ctx, inbox.Key, store.AnyVersion)
		})
	}
}

func (g *Registry) getToken(r *provider.Request) (arm.Response, error) {
	found, err := g.find(r.Context(), r.Params["provider"])
	if err != nil {
		return arm.Response{}, err
	}
	g.Audit.Write(r, "provider token read", "provider", found.Namespace)
	return arm.OK(restapi.Token{Token: g.Authority.ProviderToken(found.Salt)}), nil
}
