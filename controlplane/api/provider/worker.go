package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/status"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/controlplane/store/queue"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/internal/restapi"
)

// progressInterval bounds how often an operation's progress is stored.
const progressInterval = 250 * time.Millisecond

// runOperation takes a record through its operation. Each write is under the lease, so
// a worker that has lost it changes nothing.
func (p *Provider) runOperation(ctx context.Context, lease *queue.Lease) error {
	r, err := decodeRecord(store.Record{Key: lease.Key, Value: lease.Value})
	if err != nil {
		return err
	}
	change := func(f func(*record)) error {
		return lease.Change(ctx, rewrite(func(stored *record) (bool, error) {
			f(stored)
			r = stored
			return true, nil
		}).edit)
	}

	if r.busy() {
		converted, o, err := p.attemptOperation(ctx, lease, r)
		if err != nil {
			p.metrics.retries.Inc()
			fault := fmt.Sprintf("%.500s", status.Convert(err).Message())
			_ = change(func(r *record) { r.Operation.Fault = fault }) // It is only for people.
			return err
		}
		// The work is done, so a shutdown should not lose its result.
		ctx = context.WithoutCancel(ctx)
		err = change(func(r *record) {
			r.APIVersion, r.Properties = converted.APIVersion, converted.Properties
			p.finishOperation(r, r.Operation, o)
		})
		if err != nil {
			return err
		}
		p.metrics.ended(r.Operation)
		if !r.Deleted {
			return nil
		}
	}
	if err := p.archive(ctx, r.Operation); err != nil {
		return err
	}
	return change(func(r *record) { r.Operation = nil })
}

// attemptOperation returns the record as the controller saw it, and how that ended, or an
// error if it is to be tried again.
func (p *Provider) attemptOperation(ctx context.Context, lease *queue.Lease, r *record) (*record, outcome, error) {
	op, kind := r.Operation, p.catalog.Load().types[strings.ToLower(r.Type)]
	if kind == nil {
		// In a rolling update, another replica may have it.
		kind = &resourceType{}
	}
	if lease.Delivery > kind.attempts() {
		return r, outcome{failure: dependencyFailure("TooManyAttempts", "the operation failed %d times; at the last, %s", kind.attempts(),
			cmp.Or(op.Fault, "the controller or its sidecar died"))}, nil
	} else if kind.ResourceType == nil {
		return nil, outcome{}, fmt.Errorf("the controller no longer has the type %s", r.Type)
	}

	converted, err := p.convert(ctx, r, kind.storedVersion())
	if refused, ok := errors.AsType[*restapi.Error](err); ok && refused.Status != http.StatusServiceUnavailable {
		return r, outcome{failure: refused}, nil
	} else if err != nil {
		return nil, outcome{}, err
	}

	// Cancelling, unlike a deadline, cannot be noticed by the controller first.
	bounded, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := time.AfterFunc(kind.timeout(), cancel)
	report, last := p.reportProgress(bounded, lease)
	o, err := p.handle(bounded, op.request(p.forController(converted), lease.Delivery), report)
	inTime := timer.Stop()
	cancel()
	lastMessage := last()
	if err != nil && !inTime {
		failure := dependencyFailure("OperationTimedOut", "the operation took longer than %v", kind.timeout())
		if lastMessage != "" {
			failure.Message += "; it had come as far as: " + lastMessage
		}
		return converted, outcome{failure: failure}, nil
	}
	return converted, o, err
}

// reportProgress stores the latest progress now and then, until ctx ends. Then last
// waits for that to stop, and returns the last message.
func (p *Provider) reportProgress(ctx context.Context, lease *queue.Lease) (report func(*corepb.HandleResponse), last func() string) {
	type progress struct {
		message string
		percent uint32
	}
	var now progress
	latest := make(chan progress, 1)
	var storing sync.WaitGroup
	storing.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case next := <-latest:
				// Progress is only for people, and other writes report a store that fails.
				_ = lease.Change(ctx, rewrite(func(r *record) (bool, error) {
					op := r.Operation
					changed := op.Progress != next.message || op.Percent != next.percent
					op.Progress, op.Percent = next.message, next.percent
					return changed, nil
				}).edit)
				backoff.Sleep(ctx, progressInterval)
			}
		}
	})
	report = func(response *corepb.HandleResponse) {
		now = progress{fmt.Sprintf("%.500s", cmp.Or(response.GetProgress(), now.message)), min(cmp.Or(response.GetPercentComplete(), now.percent), 100)}
		select {
		case <-latest:
		default:
		}
		latest <- now
	}
	return report, func() string {
		storing.Wait()
		return now.message
	}
}

// finishOperation ends an operation, and gives the resource the state that follows.
func (p *Provider) finishOperation(r *record, op *operation, o outcome) {
	if o.failure == nil && o.patch != nil {
		properties, _ := decodeObject(r.Properties) // It was encoded from an object.
		if patched := encode(merge(properties, o.patch)); len(patched) <= maxDocument {
			r.Properties = patched
		} else {
			o.failure = dependencyFailure("InvalidControllerResponse", "with what the controller added, the resource is larger than %d KiB", maxDocument>>10)
		}
	}
	op.Ended, op.Input = time.Now().UTC(), nil
	if o.failure != nil {
		op.Error, op.ErrorStatus = o.failure, o.failure.Status
	} else {
		op.Percent, op.Progress, op.Fault, op.Result = 100, "", "", o.result
	}

	change := corepb.Change_CHANGE_UPDATED
	r.setState(op.status())
	switch {
	case op.Verb == corepb.Verb_VERB_ACTION:
		r.State = op.Before
	case op.Verb == corepb.Verb_VERB_DELETE && op.Error == nil:
		r.Deleted, change = true, corepb.Change_CHANGE_DELETED
	case op.Creates:
		change = corepb.Change_CHANGE_CREATED
	}
	if !op.unwatched {
		r.Events = append(slices.Clip(r.Events), NewEvent(change, p.forController(r)))
	}
}
