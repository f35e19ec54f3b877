package provider

import (
	"context"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/corepb"
)

type resourceService struct {
	corepb.UnimplementedResourceServiceServer
	*Provider
}

// each visits the resources at an address, or below it.
func (p *Provider) each(ctx context.Context, a address, visit func(*record) error) error {
	existing := func(r *record, err error) error {
		if err != nil || !r.exists() {
			return err
		}
		return visit(r)
	}
	if key := a.key(); !strings.HasSuffix(key, "/") {
		return existing(p.load(ctx, key))
	}
	return store.Each(ctx, p.Store, a.key(), func(stored store.Record) error { return existing(decodeRecord(stored)) })
}

// Each visits all resources of a type, as they are stored.
func (p *Provider) Each(ctx context.Context, kind string, visit func(*corepb.Resource) error) error {
	return p.each(ctx, address{kind: kind}, func(r *record) error { return visit(p.forController(r)) })
}

func (t *resourceType) addressOf(r *corepb.Resource) address {
	lower := strings.ToLower
	return address{kind: lower(t.GetName()), team: lower(r.GetTeam()), slug: t.slugOf(r.GetOwner()), group: lower(r.GetGroup()), name: lower(r.GetName())}
}

// ownType takes a type's name, with or without this provider's namespace.
func (p *Provider) ownType(ctx context.Context, name string) (*resourceType, error) {
	c, err := p.awaitCatalog(ctx)
	if err != nil {
		return nil, status.Error(codes.Unavailable, err.Error())
	}
	if kind := c.types[strings.TrimPrefix(strings.ToLower(name), strings.ToLower(p.Namespace)+"/")]; kind != nil {
		return kind, nil
	}
	return nil, status.Errorf(codes.InvalidArgument, "%.100q is not one of this controller's types", name)
}

func (s resourceService) ListResources(request *corepb.ListResourcesRequest, stream corepb.ResourceService_ListResourcesServer) error {
	ctx := stream.Context()
	kind, err := s.ownType(ctx, request.GetType())
	if err != nil {
		return err
	}
	a := kind.addressOf(&corepb.Resource{Team: request.GetTeam(), Owner: request.GetOwner(), Group: request.GetGroup(), Name: request.GetName()})
	if a.name != "" && a.group == "" || a.group != "" && a.slug == "" || (a.group != "" || request.GetOwner() != "") && a.team == "" {
		return status.Error(codes.InvalidArgument, "of team, owner, group and name, each needs those before it")
	}
	return toStatus(s.each(ctx, a, func(r *record) error {
		r, err := s.convert(ctx, r, kind.stored())
		if err != nil {
			return err
		}
		return stream.Send(&corepb.ListResourcesResponse{Resource: s.forController(r)})
	}))
}

func (s resourceService) DeleteResource(ctx context.Context, request *corepb.DeleteResourceRequest) (*corepb.DeleteResourceResponse, error) {
	resource := request.GetResource()
	kind, err := s.ownType(ctx, resource.GetType())
	if err != nil {
		return nil, err
	}
	_, err = s.startDeletion(ctx, kind, kind.addressOf(resource), "", func(r *record) (bool, error) {
		if r.UID != resource.GetUid() || r.busy() && r.Operation.Verb == corepb.Verb_VERB_DELETE {
			return false, nil
		}
		if err := admit(r); err != nil {
			return false, status.Error(codes.Aborted, err.Error())
		}
		return true, nil
	})
	return new(corepb.DeleteResourceResponse), toStatus(err)
}
