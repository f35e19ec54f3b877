package provider

import (
	"cmp"
	"context"
	"crypto/rand"
	"path"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/controlplane/store/queue"
	"github.com/warren-rde/warren/internal/corepb"
)

// A controller's messages are below messagePrefix, and its queues' names start with ownQueue.
const (
	messagePrefix = "messages/"
	ownQueue      = "own:"

	defaultDeliveries   = 10
	defaultLeaseSeconds = 30
	maxLeaseSeconds     = 3600
)

type queueService struct {
	corepb.UnimplementedQueueServiceServer
	store  store.Records
	queues *queue.Queues
}

func seconds(n uint32) time.Duration { return time.Duration(n) * time.Second }

func (s queueService) Enqueue(ctx context.Context, request *corepb.EnqueueRequest) (*corepb.EnqueueResponse, error) {
	if err := checkQueue(request.GetQueue()); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	id, work := rand.Text(), store.NewWork(ownQueue+request.GetQueue())
	work.Wait, work.Limit = seconds(request.GetDelaySeconds()), cmp.Or(int(request.GetMaxDeliveries()), defaultDeliveries)
	_, err := s.store.Save(ctx, store.Record{Key: messagePrefix + id, Value: request.GetBody(), Work: work})
	return &corepb.EnqueueResponse{MessageId: id}, toStatus(err)
}

func (s queueService) Receive(ctx context.Context, request *corepb.ReceiveRequest) (*corepb.ReceiveResponse, error) {
	if err := checkQueue(request.GetQueue()); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	} else if request.GetLeaseSeconds() > maxLeaseSeconds {
		return nil, status.Errorf(codes.InvalidArgument, "lease_seconds may be at most %d", maxLeaseSeconds)
	}
	lease, err := s.queues.Receive(ctx, ownQueue+request.GetQueue(), seconds(cmp.Or(request.GetLeaseSeconds(), defaultLeaseSeconds)))
	if err != nil {
		return nil, status.FromContextError(err).Err()
	}
	return &corepb.ReceiveResponse{MessageId: path.Base(lease.Key), Body: lease.Value, Delivery: uint32(lease.Delivery), Receipt: lease.Receipt()}, nil
}

// withLease keeps a controller from Core's own leases.
func (s queueService) withLease(receipt string, do func(*queue.Lease) error) error {
	lease := s.queues.Resume(receipt)
	if !strings.HasPrefix(lease.Key, messagePrefix) {
		return status.Error(codes.InvalidArgument, "the receipt must come from Receive")
	}
	return toStatus(do(lease))
}

func (s queueService) Extend(ctx context.Context, request *corepb.ExtendRequest) (*corepb.ExtendResponse, error) {
	return new(corepb.ExtendResponse), s.withLease(request.GetReceipt(), func(l *queue.Lease) error { return l.Extend(ctx) })
}

func (s queueService) Finish(ctx context.Context, request *corepb.FinishRequest) (*corepb.FinishResponse, error) {
	return new(corepb.FinishResponse), s.withLease(request.GetReceipt(), func(l *queue.Lease) error { return l.Finish(ctx) })
}

func (s queueService) Release(ctx context.Context, request *corepb.ReleaseRequest) (*corepb.ReleaseResponse, error) {
	return new(corepb.ReleaseResponse), s.withLease(request.GetReceipt(), func(l *queue.Lease) error {
		return l.Release(ctx, seconds(request.GetDelaySeconds()))
	})
}
