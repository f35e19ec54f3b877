package sidecar

import (
	"context"

	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/internal/corepb"
)

type resourceService struct {
	corepb.UnimplementedResourceServiceServer
	provider *provider.Provider
}

func (s resourceService) ListResources(request *corepb.ListResourcesRequest, stream corepb.ResourceService_ListResourcesServer) error {
	return toStatus(s.provider.EachResource(stream.Context(), request, func(r *corepb.Resource) error {
		return stream.Send(&corepb.ListResourcesResponse{Resource: r})
	}))
}

func (s resourceService) DeleteResource(ctx context.Context, request *corepb.DeleteResourceRequest) (*corepb.DeleteResourceResponse, error) {
	return new(corepb.DeleteResourceResponse), toStatus(s.provider.DeleteResource(ctx, request.GetResource()))
}
