package overview

import (
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/api/provider"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/internal/restapi"
)

var errNoServices = arm.Refuse(http.StatusConflict, "NotEnabled", "", "this installation puts no Kubernetes Service to sleep; the chart's value node.enabled switches that on")

func (a *API) listServices(r *provider.Request) (arm.Response, error) {
	size, after, err := r.Query.Page(arm.NamePosition)
	if err != nil {
		return arm.Response{}, err
	} else if a.Services == nil {
		return arm.Response{}, errNoServices
	}
	page, last, err := a.Services.List(r.Context(), a.Scopes, after, size)
	if err != nil {
		return arm.Response{}, kubestore.Translate(err)
	}
	page.NextLink = r.Query.NextLink(r.Request, size, arm.SkipToken(last))
	return arm.OK(page), nil
}

// serviceType describes a Kubernetes Service, which has no owner in Warren and can only be read.
func (a *API) serviceType() provider.Type[any] {
	return provider.Type[any]{
		Path: restapi.ResourcePath("{team}", "{namespace}", restapi.ServiceType, "{name}"), Load: a.loadService,
		Render: func(_ *provider.Request, service any) (any, error) { return service, nil },
		NotFound: func(r *provider.Request) error {
			return arm.Refuse(http.StatusNotFound, "ServiceNotFound", "", "Service %q not found in namespace %q", r.Name, r.Namespace)
		},
	}
}

func (a *API) loadService(r *provider.Request) (service any, etag string, _ error) {
	if a.Services == nil {
		return nil, "", errNoServices
	}
	state, err := a.Services.Describe(r.Context(), r.Namespace, r.Name)
	if apierrors.IsNotFound(err) {
		return nil, "", nil
	} else if err != nil {
		return nil, "", kubestore.Translate(err)
	}
	return restapi.NewService(r.Namespace, r.Name, state), arm.ETagOf(state), nil
}
