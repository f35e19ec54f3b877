package core

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func (s *site) dial(sockets string) (corepb.StoreServiceClient, corepb.QueueServiceClient, context.Context) {
	conn, err := grpc.NewClient("unix:"+filepath.Join(sockets, "core.sock"), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true)))
	s.must(err)
	ctx, cancel := context.WithTimeout(s.Context(), rig.Timeout)
	s.Cleanup(func() { cancel(); conn.Close() })
	return corepb.NewStoreServiceClient(conn), corepb.NewQueueServiceClient(conn), ctx
}

func (s *site) code(want codes.Code) func(any, error) {
	return func(_ any, err error) {
		if s.Helper(); status.Code(err) != want {
			s.Errorf("got %v, want %v", err, want)
		}
	}
}

func storeAndQueue(s *site, p *provider, r replica) {
	store, queue, ctx := s.dial(r.sockets)
	s.alice.want("201", put, path(things, "notes", "hidden"), small)
	s.code(codes.NotFound)(store.Get(ctx, &corepb.GetRequest{Key: "../resources/notes/default/alice/default/hidden"}))
	if all, err := store.Query(ctx, new(corepb.QueryRequest)); err != nil || len(all.GetEntries()) > 0 {
		s.Errorf("the controller sees %v, %v", all, err)
	}
	s.code(codes.InvalidArgument)(queue.Finish(ctx, &corepb.FinishRequest{Receipt: "x resources/notes/default/alice/default/hidden"}))

	s.code(codes.OK)(queue.Enqueue(ctx, &corepb.EnqueueRequest{Queue: "chores", Body: []byte("sweep")}))
	p.awaitJournal("job sweep", "job sweep 1")
	s.code(codes.OK)(queue.Enqueue(ctx, &corepb.EnqueueRequest{Queue: "chores", Body: []byte("poison"), MaxDeliveries: 2}))
	if dead, err := queue.Receive(ctx, &corepb.ReceiveRequest{Queue: "chores.dead"}); string(dead.GetBody()) != "poison" {
		s.Errorf("the dead letter is %v, %v", dead, err)
	}
	p.awaitJournal("job poison", "job poison 1", "job poison 2")
}

func TestStoreAndQueueAlone(t *testing.T) {
	t.Parallel()
	s := &site{T: t, rig: rigtest.New(t)}
	etcd, err := s.rig.StartEtcd(rig.EtcdOptions{})
	s.must(err)
	command := rig.Command{Program: "warrend", Args: []string{"core", "--provider", "Test.Alone", "--socket-dir", s.rig.Dir, "--etcd-endpoints", etcd.URL, "--admin-port", "0"}}
	_, err = s.rig.Start(command)
	s.must(err)
	store, queue, ctx := s.dial(s.rig.Dir)

	saved, err := store.Save(ctx, &corepb.SaveRequest{Key: "a/b", Value: []byte("1"), CreateOnly: true})
	s.must(err)
	s.code(codes.Aborted)(store.Save(ctx, &corepb.SaveRequest{Key: "a/b", CreateOnly: true}))
	s.code(codes.InvalidArgument)(store.Save(ctx, &corepb.SaveRequest{Key: "a//b"}))
	s.code(codes.OK)(store.Save(ctx, &corepb.SaveRequest{Key: "a/b", Value: []byte("2"), Etag: saved.GetEtag()}))
	s.code(codes.Aborted)(store.Delete(ctx, &corepb.DeleteRequest{Key: "a/b", Etag: saved.GetEtag()}))
	if got, err := store.Get(ctx, &corepb.GetRequest{Key: "a/b"}); string(got.GetEntry().GetValue()) != "2" {
		t.Errorf("got %v, %v", got, err)
	}

	// Together these are more than a client takes in one message.
	for i := range 7 {
		s.code(codes.OK)(store.Save(ctx, &corepb.SaveRequest{Key: fmt.Sprint("large/", i), Value: make([]byte, 700<<10)}))
	}
	var found int
	for request := (&corepb.QueryRequest{Prefix: "large/"}); found == 0 || request.PageToken != ""; {
		page, err := store.Query(ctx, request)
		s.must(err)
		found, request.PageToken = found+len(page.GetEntries()), page.GetNextPageToken()
	}
	if found != 7 {
		t.Errorf("found %d", found)
	}

	s.code(codes.OK)(queue.Enqueue(ctx, &corepb.EnqueueRequest{Queue: "q"}))
	first, err := queue.Receive(ctx, &corepb.ReceiveRequest{Queue: "q"})
	s.must(err)
	s.code(codes.OK)(queue.Extend(ctx, &corepb.ExtendRequest{Receipt: first.GetReceipt()}))
	s.code(codes.OK)(queue.Release(ctx, &corepb.ReleaseRequest{Receipt: first.GetReceipt()}))
	second, err := queue.Receive(ctx, &corepb.ReceiveRequest{Queue: "q"})
	if err != nil || second.GetDelivery() != 2 || second.GetMessageId() != first.GetMessageId() {
		t.Fatalf("got %v, %v", second, err)
	}
	s.code(codes.Aborted)(queue.Finish(ctx, &corepb.FinishRequest{Receipt: first.GetReceipt()}))
	s.code(codes.OK)(queue.Finish(ctx, &corepb.FinishRequest{Receipt: second.GetReceipt()}))

	if twin, err := s.rig.Run(command); err != nil || twin.Code == 0 {
		t.Errorf("a second sidecar on the socket: %v, %v", twin, err)
	}
}
