package provider

import (
	"cmp"
	"context"
	"crypto/rand"
	"path"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/controlplane/store/queue"
	"github.com/warren-rde/warren/internal/corepb"
)

const (
	jobTimeout = time.Hour
	// MessagePrefix starts the keys of a controller's messages, and jobQueuePrefix the names of its queues.
	MessagePrefix     = "messages/"
	jobQueuePrefix    = "own:"
	defaultDeliveries = 10
)

// Seconds converts a time in the controller's protocol.
func Seconds(n uint32) time.Duration { return time.Duration(n) * time.Second }

// JobQueue returns the name in the store of one of the controller's queues.
func JobQueue(name string) (string, error) {
	if err := checkQueue(name); err != nil {
		return "", status.Error(codes.InvalidArgument, err.Error())
	}
	return jobQueuePrefix + name, nil
}

// Enqueue adds a message to one of the controller's queues, and returns its ID.
func (p *Provider) Enqueue(ctx context.Context, request *corepb.EnqueueRequest) (string, error) {
	name, err := JobQueue(request.GetQueue())
	if err != nil {
		return "", err
	}
	id, work := rand.Text(), store.NewWork(name)
	work.Wait, work.Limit = Seconds(request.GetDelaySeconds()), cmp.Or(int(request.GetMaxDeliveries()), defaultDeliveries)
	_, err = p.Store.Save(ctx, store.Record{Key: MessagePrefix + id, Value: request.GetBody(), Work: work})
	return id, err
}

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
				Queue: jobQueuePrefix + name, Workers: workers, Lease: p.Lease, Ready: p.awaitController,
				Handle: func(ctx context.Context, lease *queue.Lease) error { return p.runJob(ctx, name, lease) },
			})
		})
	}
}

func (p *Provider) runJob(ctx context.Context, name string, lease *queue.Lease) error {
	bounded, cancel := context.WithTimeout(ctx, jobTimeout)
	defer cancel()
	answer, err := p.Controller.RunJob(bounded, &corepb.RunJobRequest{Queue: name, MessageId: path.Base(lease.Key), Body: lease.Value, Delivery: uint32(lease.Delivery)})
	switch {
	case err != nil:
		return p.checkDown(err)
	case answer.GetAgainAfterSeconds() > 0:
		return lease.Postpone(ctx, Seconds(answer.GetAgainAfterSeconds()))
	}
	return lease.Finish(ctx)
}
