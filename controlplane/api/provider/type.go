package provider

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	kjson "sigs.k8s.io/json"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/restapi"
)

// A Type says how the resources of one type are read and written. The provider adds what is
// the same for all types: GET, HEAD, PUT, PATCH and DELETE, ETags and conditions, dry runs,
// and another try after a race with another writer. T is a resource as it is stored.
type Type[T any] struct {
	// Path and Versions are as in a Route.
	Path     string
	Versions []string
	// AnyReader and AnyWriter open the type to those who are not administrators.
	AnyReader, AnyWriter bool
	// MaxBody bounds the body of a PUT or PATCH. The default is 1 MiB.
	MaxBody int64

	// Load returns the resource that a request names. Its ETag is empty if there is none.
	Load func(*Request) (stored T, etag string, err error)
	// Label names that resource in messages.
	Label func(*Request) string
	// NotFound returns the error for when there is none.
	NotFound func(*Request) error
	// Render returns the body of a GET.
	Render func(r *Request, stored T) (any, error)

	// Put creates or replaces what Load returned. For a PATCH, body is what Render returned
	// with the patch applied. Put and Delete are optional. They return store.ErrConflict if the
	// resource has changed since Load, and are then called again.
	Put func(r *Request, stored T, body []byte, dryRun bool) (arm.Response, error)
	// Delete deletes a resource that exists.
	Delete func(r *Request, stored T, dryRun bool) (arm.Response, error)
}

// Routes returns the routes for a single resource of the type.
func (t Type[T]) Routes() (routes []Route) {
	add := func(method string, handle Handler, anyUser bool, query ...string) {
		routes = append(routes, Route{Method: method, Path: t.Path, Handle: handle, Query: query, Versions: t.Versions, AnyUser: anyUser})
	}
	add(http.MethodGet, t.get, t.AnyReader)
	add(http.MethodHead, t.get, t.AnyReader)
	if t.Put != nil {
		add(http.MethodPut, t.putOrPatch, t.AnyWriter, "dryRun")
		add(http.MethodPatch, t.putOrPatch, t.AnyWriter, "dryRun")
	}
	if t.Delete != nil {
		add(http.MethodDelete, t.delete, t.AnyWriter, "dryRun")
	}
	return routes
}

// get serves HEAD too, which the contract answers with 204.
func (t Type[T]) get(r *Request) (arm.Response, error) {
	stored, etag, err := t.Load(r)
	if err != nil {
		return arm.Response{}, err
	} else if etag == "" {
		return arm.Response{}, t.NotFound(r)
	}
	response := arm.Response{Status: http.StatusNoContent, Header: map[string]string{"ETag": etag}}
	if r.Method == http.MethodGet {
		response.Status = http.StatusOK
		response.Body, err = t.Render(r, stored)
	}
	return response, err
}

func (t Type[T]) putOrPatch(r *Request) (arm.Response, error) {
	body, err := arm.ReadBody(r.Request, cmp.Or(t.MaxBody, maxBody))
	if err != nil {
		return arm.Response{}, err
	}
	return t.write(r, func(stored T, dryRun bool) (arm.Response, error) {
		if r.Method == http.MethodPut {
			return t.Put(r, stored, body, dryRun)
		}
		current, err := t.Render(r, stored)
		if err != nil {
			return arm.Response{}, err
		}
		patched, err := applyPatch(current, body)
		if err != nil {
			return arm.Response{}, err
		}
		return t.Put(r, stored, patched, dryRun)
	})
}

func (t Type[T]) delete(r *Request) (arm.Response, error) {
	return t.write(r, func(stored T, dryRun bool) (arm.Response, error) { return t.Delete(r, stored, dryRun) })
}

// write calls change with the stored resource if the request's conditions hold, and again
// whenever another writer came between. Only a PUT gets that far without a resource.
func (t Type[T]) write(r *Request, change func(stored T, dryRun bool) (arm.Response, error)) (arm.Response, error) {
	dryRun, err := r.Query.Boolean("dryRun")
	if err != nil {
		return arm.Response{}, err
	}
	for {
		stored, etag, err := t.Load(r)
		switch {
		case err != nil:
			return arm.Response{}, err
		case etag == "" && r.Method == http.MethodDelete:
			return arm.NoContent(), nil
		case etag == "" && r.Method != http.MethodPut:
			return arm.Response{}, t.NotFound(r)
		}
		if err := arm.CheckConditions(r.Request, t.Label(r), etag); err != nil {
			return arm.Response{}, err
		}
		if response, err := change(stored, dryRun); !errors.Is(err, store.ErrConflict) {
			return response, err
		}
	}
}

// applyPatch returns a resource with a JSON merge patch applied. As the contract asks,
// tags are replaced whole.
func applyPatch(resource any, body []byte) ([]byte, error) {
	patch, err := decodeObject(body)
	if err != nil {
		return nil, err
	}
	var current object
	if err := kjson.UnmarshalCaseSensitivePreserveInts(encode(resource), &current); err != nil {
		return nil, err
	}
	var details []restapi.Error
	for _, name := range slices.Sorted(maps.Keys(patch)) {
		// Removing all of a resource's properties is surely a mistake.
		if patch[name] == nil && name != "tags" {
			details = append(details, arm.Detail(fmt.Sprintf("%.63s", name), "must not be null"))
		}
	}
	merge(current, patch)
	if tags := patch["tags"]; tags != nil {
		current["tags"] = tags
	}
	return encode(current), arm.InvalidContent(details)
}
