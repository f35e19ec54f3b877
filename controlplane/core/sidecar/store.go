package sidecar

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/controlplane/store/queue"
	"github.com/warren-rde/warren/internal/corepb"
)

// These bound a controller's own keys.
const (
	maxDataKey   = 256
	maxDataParts = 8
)

func toStatus(err error) error {
	if _, isStatus := status.FromError(err); isStatus {
		return err
	}
	code := codes.Unavailable
	switch {
	case errors.Is(err, store.ErrNotFound):
		code = codes.NotFound
	case errors.Is(err, store.ErrConflict), errors.Is(err, queue.ErrLeaseLost):
		code = codes.Aborted
	case errors.Is(err, store.ErrInvalid):
		code = codes.InvalidArgument
	}
	return status.Error(code, err.Error())
}

type storeService struct {
	corepb.UnimplementedStoreServiceServer
	records store.Records
}

func dataKey(key string) (string, error) {
	return provider.DataPrefix + key, toStatus(store.CheckKey(key, maxDataKey, maxDataParts))
}

func entryOf(r store.Record) *corepb.Entry {
	return &corepb.Entry{Key: strings.TrimPrefix(r.Key, provider.DataPrefix), Value: r.Value, Etag: r.ETag}
}

func (s storeService) Get(ctx context.Context, request *corepb.GetRequest) (*corepb.GetResponse, error) {
	key, err := dataKey(request.GetKey())
	if err != nil {
		return nil, err
	}
	r, err := s.records.Get(ctx, key)
	return &corepb.GetResponse{Entry: entryOf(r)}, toStatus(err)
}

func (s storeService) Save(ctx context.Context, request *corepb.SaveRequest) (*corepb.SaveResponse, error) {
	key, err := dataKey(request.GetKey())
	if err != nil {
		return nil, err
	}
	r := store.Record{Key: key, Value: request.GetValue(), ETag: request.GetEtag()}
	if !request.GetCreateOnly() {
		r.ETag = cmp.Or(r.ETag, store.AnyVersion)
	} else if r.ETag != "" {
		return nil, status.Error(codes.InvalidArgument, "give either etag or create_only")
	}
	etag, err := s.records.Save(ctx, r)
	return &corepb.SaveResponse{Etag: etag}, toStatus(err)
}

func (s storeService) Delete(ctx context.Context, request *corepb.DeleteRequest) (*corepb.DeleteResponse, error) {
	key, err := dataKey(request.GetKey())
	if err != nil {
		return nil, err
	}
	return new(corepb.DeleteResponse), toStatus(s.records.Delete(ctx, key, cmp.Or(request.GetEtag(), store.AnyVersion)))
}

func (s storeService) Query(ctx context.Context, request *corepb.QueryRequest) (*corepb.QueryResponse, error) {
	size := cmp.Or(int(request.GetPageSize()), store.MaxPage)
	page, next, err := s.records.Query(ctx, provider.DataPrefix+request.GetPrefix(), request.GetPageToken(), size)
	// gRPC's clients take 4 MiB by default, so large values get a shorter page.
	for err == nil && len(page) > 1 && bytesOf(page) > maxPageBytes {
		page, next, err = s.records.Query(ctx, provider.DataPrefix+request.GetPrefix(), request.GetPageToken(), max(len(page)/4, 1))
	}
	response := &corepb.QueryResponse{NextPageToken: next}
	for _, r := range page {
		response.Entries = append(response.Entries, entryOf(r))
	}
	return response, toStatus(err)
}

const maxPageBytes = 3 << 20

func bytesOf(page []store.Record) (n int) {
	for _, r := range page {
		n += len(r.Value)
	}
	return n
}
