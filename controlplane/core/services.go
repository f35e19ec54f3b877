package core

import (
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/warren-rde/warren/controlplane/internal/kube"
	"github.com/warren-rde/warren/internal/api"
)

// getService describes a Kubernetes Service, which has no owner in Warren.
func (s *server) getService(r *request) (response, error) {
	if s.Services == nil {
		return response{}, refuse(http.StatusConflict, "NotEnabled", "", "this installation puts no Kubernetes Service to sleep; the chart's value node.enabled switches that on")
	}
	state, err := s.Services.Describe(r.Context(), r.namespace, r.name)
	if apierrors.IsNotFound(err) {
		return response{}, refuse(http.StatusNotFound, "ServiceNotFound", "", "Service %q not found in namespace %q", r.name, r.namespace)
	} else if err != nil {
		return response{}, kube.Translate(err)
	}
	return response{status: http.StatusOK, body: api.NewService(r.namespace, r.name, state)}, nil
}
