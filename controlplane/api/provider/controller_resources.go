package provider

import (
	"context"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/internal/restapi"
)

// DataPrefix starts the keys that a controller keeps for itself. No key leads out of it.
const DataPrefix = "data/"

// eachRecord calls do with the resources at an address, or below it.
func (p *Provider) eachRecord(ctx context.Context, a address, do func(*record) error) error {
	existing := func(r *record, err error) error {
		if err != nil || !r.exists() {
			return err
		}
		return do(r)
	}
	if key := a.key(); !strings.HasSuffix(key, "/") {
		return existing(p.load(ctx, key))
	}
	return store.Each(ctx, p.Store, a.key(), func(stored store.Record) error { return existing(decodeRecord(stored)) })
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

// EachResource calls do with the controller's resources that a filter matches, in the version that is stored.
func (p *Provider) EachResource(ctx context.Context, filter *corepb.ListResourcesRequest, do func(*corepb.Resource) error) error {
	kind, err := p.ownType(ctx, filter.GetType())
	if err != nil {
		return err
	}
	a := kind.addressOf(&corepb.Resource{Team: filter.GetTeam(), Owner: filter.GetOwner(), Group: filter.GetGroup(), Name: filter.GetName()})
	if a.name != "" && a.group == "" || a.group != "" && a.slug == "" || (a.group != "" || filter.GetOwner() != "") && a.team == "" {
		return status.Error(codes.InvalidArgument, "of team, owner, group and name, each needs those before it")
	}
	return p.eachRecord(ctx, a, func(r *record) error {
		r, err := p.convert(ctx, r, kind.storedVersion())
		if err != nil {
			return err
		}
		return do(p.forController(r))
	})
}

// LastModifiedBy returns who last changed one of the controller's resources, or "" if that cannot be read.
func (p *Provider) LastModifiedBy(ctx context.Context, resource *corepb.Resource) string {
	kind, err := p.ownType(ctx, resource.GetType())
	if err != nil {
		return ""
	}
	r, err := p.load(ctx, kind.addressOf(resource).key())
	if err != nil {
		return ""
	}
	return r.System.LastModifiedBy
}

// DeleteResource starts to delete one of the controller's resources, unless that is gone or is being deleted.
func (p *Provider) DeleteResource(ctx context.Context, resource *corepb.Resource) error {
	kind, err := p.ownType(ctx, resource.GetType())
	if err != nil {
		return err
	}
	return p.startDeletion(ctx, kind, resource, func(r *record) (bool, error) {
		if r.UID != resource.GetUid() || r.busy() && r.Operation.Verb == corepb.Verb_VERB_DELETE {
			return false, nil
		}
		if err := checkWritable(r); err != nil {
			return false, status.Error(codes.Aborted, err.Error())
		}
		return true, nil
	})
}

// startDeletion does nothing unless the resource exists and allow agrees.
func (p *Provider) startDeletion(ctx context.Context, kind *resourceType, resource *corepb.Resource, allow func(*record) (bool, error)) error {
	a := kind.addressOf(resource)
	return store.Update(ctx, p.Store, a.key(), rewrite(func(stored *record) (bool, error) {
		if !stored.exists() {
			return false, nil
		}
		if allowed, err := allow(stored); !allowed || err != nil {
			return false, err
		}
		return true, p.startOperation(ctx, kind, a, stored, &operation{Verb: corepb.Verb_VERB_DELETE})
	}).edit)
}

// RetryFailedPut starts a resource's last operation again, if that was a write and has failed.
func (p *Provider) RetryFailedPut(ctx context.Context, resource *corepb.Resource) error {
	kind, err := p.ownType(ctx, resource.GetType())
	if err != nil {
		return err
	}
	a := kind.addressOf(resource)
	return store.Update(ctx, p.Store, a.key(), rewrite(func(r *record) (bool, error) {
		last := r.Operation
		if !r.exists() || r.State != restapi.Failed || last == nil || last.Verb != corepb.Verb_VERB_PUT || checkWritable(r) != nil {
			return false, nil
		}
		return true, p.startOperation(ctx, kind, a, r, &operation{Verb: last.Verb, By: last.By})
	}).edit)
}

// purgeRetry is the pause before a deletion that failed is tried again.
const purgeRetry = 10 * time.Minute

// Purge starts to delete all of a team's resources, and returns how many there still are.
func (p *Provider) Purge(ctx context.Context, team string) (left int, _ error) {
	c, err := p.awaitCatalog(ctx)
	if err != nil {
		return 0, err
	}
	for name, kind := range c.types {
		err := p.eachRecord(ctx, address{kind: name, team: team}, func(r *record) error {
			left++
			return p.startDeletion(ctx, kind, p.forController(r), func(r *record) (bool, error) {
				op := r.Operation
				justFailed := op != nil && op.Verb == corepb.Verb_VERB_DELETE && time.Since(op.Ended) < purgeRetry
				return checkWritable(r) == nil && !justFailed, nil
			})
		})
		if err != nil {
			return 0, err
		}
	}
	return left, nil
}
