package provider

import (
	"context"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/warren-rde/warren/controlplane/store/queue"
	"github.com/warren-rde/warren/internal/corepb"
)

const jobTimeout = time.Hour

// followJobQueues has a consumer running for each queue that the controller names.
func (p *Provider) followJobQueues(ctx context.Context, stops map[string]context.CancelFunc, running *sync.WaitGroup) {
	wanted := p.catalog.Load().GetJobQueues()
	for name, stop := range stops {
		if !slices.Contains(wanted, name) {
			stop()
			delete(stops, name)
		}
	}
	for _, name := range wanted {
		if stops[name] != nil {
			continue
		}
		ctx, stop := context.WithCancel(ctx) //nolint:gosec // It is kept in stops.
		stops[name] = stop
		running.Go(func() {
			p.Queues.Consume(ctx, queue.Consumer{
				Queue: ownQueue + name, Workers: workers, Lease: p.Lease, Ready: p.awaitController,
				Handle: func(ctx context.Context, lease *queue.Lease) error { return p.runJob(ctx, name, lease) },
			})
		})
	}
}

func (p *Provider) runJob(ctx context.Context, name string, lease *queue.Lease) error {
	bounded, cancel := context.WithTimeout(ctx, jobTimeout)
	defer cancel()
	answer, err := p.controller.RunJob(bounded, &corepb.RunJobRequest{Queue: name, MessageId: path.Base(lease.Key), Body: lease.Value, Delivery: uint32(lease.Delivery)})
	switch {
	case err != nil:
		return p.noteFailure(err)
	case answer.GetAgainAfterSeconds() > 0:
		return lease.Postpone(ctx, seconds(answer.GetAgainAfterSeconds()))
	}
	return lease.Finish(ctx)
}
