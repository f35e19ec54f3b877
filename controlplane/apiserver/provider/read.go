package provider

import (
	"errors"
	"net/http"
	"regexp"

	"github.com/warren-rde/warren/controlplane/apiserver/arm"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/api"
)

var slugPattern = regexp.MustCompile(`^[A-Za-z0-9]{1,256}$`)

// present returns a resource as the request's user sees it, in the request's version.
func (p *Provider) present(r *request, stored *record) (api.Resource, error) {
	shown, err := p.convert(r.Context(), stored, r.query.Version())
	if err != nil {
		return api.Resource{}, err
	}
	properties, err := decodeObject(shown.Properties)
	if err != nil {
		return api.Resource{}, err
	}
	properties["provisioningState"] = shown.State
	id, name := p.path(shown, r.User)
	return api.Resource{
		ID: id, Name: name, Type: p.Namespace + "/" + shown.Type, ETag: shown.etag(),
		Location: shown.Location, Tags: shown.Tags, Properties: encode(properties), SystemData: shown.System,
	}, nil
}

func (p *Provider) answer(r *request, status int, stored *record) (arm.Response, error) {
	resource, err := p.present(r, stored)
	return arm.Response{Status: status, Header: map[string]string{"ETag": resource.ETag}, Body: resource}, err
}

func (p *Provider) get(r *request) (arm.Response, error) {
	stored, err := p.load(r.Context(), r.address.key())
	if err != nil {
		return arm.Response{}, err
	} else if !stored.exists() {
		return arm.Response{}, r.notFound()
	}
	return p.answer(r, http.StatusOK, stored)
}

// list reads one page of the store, so a page of an administrator's, who gets all
// owners' resources and has those of other namespaces left out, can be short or empty.
func (p *Provider) list(r *request) (arm.Response, error) {
	size, err := r.query.PageSize()
	if err != nil {
		return arm.Response{}, err
	}
	scope := r.address
	if r.Admin && !r.kind.GetShared() {
		scope.slug = ""
	}
	records, next, err := p.Store.Query(r.Context(), scope.key(), r.query["$skipToken"], size)
	if errors.Is(err, store.ErrInvalid) {
		return arm.Response{}, arm.ErrSkipToken
	} else if err != nil {
		return arm.Response{}, err
	}
	page := api.ResourceList{Value: []api.Resource{}, NextLink: arm.NextLink(r.Request, r.query.Version(), size, next)}
	for _, raw := range records {
		stored, err := decodeRecord(raw)
		if err != nil {
			return arm.Response{}, err
		}
		if !stored.exists() || scope.group != "" && stored.Group != scope.group {
			continue
		}
		resource, err := p.present(r, stored)
		if err != nil {
			return arm.Response{}, err
		}
		page.Value = append(page.Value, resource)
	}
	return arm.Response{Status: http.StatusOK, Body: page}, nil
}
