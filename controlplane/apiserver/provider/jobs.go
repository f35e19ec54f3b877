package provider

import (
	"context"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/warren-rde/warren/controlplane/core/storage"
	"github.com/warren-rde/warren/internal/corepb"
)

const jobTimeout = time.Hour

// followJobQueues has a consumer running for each queue that the controller names.
func (p *Provider) followJobQueues(ctx context.Context, stops map[string]context.CancelFunc, running *sync.WaitGroup) {
	wanted := p.catalog.Load().GetJobQueues()
	for queue, stop := range stops {
		if !slices.Contains(wanted, queue) {
			stop()
			delete(stops, queue)
		}
	}
	for _, queue := range wanted {
		if stops[queue] != nil {
			continue
		}
		ctx, stop := context.WithCancel(ctx) //nolint:gosec // It is kept in stops.
		stops[queue] = stop
		running.Go(func() {
			p.Queues.Consume(ctx, storage.Consumer{
				Queue: ownQueue + queue, Workers: workers, Lease: p.Lease, Ready: p.awaitController,
				Handle: func(ctx context.Context, lease *storage.Lease) error { return p.runJob(ctx, queue, lease) },
			})
		})
	}
}

func (p *Provider) runJob(ctx context.Context, queue string, lease *storage.Lease) error {
	bounded, cancel := context.WithTimeout(ctx, jobTimeout)
	defer cancel()
	answer, err := p.controller.RunJob(bounded, &corepb.RunJobRequest{Queue: queue, MessageId: path.Base(lease.Key), Body: lease.Value, Delivery: uint32(lease.Delivery)})
	switch {
	case err != nil:
		return p.noteFailure(err)
	case answer.GetAgainAfterSeconds() > 0:
		return lease.Postpone(ctx, seconds(answer.GetAgainAfterSeconds()))
	}
	return lease.Finish(ctx)
}
