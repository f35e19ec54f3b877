package sidecar

import (
	"cmp"
	"context"
	"path"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/store/queue"
	"github.com/warren-rde/warren/internal/corepb"
)

const (
	defaultLeaseSeconds = 30
	maxLeaseSeconds     = 3600
)

type queueService struct {
	corepb.UnimplementedQueueServiceServer
	provider *provider.Provider
}

func (s queueService) Enqueue(ctx context.Context, request *corepb.EnqueueRequest) (*corepb.EnqueueResponse, error) {
	id, err := s.provider.Enqueue(ctx, request)
	return &corepb.EnqueueResponse{MessageId: id}, toStatus(err)
}

func (s queueService) Receive(ctx context.Context, request *corepb.ReceiveRequest) (*corepb.ReceiveResponse, error) {
	name, err := provider.JobQueue(request.GetQueue())
	if err != nil {
		return nil, err
	} else if request.GetLeaseSeconds() > maxLeaseSeconds {
		return nil, status.Errorf(codes.InvalidArgument, "lease_seconds may be at most %d", maxLeaseSeconds)
	}
	lease, err := s.provider.Queues.Receive(ctx, name, provider.Seconds(cmp.Or(request.GetLeaseSeconds(), defaultLeaseSeconds)))
	if err != nil {
		return nil, status.FromContextError(err).Err()
	}
	return &corepb.ReceiveResponse{MessageId: path.Base(lease.Key), Body: lease.Value, Delivery: uint32(lease.Delivery), Receipt: lease.Receipt()}, nil
}

// withLease keeps a controller from Core's own leases.
func (s queueService) withLease(receipt string, do func(*queue.Lease) error) error {
	lease := s.provider.Queues.Resume(receipt)
	if !strings.HasPrefix(lease.Key, provider.MessagePrefix) {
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
		return l.Release(ctx, provider.Seconds(request.GetDelaySeconds()))
	})
}
