package apiserver

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/warren-rde/warren/controlplane/apiserver/arm"
	"github.com/warren-rde/warren/controlplane/apiserver/provider"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/api"
)

const (
	providersPrefix = "providers/"
	maxProviders    = 100
)

// A registration says where a namespace's sidecars are.
type registration struct {
	Namespace string `json:"namespace"`
	Address   string `json:"address"`
	// Salt makes its token, which is not stored, differ from that of an earlier registration.
	Salt string `json:"salt"`
	// Subscriptions are as its controller last described them, so they hold while it is down.
	Subscriptions []string `json:"subscriptions,omitempty"`
}

func providerKey(namespace string) string { return providersPrefix + strings.ToLower(namespace) }

// registrations returns all, by namespace in lower case. The caller must not change them.
func (s *Server) registrations(ctx context.Context) (map[string]*registration, error) {
	return s.providers.get("", func() (map[string]*registration, error) {
		all := map[string]*registration{}
		return all, store.Each(ctx, s.Records, providersPrefix, func(stored store.Record) error {
			r := new(registration)
			all[strings.TrimPrefix(stored.Key, providersPrefix)] = r
			return json.Unmarshal(stored.Value, r)
		})
	})
}

func (s *Server) registration(ctx context.Context, namespace string) (*registration, error) {
	all, err := s.registrations(ctx)
	r := all[strings.ToLower(namespace)]
	if err == nil && r == nil {
		err = arm.Refuse(http.StatusNotFound, "InvalidResourceNamespace", "", "no provider %.100q is registered", namespace)
	}
	return r, err
}

// changeRegistration shows change an empty one if there is none.
func (s *Server) changeRegistration(ctx context.Context, namespace string, change func(*registration) store.Edit) error {
	defer s.providers.clear()
	return store.Update(ctx, s.Records, providerKey(namespace), func(stored *store.Record) (_ store.Edit, err error) {
		var r registration
		if stored.ETag != "" {
			err = json.Unmarshal(stored.Value, &r)
		}
		edit := change(&r)
		value, errEncode := json.Marshal(r)
		stored.Value = value
		return edit, errors.Join(err, errEncode)
	})
}

func (s *Server) presentProvider(r *registration) api.ResourceProvider {
	state := s.stateOf(r)
	return api.ResourceProvider{
		ID: api.ProvidersPath + "/" + r.Namespace, Name: r.Namespace, Type: api.ProviderType,
		Properties: api.ProviderProperties{Address: r.Address, Subscriptions: r.Subscriptions, Types: state.types, Ready: state.fault == "", Message: state.fault},
	}
}

func (s *Server) listProviders(r *request) (arm.Response, error) {
	all, err := s.registrations(r.Context())
	list := []api.ResourceProvider{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		list = append(list, s.presentProvider(all[name]))
	}
	return arm.Response{Status: http.StatusOK, Body: map[string]any{"value": list}}, err
}

func (s *Server) getProvider(r *request) (arm.Response, error) {
	found, err := s.registration(r.Context(), r.provider)
	if err != nil {
		return arm.Response{}, err
	}
	return arm.Response{Status: http.StatusOK, Body: s.presentProvider(found)}, nil
}

var hostPattern = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9.-]{0,252})$`)

func (s *Server) checkRegistration(r *request, address string) error {
	if err := provider.CheckRegistrable(r.provider); err != nil {
		return arm.Refuse(http.StatusBadRequest, "InvalidResourceName", "name", "%v", err)
	}
	host, port, _ := net.SplitHostPort(address) // The checks below cover it.
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || net.ParseIP(host) == nil && !hostPattern.MatchString(host) {
		return arm.InvalidContent([]api.Error{arm.Detail("properties.address", "must be the HOST:PORT of its sidecars, such as databases.platform.svc:18100")})
	}
	all, err := s.registrations(r.Context())
	if err == nil && len(all) >= maxProviders && all[strings.ToLower(r.provider)] == nil {
		return arm.Refuse(http.StatusBadRequest, "RequestRefused", "", "at most %d providers can be registered", maxProviders)
	}
	return err
}

func (s *Server) putProvider(r *request) (arm.Response, error) {
	dryRun, err := r.query.Boolean("dryRun")
	if err != nil {
		return arm.Response{}, err
	}
	var body api.ResourceProvider
	if err := r.decode(&body); err != nil {
		return arm.Response{}, err
	}
	if err := s.checkRegistration(r, body.Properties.Address); err != nil {
		return arm.Response{}, err
	}
	var result registration
	var change api.Change
	err = s.changeRegistration(r.Context(), r.provider, func(stored *registration) store.Edit {
		switch change = api.Configured; {
		case stored.Salt == "":
			change, stored.Salt = api.Created, rand.Text()
		case stored.Address == body.Properties.Address && stored.Namespace == r.provider:
			change = api.Unchanged
		}
		stored.Namespace, stored.Address = r.provider, body.Properties.Address
		if result = *stored; dryRun || change == api.Unchanged {
			return store.Keep
		}
		return store.Write
	})
	if err == nil && change != api.Unchanged && !dryRun {
		s.audit(r, "provider "+string(change), "provider", result.Namespace, "address", result.Address)
	}
	return putResponse(change, "", s.presentProvider(&result)), err
}

// deleteProvider leaves the provider's resources in its own store.
func (s *Server) deleteProvider(r *request) (arm.Response, error) {
	dryRun, err := r.query.Boolean("dryRun")
	if err != nil || provider.CheckRegistrable(r.provider) != nil {
		return arm.Response{Status: http.StatusNoContent}, err
	}
	status := http.StatusNoContent
	err = s.changeRegistration(r.Context(), r.provider, func(stored *registration) store.Edit {
		if stored.Salt != "" {
			status = http.StatusOK
		}
		if dryRun {
			return store.Keep
		}
		return store.Remove
	})
	if err == nil && !dryRun {
		if status == http.StatusOK {
			s.audit(r, "provider deleted", "provider", r.provider)
		}
		err = store.Each(r.Context(), s.Records, inboxPrefix(r.provider), func(stored store.Record) error {
			return s.Records.Delete(r.Context(), stored.Key, store.AnyVersion)
		})
	}
	return arm.Response{Status: status}, err
}

func (s *Server) getProviderToken(r *request) (arm.Response, error) {
	found, err := s.registration(r.Context(), r.provider)
	if err != nil {
		return arm.Response{}, err
	}
	s.audit(r, "provider token read", "provider", found.Namespace)
	return arm.Response{Status: http.StatusOK, Body: api.Token{Token: s.Authority.ProviderToken(found.Salt)}}, nil
}
