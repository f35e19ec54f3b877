package apiserver

import (
	"encoding/base64"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/warren-rde/warren/controlplane/apiserver/arm"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/internal/api"
)

var errNoServices = arm.Refuse(http.StatusConflict, "NotEnabled", "", "this installation puts no Kubernetes Service to sleep; the chart's value node.enabled switches that on")

func (s *Server) listServices(r *request) (arm.Response, error) {
	size, after, err := r.paging()
	if err != nil {
		return arm.Response{}, err
	} else if s.Services == nil {
		return arm.Response{}, errNoServices
	}
	page, last, err := s.Services.List(r.Context(), s.Overview.Scopes, after, size)
	if err != nil {
		return arm.Response{}, kubestore.Translate(err)
	}
	page.NextLink = arm.NextLink(r.Request, api.Version, size, base64.RawURLEncoding.EncodeToString([]byte(last)))
	return arm.Response{Status: http.StatusOK, Body: page}, nil
}

// getService describes a Kubernetes Service, which has no owner in Warren.
func (s *Server) getService(r *request) (arm.Response, error) {
	if s.Services == nil {
		return arm.Response{}, errNoServices
	}
	state, err := s.Services.Describe(r.Context(), r.namespace, r.name)
	if apierrors.IsNotFound(err) {
		return arm.Response{}, arm.Refuse(http.StatusNotFound, "ServiceNotFound", "", "Service %q not found in namespace %q", r.name, r.namespace)
	} else if err != nil {
		return arm.Response{}, kubestore.Translate(err)
	}
	return arm.Response{Status: http.StatusOK, Body: api.NewService(r.namespace, r.name, state)}, nil
}
