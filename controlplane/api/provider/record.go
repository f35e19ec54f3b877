package provider

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/internal/restapi"
)

// The queues that a resource's record can be in. Controllers' own have a prefix.
const (
	operationsQueue = "operations"
	eventsQueue     = "events"
)

// An address says which resource is meant. Its parts are in lower case, and may
// be empty from any one on, to mean all resources below.
type address struct {
	kind, team string
	// slug stands for the owner, and is sharedSlug for a shared type.
	slug, group, name string
}

const sharedSlug = "-"

func (t *resourceType) slugOf(owner string) string {
	if t.GetShared() {
		return sharedSlug
	}
	return crds.OwnerSlug(owner)
}

// key is a prefix if the address is not whole.
func (a address) key() string {
	key := "resources/"
	for _, part := range []string{a.kind, a.team, a.slug, a.group} {
		if part == "" {
			return key
		}
		key += part + "/"
	}
	return key + a.name
}

// A record is all that is stored of a resource.
type record struct {
	Type  string `json:"type"`
	Team  string `json:"team"`
	Group string `json:"group"`
	// Name is in the case in which it was last put.
	Name  string `json:"name"`
	Owner string `json:"owner,omitempty"`
	UID   string `json:"uid"`
	// ETag changes with what users see, and not with a lease or with progress.
	ETag string `json:"etag"`

	Location   string             `json:"location,omitempty"`
	Tags       map[string]string  `json:"tags,omitempty"`
	APIVersion string             `json:"apiVersion"`
	Properties json.RawMessage    `json:"properties"`
	State      string             `json:"state"`
	System     restapi.SystemData `json:"systemData"`

	// Operation is the running one, or else the last.
	Operation *operation `json:"operation,omitempty"`
	// Events have yet to be taken by the control plane.
	Events []Event `json:"events,omitempty"`
	// Overtaken is the length of a lease on Events that an operation has cut short. They
	// are not offered again within that time, or its holder could publish them last.
	Overtaken time.Duration `json:"overtaken,omitempty"`
	// Deleted says that the record is kept only for its operation and events.
	Deleted bool `json:"deleted,omitempty"`
}

// decodeRecord returns an empty record for one that is not stored.
func decodeRecord(stored store.Record) (*record, error) {
	r := new(record)
	if len(stored.Value) == 0 {
		return r, nil
	}
	if err := json.Unmarshal(stored.Value, r); err != nil {
		return nil, fmt.Errorf("the record %s is damaged: %w", stored.Key, err)
	}
	return r, nil
}

func (p *Provider) load(ctx context.Context, key string) (*record, error) {
	stored, err := store.Load(ctx, p.Store, key)
	if err != nil {
		return nil, err
	}
	return decodeRecord(stored)
}

func (r *record) exists() bool { return r.UID != "" && !r.Deleted }

func (r *record) busy() bool { return r.Operation != nil && !r.Operation.ended() }

// etag is empty if the resource does not exist.
func (r *record) etag() string {
	if !r.exists() {
		return ""
	}
	return `"` + r.ETag + `"`
}

func (r *record) setState(state string) { r.State, r.ETag = state, rand.Text() }

func (r *record) setModified(user string) {
	r.System.LastModifiedBy, r.System.LastModifiedAt = user, time.Now().UTC()
	if r.System.CreatedAt.IsZero() {
		r.System.CreatedBy, r.System.CreatedAt = user, r.System.LastModifiedAt
	}
}

// A rewrite changes a record, and reports whether it did.
type rewrite func(*record) (bool, error)

// edit is the rewrite as store.Update takes it.
func (change rewrite) edit(stored *store.Record) (store.Edit, error) {
	r, err := decodeRecord(*stored)
	if err != nil {
		return store.Keep, err
	}
	before := r.Operation
	if changed, err := change(r); err != nil || !changed {
		return store.Keep, err
	}
	return r.writeTo(stored, before), nil
}

// writeTo encodes a changed record, and puts it in the queue that its contents call for. A lease
// lasts for as long as that is the same queue, and the operation is the one from before.
func (r *record) writeTo(stored *store.Record, before *operation) store.Edit {
	var queue string
	switch {
	case r.busy(), r.Deleted && r.Operation != nil:
		queue = operationsQueue
	case len(r.Events) > 0:
		queue = eventsQueue
	case r.Deleted:
		return store.Remove
	}
	switch old := cmp.Or(stored.Work, new(store.Work)); {
	case queue == "":
		stored.Work = nil
	case queue == eventsQueue && (old.Queue != queue || old.Holder == "" && old.Wait != r.Overtaken):
		stored.Work = store.NewWork(queue)
		stored.Work.Wait = r.Overtaken
	case queue == operationsQueue && (old.Queue != queue || r.busy() && r.Operation != before):
		stored.Work = store.NewWork(queue)
		if old.Queue == eventsQueue && old.Holder != "" {
			r.Overtaken = old.Wait
		}
	}
	stored.Value = encode(r)
	return store.Write
}

// resourceID returns the resource's ID as one user sees it. Another's resource has its owner's
// slug before its name, as owners may pick the same names.
func (p *Provider) resourceID(r *record, viewer string) (id, name string) {
	name = r.Name
	if r.Owner != "" && r.Owner != viewer {
		name = crds.OwnerSlug(r.Owner) + "." + name
	}
	return restapi.ResourcePath(r.Team, r.Group, p.Namespace+"/"+r.Type, name), name
}

// forController returns the resource as it is stored.
func (p *Provider) forController(r *record) *corepb.Resource {
	plain := *r
	plain.Name = strings.ToLower(r.Name)
	id, _ := p.resourceID(&plain, "")
	return &corepb.Resource{
		Id: id, Type: p.Namespace + "/" + r.Type, Team: r.Team, Group: r.Group, Name: plain.Name, Owner: r.Owner, Uid: r.UID,
		ApiVersion: r.APIVersion, Properties: string(r.Properties), Tags: r.Tags,
	}
}
