package provider

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/controlplane/store/queue"
	"github.com/warren-rde/warren/internal/corepb"
)

// maxBacklog bounds the bytes of events that one resource holds before it takes another write.
const maxBacklog = 64 << 10

const inboxesPrefix = "inboxes/"

// InboxPrefix starts the keys of the records in which the control plane keeps events for a
// subscriber. It is also the name of their queue.
func InboxPrefix(subscriber string) string { return inboxesPrefix + strings.ToLower(subscriber) + "/" }

// An Event is one change of a resource.
type Event struct{ *corepb.NotifyRequest }

// NewEvent gives a change its ID.
func NewEvent(change corepb.Change, resource *corepb.Resource) Event {
	return Event{&corepb.NotifyRequest{Id: rand.Text(), Change: change, Resource: resource}}
}

// MarshalJSON implements json.Marshaler.
func (e Event) MarshalJSON() ([]byte, error) { return protojson.Marshal(e.NotifyRequest) }

// UnmarshalJSON implements json.Unmarshaler.
func (e *Event) UnmarshalJSON(data []byte) error {
	e.NotifyRequest = new(corepb.NotifyRequest)
	return protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, e.NotifyRequest)
}

// EncodeEvents is json.Marshal without its escapes for HTML, with which an event could outgrow a record.
func EncodeEvents(events []Event) []byte { return encode(events) }

// After returns the events that follow the one with an ID, or all if it is not among them.
func After(events []Event, id string) []Event {
	return events[slices.IndexFunc(events, func(e Event) bool { return e.GetId() == id })+1:]
}

// A Batch is events of one resource, in order. They come again unless it is acknowledged.
type Batch struct {
	Receipt string  `json:"receipt"`
	Events  []Event `json:"events"`
	// Lease is how long it takes them to come again.
	Lease time.Duration `json:"lease"`
}

// An Acknowledgement says that a batch is safe elsewhere.
type Acknowledgement struct {
	Receipt string `json:"receipt"`
	LastID  string `json:"lastId"`
}

// TakeEvents waits for a batch, which is empty if ctx ends first.
func (p *Provider) TakeEvents(ctx context.Context) (Batch, error) {
	lease, err := p.Queues.Receive(ctx, eventsQueue, p.Lease)
	if err != nil {
		return Batch{}, nil //nolint:nilerr // It fails only when ctx ends.
	}
	r, err := decodeRecord(store.Record{Key: lease.Key, Value: lease.Value})
	if err != nil {
		return Batch{}, err
	}
	return Batch{lease.Receipt(), r.Events, p.Lease}, nil
}

// AckEvents forgets a batch. It needs no lease, since events have IDs: an operation
// may have taken the record out of the queue meanwhile.
func (p *Provider) AckEvents(ctx context.Context, ack Acknowledgement) error {
	lease := p.Queues.Resume(ack.Receipt)
	if !strings.HasPrefix(lease.Key, address{}.key()) {
		return nil
	}
	var left bool
	err := store.Update(ctx, p.Store, lease.Key, rewrite(func(r *record) (bool, error) {
		rest := After(r.Events, ack.LastID)
		changed := len(rest) < len(r.Events)
		r.Events, r.Overtaken, left = rest, 0, len(rest) > 0
		return changed, nil
	}).edit)
	if err != nil || !left {
		return err
	}
	if err := lease.Postpone(ctx, 0); !errors.Is(err, queue.ErrLeaseLost) {
		return err
	}
	return nil
}

// Notify passes an event, of any provider, to the controller.
func (p *Provider) Notify(ctx context.Context, event Event) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// A controller that no longer subscribes may have dropped the method.
	if err := p.Controller.Notify(ctx, event.NotifyRequest); err != nil && status.Code(err) != codes.Unimplemented {
		return p.controllerFailed(p.checkDown(err))
	}
	return nil
}
